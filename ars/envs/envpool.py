"""EnvPool, made to repeat under a seed. It ignores the seed of `reset`, and takes its seeds only when it is built."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ars.common.arrays import Ints
from ars.common.errors import InputError


class SeededPool(VectorEnv[Any, Any, Any]):
    """Each reset builds the pool anew with a seed for each slot. Only the slots whose episodes go on are stepped."""

    def __init__(self, pool: Any) -> None:
        config = pool.config
        if "env_seed" not in config:
            raise InputError("this EnvPool cannot seed each of its environments. Upgrade it: pip install -U envpool")
        if pool.is_async:
            raise InputError("this EnvPool steps only a part of its environments at a time. Leave batch_size out.")
        if config["max_num_players"] > 1:
            raise InputError("this EnvPool has several players in an environment. Set max_num_players to 1.")
        self._pool, self._live = pool, np.arange(0)
        self.num_envs, self.metadata, self.render_mode = pool.num_envs, pool.metadata, pool.render_mode
        self.single_observation_space, self.observation_space = pool.single_observation_space, pool.observation_space
        self.single_action_space, self.action_space = pool.single_action_space, pool.action_space

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        """`seed` has an entry for each slot. One with None stays idle."""
        old = self._pool
        config = old.spec.config._replace(env_seed=[(one or 0) % 2**31 for one in seed])
        self._pool = type(old)(type(old.spec)(config))
        vars(self._pool).update({name: value for name, value in vars(old).items() if name.startswith("_render")})
        old.close()
        self._live = np.flatnonzero([one is not None for one in seed])
        return self._pool.reset()

    def step(self, actions: Any) -> Any:
        live = self._live
        result = self._pool.step(_picked(actions, live), live)
        self._live = live[~(result[2] | result[3])]
        return result if len(live) == self.num_envs else tuple(self._spread(part, live) for part in result)

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()

    def _spread(self, values: Any, slots: Ints) -> Any:
        if isinstance(values, Mapping):
            return {key: self._spread(part, slots) for key, part in values.items()}
        spread = np.repeat(values[:1], self.num_envs, axis=0)  # Any valid value will do for an idle slot.
        spread[slots] = values
        return spread


def _picked(values: Any, slots: Ints) -> Any:
    return {key: _picked(part, slots) for key, part in values.items()} if isinstance(values, Mapping) else values[slots]

"""The vector environment for a task that the twin cannot take: Gymnasium's own, over real instances."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from ars.api.vector.base import DIVERGED, VectorEnv, refuse_ended, refuse_unstarted
from ars.api.vector.seeding import OwnGenerators, Seeds, read_reset
from ars.common.errors import InputError
from ars.common.messages import WarnOnce
from ars.engines.selection import GYM
from ars.envs import contract
from ars.envs.building import BuiltEnv
from ars.envs.divergence import watching_for_divergence
from ars.policy import spaces
from ars.policy.batches import action_rows


class _Resetting(contract.GymSimulator):
    """It also passes a reset's options in, and keeps its `info`."""

    info: Any = None

    def reset_with(self, options: Any, reset: Callable[[], Any]) -> Any:
        usual = self._options
        if options and not {"options", "kwargs"} & contract._reset_parameters(self._env).keys():
            raise InputError("the environment's reset() takes no options. Leave them out.")
        self._options = {"options": options} if options else usual
        try:
            return reset()
        finally:
            self._options = usual

    def _has_info(self, result: Any) -> bool:
        self.info = result[1] if (found := super()._has_info(result)) else None
        return found


class _SlotEnv(gymnasium.Env[Any, Any]):
    """An instance that keeps Gymnasium's contract to the letter, with the seeds and the endings of the twin's slots."""

    def __init__(
        self, build: Callable[[], BuiltEnv], limit: int | None, next_seed: Callable[[int], Any], warn: WarnOnce
    ) -> None:
        self._built, self._next_seed, self._warn = build(), next_seed, warn
        self._limit = limit or self._built.step_limit
        self.env = env = self._built.env
        self._simulator = _Resetting(env)
        self._watched = watching_for_divergence(self._simulator, env)
        observations, actions = contract.read_spaces(env)
        self.observation_space = gymnasium_space(env.observation_space, observations)
        self.action_space = gymnasium_space(env.action_space, actions)
        self._flatten = spaces.flattener(observations)
        self.metadata, self.render_mode = dict(getattr(env, "metadata", {})), getattr(env, "render_mode", None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._steps, own = 0, int(self._next_seed(-1 if seed is None else seed))
        return self._simulator.reset_with(options, partial(self._watched.reset, own)), _as_dict(self._simulator.info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, done, info = contract.read_odd_step(self._watched.step(action))
        self._steps += 1
        if diverged := math.isnan(reward) or bool(np.isnan(self._flatten(observation)).any()):
            self._warn(DIVERGED)
        truncated = (done and not terminated) or diverged or self._steps == self._limit
        return observation, reward, terminated, truncated, _as_dict(info)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self._built.close()

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self.env, "get_wrapper_attr", partial(getattr, self.env))(name)

    def set_wrapper_attr(self, name: str, value: Any, **options: Any) -> Any:
        return set_attribute(self.env, name, value)


class StockVectorEnv(VectorEnv, SyncVectorEnv):
    def __init__(self, build: Callable[[], BuiltEnv], slots: int, limit: int | None, mode: Any, refusal: str) -> None:
        self._engine, self._refusal, self._seeds = GYM, refusal, Seeds(slots)
        self._generators, self._has_episodes, warn = OwnGenerators(), False, WarnOnce()
        makers = [partial(_SlotEnv, build, limit, partial(self._seeds.advance, slot), warn) for slot in range(slots)]
        SyncVectorEnv.__init__(self, makers, autoreset_mode=mode)
        self.spec = getattr(self.envs[0].unwrapped, "spec", None)
        self._actions, self._mode = spaces.describe(self.single_action_space), mode.name

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        self._refuse_if_closed()
        seeds, mask, others = read_reset(self.num_envs, seed, options)
        if not (self._has_episodes or mask.all()):
            refuse_unstarted()
        self._has_episodes = False
        with self._generators:
            own = [None if one < 0 else one for one in seeds.tolist()]
            result = SyncVectorEnv.reset(self, seed=own, options=others | {"reset_mask": mask})
        self._has_episodes = True
        return result

    def step(self, actions: Any) -> Any:
        self._refuse_if_closed()
        if not self._has_episodes:
            refuse_unstarted()
        action_rows(self._actions, actions, (self.num_envs,))
        if self._mode == "DISABLED":
            refuse_ended(self._autoreset_envs)
        self._has_episodes = False
        with self._generators:
            result = SyncVectorEnv.step(self, np.asarray(actions) if "shape" in self._actions else actions)
        self._has_episodes = True
        return result


def gymnasium_space(space: Any, described: spaces.Space) -> Any:
    return space if isinstance(space, gymnasium.Space) else spaces.rebuild(described)


def set_attribute(env: Any, name: str, value: Any) -> Any:
    """On the wrapper that has it, or else on the environment."""
    return getattr(env, "set_wrapper_attr", partial(setattr, env))(name, value)


def _as_dict(info: Any) -> dict[str, Any]:
    return dict(info) if isinstance(info, Mapping) else {}

"""A vector environment as slots that each play one episode, whichever way it resets a slot that has ended."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from ars.common.arrays import Array, Floats
from ars.common.errors import InputError
from ars.envs import envpool
from ars.envs.contract import GymSimulator, OnReset, is_envpool, read_spaces, refuse_odd_step
from ars.envs.divergence import watching_for_divergence
from ars.envs.terms import step_with_terms
from ars.envs.wrappers import layers
from ars.policy.spaces import Space, keyed_parts


class VectorSlots:
    """The step that ends a slot's episode gives its last observation. What the slot gives after that means nothing."""

    def __init__(self, env: Any, stock_terms: bool = False, on_reset: OnReset | None = None) -> None:
        self.count = int(env.num_envs)
        self.observations, self.actions = read_spaces(env)
        core = getattr(env, "unwrapped", env)
        if is_envpool(core):
            core = envpool.SeededPool(core)
            if wrappers := list(layers(env)):
                wrappers[-1].env = core
            else:
                env = core
        elif type(core) is SyncVectorEnv:
            core.envs = [_SlotWrapper(one, stock_terms) if isinstance(one, gymnasium.Env) else one for one in core.envs]
        self.seeds_each = isinstance(core, SyncVectorEnv | AsyncVectorEnv | envpool.SeededPool)
        self._idles = isinstance(core, envpool.SeededPool) or (
            type(core) is SyncVectorEnv and all(isinstance(one, _SlotWrapper) for one in core.envs)
        )
        # SyncVectorEnv may share its metadata with every other instance, so its attribute comes first.
        mode = getattr(core, "autoreset_mode", None) or getattr(env, "metadata", {}).get("autoreset_mode")
        mode = str(getattr(mode, "value", mode)).lower().replace("_", "")
        self._resets_at_once, self._never_resets = mode == "samestep", mode == "disabled"
        self._env, self._seeded = env, GymSimulator(env, on_reset)

    def reset(self, seeds: list[int]) -> Any:
        """Start an episode in as many slots as there are seeds."""
        if not self.seeds_each:
            return self._seeded.reset(seeds[0])
        spare = [None if self._idles else seeds[0]] * (self.count - len(seeds))
        return self._seeded.reset(seeds[0], [*seeds, *spare])

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Any]:
        """(observations, rewards, terminated, ended, info)"""
        result = self._env.step(actions)
        if not isinstance(result, tuple | list) or len(result) != 5:
            refuse_odd_step(result)
        observations, rewards, terminated, truncated, info = result
        terminated = self._column(terminated, bool, "`terminated`")
        ended = terminated | self._column(truncated, bool, "`truncated`")
        rewards = self._column(rewards, None, "rewards")
        if (self._resets_at_once or self._never_resets) and ended.any():
            observations = copy.deepcopy(observations)  # The environment may go on using its own.
            if self._never_resets:
                rewards, terminated, info = copy.deepcopy((rewards, terminated, info))
                self._env.reset(options={"reset_mask": ended.copy()})
            elif (finals := _final_observations(info)) is not None:
                dense = isinstance(finals, Mapping | tuple)
                for slot in np.flatnonzero(ended).tolist():
                    final = row_of(self.observations, finals, slot) if dense else finals[slot]
                    observations = _with_row(self.observations, observations, slot, final)
        return observations, rewards, terminated, ended, info

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        if callable(getattr(self._env, "close", None)):
            self._env.close()

    def _column(self, values: Any, dtype: Any, name: str) -> Array:
        column = np.asarray(values)
        if column.size != self.count or column.dtype.kind not in "biuf":
            raise InputError(
                f"the vector environment's step() gave {values!r:.80} for {name}. "
                f"Give one value for each of its {self.count} slots."
            )
        column = column if column.ndim == 1 else column.reshape(self.count)
        return column if dtype is None else column.astype(dtype, copy=False)

    def info_numbers(self, info: Any, key: str, default: float) -> Floats:
        """Each slot's number under a key of `info`."""
        if not isinstance(info, Mapping):  # As DictInfoToList gives it.
            found = [info_of(info, slot).get(key) for slot in range(self.count)]
            return self._column([default if n is None else n for n in found], float, f"info[{key!r}]")
        numbers = np.full(self.count, default)
        if (values := info.get(key)) is not None:
            values = np.full(self.count, values) if np.isscalar(values) else values
            numbers = np.where(info.get(f"_{key}", True), self._column(values, float, f"info[{key!r}]"), default)
        if "_final_info" in info:
            numbers = np.where(info["_final_info"], self.info_numbers(info["final_info"], key, default), numbers)
        return numbers


def _final_observations(info: Any) -> Any:
    if isinstance(info, Mapping):
        return info.get("final_obs")
    finals = [own.get("final_obs") for own in info or ()]  # As DictInfoToList gives it.
    return finals if any(final is not None for final in finals) else None


def row_of(space: Space, batch: Any, slot: int) -> Any:
    """One slot's member of the space."""
    if (parts := keyed_parts(space)) is None:
        return batch[slot]
    row = {key: row_of(part, batch[key], slot) for key, part in parts}
    return row if space["type"] == "Dict" else tuple(row.values())


def info_of(info: Any, slot: int) -> dict[str, Any]:
    """One slot's `info`, as a single environment would give it."""
    if not isinstance(info, Mapping):
        own = {} if info is None else info[slot]
        return own.get("final_info", own)
    if "_final_info" in info and info["_final_info"][slot]:
        return info_of(info["final_info"], slot)
    return {
        key: info_of(values, slot) if isinstance(values, Mapping) else values[slot] if np.ndim(values) else values
        for key, values in info.items()
        if not (str(key).startswith("_") and key[1:] in info) and (f"_{key}" not in info or info[f"_{key}"][slot])
    }


def _with_row(space: Space, batch: Any, slot: int, row: Any) -> Any:
    if (parts := keyed_parts(space)) is None:
        batch = batch if isinstance(batch, np.ndarray) else list(batch)
        batch[slot] = row
        return batch
    return {key: _with_row(part, batch[key], slot, row[key]) for key, part in parts}


class _SlotWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A SyncVectorEnv's own environment, played as on the gym engine. A reset with no seed leaves it idle."""

    def __init__(self, env: Any, stock_terms: bool) -> None:
        super().__init__(env)
        simulator = GymSimulator(env)
        simulator.step = (stock_terms and step_with_terms(env)) or simulator.step
        self._simulator = watching_for_divergence(simulator, env)
        self._first: Any = None
        self._idle = True

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._idle = seed is None
        if seed is not None or self._first is None:
            self._first = copy.deepcopy(self._simulator.reset(seed or 0))
        return self._first, {}

    def step(self, action: Any) -> Any:
        return (self._first, 0.0, False, False, {}) if self._idle else self._simulator.step(action)


class FirstSlot(gymnasium.Env[Any, Any]):
    """A vector environment as a single one, for the gym engine and for the camera."""

    def __init__(self, env: Any) -> None:
        self._env, self._slots = env, VectorSlots(env)
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.metadata = dict(getattr(env, "metadata", {}))

    @property
    def render_mode(self) -> Any:
        return getattr(self._env, "render_mode", None)

    @render_mode.setter
    def render_mode(self, mode: Any) -> None:
        getattr(self._env, "unwrapped", self._env).render_mode = mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return row_of(self._slots.observations, self._slots.reset([seed or 0]), 0), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        space, count = self.action_space, self._slots.count
        batch: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, batch)
        observations, rewards, terminated, ended, info = self._slots.step(actions)
        observation = row_of(self._slots.observations, observations, 0)
        return observation, rewards[0], bool(terminated[0]), bool(ended[0] and not terminated[0]), info_of(info, 0)

    def render(self) -> Any:
        frames = self._slots.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._slots.close()

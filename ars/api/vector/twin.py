"""The twin as a vector environment: Gymnasium's conventions, and when the twin is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from ars.api.vector.base import VectorEnv, refuse_ended, refuse_unstarted
from ars.api.vector.seeding import OwnGenerators, Seeds, read_reset
from ars.api.vector.slots import TwinSlots
from ars.api.vector.stock import gymnasium_space, set_attribute
from ars.common.arrays import Array, Floats
from ars.common.errors import InputError, RunError
from ars.common.messages import warn
from ars.engines.base import Unsupported
from ars.engines.selection import TWIN
from ars.engines.twin.engine import Twin
from ars.engines.twin.plain import PlainTask
from ars.envs.building import BuiltEnv
from ars.envs.wrappers import layers
from ars.policy.batches import action_rows, observations_of
from ars.training.auditing import MOST_AUDITED_STEPS, audits_due
from ars.workers.spec import DEFAULT_EPISODE_LENGTH


class TwinVectorEnv(VectorEnv):
    def __init__(self, twin: Twin, build: Callable[[], BuiltEnv], slots: int, limit: int | None, mode: Any) -> None:
        self._engine, self._seeds, self._plain = TWIN, Seeds(slots), twin.plain
        self._build, self._limit, self._precision, env = build, limit, twin.precision, twin.plain.env
        self.num_envs, self.autoreset_mode, self._mode = slots, mode, mode.name
        self.spec = getattr(self._plain.core, "spec", None)
        self.metadata = {**getattr(env, "metadata", {}), "render_modes": [], "autoreset_mode": mode}
        self.single_observation_space = gymnasium_space(env.observation_space, self._plain.observations)
        self.single_action_space = gymnasium_space(env.action_space, self._plain.actions.space)
        self.observation_space = batch_space(self.single_observation_space, slots)
        self.action_space = batch_space(self.single_action_space, slots)
        self._attributes: dict[str, Any] = {}  # From `set_attr`.
        self._changed = self._mismatch = ""
        self._has_episodes = False  # It is false during a call too, which may be interrupted.
        self._timesteps = self._audited_at = 0
        self._slots = TwinSlots(twin, self._seeds, limit, self._new_instance)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._refuse_if_unusable()
        seeds, mask, others = read_reset(self.num_envs, seed, options)
        if others:
            raise InputError(
                f"the twin's reset was compiled without the option {next(iter(others))!r}. "
                "Pass it in a wrapper's reset, or use engine='gym'."
            )
        if not mask.all():
            self._prepare()
        elif self._changed_constant():
            self._compile_again()
        self._has_episodes = False
        self._slots.reset(mask, seeds)
        self._has_episodes = True
        return self._batch(self._slots.observations), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._prepare()
        rows, slots = action_rows(self._plain.actions.space, actions, (self.num_envs,)), self._slots
        waiting = slots.ended
        if self._mode == "DISABLED":
            refuse_ended(waiting)
        self._has_episodes = False
        rewards, terminated, truncated, terms = slots.step(rows)
        info = self._info(terms)
        if self._mode == "NEXT_STEP" and waiting.any():
            slots.reset(waiting)
        elif self._mode == "SAME_STEP" and slots.ended.any():
            ended = slots.ended.copy()
            info = self._info(np.where(ended[:, None], np.nan, terms)) | self._final_info(ended, terms)
            slots.reset(ended)
        self._has_episodes, self._timesteps = True, self._timesteps + self.num_envs
        return self._batch(slots.observations), rewards, terminated, truncated, info

    def rollout(self, actions: Any, observations: bool = False) -> Any:
        self._prepare()
        plan, slots = action_rows(self._plain.actions.space, actions, (None, self.num_envs)), self._slots
        rewards = np.zeros(plan.shape[:2])
        seen = np.empty((len(plan) * bool(observations), *slots.observations.shape))
        self._has_episodes = False
        for step, rows in enumerate(plan):
            if not slots.ended.all():
                rewards[step] = slots.step(rows.copy())[0]  # It is kept, and a view would keep the whole plan.
                self._timesteps += self.num_envs
            seen[step : step + 1] = slots.observations
        if self._mode == "SAME_STEP" and slots.ended.any():
            slots.reset(slots.ended.copy())
        self._has_episodes = True
        return (rewards, self._batch(seen)) if observations else rewards

    @property
    def state_names(self) -> list[str]:
        return list(self._slots.names)

    def get_state(self) -> Floats:
        self._refuse_if_unusable()
        if not self._has_episodes:
            refuse_unstarted()
        return self._slots.state()

    def set_state(self, state: Any) -> Any:
        self._refuse_if_unusable()
        if self._changed_constant():
            self._compile_again()
        rows = self._slots.checked(state)
        self._has_episodes = False
        self._slots.restore(rows)
        self._has_episodes = True
        return self._batch(self._slots.observations)

    def set_attr(self, name: str, values: Any) -> None:
        """One value for all slots, which the next reset compiles in."""
        self._refuse_if_unusable()
        if isinstance(values, list | tuple):
            if len(values) != self.num_envs or not all(np.array_equal(one, values[0]) for one in values):
                raise InputError(f"the twin's slots share one {name}. Give one value, or draw it in reset().")
            values = values[0]
        if not any(hasattr(layer, name) for layer in (*layers(self._plain.env), self._plain.core)):
            raise InputError(f"{type(self._plain.core).__name__} has no attribute {name!r}. Check the name.")
        set_attribute(self._plain.env, name, values)
        self._attributes[name], self._changed = values, f"`{name}`"

    def get_attr(self, name: str) -> Any:
        raise InputError("get_attr needs an instance in each slot. Read get_state(), or use engine='gym'.")

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        raise InputError("call needs an instance in each slot. Use set_attr, or engine='gym'.")

    def render(self) -> Any:
        raise InputError("the twin draws nothing. Give env_kwargs={'render_mode': ...}, which leaves the twin.")

    def close_extras(self, **kwargs: Any) -> None:
        try:
            if self._timesteps > self._audited_at and not (self._mismatch or self._changed_constant()):
                self._audit()
                if self._mismatch:
                    warn(self._mismatch)
        finally:
            self._slots.close()
            getattr(self._plain.env, "close", lambda: None)()

    def _refuse_if_unusable(self) -> None:
        self._refuse_if_closed()
        if self._mismatch:
            raise RunError(self._mismatch)

    def _prepare(self) -> None:
        """All that must hold before the present episodes go on."""
        self._refuse_if_unusable()
        if not self._has_episodes:
            refuse_unstarted()
        if name := self._changed_constant():
            raise InputError(f"{name} has changed since it was compiled in. Call reset(), which compiles again.")
        horizon = self._limit or DEFAULT_EPISODE_LENGTH
        if audits_due(self._timesteps, horizon) > audits_due(self._audited_at, horizon):
            self._audit()
            self._refuse_if_unusable()

    def _changed_constant(self) -> str:
        self._changed = self._changed or self._slots.watch.changed()
        return self._changed

    def _audit(self) -> None:
        if found := self._slots.audit(min(self._limit or DEFAULT_EPISODE_LENGTH, MOST_AUDITED_STEPS)):
            self._mismatch = (
                f"the twin fails its audit: {found}. Do not trust its last "
                f"{self._timesteps - self._audited_at:,} steps, and use engine='gym'."
            )
        self._audited_at = self._timesteps

    def _compile_again(self) -> None:
        self._has_episodes = False
        try:
            with OwnGenerators():
                twin = Twin(self._plain, self._precision, self._limit)
        except Unsupported as refusal:
            raise RunError(
                f"{self._changed} has changed, and the twin can no longer take the task, since {refusal}. "
                "Change it back, or use engine='gym'."
            ) from None
        self._slots.close()
        self._slots, self._changed = TwinSlots(twin, self._seeds, self._limit, self._new_instance), ""

    def _new_instance(self) -> PlainTask:
        env = self._build().env
        for name, value in self._attributes.items():
            set_attribute(env, name, value)
        return PlainTask(env, self._plain.measures.named)

    def _batch(self, rows: Floats) -> Any:
        return observations_of(self._plain.observations, rows)

    def _info(self, terms: Floats) -> dict[str, Any]:
        """With Gymnasium's masks. A term is NaN where a step's `info` lacks it."""
        info, values = {}, terms.T.copy()
        absent = np.isnan(values)
        values[absent] = 0
        for key, column, mask in zip(self._slots.task.logged, values, ~absent, strict=True):
            if np.count_nonzero(mask):
                info[key], info[f"_{key}"] = column, mask
        return info

    def _final_info(self, ended: Array, terms: Floats) -> dict[str, Any]:
        last = np.full(self.num_envs, None, object)
        observations = iterate(self.observation_space, self._batch(self._slots.observations))
        for slot, observation in enumerate(observations):
            last[slot] = observation if ended[slot] else None
        info = self._info(np.where(ended[:, None], terms, np.nan))
        return {"final_obs": last, "_final_obs": ended.copy(), "final_info": info, "_final_info": ended.copy()}

"""`ars.Simulator`: a Gymnasium environment from a user's equations."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.tasks.noise import Noise, drawn_words

_ACTION_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Simulator(gymnasium.Env[Any, Any]):
    """Dynamics, reward and ending in ordinary NumPy, as a Gymnasium environment.

    Set `action_space`, and write `initial_state`, `dynamics` and `reward`. A state is an array of floats, and
    holds all that changes. For noise during a step, call `self.random.normal` or `self.random.uniform`.
    """

    episode_length: int | None = None
    state: Any = None
    _steps = 0
    _least_length = 0  # A run that asks for longer episodes gets them.

    def initial_state(self, rng: np.random.Generator) -> Any:
        """The state in which an episode starts."""
        raise self._missing("initial_state(self, rng)", "the first state")

    def dynamics(self, state: Any, action: Any) -> Any:
        """The next state."""
        raise self._missing("dynamics(self, state, action)", "the next state")

    def reward(self, state: Any, action: Any, next_state: Any) -> Any:
        """A number, or a dict of named terms, which are summed and also go into `info`."""
        raise self._missing("reward(self, state, action, next_state)", "a number or a dict of named terms")

    def observe(self, state: Any) -> Any:
        """What the policy sees. By default, the state."""
        return state

    def terminated(self, state: Any) -> Any:
        """Whether the episode ends in this state. By default, never."""
        return False

    @cached_property
    def observation_space(self) -> Any:  # type: ignore[override]
        """Unless it is set, an unbounded Box in the shape of an observation."""
        trial = copy.copy(self)
        trial._begin(np.random.default_rng(0))
        return spaces.Box(-np.inf, np.inf, np.atleast_1d(trial._numbers("observe", trial.state)).shape, np.float64)

    @cached_property
    def random(self) -> Noise:
        """Noise for a step, with `normal`, `uniform`, `standard_normal` and `random` as a NumPy generator has them."""
        return self._noise

    @cached_property
    def _noise(self) -> Noise:
        return Noise([1.0, 1.0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        check_declarations(self)
        super().reset(seed=seed)
        self._begin(self.np_random)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        state, action = np.asarray(self.state, float), self._action(action)
        self.state = self._numbers("dynamics", state, action)
        if self.state.shape != state.shape:
            raise self._wrong("dynamics", f"the shape {self.state.shape}", f"the state's shape, {state.shape}")
        return self._outcome(state, action)

    def _outcome(self, state: Any, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Of the step that led from `state` to the present one."""
        reward, terms = self.reward(state.copy(), action.copy(), self.state.copy()), {}
        if isinstance(reward, Mapping):
            terms = {name: self._number("reward", term, f" for {name!r}") for name, term in reward.items()}
            reward = sum(terms.values())
        reward = self._number("reward", reward)
        ended = bool(self._number("terminated", self.terminated(self.state.copy())))
        self._steps += 1
        truncated = self.episode_length is not None and self._steps >= max(self.episode_length, self._least_length)
        return self._observation(), reward, ended, bool(truncated), terms

    def _report(self) -> dict[str, Any]:
        """Its own fields of a worker's report."""
        return {}

    def _lighten(self) -> str:
        """Become the task that the twin trains on, and say what that leaves out."""
        return ""

    def _begin(self, rng: np.random.Generator) -> None:
        self._np_random, self._steps = rng, 0
        self.state = np.atleast_1d(self._converted("initial_state", self.initial_state(rng)))
        self._noise.words = drawn_words(rng)

    def _action(self, action: Any) -> Any:
        space = self.action_space
        array: Any = np.asarray(action, action_dtype(space))
        if array.size != math.prod(space.shape or ()):
            raise InputError(f"the action has the shape {array.shape}. Give one from {space}.")
        return array.reshape(space.shape or ())[()]

    def _observation(self) -> Any:
        observation, space = np.atleast_1d(self._numbers("observe", self.state)), self.observation_space
        if observation.shape != space.shape:
            raise self._wrong("observe", f"the shape {observation.shape}", f"observation_space's shape, {space.shape}")
        return observation.astype(space.dtype, copy=False)

    def _numbers(self, method: str, *arrays: Any) -> Floats:
        """A method gets copies, which it is free to change."""
        return self._converted(method, getattr(self, method)(*(array.copy() for array in arrays)))

    def _converted(self, method: str, result: Any) -> Floats:
        try:
            if (array := np.asarray(result)).dtype.kind in "biuf" and array.size:
                return array.astype(float)
        except ValueError:  # Its parts have different shapes.
            pass
        raise self._wrong(method, f"{result!r:.80}", "one array of numbers, joining parts with np.concatenate")

    def _number(self, method: str, result: Any, which: str = "") -> float:
        if isinstance(result, float | int | np.bool_):
            return float(result)
        if isinstance(result, np.ndarray | np.generic) and result.size == 1 and result.dtype.kind in "biuf":
            return float(result.item())
        wanted = "one number, as np.sum gives" if method == "reward" else "one truth value, as np.any gives"
        raise self._wrong(method, f"{result!r:.80}{which}", wanted)

    def _wrong(self, method: str, found: str, wanted: str) -> InputError:
        return InputError(f"{type(self).__name__}.{method} returned {found}. Return {wanted}.")

    def _missing(self, signature: str, result: str) -> InputError:
        return InputError(f"{type(self).__name__} has no method {signature}. Write one that returns {result}.")


def action_dtype(space: Any) -> type:
    """What the methods get an action as."""
    return np.float64 if space.dtype.kind == "f" else np.int64


def check_declarations(simulator: Simulator) -> None:
    name, length = type(simulator).__name__, simulator.episode_length
    if not isinstance(space := getattr(simulator, "action_space", None), _ACTION_SPACES):
        raise InputError(
            f"{name}.action_space is {space!r:.80}. Set it to a Box, Discrete, MultiDiscrete or MultiBinary, "
            "such as gymnasium.spaces.Box(-1, 1, (2,))."
        )
    if not isinstance(space := simulator.observation_space, spaces.Box):
        raise InputError(f"{name}.observation_space is {space!r:.80}. Set it to a Box, or leave it out.")
    if length is not None and not (isinstance(length, int | float | np.number) and length >= 1 and length % 1 == 0):
        raise InputError(
            f"{name}.episode_length is {length!r:.80}. Set it to a whole number of steps, or leave it out."
        )


def lifted_step_limit(simulator: Simulator, least_length: int | None) -> int | None:
    """Its own limit, which from now on ends no episode before `least_length` steps."""
    check_declarations(simulator)
    simulator._least_length = least_length or 0
    return None if simulator.episode_length is None else int(simulator.episode_length)

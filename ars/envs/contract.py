"""The Gymnasium contract as users' environments keep it: bent where the meaning is clear."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ars.common.errors import InputError
from ars.policy import spaces

_FIVE_VALUES = "(observation, reward, terminated, truncated, info)"
# It is called after each reset, with a function that makes that reset again.
OnReset = Callable[[Callable[[], Any]], None]

_SPACES = ("observation_space", "action_space")


class GymSimulator:
    """An environment whose every episode depends on its seed alone, as far as we can arrange that."""

    def __init__(self, env: Any, on_reset: OnReset | None = None) -> None:
        self._env, self._on_reset = env, on_reset
        self._core = getattr(env, "unwrapped", env)
        self._takes_seed = _takes_seed(env) and _takes_seed(self._core)
        options = _reset_parameters(env).get("options")
        self._options = {"options": None} if options and options.default is options.empty else {}
        self._spaces = _samplers([getattr(owner, name, None) for owner in (env, self._core) for name in _SPACES])
        self._used = False
        self._generator = _generator_class(self._core)
        self.step = env.step

    def reset(self, seed: int, slot_seeds: list[int | None] | None = None) -> Any:
        """`slot_seeds` go to a vector environment that takes one for each slot."""
        if not self._used:
            # Many simulators build their scene in the first reset, which then differs from all later ones.
            self._used = True
            self._reset(0, slot_seeds)
            self._generator = _generator_class(self._core)  # That reset may have made one.
        observation = self._reset(seed, slot_seeds)
        if self._on_reset:
            self._on_reset(partial(self._reset, seed, slot_seeds))
        return observation

    def _reset(self, seed: int, slot_seeds: list[int | None] | None) -> Any:
        # Users' environments draw from the global generators, or forget to call super().reset(seed=seed).
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if self._generator is np.random.RandomState:  # It has other methods.
            self._core._np_random = np.random.RandomState(seed % 2**32)
        elif self._generator:
            self._core._np_random = np.random.default_rng(seed)
        # For `space.sample()`. A stream of its own, or its draws would equal those of `np_random`.
        samples = np.random.default_rng((seed, 1))
        for space in self._spaces:
            space._np_random = samples
        if self._takes_seed:
            result = self._env.reset(seed=slot_seeds or seed, **self._options)
        else:
            if callable(getattr(self._core, "seed", None)):
                self._core.seed(seed)
            result = self._env.reset(**self._options)
        if result is None:
            raise InputError("the environment's reset() returned None. Return (observation, info).")
        return result[0] if self._has_info(result) else result

    def _has_info(self, result: Any) -> bool:
        if not isinstance(result, tuple | list) or len(result) != 2:
            return False
        if isinstance(result[1], Mapping):
            # A bare observation from a Tuple space that ends in a Dict looks just like (observation, info).
            parts = getattr(getattr(self._env, "observation_space", None), "spaces", None)
            bare = isinstance(parts, tuple) and len(parts) == 2 and hasattr(parts[1], "keys")
            return not (bare and set(parts[1].keys()) == set(result[1]))  # type: ignore[index]
        if is_vector(self._env) and isinstance(result[1], list):  # As DictInfoToList gives it.
            return all(isinstance(one, Mapping) for one in result[1])
        return result[1] is None or (isinstance(result[1], list | tuple) and not result[1])


def read_spaces(env: Any) -> tuple[spaces.Space, spaces.Space]:
    """The observation and action spaces of something that should be an environment, or of one of its slots."""
    if is_envpool(env) and not is_vector(env):
        raise InputError("this EnvPool is no Gymnasium vector environment. Upgrade it, and use envpool.make_gymnasium.")
    names = [f"single_{name}" for name in _SPACES] if is_vector(env) else _SPACES
    for name in ("reset", "step", *names):
        if getattr(env, name, None) is None:
            raise InputError(
                f"{type(env).__name__} has no {name}, so it cannot be trained on. "
                "An environment needs observation_space, action_space, reset(seed=...) and step(action)."
            )
    if hasattr(env, "num_envs") and hasattr(env, "step_wait") and not is_vector(env):
        raise InputError(
            f"{type(env).__name__} is a vector environment of stable-baselines3's kind. "
            "Give one of Gymnasium's, such as from gymnasium.make_vec, or a single environment."
        )
    observations, actions = (spaces.describe(getattr(env, name)) for name in names)
    spaces.observation_size(observations)
    return observations, actions


def is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs") and hasattr(env, "single_action_space")


def is_envpool(env: Any) -> bool:
    return any(base.__module__.startswith("envpool.") for base in type(env).__mro__)


def refuse_odd_step(result: Any) -> None:
    count = len(result) if isinstance(result, tuple | list) else None
    if count == 4:
        raise InputError(
            "the environment's step() returned 4 values, as in the old `gym` package. "
            f"Return Gymnasium's five, {_FIVE_VALUES}, or wrap it with shimmy's GymV21CompatibilityV0."
        )
    if count != 5:
        raise InputError(f"the environment's step() returned {result!r:.120}. Return {_FIVE_VALUES}.")


def read_odd_step(result: Any) -> tuple[Any, float, bool, bool, Any]:
    """(observation, reward, terminated, done, info) from a step that the plain reading failed on."""
    refuse_odd_step(result)
    observation, reward, terminated, truncated, info = result
    ended = terminated is not None and bool(number(terminated, "`terminated`"))
    cut = truncated is not None and bool(number(truncated, "`truncated`"))
    return observation, number(reward, "reward"), ended, ended or cut, info


def number(value: Any, name: str) -> float:
    """A float from a number, or from a container of exactly one."""
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise InputError(f"the environment's {name} is {value!r:.120}. Make it a single number.") from None


def info_number(info: Mapping[str, Any], key: str, default: float) -> float:
    value = info.get(key) if isinstance(info, Mapping) else None
    if value is None:
        return default
    return value if isinstance(value, float) else number(value, f"info[{key!r}]")


def _generator_class(env: Any) -> type | None:
    return type(env._np_random) if hasattr(env, "_np_random") else None


def _samplers(candidates: Iterable[Any]) -> list[Any]:
    """The Gymnasium spaces among these, and those inside them."""
    from gymnasium import Space

    found = []
    for space in candidates:
        if isinstance(space, Space):
            parts = getattr(space, "spaces", ())
            found += [space, *_samplers(parts.values() if isinstance(parts, Mapping) else parts)]
    return found


def _reset_parameters(env: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(env.reset).parameters
    except (TypeError, ValueError):  # Compiled code may have no signature.
        return inspect.signature(lambda seed: None).parameters


def _takes_seed(env: Any) -> bool:
    parameters = _reset_parameters(env)
    return "seed" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

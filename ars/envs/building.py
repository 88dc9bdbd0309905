"""Building an environment, with its step limit taken over by our own loop."""

from __future__ import annotations

import contextlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ars.chatter import silenced
from ars.envs.bullet_contacts import clear_contacts_on_reset, is_walker
from ars.envs.naming import EnvSource, is_simulator
from ars.errors import InputError, broken_import, causes_of, did_you_mean, import_extra
from ars.messages import logger


@dataclass(frozen=True)
class BuiltEnv:
    env: Any
    step_limit: int | None
    entry_point: str | None  # "module:Class", if it was built from a registered id.

    def close(self) -> None:
        if callable(getattr(self.env, "close", None)):
            self.env.close()


def build_env(source: EnvSource, kwargs: dict[str, Any], episode_length: int | None = None) -> BuiltEnv:
    """`episode_length` lifts any shorter `TimeLimit` that lies under the user's own wrappers."""
    import gymnasium
    from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

    maker = source.load()
    registered = isinstance(maker, gymnasium.envs.registration.EnvSpec)
    entry_point = maker.entry_point if registered and isinstance(maker.entry_point, str) else None
    try:
        with warnings.catch_warnings(), _without_chatter(source, entry_point or ""):
            warnings.filterwarnings("ignore", ".*is out of date")
            warnings.filterwarnings("ignore", ".*Overriding environment")  # Its id came ahead of its package.
            env = _make_registered(maker, kwargs) if registered else maker(**kwargs)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if any(isinstance(cause, ImportError) for cause in causes_of(error)) and (problem := broken_import(error)):
            raise InputError(f"{source} needs a package that {problem}.") from None
        raise InputError(f"{source} needs a package that is not installed: {error}") from None
    except TypeError as error:
        _refuse_arguments(source, error, kwargs, _creator(maker) if registered else maker)
        raise

    limits = []
    while type(env) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
        limits.append(vars(env).get("_max_episode_steps"))
        env = env.env
    for layer in _layers(env):
        if isinstance(layer, TimeLimit):
            limits.append(layer._max_episode_steps)
            layer._max_episode_steps = max(layer._max_episode_steps, episode_length or 0)
    if is_simulator(core := getattr(env, "unwrapped", None)):
        from ars.tasks.simulator import lifted_step_limit

        limits.append(lifted_step_limit(core, episode_length))
    if "pybullet" in sys.modules and hasattr(getattr(env, "unwrapped", None), "physicsClientId"):
        _tend_first_reset(env.unwrapped)
    return BuiltEnv(env, min(filter(None, limits), default=None), entry_point)


def _make_registered(spec: Any, kwargs: dict[str, Any]) -> Any:
    import gymnasium

    if isinstance(creator := _creator(spec), type) and not issubclass(creator, gymnasium.Env):
        raise InputError(
            f"{spec.id} is registered with {creator.__name__}, which is not a gymnasium.Env. "
            "Make it a subclass, or give the class itself in place of the id."
        )
    # Gymnasium's checker refuses small departures from the contract that we can train on.
    return gymnasium.make(replace(spec, disable_env_checker=True), **kwargs)


def _creator(spec: Any) -> Callable[..., Any]:
    from gymnasium.envs.registration import load_env_creator

    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def _refuse_arguments(source: EnvSource, error: TypeError, kwargs: dict[str, Any], creator: Any) -> None:
    """Raise an InputError if the TypeError is about the constructor's arguments, not a bug inside it."""
    message = str(error).partition(" was raised from the environment creator")[0]
    for name in kwargs:
        if f"unexpected keyword argument {name!r}" in message or "takes no arguments" in message:
            known = [p.name for p in inspect.signature(creator).parameters.values() if p.name != "kwargs"]
            hint = did_you_mean(name, known) or f" It takes: {', '.join(known) or 'nothing'}."
            raise InputError(f"{source} does not take {name!r} from --env-kwargs.{hint}") from None
    if f"{getattr(creator, '__name__', '')}" in message and "required" in message and "argument" in message:
        raise InputError(f"{source} cannot be built: {message}. Give it with --env-kwargs.") from None


def _layers(env: Any) -> Iterator[Any]:
    import gymnasium

    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _without_chatter(source: EnvSource, entry_point: str) -> contextlib.AbstractContextManager[None]:
    if entry_point.startswith("gymnasium.envs.mujoco"):
        # By default MuJoCo prints its warnings, and appends them to a file in the working folder.
        mujoco = import_extra("mujoco", "mujoco", str(source))
        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(logger.debug)
    return silenced() if entry_point.startswith("pybullet") else contextlib.nullcontext()


def _tend_first_reset(env: Any) -> None:
    """pybullet's environments connect, print and save the state that they return to in their first reset."""

    def first_reset(*args: Any, **kwargs: Any) -> Any:
        del env.reset
        with silenced():
            result = env.reset(*args, **kwargs)
        if is_walker(env):
            clear_contacts_on_reset(env)
        return result

    if "reset" not in vars(env):
        first_reset.__signature__ = inspect.signature(env.reset)  # type: ignore[attr-defined]
        env.reset = first_reset

"""Building an environment, with its step limit taken over by our own loop."""

from __future__ import annotations

import contextlib
import inspect
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ars.common.chatter import silenced
from ars.common.errors import InputError, broken_import, causes_of, did_you_mean, import_extra
from ars.common.limits import MAX_EPISODE_LENGTH
from ars.common.messages import logger
from ars.envs.bullet_contacts import clear_contacts_on_reset, is_walker
from ars.envs.contract import is_envpool, is_vector, read_spaces
from ars.envs.naming import EnvSource, is_simulator
from ars.envs.wrappers import Wrapper, is_routine, layers
from ars.policy.spaces import label

_MAKE_VEC_ARGUMENTS = {"vectorization_mode", "vector_kwargs"}


@dataclass(frozen=True)
class BuiltEnv:
    env: Any
    step_limit: int | None
    entry_point: str | None  # "module:Class", if it was built from a registered id.
    task: str | None = None  # The name that its preset goes by. None if a wrapper has changed its spaces.

    def close(self) -> None:
        if callable(getattr(self.env, "close", None)):
            self.env.close()

    def single(self) -> BuiltEnv:
        """With a vector environment's first slot in its place."""
        if not is_vector(self.env):
            return self
        from ars.envs.slots import FirstSlot

        return replace(self, env=FirstSlot(self.env), entry_point=None)


def build_env(
    source: EnvSource,
    kwargs: dict[str, Any],
    episode_length: int | None = None,
    wrappers: Sequence[Any] = (),
    num_envs: int | None = None,
) -> BuiltEnv:
    """`episode_length` lifts any shorter `TimeLimit` that lies under the user's own wrappers."""
    import gymnasium

    maker = source.load()
    loaded = [Wrapper.load(wrapper, source.workdir) for wrapper in wrappers]
    registered = isinstance(maker, gymnasium.envs.registration.EnvSpec)
    entry_point = maker.entry_point if registered and isinstance(maker.entry_point, str) else None
    if num_envs is None and _only_as_vector(maker, kwargs, loaded):
        num_envs = 1
    try:
        with warnings.catch_warnings(), _without_chatter(source, entry_point or ""):
            warnings.filterwarnings("ignore", ".*is out of date")
            warnings.filterwarnings("ignore", ".*Overriding environment")  # Its id came ahead of its package.
            if not registered:
                env = maker(**kwargs) if num_envs is None else _call_for_vector(source, maker, kwargs, num_envs)
            elif num_envs is None:
                env = _make_registered(maker, kwargs)
            else:
                for_each = [wrapper for wrapper in loaded if not wrapper.is_for_vectors]
                loaded = [wrapper for wrapper in loaded if wrapper.is_for_vectors]
                env = _make_registered_vector(maker, kwargs, num_envs, for_each, episode_length)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        if any(isinstance(cause, ImportError) for cause in causes_of(error)) and (problem := broken_import(error)):
            raise InputError(f"{source} needs a package that {problem}.") from None
        raise InputError(f"{source} needs a package that is not installed: {error}") from None
    except TypeError as error:
        _refuse_arguments(source, error, kwargs, _creator(maker) if registered else maker)
        raise
    for wrapper in loaded:
        env = wrapper(env)
    own_name = source.name if source.maker is not None else None
    task = (own_name or _registered_id(env) or source.name) if _keeps_spaces(env) else None
    if is_vector(env):
        limit = _prepare_vector(env, episode_length)
        return BuiltEnv(env, (registered and _own_limit(maker, kwargs)) or limit, entry_point, task)
    return BuiltEnv(*_prepared(env, episode_length), entry_point, task)


def _prepared(env: Any, episode_length: int | None) -> tuple[Any, int | None]:
    """A single environment as our loops play it, and its own step limit."""
    from gymnasium.wrappers import TimeLimit

    limits: list[int | None] = []
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            limits.append(layer._max_episode_steps)
            layer._max_episode_steps = max(layer._max_episode_steps, episode_length or 0)
    while is_routine(env):
        env = env.env
    if is_simulator(core := getattr(env, "unwrapped", None)):
        from ars.tasks.simulator import lifted_step_limit

        limits.append(lifted_step_limit(core, episode_length))
    if "pybullet" in sys.modules and hasattr(getattr(env, "unwrapped", None), "physicsClientId"):
        _tend_first_reset(env.unwrapped)
    return env, min(filter(None, limits), default=None)


def _prepare_vector(env: Any, episode_length: int | None) -> int | None:
    """Its own step limit, which is lifted where we can reach it."""
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    core = getattr(env, "unwrapped", env)
    if isinstance(core, SyncVectorEnv):
        return max(filter(None, [_prepared(one, episode_length)[1] for one in core.envs]), default=None)
    spec = core.get_attr("spec")[0] if isinstance(core, AsyncVectorEnv) else getattr(core, "spec", None)
    owners = (core, getattr(spec, "config", None), spec)  # EnvPool has it in the spec's config.
    limit = next(filter(None, (getattr(owner, "max_episode_steps", None) for owner in owners)), None)
    return int(limit) if limit and limit <= MAX_EPISODE_LENGTH else None


def _first_single(env: Any) -> Any:
    return getattr(getattr(env, "unwrapped", env), "envs", [env])[0] if is_vector(env) else env


def _registered_id(env: Any) -> str | None:
    return getattr(getattr(getattr(_first_single(env), "unwrapped", None), "spec", None), "id", None)


def _keeps_spaces(env: Any) -> bool:
    """Whether the wrappers leave a policy's inputs and outputs of the kinds and sizes that they had."""
    if (core := getattr(_first_single(env), "unwrapped", env)) is env:
        return True
    try:
        return [*map(label, read_spaces(env))] == [*map(label, read_spaces(core))]
    except InputError:  # Such as a space that only the wrapper makes fit.
        return False


def _make_registered(spec: Any, kwargs: dict[str, Any]) -> Any:
    import gymnasium

    if isinstance(creator := _creator(spec), type) and not issubclass(creator, gymnasium.Env):
        raise InputError(
            f"{spec.id} is registered with {creator.__name__}, which is not a gymnasium.Env. "
            "Make it a subclass, or give the class itself in place of the id."
        )
    # Gymnasium's checker refuses small departures from the contract that we can train on.
    return gymnasium.make(replace(spec, disable_env_checker=True), **kwargs)


def _only_as_vector(maker: Any, kwargs: dict[str, Any], wrappers: list[Wrapper]) -> bool:
    if not callable(maker):
        for_vectors = any(wrapper.is_for_vectors for wrapper in wrappers)
        return for_vectors or maker.entry_point is None or bool(_MAKE_VEC_ARGUMENTS & kwargs.keys())
    parameter = _parameters(maker).get("num_envs")
    return parameter is not None and parameter.default is parameter.empty and "num_envs" not in kwargs


def _call_for_vector(source: EnvSource, maker: Any, kwargs: dict[str, Any], num_envs: int) -> Any:
    parameters = _parameters(maker)
    if "num_envs" not in parameters and not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
        raise InputError(
            f"{source} takes no num_envs. Leave --num-envs out, or give a function of num_envs that returns a "
            "vector environment."
        )
    env = maker(**kwargs | {"num_envs": num_envs})
    if not is_envpool(env) and not (is_vector(env) and env.num_envs == num_envs):
        found = f"one of {env.num_envs} slots" if is_vector(env) else f"a single one, {type(env).__name__}"
        raise InputError(
            f"{source} was asked for a vector environment with num_envs={num_envs}, and returned {found}. "
            "Pass num_envs on, or leave --num-envs out."
        )
    return env


def _make_registered_vector(
    spec: Any, kwargs: dict[str, Any], num_envs: int, for_each: list[Wrapper], episode_length: int | None
) -> Any:
    import gymnasium

    arguments: dict[str, Any] = dict(kwargs, wrappers=for_each)
    if spec.entry_point and (for_each or spec.additional_wrappers or "vector_kwargs" in kwargs):
        arguments.setdefault("vectorization_mode", "sync")  # A task's own batched code has no single ones to wrap.
    if (limit := _own_limit(spec, kwargs)) and (episode_length or 0) > limit:
        arguments["max_episode_steps"] = episode_length
    try:
        return gymnasium.make_vec(replace(spec, disable_env_checker=True), num_envs, **arguments)
    except (gymnasium.error.Error, ValueError) as error:
        if isinstance(error, InputError | gymnasium.error.DependencyNotInstalled):
            raise
        raise InputError(f"gymnasium.make_vec cannot make {spec.id}: {error}") from None


def _own_limit(spec: Any, kwargs: dict[str, Any]) -> int | None:
    limit = kwargs.get("max_episode_steps") or spec.max_episode_steps
    return limit if limit and limit > 0 else None  # Gymnasium takes -1 for no limit.


def _parameters(maker: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(maker).parameters
    except (TypeError, ValueError):  # Compiled code may have no signature.
        return inspect.signature(lambda **kwargs: None).parameters


def _creator(spec: Any) -> Callable[..., Any]:
    from gymnasium.envs.registration import load_env_creator

    entry_point = spec.entry_point or spec.vector_entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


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

"""Building a vector environment, on the twin where it can take the task."""

from __future__ import annotations

from functools import partial
from typing import Any, cast

import gymnasium

from ars.api.vector.base import VectorEnv
from ars.api.vector.seeding import OwnGenerators
from ars.api.vector.stock import StockVectorEnv
from ars.common.errors import InputError
from ars.common.limits import MAX_SLOTS
from ars.common.messages import note
from ars.common.options import Option, Setting
from ars.config.plan import worker_spec
from ars.config.settings import Settings
from ars.config.signatures import showing_settings
from ars.engines.base import Unsupported
from ars.engines.selection import GYM, TWIN, Candidates, Needs, fast_engine
from ars.envs.contract import read_spaces
from ars.envs.naming import EnvLike, find_env
from ars.policy.actions import ActionMap
from ars.policy.batches import can_unflatten
from ars.workers.spec import WorkerSpec

_SETTINGS = ("env_kwargs", "wrapper", "episode_length", "precision", "log_info")
_SLOTS = Setting("num_envs", 1, "int", False, Option("Slots.", least=1, most=MAX_SLOTS))
_EVERY_NUMBER = ("*",)


@showing_settings(_SETTINGS)
def make_vec(
    env: EnvLike, num_envs: int = 1, *, autoreset_mode: Any = "NextStep", engine: str = "auto", **settings: Any
) -> VectorEnv:
    """A Gymnasium vector environment of anything that `train` takes, in this process. It returns a `VectorEnv`.

    It is the twin where that can take the task, and otherwise the environment's own step. `engine` may insist on
    "twin" or "gym". `autoreset_mode` is one of Gymnasium's: "NextStep", "SameStep" or "Disabled". The twin's `info`
    has each single number of a step's, or only those that `log_info` names.
    """
    if unknown := settings.keys() - set(_SETTINGS):
        raise InputError(
            f"make_vec has no setting {min(unknown)!r}. It takes {', '.join(_SETTINGS)}, "
            "and the environment's own arguments go in env_kwargs."
        )
    if engine not in ("auto", TWIN, GYM):
        raise InputError(f"engine is {engine!r:.80}. Give 'auto', 'twin' or 'gym'.")
    slots, mode, checked = _SLOTS.checked(num_envs), _mode(autoreset_mode), Settings(**settings)
    spec = worker_spec(checked, find_env(env), engine)
    spec.source.refresh()
    build = partial(spec.build, spec.env_kwargs)
    with OwnGenerators():
        refusal = "as asked"
        if engine != GYM:
            try:
                return _on_twin(spec, slots, mode, spec.log_info if "log_info" in settings else None)
            except Unsupported as reason:
                if engine == TWIN:
                    raise InputError(f"engine='twin' is not possible: {reason}. Use engine='auto'.") from None
                refusal = str(reason)
        envs = StockVectorEnv(build, slots, spec.episode_length, mode, refusal)
    if engine != GYM:
        note(f"{spec.source} plays on its own step, and so more slowly: {refusal}.")
    return envs


def _on_twin(spec: WorkerSpec, slots: int, mode: Any, info_keys: tuple[str, ...] | None) -> VectorEnv:
    from ars.api.vector.twin import TwinVectorEnv  # It loads LLVM.

    built = spec.build(spec.env_kwargs)
    try:
        observations, actions = read_spaces(built.env)
        ActionMap(actions)  # It refuses an action space that `train` would.
        if not can_unflatten(observations):
            raise Unsupported("the twin gives no Text or OneOf observations")
        attempt, left_out = partial(fast_engine, built, Candidates((TWIN,), spec.precision)), ""
        try:
            twin = cast(Any, attempt(Needs(_EVERY_NUMBER if info_keys is None else info_keys))[0])
        except Unsupported as refusal:
            if info_keys is not None:
                raise
            twin = cast(Any, attempt(Needs())[0])
            left_out = f"its `info` is empty unless log_info names keys, since with all of them {refusal}"
        if remark := "; ".join(filter(None, [twin.remark, left_out])):
            note(f"{spec.source} is on the twin; {remark}.")
        limit = spec.episode_length or built.step_limit
        return TwinVectorEnv(twin, partial(spec.build, spec.env_kwargs), slots, limit, mode)
    except BaseException:
        built.close()
        raise


def _mode(given: Any) -> Any:
    if (modes := getattr(gymnasium.vector, "AutoresetMode", None)) is None:
        raise InputError(f"make_vec needs Gymnasium 1.1 or later, and this is {gymnasium.__version__}. Upgrade it.")
    try:
        return modes(given)
    except ValueError:
        names = ", ".join(repr(mode.value) for mode in modes)
        raise InputError(f"autoreset_mode is {given!r:.80}. Give one of {names}.") from None

"""Choosing the fastest engine that is seen to match an environment."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from types import ModuleType

from ars.engines import twin
from ars.engines.base import Engine, Unsupported
from ars.engines.verify import verify
from ars.envs.building import BuiltEnv
from ars.envs.wrappers import is_routine, layers
from ars.rollout.jobs import STOCK_TERMS

TWIN, BULLET, GYM, VECTOR = "twin", "bullet", "gym", "vector"

ENGINES: tuple[str, ...] = (TWIN, BULLET, GYM)  # Fastest first.
ENGINE_CHOICES = ("auto", "fast", *ENGINES, VECTOR)


@dataclass(frozen=True)
class EngineChoice:
    name: str
    reason: str
    width: int = 1
    precision: str = "double"
    operations: float = 0.0  # Roughly, in a step of the twin.
    traced_terms: tuple[str, ...] = ()  # Those that it has found in the reward.
    summands: int = 1  # Of the reward, as far as the engine can tell.

    def __str__(self) -> str:
        lanes = f", {self.precision} precision, {self.width} lanes" if self.name == TWIN else ""
        if self.name == VECTOR:
            lanes = f", {self.width:,} slot{'s' * (self.width > 1)}"
        return f"{self.name}{lanes} ({self.reason})"


@dataclass(frozen=True)
class Candidates:
    """The engines to try, in order."""

    names: tuple[str, ...]
    precision: str | None = None  # For the twin. None is its default for the task.
    vector: bool = False  # Whether a vector environment gets the vector engine, ahead of them all.


@dataclass(frozen=True)
class Needs:
    """What a run asks of an engine, besides the environment's own reward."""

    info_keys: tuple[str, ...] = ()
    term_keys: tuple[str, ...] = ()
    shaped: bool = False
    python_policy: bool = False
    fresh_env: bool = False


def for_training(engine: str, precision: str | None = None, recorded: str | None = None) -> Candidates:
    """What `--engine` means in a run. `recorded` is the engine that the run has used so far."""
    if engine not in ("auto", "fast"):
        return _named(engine, precision)
    names = ENGINES
    if recorded in ENGINES:
        names = (recorded, *(name for name in ENGINES if name not in (recorded, TWIN)))
    elif recorded and recorded != VECTOR:  # An engine of an earlier release. They all computed in double precision.
        precision = precision or "double"
    names = tuple(name for name in names if engine == "auto" or name != GYM)
    return Candidates(names, precision, vector=recorded in (None, VECTOR))


def for_scoring(engine: str, precision: str | None = None) -> Candidates:
    """What `--engine` means for a score that is reported, which comes from the stock simulator where it can."""
    stock = tuple(name for name in ENGINES if name not in (TWIN, GYM))
    if engine == "fast":
        return Candidates((*stock, TWIN), precision or "double", vector=True)
    return Candidates((*stock, GYM), precision, vector=True) if engine == "auto" else _named(engine, precision)


def _named(engine: str, precision: str | None) -> Candidates:
    return Candidates((), vector=True) if engine == VECTOR else Candidates((engine,), precision)


_STOCK, _NO_NEEDS = for_scoring("auto"), Needs()


def fast_engine(
    built: BuiltEnv,
    candidates: Candidates = _STOCK,
    needs: Needs = _NO_NEEDS,
    before_trial: Callable[[], Callable[[], BuiltEnv]] | None = None,
) -> tuple[Engine, EngineChoice]:
    """The first candidate before `gym` that passes its check. `Unsupported` says why none did.

    Trying the twin plays the instance. What `before_trial` returns gives the one to go on with after a refusal.
    """
    names = list(takewhile(lambda name: name != GYM, candidates.names))
    if not names:
        raise Unsupported("as asked" if candidates.names else "it needs a vector environment, as --num-envs N makes")
    if needs.shaped:
        raise Unsupported("a shaped reward needs the environment's own step")
    if needs.fresh_env:
        raise Unsupported("each episode needs a fresh instance of the environment itself")
    if getattr(built.env, "render_mode", None) is not None:
        raise Unsupported("the environment has a render_mode")
    refusals: list[str] = []
    for name in names:
        if name == BULLET and not _bullet_models(built):
            continue
        after_trial = before_trial() if before_trial and name == TWIN and not needs.python_policy else None
        try:
            engine, choice = _twin(built, candidates.precision, needs) if name == TWIN else _bullet(built, needs)
        except Unsupported as reason:
            refusals.append(f"the {name} engine is not used, since {reason}")
        except Exception as error:  # A new release of the simulator must not stop training.
            refusals.append(f"the {name} engine failed to start ({type(error).__name__}: {error})")
        else:
            return engine, replace(choice, reason="; ".join([choice.reason, *refusals]))
        if after_trial:
            built = after_trial()
    subject = f"the {names[0]} engine does not model" if len(candidates.names) == 1 else "no faster engine models"
    raise Unsupported("; ".join(refusals) or f"{subject} this environment")


def _twin(built: BuiltEnv, precision: str | None, needs: Needs) -> tuple[Engine, EngineChoice]:
    if needs.python_policy:
        raise Unsupported("it compiles only networks, and a controller is Python code")
    engine = twin.build(built.env, precision, needs.info_keys, needs.term_keys, built.step_limit)
    reason = "; ".join(filter(None, ["compiled from the environment's own step, and audited", engine.remark]))
    return engine, EngineChoice(TWIN, reason, engine.width, engine.precision, *engine.findings)


def _bullet_models(built: BuiltEnv) -> bool:
    spec = getattr(getattr(built.env, "unwrapped", None), "spec", None)
    entry_point = built.entry_point or (getattr(spec, "entry_point", None) if _wrappers(built) else None)
    return isinstance(entry_point, str) and _bullet_engine().models(entry_point)


def _bullet_engine() -> ModuleType:
    return importlib.import_module("ars.engines.bullet")


def _wrappers(built: BuiltEnv) -> list[str]:
    return [type(layer).__name__ for layer in layers(built.env) if not is_routine(layer)]


def _bullet(built: BuiltEnv, needs: Needs) -> tuple[Engine, EngineChoice]:
    if wrappers := _wrappers(built):
        which = f"a wrapper, {wrappers[0]}" if len(wrappers) == 1 else f"the wrappers {' and '.join(wrappers[::-1])}"
        raise Unsupported(f"the environment has {which}, which it would skip")
    for key in (*needs.info_keys, *(key for key in needs.term_keys if key not in STOCK_TERMS)):
        raise Unsupported(f"info[{key!r}] comes only from the environment's own step")
    engine: Engine = _bullet_engine().build(built.env)
    verify(engine, built.env)
    return engine, EngineChoice(BULLET, "checked against the environment's own step")

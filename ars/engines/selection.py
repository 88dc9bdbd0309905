"""Choosing the fastest engine that is seen to match an environment."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, replace
from itertools import takewhile
from types import ModuleType
from typing import Any

from ars.engines.base import Engine, LaneEngine, Unsupported
from ars.engines.twin.catalogue import base_of
from ars.engines.verify import verify
from ars.envs.building import BuiltEnv
from ars.envs.wrappers import is_routine, layers
from ars.rollout.jobs import STOCK_TERMS
from ars.rollout.measures import Measures

TWIN, GENERIC, VECTOR = "twin", "gym", "vector"

# Fastest first. All but the last are packages beside this file, with `models(entry_point)` and `build`.
ENGINES: tuple[str, ...] = (TWIN, "bullet", GENERIC)


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str
    width: int = 1
    precision: str = "double"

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
    names = tuple(name for name in names if engine == "auto" or name != GENERIC)
    return Candidates(names, precision, vector=recorded in (None, VECTOR))


def for_scoring(engine: str, precision: str | None = None) -> Candidates:
    """What `--engine` means for a score that is reported, which comes from the stock simulator where it can."""
    stock = tuple(name for name in ENGINES if name not in (TWIN, GENERIC))
    if engine == "fast":
        return Candidates((*stock, TWIN), precision or "double", vector=True)
    return Candidates((*stock, GENERIC), precision, vector=True) if engine == "auto" else _named(engine, precision)


def _named(engine: str, precision: str | None) -> Candidates:
    return Candidates((), vector=True) if engine == VECTOR else Candidates((engine,), precision)


_STOCK, _NO_NEEDS = for_scoring("auto"), Needs()


def fast_engine(built: BuiltEnv, candidates: Candidates = _STOCK, needs: Needs = _NO_NEEDS) -> tuple[Engine, Choice]:
    """The first candidate before the generic engine that passes its check. `Unsupported` says why none did."""
    names = list(takewhile(lambda name: name != GENERIC, candidates.names))
    if not names:
        raise Unsupported("as asked" if candidates.names else "it needs a vector environment, as --num-envs N makes")
    if needs.shaped:
        raise Unsupported("a shaped reward needs the environment's own step")
    if needs.fresh_env:
        raise Unsupported("each episode needs a fresh instance of the environment itself")
    core = getattr(built.env, "unwrapped", None)
    wrappers = [type(layer).__name__ for layer in layers(built.env) if not is_routine(layer)]
    entry_point = base_of(core) or built.entry_point
    if entry_point is None and wrappers:  # If a wrapper is in the way too, that is the reason to give.
        entry_point = getattr(getattr(core, "spec", None), "entry_point", None)
    if not isinstance(entry_point, str):
        raise Unsupported("the environment is built by your own code")
    modelling = [name for name in names if _package(name).models(entry_point)]
    if not modelling:
        subject = f"the {names[0]} engine does not model" if len(candidates.names) == 1 else "no faster engine models"
        raise Unsupported(f"{subject} this environment")
    if wrappers:
        which = f"a wrapper, {wrappers[0]}" if len(wrappers) == 1 else f"the wrappers {' and '.join(wrappers[::-1])}"
        raise Unsupported(f"the environment has {which}, which the {modelling[0]} engine would skip")
    if built.env.render_mode is not None:
        raise Unsupported("the environment has a render_mode")
    refusals: list[str] = []
    for name in modelling:
        try:
            engine, choice = _twin(built, candidates.precision, needs) if name == TWIN else _stock(name, built, needs)
        except Unsupported as reason:
            refusals.append(f"the {name} engine is not used, since {reason}")
        except Exception as error:  # A new release of the simulator must not stop training.
            refusals.append(f"the {name} engine failed to start ({type(error).__name__}: {error})")
        else:
            return engine, replace(choice, reason="; ".join([choice.reason, *refusals]))
    raise Unsupported("; ".join(refusals))


def _package(name: str) -> ModuleType:
    return importlib.import_module(f"ars.engines.{name}")


def _twin(built: BuiltEnv, precision: str | None, needs: Needs) -> tuple[Engine, Choice]:
    if needs.python_policy:
        raise Unsupported("it compiles only networks, and a controller is Python code")
    measures = Measures(needs.info_keys)
    keys = (*measures.named, *_globbed_keys(built.env, measures))
    engine: LaneEngine = _package(TWIN).build(built.env, precision, keys, measures.needs_steps)  # It checks itself.
    _refuse_keys([key for key in needs.term_keys if key not in engine.terms])
    reason = "; ".join(filter(None, ["checked against the installed simulator", engine.remark]))
    return engine, Choice(TWIN, reason, engine.width, engine.precision)


def _globbed_keys(env: Any, measures: Measures) -> list[str]:
    """What the wildcards match in the environment's own `info`, so that they mean the same on every engine."""
    if not measures.globs:
        return []
    env.reset(seed=0)
    return measures.globbed(env.step(env.action_space.sample())[-1])


def _stock(name: str, built: BuiltEnv, needs: Needs) -> tuple[Engine, Choice]:
    _refuse_keys([*needs.info_keys, *(key for key in needs.term_keys if key not in STOCK_TERMS)])
    engine: Engine = _package(name).build(built.env)
    verify(engine, built.env)
    return engine, Choice(name, "checked against the environment's own step")


def _refuse_keys(missing: list[str]) -> None:
    if missing:
        raise Unsupported(f"info[{missing[0]!r}] comes only from the environment's own step")

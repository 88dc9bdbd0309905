"""Changing the environment in live workers, which is much faster than starting new ones.

After a change, each batch names the revision that it is to be played on, and a worker that has another catches up.
So a busy or replaced worker cannot miss a change, and a change that fails needs no undoing.
"""

from __future__ import annotations

import itertools
import pickle
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import cloudpickle

from ars.common.arrays import Ints
from ars.common.errors import InputError, RunError
from ars.policy.core import Policy
from ars.pool.packing import pack_code
from ars.rollout.jobs import Jobs, Rollout
from ars.workers.runner import EpisodeRunner
from ars.workers.spec import WorkerReport, WorkerSpec

new_number = itertools.count(1).__next__
_NOT_ARGUMENTS = ("source", "calls", "shared_before_calls")


class PackedSpec:
    """A spec's fields, other than its source and its calls. They are pickled once, and unpickled only if needed."""

    def __init__(self, spec: WorkerSpec) -> None:
        self.values = {f.name: getattr(spec, f.name) for f in fields(spec) if f.name not in _NOT_ARGUMENTS}

    @cached_property
    def values(self) -> dict[str, Any]:
        return pickle.loads(self._packed)

    @cached_property
    def _packed(self) -> bytes:
        return pack_code(self.values)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_packed": self._packed}


@dataclass(frozen=True)
class Revision:
    number: int  # Stands for the arguments, which may hold anything and so cannot be compared.
    arguments: PackedSpec
    calls: tuple[str, ...]
    engines: str | None = None  # Those that the workers must choose, once one of them has.


@dataclass(frozen=True)
class KeptStateRequest:
    """Asks a worker what its environment keeps from one episode to the next."""

    revision: Revision | None


@dataclass(frozen=True)
class AuditRequest:
    """Asks a worker how its twin differs from the real step, along this policy's episodes."""

    revision: Revision | None
    policy: Policy
    seeds: Ints
    horizon: int


@dataclass(frozen=True)
class Answer:
    """A worker's reply when it is sent a revision alone."""

    report: WorkerReport
    packed_result: bytes  # Of the last call.


def engines_of(report: WorkerReport) -> str:
    return " with ".join(dict.fromkeys([report.engine.name, report.eval_engine.name]))


class RevisableRunner:
    """An `EpisodeRunner`, built again whenever a batch names another revision."""

    _spec: WorkerSpec

    def __init__(self, spec: WorkerSpec, number: int = 0, engines: str | None = None) -> None:
        self._runner: EpisodeRunner | None = None
        self._build(spec, number, engines)

    def __call__(self, context: Rollout | Revision | KeptStateRequest | AuditRequest, jobs: Jobs) -> Any:
        if isinstance(context, Rollout):
            return self._at(context.revision)(context, jobs)
        if isinstance(context, KeptStateRequest):
            return self._at(context.revision).kept_state()
        if isinstance(context, AuditRequest):
            return self._at(context.revision).audit(context.policy, context.seeds, context.horizon)
        try:
            runner = self._at(context)
            return Answer(runner.report, _packed_result(runner.call_result))
        except InputError as error:
            return error  # Raising it would cost the pool this worker.

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner is not None:
            runner.close()

    def _at(self, revision: Revision | None) -> EpisodeRunner:
        if revision is not None:
            done = self._spec.calls
            continues = revision.number == self._number and revision.calls[: len(done)] == done
            if not (self._runner is not None and continues and self._take_calls(revision.calls[len(done) :])):
                spec = replace(self._spec, **revision.arguments.values, calls=revision.calls)
                self._build(spec, revision.number, revision.engines)
        assert self._runner is not None
        return self._runner

    def _take_calls(self, calls: tuple[str, ...]) -> bool:
        assert self._runner is not None
        try:
            if calls and not self._runner.call(calls):
                return False
        except BaseException:
            self.close()  # The call may have changed the environment before it raised.
            raise
        self._spec = replace(self._spec, calls=self._spec.calls + calls)
        return True

    def _build(self, spec: WorkerSpec, number: int, engines: str | None) -> None:
        self.close()  # First, since some simulators allow one environment in a process.
        runner = EpisodeRunner(spec)
        if engines not in (None, engines_of(runner.report)):
            runner.close()
            raise RunError(f"the {engines} engine is no longer available: {runner.report.engine.reason}")
        self._runner, self._spec, self._number, self.report = runner, spec, number, runner.report


def _packed_result(result: Any) -> bytes:
    try:
        return cloudpickle.dumps(result)
    except Exception as error:
        raise InputError(f"the call's result cannot be sent from a worker ({error}). Return plain data.") from None

"""The evaluation's instance in a process of its own.

Many simulators have one world in a process, which the last instance to be built sets up for all. No check can rule
that out, since a setting may show in only a few states.
"""

from __future__ import annotations

import importlib.util
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ars.common.errors import InputError
from ars.pool.opening import open_pool
from ars.pool.packing import pack_code
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.workers.spec import WorkerReport, WorkerSpec


def packed_for_another_process(spec: WorkerSpec) -> bytes | None:
    """None under `--workers 0`, if the system can start no process or the environment cannot be sent to one."""
    try:
        return pack_code(spec) if importlib.util.find_spec("fcntl") else None
    except InputError:
        return None


class Apart:
    """A runner in a child of this worker, built from the packed spec with some fields changed."""

    def __init__(self, runner: Callable[[WorkerSpec], Any], packed: bytes, changes: dict[str, Any]) -> None:
        self._handler, self._calls = partial(_Handler, runner, packed, changes), tuple[str, ...]()
        self._pool = open_pool(partial(self._handler, ()), 1)
        self.report: WorkerReport = self._pool.reports[0]

    def play(self, rollout: Rollout, jobs: Jobs) -> Episodes:
        return self._pool.map(replace(rollout, revision=None), [jobs])[0]

    def call(self, calls: tuple[str, ...]) -> bool:
        """As `EpisodeRunner.call`."""
        if taken := self._pool.map(calls, [None])[0]:
            self._calls += calls
            self._pool.builder = partial(self._handler, self._calls)
        return taken

    def close(self) -> None:
        self._pool.close()


class _Handler:
    def __init__(
        self, runner: Callable[[WorkerSpec], Any], packed: bytes, changes: dict[str, Any], calls: tuple[str, ...]
    ) -> None:
        spec = pickle.loads(packed)
        self._runner = runner(replace(spec, **changes, calls=spec.calls + calls))
        self.report = self._runner.report

    def __call__(self, context: Rollout | tuple[str, ...], jobs: Any) -> Any:
        return self._runner(context, jobs[0]) if isinstance(context, Rollout) else self._runner.call(context)

    def close(self) -> None:
        self._runner.close()

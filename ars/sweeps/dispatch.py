"""Sharing the cores among a sweep's runs, and going on when a run fails."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from ars.common.errors import InputError, RunError
from ars.common.limits import WORKERS_MEMORY_SHARE
from ars.common.messages import WarnOnce, note, short, warn
from ars.envs.registrations import Registrations
from ars.envs.user_files import Checksums, is_file
from ars.pool.machine import usable_memory
from ars.pool.opening import worker_count
from ars.pool.pipes import PipeBackend
from ars.pool.protocol import Backend, Fault, Reply
from ars.pool.serial import SerialBackend
from ars.pool.ticket import ATTEMPTS
from ars.runs.ledger import FAILED, FINISHED, PRUNED, UNFINISHED, Ledger, LedgerEntry
from ars.sweeps.baseline import Baseline
from ars.sweeps.host import Assignment, Host, Order, Report, edit_under_way
from ars.training.run import Run

_SHARES_OF_BUDGET = (0.25, 0.5)
_LEAST_PEERS = 4
_SECONDS_TO_START_WORKERS = 1.5
_SECONDS_BETWEEN_LINES = 10.0


@dataclass
class _ActiveRun:
    """A run under way."""

    assignment: Assignment
    entry: LedgerEntry
    cores: int
    # On one core a host plays the episodes itself, which saves starting a worker for each run. After a crash
    # or a leak it gets one all the same, since only a worker can be replaced in the middle of a run.
    needs_worker: bool
    crashes: int = 0
    latest: Report = field(default_factory=Report)


class Dispatcher:
    """Runs side by side, one for each core, in processes that last for the whole sweep."""

    def __init__(self, baselines: dict[str, Baseline], ledger: Ledger) -> None:
        settings = next(iter(baselines.values())).asked.settings  # Those used here are alike in all cells.
        self.kept: dict[str, Run] = {}  # Finished runs that have no folder.
        self._ledger = ledger
        self._files: Checksums = {}  # As the first run to use each found it.
        self._quiet = settings.quiet
        self._in_process = settings.workers == 0
        self._cores = max(1, worker_count(settings.workers))
        self._most_active = 1 if settings.ray_address else self._cores  # Each run connects to the cluster itself.
        needs = (settings.episode_timeout, settings.recycle_every, settings.worker_memory, settings.ray_address)
        self._needs_worker = any(needs) and not self._in_process
        self._memory_share = WORKERS_MEMORY_SHARE * usable_memory() / self._cores
        ids = Registrations() if any(baseline.source.maker is not None for baseline in baselines.values()) else None
        self._builder = partial(Host, {cell: baseline.keywords() for cell, baseline in baselines.items()}, ids)
        self._backend: Backend = SerialBackend() if self._in_process else PipeBackend(self._cores)
        self._started: set[int] = set()
        self._active: dict[int, _ActiveRun] = {}
        self._warn_once = WarnOnce()
        self._shown_at = time.monotonic()
        self._waiting = self._ended = self._count = 0

    def run(self, names: list[str], assign: Callable[[str], Assignment]) -> None:
        """Bring these runs to an end. `assign` is called as late as can be, so it may use what is known by then."""
        queue = [name for name in names if self._ledger.entries.get(name, LedgerEntry()).status == UNFINISHED]
        self._count, self._ended = len(names), len(names) - len(queue)
        while queue or self._active:
            while queue and len(self._active) < self._most_active and self._free_cores():
                cores = max(1, self._free_cores() // min(len(queue), self._most_active))
                self._waiting = len(queue) - 1
                self._begin(assign(queue.pop(0)), cores)
            for slot, reply in self._backend.receive(_SECONDS_BETWEEN_LINES):
                self._on_reply(slot, reply)
            self._show_progress()
        entries = {name: self._ledger.entries[name] for name in names}
        if all(entry.status != FINISHED for entry in entries.values()):
            cause = next((f" {name} failed: {entry.failure}" for name, entry in entries.items() if entry.failure), "")
            raise RunError(f"no run finished.{cause}")

    def close(self) -> None:
        try:
            self._backend.stop(list(self._started), gently=True)  # Each host saves its run as it leaves.
        finally:
            self._backend.close()

    def _free_cores(self) -> int:
        return self._cores - sum(active.cores for active in self._active.values())

    def _begin(self, assignment: Assignment, cores: int) -> None:
        entry = self._ledger.entries.setdefault(assignment.name, LedgerEntry())
        self._ledger.save()
        slot = next(slot for slot in range(self._cores) if slot not in self._active)
        self._active[slot] = _ActiveRun(assignment, entry, cores, self._needs_worker)
        self._proceed(slot)

    def _proceed(self, slot: int) -> None:
        if slot not in self._started:
            self._started.add(slot)
            self._backend.start(slot, self._builder)
            return
        active = self._active[slot]
        if not self._waiting:
            active.cores += self._spare_cores_for(active)
        assignment = active.assignment
        logdir = self._ledger.path_of(assignment.name)
        workers = active.cores if active.needs_worker or active.cores > 1 else 0
        check_at = next(iter(assignment.checks[len(active.entry.checks) :]), None)
        wants_run = logdir is None and not assignment.checks
        self._backend.send(slot, None, Order(assignment, logdir, workers, check_at, wants_run, self._files))

    def _spare_cores_for(self, active: _ActiveRun) -> int:
        """Free cores up to an even share, if they would save more time than their start takes."""
        spare = max(0, min(self._free_cores(), math.ceil(self._cores / len(self._active)) - active.cores))
        saved = _seconds_left(active.latest) * spare / (active.cores + spare)
        return spare if saved > _SECONDS_TO_START_WORKERS else 0

    def _on_reply(self, slot: int, reply: Reply) -> None:
        active = self._active.get(slot)
        if isinstance(reply.value, Fault):
            self._stop_host(slot, gently=reply.value.bad_input)
            if active is not None:
                self._on_fault(slot, active, reply.value)
        elif reply.value is None:  # The host has started.
            self._proceed(slot)
        elif active is not None:
            leaks = reply.resident_bytes > self._memory_share and not self._in_process
            active.needs_worker |= leaks
            self._on_report(slot, active, reply.value)
            if leaks and slot not in self._active:
                self._stop_host(slot, gently=True)

    def _stop_host(self, slot: int, gently: bool) -> None:
        self._backend.stop([slot], gently)
        self._started.discard(slot)

    def _on_fault(self, slot: int, active: _ActiveRun, fault: Fault) -> None:
        active.crashes += 1
        if active.entry.status != UNFINISHED:  # It had ended, and was only being saved.
            del self._active[slot]
        elif fault.bad_input and not any(entry.timesteps for entry in self._ledger.entries.values()):
            cell = active.assignment.cell  # No run has worked yet, so the rest would meet the same.
            raise InputError(f"for {cell}: {fault.cause}" if cell else fault.cause)
        elif fault.bad_input:
            self._fail(slot, active, fault.cause)
        elif active.crashes >= ATTEMPTS:
            self._fail(slot, active, f"its process {fault.cause}.\n{fault.traceback}".strip())
        else:
            warning = f"its process {fault.cause}. The run goes on in a new one."
            self._warn_once(f"{active.assignment.name}: {warning}", topic=warning)
            active.needs_worker = not self._in_process
            self._proceed(slot)

    def _on_report(self, slot: int, active: _ActiveRun, report: Report) -> None:
        entry, active.latest = active.entry, report
        for warning in report.warnings:
            self._warn_once(f"{active.assignment.name}: {warning}", topic=warning)
        if entry.status != UNFINISHED:
            del self._active[slot]
            return
        if report.failure:
            self._fail(slot, active, report.failure)
            return
        if problem := edit_under_way(self._files, report.checksums):  # It began before any run had reported.
            warn(f"{active.assignment.name} failed: {problem}")
            entry.failure = problem
            self._end(active, FAILED, "")
            self._backend.send(slot, None, None)
            return
        self._files |= {path: value for path, value in report.checksums.items() if is_file(path)}
        if report.score is not None or report.check is not None:
            cell = self._ledger.cells[active.assignment.cell]
            cell.checksums = report.checksums | cell.checksums
        entry.timesteps = report.timesteps
        if report.score is not None:
            entry.score, self._ledger.cells[active.assignment.cell].threshold = report.score, report.threshold
            if report.run is not None:
                self.kept[active.assignment.name] = report.run
            self._end(active, FINISHED, f"scored {short(report.score)}")
            del self._active[slot]
            return
        if report.check is not None:
            entry.checks.append(report.check)
            if is_weak(entry, self._ledger.entries.values()):
                self._end(active, PRUNED, f"was pruned with {short(report.check)}")
                self._backend.send(slot, None, None)
                return
            self._ledger.save()
        self._proceed(slot)

    def _fail(self, slot: int, active: _ActiveRun, cause: str) -> None:
        active.entry.failure = cause
        warn(f"{active.assignment.name} failed: {cause.splitlines()[0]}")
        self._end(active, FAILED, "")
        del self._active[slot]

    def _end(self, active: _ActiveRun, status: str, outcome: str) -> None:
        active.entry.status = status
        self._ledger.save()
        self._ended += 1
        if outcome and not self._quiet:
            name, steps = active.assignment.name, active.entry.timesteps
            note(f"[{self._ended}/{self._count}] {name} {outcome} after {steps:,} steps")

    def _show_progress(self) -> None:
        if self._active and not self._quiet and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            parts = (f"{active.assignment.name} {active.latest.done:.0%}" for active in self._active.values())
            note(f"[{self._ended}/{self._count}] running {', '.join(parts)}")


def _seconds_left(report: Report) -> float:
    return report.seconds * (1 - report.done) / report.done if report.done else 0.0


def check_times(timesteps: int) -> tuple[int, ...]:
    return tuple(round(share * timesteps) for share in _SHARES_OF_BUDGET)


def is_weak(trial: LedgerEntry, entries: Iterable[LedgerEntry]) -> bool:
    """The median stopping rule: whether its latest check is below the median of the other trials at that same check."""
    index = len(trial.checks) - 1
    peers = [other.checks[index] for other in entries if other is not trial and len(other.checks) > index]
    return len(peers) >= _LEAST_PEERS and trial.checks[index] < median(peers)

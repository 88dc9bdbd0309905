"""Sharing the cores among a sweep's runs, and outliving the runs that fail."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ars.errors import InputError, RunError
from ars.limits import WORKERS_MEMORY_SHARE
from ars.messages import note, warn
from ars.pool.batch import ATTEMPTS
from ars.pool.machine import usable_memory
from ars.pool.opening import worker_count
from ars.pool.pipes import PipeBackend
from ars.pool.protocol import Backend, Fault, Reply
from ars.pool.serial import SerialBackend
from ars.sweeping.baseline import Baseline
from ars.sweeping.host import Assignment, Host, Order, Report
from ars.sweeping.ledger import FAILED, FINISHED, PRUNED, UNFINISHED, Entry, Ledger
from ars.sweeping.pruning import is_weak
from ars.training.progress import short
from ars.training.run import Run

_SECONDS_TO_START_WORKERS = 1.5
_SECONDS_BETWEEN_LINES = 10.0


@dataclass
class _Seat:
    """A run under way."""

    assignment: Assignment
    entry: Entry
    cores: int
    # On one core a host plays the episodes itself, which saves starting a worker for each run. After a crash
    # or a leak it gets one all the same, since only a worker can be replaced in the middle of a run.
    guarded: bool
    crashes: int = 0
    latest: Report = field(default_factory=Report)


class Dispatcher:
    """Runs side by side, one for each core, in processes that last for the whole sweep."""

    def __init__(self, baseline: Baseline, ledger: Ledger) -> None:
        settings = baseline.asked.settings
        self.kept: dict[str, Run] = {}  # Finished runs that have no folder.
        self._ledger = ledger
        self._quiet = settings.quiet
        self._here = settings.workers == 0
        self._cores = max(1, worker_count(settings.workers))
        self._most_seats = 1 if settings.ray_address else self._cores  # Each run connects to the cluster itself.
        needs = (settings.episode_timeout, settings.recycle_every, settings.worker_memory, settings.ray_address)
        self._guarded = any(needs) and not self._here
        self._memory_share = WORKERS_MEMORY_SHARE * usable_memory() / self._cores
        self._builder = partial(Host, baseline.keywords())
        self._backend: Backend = SerialBackend() if self._here else PipeBackend(self._cores)
        self._started: set[int] = set()
        self._seats: dict[int, _Seat] = {}
        self._warned_of: set[str] = set()
        self._shown_at = time.monotonic()
        self._waiting = self._ended = self._count = 0

    def run(self, names: list[str], assign: Callable[[str], Assignment]) -> None:
        """Bring these runs to an end. `assign` is called as late as can be, so it may use what is known by then."""
        queue = [name for name in names if self._ledger.entries.get(name, Entry()).status == UNFINISHED]
        self._count, self._ended = len(names), len(names) - len(queue)
        while queue or self._seats:
            while queue and len(self._seats) < self._most_seats and self._free_cores():
                cores = max(1, self._free_cores() // min(len(queue), self._most_seats))
                self._waiting = len(queue) - 1
                self._seat(assign(queue.pop(0)), cores)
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
        return self._cores - sum(seat.cores for seat in self._seats.values())

    def _seat(self, assignment: Assignment, cores: int) -> None:
        entry = self._ledger.entries.setdefault(assignment.name, Entry())
        self._ledger.save()
        slot = next(slot for slot in range(self._cores) if slot not in self._seats)
        self._seats[slot] = _Seat(assignment, entry, cores, self._guarded)
        self._proceed(slot)

    def _proceed(self, slot: int) -> None:
        if slot not in self._started:
            self._started.add(slot)
            self._backend.start(slot, self._builder)
            return
        seat = self._seats[slot]
        if not self._waiting:
            seat.cores += self._spare_cores_for(seat)
        assignment = seat.assignment
        logdir = self._ledger.path_of(assignment.name)
        workers = seat.cores if seat.guarded or seat.cores > 1 else 0
        check_at = next(iter(assignment.checks[len(seat.entry.checks) :]), None)
        wants_run = logdir is None and not assignment.checks
        self._backend.send(slot, None, Order(assignment, logdir, workers, check_at, wants_run))

    def _spare_cores_for(self, seat: _Seat) -> int:
        """Free cores up to an even share, if they would save more time than their start takes."""
        spare = max(0, min(self._free_cores(), math.ceil(self._cores / len(self._seats)) - seat.cores))
        saved = _seconds_left(seat.latest) * spare / (seat.cores + spare)
        return spare if saved > _SECONDS_TO_START_WORKERS else 0

    def _on_reply(self, slot: int, reply: Reply) -> None:
        seat = self._seats.get(slot)
        if isinstance(reply.value, Fault):
            self._dismiss(slot, gently=reply.value.bad_input)
            if seat is not None:
                self._on_fault(slot, seat, reply.value)
        elif reply.value is None:  # The host has started.
            self._proceed(slot)
        elif seat is not None:
            leaks = reply.resident_bytes > self._memory_share and not self._here
            seat.guarded |= leaks
            self._on_report(slot, seat, reply.value)
            if leaks and slot not in self._seats:
                self._dismiss(slot, gently=True)

    def _dismiss(self, slot: int, gently: bool) -> None:
        self._backend.stop([slot], gently)
        self._started.discard(slot)

    def _on_fault(self, slot: int, seat: _Seat, fault: Fault) -> None:
        seat.crashes += 1
        if seat.entry.status != UNFINISHED:  # It was only being put away.
            del self._seats[slot]
        elif fault.bad_input and not any(entry.timesteps for entry in self._ledger.entries.values()):
            raise InputError(fault.cause)  # No run has worked yet, so the rest would meet the same.
        elif fault.bad_input:
            self._fail(slot, seat, fault.cause)
        elif seat.crashes >= ATTEMPTS:
            self._fail(slot, seat, f"its process {fault.cause}.\n{fault.traceback}".strip())
        else:
            self._warn_once(seat, f"its process {fault.cause}. The run goes on in a new one.")
            seat.guarded = not self._here
            self._proceed(slot)

    def _on_report(self, slot: int, seat: _Seat, report: Report) -> None:
        entry, seat.latest = seat.entry, report
        for warning in report.warnings:
            self._warn_once(seat, warning)
        if entry.status != UNFINISHED:
            del self._seats[slot]
            return
        if report.failure:
            self._fail(slot, seat, report.failure)
            return
        entry.timesteps = report.timesteps
        if report.score is not None:
            entry.score, self._ledger.threshold = report.score, report.threshold
            if report.run is not None:
                self.kept[seat.assignment.name] = report.run
            self._end(seat, FINISHED, f"scored {short(report.score)}")
            del self._seats[slot]
            return
        if report.check is not None:
            entry.checks.append(report.check)
            if is_weak(entry, self._ledger.entries.values()):
                self._end(seat, PRUNED, f"was pruned with {short(report.check)}")
                self._backend.send(slot, None, None)
                return
            self._ledger.save()
        self._proceed(slot)

    def _fail(self, slot: int, seat: _Seat, cause: str) -> None:
        seat.entry.failure = cause
        warn(f"{seat.assignment.name} failed: {cause.splitlines()[0]}")
        self._end(seat, FAILED, "")
        del self._seats[slot]

    def _end(self, seat: _Seat, status: str, outcome: str) -> None:
        seat.entry.status = status
        self._ledger.save()
        self._ended += 1
        if outcome and not self._quiet:
            note(f"[{self._ended}/{self._count}] {seat.assignment.name} {outcome} after {seat.entry.timesteps:,} steps")

    def _warn_once(self, seat: _Seat, warning: str) -> None:
        if warning not in self._warned_of:
            self._warned_of.add(warning)
            warn(f"{seat.assignment.name}: {warning}")

    def _show_progress(self) -> None:
        if self._seats and not self._quiet and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            parts = (f"{seat.assignment.name} {seat.latest.done:.0%}" for seat in self._seats.values())
            note(f"[{self._ended}/{self._count}] running {', '.join(parts)}")


def _seconds_left(report: Report) -> float:
    return report.seconds * (1 - report.done) / report.done if report.done else 0.0

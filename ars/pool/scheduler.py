"""Hands chunks of jobs to whichever worker is free, and replaces the workers that fail."""

from __future__ import annotations

import contextlib
import enum
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ars.common.errors import InputError, RunError
from ars.common.limits import WORKERS_MEMORY_SHARE
from ars.common.messages import WarnOnce, warn
from ars.pool.chunking import ChunkTimes, Workload
from ars.pool.protocol import Backend, Builder, Fault, Reply
from ars.pool.ticket import ATTEMPTS, Ticket

_DEFAULT_WORKLOAD = Workload()
_LEAST_START_TIMEOUT_SECONDS = 120.0
_STARTS_KILLED_FROM_OUTSIDE = 20
_MORE_PATIENCE = 4


class JobFailed(RunError):
    """One job failed on every try."""


class DiedAtStart(RunError):
    """A worker crashed or hung before it was ready, so nothing could be caught."""


@dataclass(frozen=True)
class Limits:
    """When a worker is replaced although it has not failed."""

    timeout: float | None = None  # Seconds for one job.
    recycle_every: int | None = None  # Jobs.
    memory_mb: float | None = None  # By default, an equal share of the machine's.


class _Phase(enum.Enum):
    ABSENT = enum.auto()
    STARTING = enum.auto()
    IDLE = enum.auto()
    BUSY = enum.auto()


@dataclass
class _Worker:
    slot: int
    phase: _Phase = _Phase.ABSENT
    since: float = 0.0
    ticket: Ticket | None = None
    chunk: range = range(0)
    jobs_done: int = 0
    fresh_bytes: int = 0
    failed_starts: int = 0
    warmed_up: set[Workload] = field(default_factory=set)

    @property
    def warming_up(self) -> bool:
        return self.ticket is not None and self.ticket.workload.warms_up and self.ticket.workload not in self.warmed_up


class Pool:
    """Workers that each build a handler once, and then answer `handler(context, jobs[i:j])`.

    `jobs` is anything with a length and slices. Batches run in the order of their submission, and a later
    one fills the workers that an earlier one leaves idle. There is no thread: work is handed out in
    `submit` and `wait`.
    """

    def __init__(self, backend: Backend, size: int, builder: Builder, limits: Limits, memory: float) -> None:
        """`memory` is the bytes that all the workers have between them."""
        self.builder = builder  # Replacements are built with whatever stands here then.
        self.limits = limits
        self.on_replacement: Callable[[Any], None] = lambda report: None
        self._backend = backend
        self._workers = [_Worker(slot) for slot in range(size)]
        self._tickets: list[Ticket] = []
        self._times: dict[Workload, ChunkTimes] = {}
        self._memory_share = WORKERS_MEMORY_SHARE * memory / size
        self._warn_once = WarnOnce()
        self._has_started = False
        self._closed = False
        self._reports: dict[int, Any] = {}
        try:
            self._dispatch()
            while len(self._reports) < size:
                self._await_replies()
        except BaseException:
            self.close()
            raise
        self._has_started = True
        self.reports = [self._reports[slot] for slot in range(size)]

    def submit(
        self,
        context: Any,
        jobs: Any,
        tolerant: bool = False,
        unattended: bool = False,
        workload: Workload = _DEFAULT_WORKLOAD,
    ) -> Ticket:
        """Queue a batch. If `tolerant`, a job that always fails gives a `Fault` as its result.

        `unattended` says that the caller will be busy before it waits, so each worker takes its whole share.
        """
        assert not self._closed, "the pool is closed"
        ticket = Ticket(context, jobs, tolerant, unattended, workload)
        self._times.setdefault(workload, ChunkTimes(workload.width))
        with self._stopping_on_error():
            self._tickets.append(ticket)
            self._dispatch()
        return ticket

    def wait(self, ticket: Ticket) -> list[Any]:
        """The results of the batch's chunks, in job order."""
        with self._stopping_on_error():
            while not ticket.settled:
                assert ticket in self._tickets, "the batch was cancelled"
                self._await_replies()
            self.cancel(ticket)
            if (fault := ticket.fatal) is None:
                return ticket.results()
            if fault.bad_input:
                raise InputError(fault.cause)
            raise JobFailed(_explain(f"the same episode failed {ATTEMPTS} times. Its worker", fault))

    def map(self, context: Any, jobs: Any, tolerant: bool = False) -> list[Any]:
        return self.wait(self.submit(context, jobs, tolerant))

    def ask_each(self, context: Any) -> list[Any]:
        """Every worker's answer to one job, once they have all finished what is queued."""
        with self._stopping_on_error():
            self._dispatch()
            while any(worker.phase is not _Phase.IDLE for worker in self._workers):
                self._await_replies()
        workload = Workload("question", warms_up=True)
        return self.wait(self.submit(context, range(len(self._workers)), unattended=True, workload=workload))

    def forget_warm_ups(self) -> None:
        """The handlers are about to start over, so their next chunks get the time to build or compile again."""
        for worker in self._workers:
            worker.warmed_up.clear()

    def holds(self, ticket: Ticket) -> bool:
        """Whether the batch can still be waited for. An interrupt drops them all."""
        return ticket in self._tickets

    def cancel(self, ticket: Ticket) -> None:
        """Forget a batch. Chunks that are under way finish, and their results are dropped."""
        if ticket in self._tickets:
            self._tickets.remove(ticket)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            self._tickets.clear()
            self._stop(self._workers, gently=True)
        finally:
            self._backend.close()

    @contextlib.contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # What is under way may hang, and an interrupt may have cut its message in two.
            self._tickets.clear()
            self._stop([worker for worker in self._workers if worker.phase is not _Phase.IDLE], gently=True)
            raise

    def _stop(self, workers: list[_Worker], gently: bool) -> None:
        for worker in workers:
            worker.phase, worker.ticket = _Phase.ABSENT, None
        self._backend.stop([worker.slot for worker in workers], gently)

    def _dispatch(self) -> None:
        for worker in self._workers:
            if worker.phase is _Phase.ABSENT:
                worker.phase, worker.since, worker.jobs_done = _Phase.STARTING, time.monotonic(), 0
                worker.warmed_up.clear()
                self._backend.start(worker.slot, self.builder)
            elif worker.phase is _Phase.IDLE and (ticket := next((t for t in self._tickets if t.unsent), None)):
                chunk = ticket.take(self._chunk_size(ticket, worker))
                worker.phase, worker.since = _Phase.BUSY, time.monotonic()
                worker.ticket, worker.chunk = ticket, chunk
                self._backend.send(worker.slot, ticket.context, ticket.jobs[chunk.start : chunk.stop])

    def _chunk_size(self, ticket: Ticket, worker: _Worker) -> int:
        workers, times = len(self._workers), self._times[ticket.workload]
        if times.width > 1:
            # Where enough batches wait to keep the others busy, a worker takes a whole one.
            queued = sum(len(t.jobs) for t in self._tickets if t.unsent and t.workload == ticket.workload)
            return times.lane_chunk_size(min(len(ticket.jobs), math.ceil(queued / workers)))
        if self.limits.timeout:  # A timeout can only judge one job at a time.
            return 1
        size = math.ceil(len(ticket.jobs) / workers)
        if not ticket.unattended:
            size = times.serial_chunk_size(size, ticket.unsent, workers, self._backend.least_chunk_seconds)
        if self.limits.recycle_every:
            size = min(size, self.limits.recycle_every - worker.jobs_done)
        return max(1, size)

    def _await_replies(self) -> None:
        deadline = min(map(self._deadline, self._workers))
        # Read before we listen: a reply that comes in while we deal with the others is not late.
        now = time.monotonic()
        # Selectors overflow on very long timeouts.
        timeout = None if deadline == math.inf else min(max(0.0, deadline - now), 86400.0)
        for slot, reply in self._backend.receive(timeout):
            self._on_reply(self._workers[slot], reply)
        if now >= deadline:
            for worker in self._workers:
                if now >= self._deadline(worker):
                    self._on_overdue(worker, now - worker.since)
        self._dispatch()

    def _deadline(self, worker: _Worker) -> float:
        timeout = self.limits.timeout
        to_start = max(_LEAST_START_TIMEOUT_SECONDS, 10 * (timeout or 0))
        if worker.phase is _Phase.STARTING and (timeout or "starting" not in self._warn_once.topics):
            return worker.since + to_start
        if worker.ticket is None:
            return math.inf
        times, jobs = self._times[worker.ticket.workload], len(worker.chunk)
        if timeout:
            allowed = timeout * times.turns(jobs)
        elif times.slowest_seconds is None and "overdue" in self._warn_once.topics:
            return math.inf
        else:  # It may only be long, so each try gets more time.
            allowed = times.overdue_after(jobs) * _MORE_PATIENCE ** worker.ticket.failures(worker.chunk)
        return worker.since + allowed + to_start * worker.warming_up

    def _on_overdue(self, worker: _Worker, seconds: float) -> None:
        if self.limits.timeout:
            limit = self.limits.timeout if worker.ticket else round(seconds)
            self._on_reply(worker, Reply(Fault(f"hung for {limit:g} s (--episode-timeout)")))
        elif worker.ticket is None:
            self._warn_once(
                f"a worker has been starting for {seconds:.0f} s. If the simulator can hang, "
                "--episode-timeout SECONDS limits that wait too.",
                topic="starting",
            )
        elif (slowest := self._times[worker.ticket.workload].slowest_seconds) is not None:
            cause = f"hung for {seconds:.0f} s, where others took {slowest:.2g} s (--episode-timeout sets the limit)"
            self._on_reply(worker, Reply(Fault(cause)))
        else:
            self._warn_once(
                f"an episode has run for {seconds:.0f} s, and none has finished yet, so a hang cannot be told from a "
                "slow simulator. If it can hang, --episode-timeout SECONDS replaces its worker.",
                topic="overdue",
            )

    def _on_reply(self, worker: _Worker, reply: Reply) -> None:
        for warning in reply.warnings:
            self._warn_once(warning)
        if isinstance(reply.value, Fault):
            self._on_fault(worker, reply.value)
        elif worker.phase is _Phase.STARTING:
            self._on_started(worker, reply)
        else:
            self._on_result(worker, reply)

    def _on_started(self, worker: _Worker, reply: Reply) -> None:
        worker.phase, worker.failed_starts, worker.fresh_bytes = _Phase.IDLE, 0, reply.resident_bytes
        if self._has_started:
            self.on_replacement(reply.value)
            return
        if self.limits.memory_mb and reply.resident_bytes > self.limits.memory_mb * 2**20:
            raise InputError(
                f"--worker-memory is {self.limits.memory_mb:g} MB, but a fresh worker already takes "
                f"{reply.resident_bytes / 2**20:.0f} MB. Raise it."
            )
        self._reports[worker.slot] = reply.value

    def _on_result(self, worker: _Worker, reply: Reply) -> None:
        assert worker.ticket is not None
        worker.ticket.finish(worker.chunk, reply.value)
        if worker.warming_up:
            worker.warmed_up.add(worker.ticket.workload)
        else:
            self._times[worker.ticket.workload].record(len(worker.chunk), reply.seconds)
        worker.phase, worker.ticket = _Phase.IDLE, None
        worker.jobs_done += len(worker.chunk)

        given = self.limits.memory_mb
        allowed = given * 2**20 if given else max(self._memory_share, 2 * worker.fresh_bytes)
        if leaks := reply.resident_bytes > allowed:
            self._warn_once(
                f"a worker grew past {allowed / 2**20:.0f} MB (--worker-memory), so the simulator may leak. "
                "Such workers are replaced, which does not change the result.",
                topic="memory",
            )
        if leaks or worker.jobs_done >= (self.limits.recycle_every or math.inf):
            self._stop([worker], gently=True)

    def _on_fault(self, worker: _Worker, fault: Fault) -> None:
        phase, ticket = worker.phase, worker.ticket
        self._stop([worker], gently=False)  # Even after a mere exception, the simulator may be unsound.
        if phase is _Phase.STARTING:
            self._on_failed_start(worker, fault)
        elif ticket is None or ticket not in self._tickets:
            warn(f"a worker {fault.cause}. It is replaced.")
        else:
            ticket.fail(worker.chunk, fault)
            if fault.from_outside and ticket.awaits_a_last_try:
                # Workers that are killed together die one by one, so an idle one may be the next.
                self._stop([other for other in self._workers if other.phase is _Phase.IDLE], gently=True)
            if not ticket.fatal:
                ticket.warn_once(f"a worker {fault.cause}. It is replaced, and its episode is redone.")

    def _on_failed_start(self, worker: _Worker, fault: Fault) -> None:
        if fault.bad_input and not self._has_started:
            raise InputError(fault.cause)
        worker.failed_starts += 1
        # What cannot be built the first time never will be. What was built before deserves more tries.
        tries = _STARTS_KILLED_FROM_OUTSIDE if fault.from_outside else ATTEMPTS
        if worker.failed_starts >= (tries if self._has_started or fault.from_outside else 1):
            worker.failed_starts = 0
            died = not (fault.bad_input or fault.from_outside or fault.cause.startswith("raised"))
            raise (DiedAtStart if died else RunError)(_explain("the environment could not be built. Its worker", fault))
        warn(_explain("while starting, a worker", fault, details=False) + " It is replaced.")


def _explain(lead: str, fault: Fault, details: bool = True) -> str:
    cause = f"stopped: {fault.cause}" if fault.bad_input else fault.cause
    traceback = f"\n\n{fault.traceback.strip()}\n" if details and fault.traceback else ""
    return f"{lead} {cause.rstrip('.')}.{traceback}"

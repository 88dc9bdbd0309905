"""A batch of jobs on its way through the pool: what is left to hand out, and what has come back."""

from __future__ import annotations

from collections import Counter, deque
from typing import Any

from ars.common.messages import WarnOnce
from ars.pool.chunking import Workload
from ars.pool.protocol import Fault

ATTEMPTS = 3


class Ticket:
    def __init__(self, context: Any, jobs: Any, tolerant: bool, unattended: bool, workload: Workload) -> None:
        self.context = context
        self.jobs = jobs
        self.tolerant = tolerant
        self.unattended = unattended
        self.workload = workload
        self.fatal: Fault | None = None
        self.warn_once = WarnOnce()
        self._next = 0
        self._unfinished = len(jobs)
        self._retries: deque[int] = deque()
        self._failures: Counter[int] = Counter()
        self._results: dict[int, Any] = {}

    @property
    def unsent(self) -> int:
        return 0 if self.fatal else len(self.jobs) - self._next + len(self._retries)

    @property
    def settled(self) -> bool:
        return self._unfinished == 0 or self.fatal is not None

    @property
    def awaits_a_last_try(self) -> bool:
        return any(self._failures[job] == ATTEMPTS - 1 for job in self._retries)

    def failures(self, chunk: range) -> int:
        """A job that has failed runs alone, so the first speaks for its chunk."""
        return self._failures[chunk.start]

    def take(self, size: int) -> range:
        """The next jobs to run. A job that failed runs alone, so that a second failure is traced to it."""
        if self._retries:
            job = self._retries.popleft()
            return range(job, job + 1)
        chunk = range(self._next, min(self._next + size, len(self.jobs)))
        self._next = chunk.stop
        return chunk

    def finish(self, chunk: range, result: Any) -> None:
        self._results[chunk.start] = result
        self._unfinished -= len(chunk)

    def fail(self, chunk: range, fault: Fault) -> None:
        for job in reversed(chunk):
            self._failures[job] += 1
            if fault.bad_input or (self._failures[job] == ATTEMPTS and not self.tolerant):
                self.fatal = fault
            elif self._failures[job] == ATTEMPTS:
                self.finish(range(job, job + 1), fault)
            else:
                self._retries.appendleft(job)

    def results(self) -> list[Any]:
        return [self._results[start] for start in sorted(self._results)]

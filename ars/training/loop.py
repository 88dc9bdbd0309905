"""The one training loop. A run, with or without a race, and `maximize` each give it their `Work`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from ars.common.signals import sigterm_as_exception, uninterrupted
from ars.runs.metrics import Row

State = TypeVar("State")
Stopwatch = Callable[[], float]  # The seconds of training so far, those of earlier calls included.


class Work(Protocol[State]):
    @property
    def seconds(self) -> float:
        """Those on record."""

    def is_finished(self) -> bool: ...

    def iterate(self, elapsed: Stopwatch) -> tuple[State, Row] | None:
        """The state after one more update. None if the work has had to go back to an earlier one."""

    def record(self, state: State, row: Row) -> Row:
        """Make it the present state, and write its row."""

    def report(self, row: Row, elapsed: Stopwatch) -> None:
        """Call the user's callbacks, and show the row."""

    def save_if_due(self, elapsed: Stopwatch) -> None: ...

    def pause(self, error: BaseException | None) -> None:
        """Save the present state, whatever has stopped the loop."""


def rows_of(work: Work[State]) -> Iterator[Row]:
    origin = time.perf_counter() - work.seconds

    def elapsed() -> float:
        return time.perf_counter() - origin

    error: BaseException | None = None
    with sigterm_as_exception():
        try:
            while not work.is_finished():
                if (reached := work.iterate(elapsed)) is None:
                    origin = time.perf_counter() - work.seconds
                    continue
                with uninterrupted():  # A state and its row exist together, or not at all.
                    row = work.record(*reached)
                work.report(row, elapsed)
                yield row
                work.save_if_due(elapsed)  # After the user's code, so that a checkpoint holds what that has changed.
        except BaseException as stop:
            error = stop
            raise
        finally:
            with uninterrupted():
                work.pause(error)

"""The latest row. Until the next one is written, `Trainer.log` and a closing evaluation can add columns to it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ars.common.errors import InputError
from ars.common.signals import uninterrupted
from ars.runs.metrics import Row, strict
from ars.training.periodic_evaluation import CLOSING_COLUMNS, TARGET_COLUMNS
from ars.training.session import Session

_COUNTERS = ("iteration", "timesteps", "episodes", "seconds")
# Plots and sweeps read these, and only some rows have them.
_EVALUATION_COLUMNS = ("eval_return", "eval_std", "eval_length", *TARGET_COLUMNS, *CLOSING_COLUMNS)


class RowLog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._row: Row | None = None
        self._users_copy: Row = {}  # The user may change this one without changing the file.
        self._early: Row = {}  # Logged before the first row.
        self._taken = {*_COUNTERS, *_EVALUATION_COLUMNS}
        self._published = False

    def append(self, row: Row) -> Row:
        """Write a new row, and return the copy that callbacks and the caller of `run` get."""
        whole = row | {name: value for name, value in self._early.items() if name not in row}
        self._session.journal.append(whole)
        self._taken.update(row)
        self._row, self._users_copy, self._early, self._published = whole, dict(whole), {}, False
        return self._users_copy

    def publish(self) -> None:
        """Show the row to the observers, such as TensorBoard."""
        assert self._row is not None
        self._published = True
        self._notify(self._row)

    def add_own(self, values: dict[str, Any]) -> None:
        for name in values.keys() & self._taken:
            raise InputError(f"{name} is one of the run's own columns. Log your value under another name.")
        self.add(strict({name: _scalar(name, value) for name, value in values.items()}))

    def add(self, columns: Row) -> None:
        if self._row is None:
            self._early |= columns
            return
        with uninterrupted():
            self._session.journal.replace_last(self._row | columns)
            self._row = self._row | columns
        self._users_copy.update(columns)
        if self._published:
            self._notify({name: self._row[name] for name in _COUNTERS} | columns)

    def _notify(self, row: Row) -> None:
        session = self._session
        session.observers.update(session.plan.settings, session.checkpoint.state.policy, row)


def _scalar(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__array__") and (array := np.asarray(value)).size == 1 and array.dtype.kind in "biuf":
        return array.item()
    raise InputError(f"trainer.log takes a number or a text for each name, and {name} is {value!r:.80}.")

"""Lists of records that grow while the program runs, so that one piece of code serves whichever are live."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar, any_lane, current_trace, is_traced, where

Record = TypeVar("Record")


class Queue(Generic[Record]):
    """Records are named tuples, tuples or arrays of scalars, nested at will and all of one shape.

    A field that is the same constant in every `push` stays a constant, so structural zeros cost nothing.
    All pushes must be traced before the first read.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._count = Slots(1, Type.INDEX, temporary=True)
        self._shape: Any = None
        self._columns: list[Slots] = []
        self._constants: list[Scalar | None] = []

    @property
    def count(self) -> Scalar:
        return self._count[0]

    def clear(self) -> None:
        self._count[0] = 0

    def push(self, record: Record, only: Scalar = True) -> None:
        """Append a record if `only` holds in some lane. That takes no branch, so it suits a small record."""
        fields, place = _flattened(record), self.count
        if self._shape is None:
            self._shape = record
            self._columns = [Slots(self.capacity, _column_type(field), temporary=True) for field in fields]
            self._constants = [None if is_traced(field) else field for field in fields]
        for number, (column, field) in enumerate(zip(self._columns, fields, strict=True)):
            column[place] = field
            if is_traced(field) or field != self._constants[number]:
                self._constants[number] = None
        self._count[0] = place + where(any_lane(only), 1, 0)

    def __getitem__(self, place: Scalar) -> Record:
        pairs = zip(self._columns, self._constants, strict=True)
        fields = iter([column[place] if constant is None else constant for column, constant in pairs])
        return _rebuilt(self._shape, fields.__next__)

    def items(self) -> Iterator[tuple[Scalar, Record]]:
        """A loop over the places and their records. It is empty if no push was ever traced."""
        if self._shape is not None:
            for place in repeat(self.count):
                yield place, self[place]


def _column_type(field: Scalar) -> Type:
    if is_traced(field):
        return field.type
    if isinstance(field, bool):
        return Type.MASK
    return Type.INDEX if isinstance(field, int) else current_trace().program.real


def _flattened(record: Any) -> list[Scalar]:
    if isinstance(record, np.ndarray):
        return [item if is_traced(item) else float(item) for item in record.flat]
    if isinstance(record, tuple):
        return [field for part in record for field in _flattened(part)]
    return [record]


def _rebuilt(shape: Any, take: Callable[[], Scalar]) -> Any:
    if isinstance(shape, np.ndarray):
        return np.array([take() for _ in range(shape.size)], object).reshape(shape.shape)
    if isinstance(shape, tuple):
        parts = [_rebuilt(part, take) for part in shape]
        return type(shape)(*parts) if hasattr(shape, "_fields") else tuple(parts)
    return take()

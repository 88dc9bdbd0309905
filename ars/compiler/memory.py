"""Arrays in a program's workspace. They carry values out of branches and loops, and from one call to the next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ars.compiler.ir import REALS, Storage, Type
from ars.compiler.tracer import Scalar, Value, as_node, cast, current_trace, is_traced, number_type, where


class Slots:
    """An array, of the program's own reals unless `type` says otherwise. The traits are those of `ir.Storage`.

    Nothing checks an index in compiled code. The interpreter does.
    """

    def __init__(self, size: int, type: Type | None = None, **traits: Any) -> None:
        program = current_trace().program
        kind = type or program.real
        traits.setdefault("uniform", kind is Type.INDEX)
        self.storage = program.allocate(kind, size, **traits)

    @classmethod
    def of(cls, storage: Storage) -> Slots:
        slots = cls.__new__(cls)
        slots.storage = storage
        return slots

    def __len__(self) -> int:
        return self.storage.size

    def __getitem__(self, index: Scalar) -> Any:
        """A `Scalar`, or from an array of masks a `Mask`."""
        trace, (base, offset) = current_trace(), _address(index)
        known = trace.in_memory.setdefault(self.storage, {})
        if (key := (base.id, offset)) not in known:
            known[key] = trace.append("load", self.storage.type, (base,), (self.storage, offset))
        return known[key]

    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        assert self.storage.type is Type.INDEX or not self.storage.uniform, "say which lane's value it is"
        trace, (base, offset) = current_trace(), _address(index)
        value = cast(value, self.storage.type)
        known = trace.in_memory.get(self.storage, {})
        if is_traced(value) and known.get((base.id, offset)) is value:
            return
        trace.append("store", Type.FLAG, (base, as_node(value, self.storage.type)), (self.storage, offset))
        if any(other != base.id for other, _ in known):  # Another index may name the same item.
            known = {}
        known[base.id, offset] = value
        trace.in_memory[self.storage] = known

    def gather(self, index: Scalar) -> Scalar:
        """In each lane, the item that its own `index` names. That is a real: it is cut to a whole one in range."""
        assert self.storage.type in REALS and len(self) and not self.storage.local
        if not is_traced(index):
            return self[int(min(index, len(self) - 1)) if index > 0 else 0]
        position = as_node(index, number_type(index, 1.0))
        return current_trace().append("gather", self.storage.type, (position,), (self.storage, 0))

    def set_lane(self, index: Scalar, lane: Scalar, value: Scalar) -> None:
        """Store one lane of `value`: in that lane, or as the whole item if the array is uniform."""
        trace, (base, offset) = current_trace(), _address(index)
        args = base, as_node(value, self.storage.type), as_node(lane, Type.INDEX)
        trace.append("store", Type.FLAG, args, (self.storage, offset))
        trace.in_memory.pop(self.storage, None)

    def read(self, start: Scalar = 0, count: int | None = None) -> Any:
        """Consecutive items as a NumPy array of objects. By default, all of them."""
        return np.array([self[start + item] for item in range(len(self) if count is None else count)], object)

    def write(self, values: Iterable[Scalar], start: Scalar = 0, only: Scalar = True) -> None:
        """Store consecutive items, in the lanes where `only` holds."""
        for item, value in enumerate(values):
            index = start + item
            self[index] = value if only is True else where(only, cast(value, self.storage.type), self[index])


def table(values: Any, type: Type | None = None) -> Slots:
    """Constants to be looked up by a traced index."""
    flat = np.ravel(values)
    return Slots(len(flat), type, uniform=True, initial=flat)


class Lookup:
    """Arrays of constants, all of one shape, of which a traced index picks one. What they share stays constant."""

    def __init__(self, members: Any) -> None:
        self._members = np.asarray(members, float)
        self._varies = (self._members != self._members[0]).any(axis=0)
        self._table = table(self._members[:, self._varies])

    def __getitem__(self, member: Scalar) -> Any:
        result, count = self._members[0].astype(object), int(self._varies.sum())
        result[self._varies] = self._table.read(member * count, count)
        return result


def argument(type: Type) -> Slots:
    """A flat array that the caller binds before a call."""
    return Slots(0, type, uniform=True, external=True)


def variables(values: Iterable[Scalar], type: Type | None = None) -> Slots:
    """Values that a branch or a loop changes. They last until the procedure returns, and take constant indices."""
    values = list(values)
    slots = Slots(len(values), type, temporary=True, local=True)
    slots.write(values)
    return slots


def _address(index: Scalar) -> tuple[Value, int]:
    """An index as a traced part and a constant one, which the CPU adds for nothing."""
    if not is_traced(index):
        return as_node(0, Type.INDEX), int(index)
    if index.op == "add" and index.args[1].op == "const":
        return as_node(index.args[0], Type.INDEX), index.args[1].detail
    return as_node(index, Type.INDEX), 0

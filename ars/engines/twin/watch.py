"""A look at all that was compiled in, which is quick enough to take before every step."""

from __future__ import annotations

from operator import contains, getitem, is_
from typing import Any

from ars.compiler.python.heap import MISSING, Attribute, Cell, ClassAttribute, Contents, Enclosed, Field, Global, Memory
from ars.engines.twin.task import TracedTask

_PLAIN = (bool, int, float, str)


class Watch:
    """It compares with what there was at the last `settle`, and looks closely only if that differs."""

    def __init__(self, task: TracedTask) -> None:
        self._task, cells = task, list(task.interpreter.real.read)
        self._arrays = [cell for cell in cells if type(cell) is Memory]
        self._buffers = [memoryview(cell.owner) for cell in self._arrays]
        self._entries = [cell for cell in cells if _table_of(cell) is not None]
        self._others = [cell for cell in cells if _table_of(cell) is None and _can_be_compared(cell)]
        self.settle()

    def settle(self) -> None:
        """Take things as they are, after the twin itself has played the instance."""
        present: list[Cell] = [cell for cell in self._entries if cell.key in _table_of(cell)]
        absent = [cell for cell in self._entries if cell.key not in _table_of(cell)]
        self._present, self._absent = ((list(map(_table_of, own)), [c.key for c in own]) for own in (present, absent))
        self._objects = list(map(getitem, *self._present))
        self._values = [cell.read(cell.owner) for cell in self._others]
        self._bytes = b"".join(self._buffers)
        self._seen = [*zip(present, self._objects, strict=True), *((cell, MISSING) for cell in absent)]

    def changed(self) -> str:
        """The name of a constant that is no longer as it was compiled in, if any."""
        if self._is_as_settled():
            return ""
        # A real reset may set anything, so only a change since the last one tells.
        name = self._task.changed_constant() if self._task.real_resets is None else self._first_difference()
        if not name:
            self.settle()
        return name

    def _is_as_settled(self) -> bool:
        """There are hundreds of entries, so no Python code runs for any one of them."""
        try:
            if not all(map(is_, map(getitem, *self._present), self._objects)) or any(map(contains, *self._absent)):
                return False
        except KeyError:
            return False
        values = [cell.read(cell.owner) for cell in self._others]
        return all(map(_same, values, self._values)) and b"".join(self._buffers) == self._bytes

    def _first_difference(self) -> str:
        for cell, before in [*self._seen, *zip(self._others, self._values, strict=True)]:
            if not _same(cell.read(cell.owner), before):
                return self._task.name_of(cell)
        start = 0
        for cell, buffer in zip(self._arrays, self._buffers, strict=True):
            if not self._bytes.startswith(buffer, start):
                return self._task.name_of(cell)
            start += buffer.nbytes
        return ""


def _table_of(cell: Cell) -> Any:
    """The mapping in which a cell is an entry, if there is one."""
    if type(cell) is Global:
        return cell.owner
    return getattr(cell.owner, "__dict__", None) if type(cell) in (Attribute, ClassAttribute) else None


def _can_be_compared(cell: Cell) -> bool:
    if type(cell) is Field:  # C code may make a new object each time. An array's items have a cell of their own.
        return type(value := cell.read(cell.owner)) in _PLAIN or value is cell.read(cell.owner)
    return type(cell) in (Contents, Enclosed)


def _same(now: Any, before: Any) -> bool:
    if now is before or (kind := type(now)) is not type(before):
        return now is before
    if kind is dict:
        return _same((*now, *now.values()), (*before, *before.values()))
    if kind is tuple:  # Not into the items, which may be dicts that hold themselves.
        pairs = zip(now, before, strict=False)
        return len(now) == len(before) and (all(map(is_, now, before)) or all(_same_item(*pair) for pair in pairs))
    return _same_item(now, before)


def _same_item(now: Any, before: Any) -> bool:
    return now is before or (type(now) is type(before) in _PLAIN and now == before)

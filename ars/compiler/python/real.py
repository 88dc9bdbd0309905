"""The user's real objects: what interpreted code finds in them, and whether they are still as it found them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from ars.compiler.ir import Block, Type
from ars.compiler.python.arrays.items import storage_type
from ars.compiler.python.heap import Cell, Contents, Memory, address_of
from ars.compiler.python.paths import Paths
from ars.compiler.python.shapes import is_same
from ars.compiler.python.values import Unknown, kind_of
from ars.compiler.tracer import current_trace, is_traced

_OUTLIVES = "changes {}, which a later episode then reads. Set it in reset, so that each episode starts afresh"


def _key(cell: Cell) -> Hashable:
    """The same in each try at compiling."""
    return (address_of(cell.owner), cell.owner.size) if type(cell) is Memory else (id(cell.owner), type(cell), cell.key)


class RealScope:
    """What earlier episodes leave behind is unknown, since lanes do not play them in order."""

    start = 1

    def __init__(self, run: Paths) -> None:
        self._run = run
        self.prologue: Block = []
        self.read: dict[Cell, Any] = {}
        self.unknowable: dict[Cell, str] = {}  # Those that code outside the interpreter changes, and why.

    def get(self, cell: Cell) -> Any:
        if cell not in self.read:
            self.read[cell] = cell.initial
            if lesson := self._run.lessons.outliving.get(_key(cell)):
                self.read[cell] = self._unknown(cell, *lesson[:2])
            elif cell in self.unknowable:
                items = np.ones(cell.initial.size, bool) if type(cell) is Memory else None
                self.read[cell] = self._unknown(cell, f"{self._run.place()} {self.unknowable[cell]}", items)
        return self.read[cell]

    def _unknown(self, cell: Cell, reason: str, changed: Any) -> Any:
        if type(cell) is not Memory:
            return Unknown(reason)
        flat, kind = cell.initial.astype(object), Type.MASK if storage_type(cell.dtype) is Type.MASK else Type.DOUBLE
        self._run.check_length(int(changed.sum()))
        with current_trace().inside(self.prologue):
            flat[changed] = [self._run.unknown(reason, kind) for _ in range(changed.sum())]
        return flat

    def learn(self, written: Iterable[tuple[Cell, Any]]) -> bool:
        """Note the real cells that are both changed and read as they were. True if that is news."""
        outliving, is_news = self._run.lessons.outliving, False
        for cell, value in written:
            if (
                cell.born
                or cell not in self.read
                or cell in self.unknowable
                or not np.any(changed := _changes(cell, value))
            ):
                continue
            reason, earlier, _ = outliving.get(_key(cell), (None, False, None))
            if np.any(changed & ~np.asarray(earlier)):
                reason = reason or f"{self._run.writers.get(cell, 'the environment')} {_OUTLIVES.format(cell)}"
                outliving[_key(cell)], is_news = (reason, changed | earlier, cell.owner), True
        return is_news

    def changed_constant(self, cells: Iterable[Cell]) -> Cell | None:
        """The first of these that was compiled in, and is no longer as it was."""
        for cell in cells:
            value = self.read[cell]
            if type(cell) is Memory:
                if cell.owner.tobytes() != cell.initial.tobytes():
                    known = slice(None) if value is cell.initial else ~np.array(list(map(is_traced, value)), bool)
                    if cell.owner[known].tobytes() != cell.initial[known].tobytes():
                        return cell
            elif (
                (now := cell.read(cell.owner)) is not value
                and type(value) is not Unknown
                and not _equal(cell, now, value)
            ):
                return cell
        return None


def _changes(cell: Cell, value: Any) -> Any:
    if type(cell) is not Memory:
        return np.bool_(not _equal(cell, value, cell.initial))
    pairs = zip(value.tolist(), cell.initial.tolist(), strict=True)
    return np.array([is_traced(new) or (new != old and (new == new or old == old)) for new, old in pairs], bool)


def _equal(cell: Cell | None, a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict) and type(cell) is Contents:
        return list(a) == list(b) and _equal(None, tuple(a.values()), tuple(b.values()))
    if isinstance(a, tuple) and type(a) is type(b):
        return len(a) == len(b) and all(x is y or _equal(None, x, y) for x, y in zip(a, b, strict=True))
    if type(a) is np.ndarray and type(b) is np.ndarray:  # C code makes a new view each time.
        return a.__array_interface__ == b.__array_interface__
    return (bool(kind_of(a)) or not hasattr(a, "shape")) and is_same(a, b)

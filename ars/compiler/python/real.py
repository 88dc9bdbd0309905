"""The user's real objects: what interpreted code finds in them, and whether they are still as it found them."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from ars.compiler.ir import Block
from ars.compiler.python.heap import (
    MISSING,
    Attribute,
    Cell,
    ClassAttribute,
    Contents,
    Field,
    Global,
    Memory,
    address_of,
)
from ars.compiler.python.paths import Outliving, Paths
from ars.compiler.python.shapes import is_same
from ars.compiler.python.values import Unknown, kind_of
from ars.compiler.tracer import current_trace, is_traced

_OUTLIVES = "changes {}, which a later episode then reads. Set it in reset, so that each episode starts afresh"
_ALL = object()  # Of a cell's parts.


def _key(cell: Cell) -> Any:
    """The same in each try at compiling."""
    return (address_of(cell.owner), cell.owner.size) if type(cell) is Memory else (id(cell.owner), type(cell), cell.key)


class RealScope:
    """What earlier episodes leave behind is unknown, since lanes do not play them in order."""

    start = 1

    def __init__(self, run: Paths) -> None:
        self._run = run
        self.prologue: Block = []
        self.read: dict[Cell, Any] = {}

    def get(self, cell: Cell) -> Any:
        if cell not in self.read:
            self.read[cell] = cell.initial
            if lesson := self._run.lessons.outliving.get(_key(cell)):
                self.read[cell] = self._unknown(cell, lesson.reason, lesson.parts)
            elif cell in self._run.unknowable:
                self.read[cell] = self._unknown(cell, f"{self._run.place()} {self._run.unknowable[cell]}", {_ALL})
        return self.read[cell]

    def _unknown(self, cell: Cell, reason: str, parts: set[Any]) -> Any:
        if type(cell) is Memory:
            with current_trace().inside(self.prologue):
                return self._run.unknown_items(cell, reason, cell.places.tolist() if _ALL in parts else sorted(parts))
        if _ALL in parts:
            return Unknown(reason)
        if isinstance(cell.initial, dict):
            return cell.initial | dict.fromkeys(sorted(parts, key=repr), Unknown(reason))
        return tuple(Unknown(reason) if place in parts else item for place, item in enumerate(cell.initial))

    def learn(self, written: Iterable[tuple[Cell, Any]]) -> bool:
        """Note the real cells that are both changed and read as they were. True if that is news."""
        outliving, is_news = self._run.lessons.outliving, False
        for cell, value in written:
            if not cell.born and cell in self.read and cell not in self._run.unknowable:
                known = outliving.get(_key(cell))
                if changed := _changes(cell, value) - (known.parts if known else set()):
                    reason = f"{self._run.writers.get(cell, 'the environment')} {_OUTLIVES.format(cell)}"
                    outliving.setdefault(_key(cell), Outliving(reason, set(), cell.owner)).parts.update(changed)
                    is_news = True
        return is_news


class Constants:
    """Real cells that were compiled in. They are looked at before each batch, so the usual answer must be quick."""

    def __init__(self, values: dict[Cell, Any]) -> None:
        self._values = {cell: value for cell, value in values.items() if type(value) is not Unknown}
        named = [cell for cell in self._values if type(cell) in (Global, ClassAttribute)]
        named += [cell for cell in self._values if type(cell) is Attribute and hasattr(cell.owner, "__dict__")]
        self._named, self._held = named, [self._values[cell] for cell in named]
        self._places = [(cell.owner if type(cell) is Global else vars(cell.owner), cell.key) for cell in named]
        self._bytes = {cell: cell.initial.tobytes() for cell in self._values if type(cell) is Memory}
        self._arrays, self._all_bytes = [cell.owner for cell in self._bytes], list(self._bytes.values())
        numbers = [cell for cell, value in self._values.items() if type(cell) is Field and type(value) in (int, float)]
        self._numbers, self._fields = numbers, ([cell.owner for cell in numbers], [cell.key for cell in numbers])
        self._typed_numbers = [(type(self._values[cell]), self._values[cell]) for cell in numbers]
        quick = {*named, *numbers}
        self._others = [cell for cell in self._values if type(cell) is not Memory and cell not in quick]

    def changed(self) -> Cell | None:
        """The first that is no longer as it was."""
        now = [names.get(key, MISSING) for names, key in self._places]
        suspects = [] if all(map(operator.is_, now, self._held)) else self._named
        numbers = list(map(getattr, *self._fields, repeat(MISSING)))
        if list(zip(map(type, numbers), numbers, strict=True)) != self._typed_numbers:
            suspects = suspects + self._numbers
        for cell in (*suspects, *self._others):
            if not _equal(cell, self._values[cell], cell.read(cell.owner), unknowns_match=True):
                return cell
        if list(map(np.ndarray.tobytes, self._arrays)) == self._all_bytes:
            return None
        for cell, earlier in self._bytes.items():
            if cell.owner.tobytes() != earlier:
                known = ~np.array(list(map(is_traced, self._values[cell])), bool)
                if cell.owner[known].tobytes() != cell.initial[known].tobytes():
                    return cell
        return None


def _changes(cell: Cell, value: Any) -> set[Any]:
    """The places or keys at which a value differs from the real one."""
    real = cell.initial
    if type(cell) is Memory:
        pairs = enumerate(zip(value.tolist(), real.tolist(), strict=True))
        return {at for at, (new, old) in pairs if is_traced(new) or (new != old and (new == new or old == old))}
    if _equal(cell, value, real):
        return set()
    if type(cell) is Contents and isinstance(value, dict):
        return {key for key in {**real, **value} if not _equal(None, value.get(key, MISSING), real.get(key, MISSING))}
    if type(cell) is Contents and type(value) is tuple and len(value) == len(real) and not isinstance(cell.owner, set):
        moves = isinstance(cell.owner, deque)
        return {at for at in range(len(real)) if moves or not _equal(None, value[at], real[at])}
    return {_ALL}


def _equal(cell: Cell | None, a: Any, b: Any, unknowns_match: bool = False) -> bool:
    if a is b or type(a) is Unknown:
        return a is b or unknowns_match
    if type(a) is type(b) is dict and type(cell) is Contents and list(a) == list(b):
        a, b = tuple(a.values()), tuple(b.values())
    if isinstance(a, dict) and isinstance(b, dict) and type(cell) is Contents:
        keys = {**a, **b}
        a, b = (tuple(side.get(key, MISSING) for key in keys) for side in (a, b))
    if isinstance(a, tuple) and type(a) is type(b):
        if len(a) == len(b) and all(map(operator.is_, a, b)):
            return True
        return len(a) == len(b) and all(x is y or _equal(None, x, y, unknowns_match) for x, y in zip(a, b, strict=True))
    if type(a) is np.ndarray and type(b) is np.ndarray:  # C code makes a new view each time.
        return a.__array_interface__ == b.__array_interface__
    return (bool(kind_of(a)) or not hasattr(a, "shape")) and is_same(a, b)

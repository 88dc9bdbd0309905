"""Carrying cells from one run of some code to the next: from reset to step, step to step, and turn to turn."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ars.compiler.ir import Block, Type
from ars.compiler.memory import Slots
from ars.compiler.python import shapes
from ars.compiler.python.arrays.array import Number, new_array, view
from ars.compiler.python.arrays.places import read
from ars.compiler.python.heap import CONTAINERS, MISSING, Cell, Contents, Item, Memory
from ars.compiler.python.instances import attribute_cell, attribute_cells, blank
from ars.compiler.python.paths import Paths
from ars.compiler.python.refusals import TooLong
from ars.compiler.python.shapes import Copied, Fixed, Items, Keyed, Lost, Numeric, Ring, Row, Shape, Union
from ars.compiler.python.totals import Totals
from ars.compiler.python.values import (
    Choice,
    ListTail,
    Unknown,
    Unordered,
    as_window,
    cases,
    identity,
    is_array,
    item_of,
    merge,
    rebuilt,
    totals_of,
)
from ars.compiler.tracer import Value, cast, current_trace, is_traced, where

Path = tuple[Any, ...]  # A cell, and the way to a part of its value.
_LOOSE_AFTER, _LOST_AFTER, _MOST_PASSES = 3, 10, 30
_SHARED = "changes an object that may have two names, after one of them was assigned by a value. Assign a copy"


class Snapshot:
    """The heap at one moment."""

    def __init__(self, run: Paths, start: int, reason: str = "") -> None:
        self._run, self.written, self._scope, self._start = run, run.snapshot(), run.scope, start
        self.reason = reason

    def get(self, cell: Cell) -> Any:
        if cell in self.written:
            return self.written[cell]
        return self._scope.get(cell) if cell.born < self._scope.start else cell.initial

    def is_old(self, value: Any) -> bool:
        is_numbers = is_array(value) and value.dtype.kind in "biuf"
        return (view(value).memory.born if is_numbers else self._run.born(value)) < self._start

    def contents(self, container: Any) -> Any:
        return self.get(self._run.cell(Contents, container))

    def items(self, array: Any) -> Any:
        array = view(array)
        if array.shift is None:
            return self.get(array.memory)[array.places.ravel()]
        return read(array.memory, array.places, array.shift, self.get(array.memory)).ravel()

    def attributes(self, instance: Any) -> dict[str, Any]:
        return {cell.key: self.get(cell) for cell in attribute_cells(instance)}

    def cells_of(self, value: Any) -> list[Cell]:
        if is_array(value):
            return [view(value).memory]
        return [self._run.cell(Contents, value)] if isinstance(value, CONTAINERS) else attribute_cells(value)


class Sink:
    """What is to be stored, by path. Lanes that are given nothing take anything, since they never read it."""

    def __init__(self, access: shapes.Access) -> None:
        self.access = access
        self.items: dict[Path, tuple[Any, Type, Any]] = {}  # The items, their type, and which of them are wanted.
        self.sources: list[tuple[Path, Any]] = []  # The objects that are carried by their contents.

    def put(self, path: Path, items: Any, kind: Type, mask: Item, wanted: Any = (0,)) -> None:
        if path in self.items:
            earlier, items = self.items[path][0], np.array(items, object)
            for number in wanted:
                items[number] = where(mask, _typed(items[number], kind), earlier[number])
        self.items[path] = items, kind, wanted

    def same(self, shape: Fixed, value: Any) -> None:
        """Told of each constant."""

    def unfit(self, shape: Shape, value: Any) -> None:
        raise AssertionError(f"{shape} does not cover {value!r}")

    def store(self, shape: Shape, value: Any, path: Path, mask: Item = True) -> None:
        if type(shape) is Lost:
            return
        if type(shape) is Items:
            self.put(path, value, shape.type, mask, np.flatnonzero(shape.varies).tolist())
        elif type(shape) is Keyed:
            for key, part in shape.parts.items():
                self.store(part, value.get(key, MISSING), (*path, key), mask)
        elif type(shape) is Ring:
            window = as_window(value)
            self.put((*path, "length"), [item_of(window.length)], Type.DOUBLE, mask)
            for back, part in enumerate(window.items[::-1][: shape.capacity]):
                self.store(shape.part, part, (*path, _Slot(back)), mask)
            for number, item in enumerate((shape.keeps_totals and totals_of(window)) or ()):
                self.put((*path, "totals", number), [item], Type.DOUBLE, mask)
        else:
            for own, case in cases(value):
                self._store_case(shape, case, path, mask & own)

    def _store_case(self, shape: Any, value: Any, path: Path, mask: Item) -> None:
        if type(shape) is Union:
            keys, maker = list(map(shapes.key_of, shape.options)), shapes.maker_of(value)
            if (key := maker if maker in keys else identity(value)) not in keys:
                return self.unfit(shape, value)
            self.put((*path, "option"), [float(number := keys.index(key))], Type.DOUBLE, mask)
            shape, path = shape.options[number], (*path, number)
        if type(shape) is Fixed:
            self.same(shape, value)
        elif type(shape) is Numeric:
            self.put(path, [item_of(value)], shape.type, mask)
        elif type(shape) is Row:
            for number, part in enumerate(shape.parts):
                self.store(part, value[number], (*path, number), mask)
        else:
            self.sources.append((path, value))
            look = self.access.contents if isinstance(value, CONTAINERS) else self.access.attributes
            inside = self.access.items(value) if is_array(value) else look(value)
            self.store(shapes.limited(shape.inside, shape.maker), inside, (*path, "inside"), mask)
        return None


class _Slot(int):
    """A place in a list whose length varies, counted from its end."""


def _holder(path: Path) -> Path:
    """The same for all places of one list, between which objects move as it changes."""
    return tuple(None if type(step) is _Slot else step for step in path)


def _typed(item: Item, kind: Type) -> Item:
    return cast(item, kind) if is_traced(item) else bool(item) if kind is Type.MASK else float(item)


class Carrier:
    """The scope of code that runs again and again. It is traced once for each pass, until the shapes settle.

    A `procedure` cannot use the traced values of the code before it, so it carries all that it reads. A loop carries
    only what it writes.
    """

    def __init__(self, run: Paths, procedure: bool) -> None:
        self._run, self._is_procedure = run, procedure
        self._outer_start, self._variables, self.start = run.scope.start, run.variables(), run.new_era()
        run.writers = run.writers.new_child() if procedure else run.writers
        self.before = Snapshot(run, self.start)
        self.shapes: dict[Cell, Shape] = {}
        self.written: dict[Cell, Any] = {}  # By any pass, with a value that one of them left.
        self._passes = 0
        self._read: set[Cell] = set()  # Before they are written. Only for those does the value before the code count.
        self._widenings: Counter[Cell] = Counter()
        self._slots: dict[tuple[Path, int, Type], Slots] = {}
        self._frozen: set[Path] = set()
        self._frozen_sources: list[Cell] = []
        self._stale: dict[Path, str] = {}
        self._loaded: dict[Cell, Any] = {}
        self._copies: dict[Path, list[Cell]] = defaultdict(list)
        self._prologue: Block = []

    def get(self, cell: Cell) -> Any:
        if cell not in self._loaded:
            if self._is_procedure or cell in self.shapes:
                self._cover_first_value(cell)
            if cell in self.shapes:
                # At the top of the body, since the first read may be within a loop of its own.
                era, self._run.era = self._run.era, self.start
                with current_trace().inside(self._prologue):
                    self._loaded[cell] = self.load(cell)
                self._run.era = era
            else:
                self._loaded[cell] = self.before.get(cell)
        return self._loaded[cell]

    @contextlib.contextmanager
    def one_pass(self, block: Block) -> Iterator[None]:
        run, outer = self._run, self._run.scope
        self._passes += 1
        if self._passes > _MOST_PASSES:
            raise TooLong("keeps values whose form does not settle. Keep numbers, or arrays of one shape")
        self._loaded, self._prologue = {}, []
        self._copies.clear()
        run.scope, run.era = self, self.start
        run.restore({})
        try:
            with current_trace().inside(block):
                yield
        finally:
            run.scope = outer
            block[:0] = self._prologue

    def settle(self) -> bool:
        """Widen the shapes to what the pass has left. False if it has read one that was too narrow."""
        after, settled, seen = Snapshot(self._run, self.start), True, set()
        ends = {cell: value for cell, value in self._run.snapshot().items() if cell.born < self.start}
        self.written |= ends
        while cells := [cell for cell in ends if cell not in seen and (cell in self.shapes or not self._is_procedure)]:
            for cell in cells:
                seen.add(cell)
                after.reason = self._unsteady(cell)
                widened = self.widen(cell, shapes.shape_in(cell, ends[cell], after))
                settled &= not (widened and cell in self._loaded)
        if not settled or self._separate(self._filled(after, [cell for cell in ends if cell in seen]), after):
            return False
        if self._is_procedure:  # An early pass may have read what later ones do not.
            self.shapes = {cell: self.shapes[cell] for cell in self._loaded}
            self._read = set(self.shapes)
        return True

    def _cover_first_value(self, cell: Cell) -> None:
        if cell not in self._read:
            self._read.add(cell)
            first = self._first_shape(cell)
            self.shapes[cell] = shapes.join(first, self.shapes[cell]) if cell in self.shapes else first

    def widen(self, cell: Cell, shape: Shape) -> bool:
        if cell in self._loaded:
            self._cover_first_value(cell)
        earlier = self.shapes.get(cell, shape)
        self.shapes[cell] = shapes.limited(shapes.join(earlier, shape), cell.owner if type(cell) is Contents else None)
        if self.shapes[cell] == earlier:
            return False
        self._widenings[cell] += 1
        if self._widenings[cell] >= _LOST_AFTER and type(cell) is not Memory:
            self.shapes[cell] = Lost(self._unsteady(cell))
        elif self._widenings[cell] >= _LOOSE_AFTER:
            self.shapes[cell] = shapes.loosened(self.shapes[cell])
        return True

    def _unsteady(self, cell: Cell) -> str:
        place = self._run.writers.get(cell) or self._run.place()
        return f"{place} keeps in {cell} something whose form changes. Keep numbers, or arrays of one shape"

    def _first_shape(self, cell: Cell) -> Shape:
        if self._is_procedure and cell in self._run.unknowable and cell not in self.before.written:
            return Lost(f"{self._run.place()} {self._run.unknowable[cell]}")
        self.before.reason = self._unsteady(cell)
        return shapes.shape_in(cell, self.before.get(cell), self.before)

    def _filled(self, heap: Snapshot, cells: list[Cell]) -> Sink:
        sink = Sink(heap)
        for cell in cells:
            sink.store(self.shapes[cell], heap.get(cell), (cell,))
        return sink

    def _separate(self, ends: Sink, after: Snapshot) -> bool:
        """Deal with objects that have two names, which as copies would part ways. True if that takes a new pass."""
        firsts = self._filled(self.before, self._read_cells())
        written, marks, self._stays_shared = self._run.snapshot(), self._marks(), False
        for sink, heap in (firsts, self.before), (ends, after):
            holders: dict[Cell, dict[Path, int]] = defaultdict(dict)
            for path, source in sink.sources:
                for cell in heap.cells_of(source):
                    holders[cell][_holder(path)] = 1
            for source, paths in holders.items():
                changed = [path for path in paths if any(copy in written for copy in self._copies.get(path, ()))]
                is_held = source.born < self.start and (source in self._loaded or self._is_held(source))
                if source.frozen and source.born >= self.start:
                    self._frozen.update(paths)
                if not self._is_procedure:
                    if len(paths) > 1 or is_held:
                        self._frozen.update(paths)
                    if is_held and not source.frozen:  # Writing to it would miss the copies.
                        source.frozen = _SHARED
                        self._frozen_sources.append(source)
                    self._stays_shared |= sink is ends and bool(len(paths) > 1 or source.frozen)
                elif changed and is_held:
                    self._frozen.update(changed)
                else:
                    changes = is_held and source in written
                    for path in (path for path in paths if changes or any(other != path for other in changed)):
                        self._stale.setdefault(path, f"{self._run.writers.get(path[0], 'the step')} {_SHARED}")
        return self._marks() > marks

    def _marks(self) -> int:
        return len(self._frozen) + len(self._frozen_sources) + len(self._stale)

    def end_loop(self) -> None:
        """Take over what the last turn left. Objects that were shared only at its start may be written again."""
        if not self._stays_shared:
            self._frozen.clear()
            for source in self._frozen_sources:
                source.frozen = ""
        for cell in self.shapes:
            self._run.set(cell, self.load(cell))

    def _is_held(self, source: Cell) -> bool:
        """Whether anything that is not carried leads to it."""
        if self._is_procedure:
            return source.born == 0 and self._run.keeps_real_objects
        if source.born < self._outer_start or source in self._run.copies:  # Something of an outer scope holds it.
            return True
        holders = [cell for cell in (*self.before.written, *self._variables) if cell not in self.shapes]
        pending, seen = list(map(self.before.get, holders)), set[int]()
        while pending:
            if id(value := pending.pop()) in seen:
                continue
            seen.add(id(value))
            if type(value) in (Choice, ListTail):
                pending += value.items if type(value) is ListTail else [case for _, case in value.cases]
            elif type(value) is tuple or (type(value) in (dict, Unordered) and id(value) not in self._run.cells):
                pending += value.values() if isinstance(value, dict) else value
            elif shapes.maker_of(value) and self._run.born(value) + is_array(value):
                cells = self.before.cells_of(value)
                if source in cells:
                    return True
                pending += [self.before.get(cell) for cell in cells if type(cell) is not Memory]
        return False

    def _read_cells(self) -> list[Cell]:
        return [cell for cell in self.shapes if cell in self._read]

    def store_first_values(self, lanes: Item) -> None:
        self._store(self.before, lanes, self._read_cells())

    def _store(self, heap: Snapshot, lanes: Item, cells: list[Cell]) -> None:
        sink = self._filled(heap, cells)
        stores = []
        for path, (items, kind, wanted) in sink.items.items():
            slots = self.slots(path, len(items), kind) if wanted else None
            for number in wanted:
                assert slots is not None
                item = _typed(items[number], kind)
                if not (type(item) is Value and item.op == "load" and item.detail == (slots.storage, number)):
                    stores.append((slots, number, item))
        for slots, number, item in stores:
            slots.write([item], number, only=lanes)

    def store_written(self, lanes: Item) -> None:
        cells = [cell for cell in self._run.snapshot() if cell in self.shapes]
        self._store(Snapshot(self._run, self.start), lanes, cells)

    def slots(self, path: Path, size: int, kind: Type) -> Slots:
        if (key := (path, size, kind)) not in self._slots:
            self._slots[key] = Slots(size, kind, temporary=True)
        return self._slots[key]

    def arrays(self) -> dict[tuple[Path, int, Type], Slots]:
        return self._slots

    def load(self, cell: Cell) -> Any:
        if type(shape := self.shapes[cell]) is Lost and type(cell) is Memory:
            return self._run.unknown_items(cell, shape.reason, cell.places.tolist())
        return self._load(shape, (cell,))

    def _load(self, shape: Any, path: Path) -> Any:
        return _LOADERS[type(shape)](self, shape, path)

    def _load_items(self, shape: Items, path: Path) -> Any:
        if not shape.varies.any():
            return shape.constants
        flat, slots = shape.constants.astype(object), self.slots(path, len(shape.varies), shape.type)
        for number in np.flatnonzero(shape.varies).tolist():
            flat[number] = slots[number]
        if shape.varies.all() and shape.type is not Type.MASK:
            self._run.tables[id(flat)] = flat, slots
        return flat

    def _load_ring(self, shape: Ring, path: Path) -> ListTail:
        items = [self._load(shape.part, (*path, _Slot(back))) for back in range(shape.capacity)]
        length = Number(self.slots((*path, "length"), 1, Type.DOUBLE)[0], int)
        slots = (self.slots((*path, "totals", number), 1, Type.DOUBLE) for number in range(len(Totals._fields)))
        totals = Totals(*(own[0] for own in slots)) if shape.keeps_totals else None
        return ListTail(tuple(items[::-1]), length, shape.cut, shape.grows, totals)

    def _load_union(self, shape: Union, path: Path) -> Any:
        option = self.slots((*path, "option"), 1, Type.DOUBLE)[0]
        value, *others = (self._load(part, (*path, number)) for number, part in enumerate(shape.options))
        for number, other in enumerate(others, 1):
            value = merge(option == number, other, value)
        return value

    def _load_copy(self, shape: Copied, path: Path) -> Any:
        run, (kind, *details) = self._run, shape.maker
        if _holder(path) in self._stale:
            return Unknown(self._stale[_holder(path)])
        inside = self._load(shapes.limited(shape.inside, shape.maker), (*path, "inside"))
        made: Any
        if kind is np.ndarray:
            made = new_array(inside.reshape(details[0]), details[1])
            made.memory.initial = inside
            cells = [made.memory]
        else:
            made = run.made(blank(kind, *details))
            cells = [run.cell(Contents, made)] if details else [attribute_cell(made, name) for name in inside]
            for cell in cells:
                cell.initial = inside if details else inside[cell.key]
        for cell in cells:
            cell.frozen = _SHARED * (_holder(path) in self._frozen)
        run.copies.update(cells)
        self._copies[_holder(path)] += cells
        return made


_LOADERS: dict[type, Callable[[Carrier, Any, Path], Any]] = {
    Fixed: lambda _, shape, path: shape.value,
    Lost: lambda _, shape, path: Unknown(shape.reason),
    Numeric: lambda own, shape, path: Number(own.slots(path, 1, shape.type)[0], shape.kind),
    Row: lambda own, shape, path: rebuilt(
        tuple if shape.kind is list else shape.kind, [own._load(p, (*path, n)) for n, p in enumerate(shape.parts)]
    ),
    Keyed: lambda own, shape, path: (dict if shape.is_ordered else Unordered)(
        (key, own._load(part, (*path, key))) for key, part in shape.parts.items()
    ),
    Items: Carrier._load_items,
    Ring: Carrier._load_ring,
    Union: Carrier._load_union,
    Copied: Carrier._load_copy,
}

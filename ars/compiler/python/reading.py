"""Reading real objects into the arrays that carry a procedure's state."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ars.compiler.ir import Type
from ars.compiler.python import shapes
from ars.compiler.python.arrays.array import view
from ars.compiler.python.carrying import Carrier, Path, Sink
from ars.compiler.python.heap import MISSING, Cell, ClassAttribute, Contents, Global, Memory
from ars.compiler.python.instances import slot_names
from ars.compiler.python.library.generators import Seeded, is_generator
from ars.compiler.python.paths import run
from ars.compiler.python.shapes import Copied, Fixed, Items, Keyed, Numeric, Ring, Row, Shape
from ars.compiler.python.values import identity, is_array, keeps_order, kind_of


class Misfit(Exception):
    """The real objects are not as the compiled code takes them to be."""

    def __init__(self, cell: Cell) -> None:
        super().__init__(f"{cell} is not as it was when the step was compiled")


class RealAccess:
    reason = "keeps something whose form differs between episodes. Keep numbers, or arrays of one shape"

    def is_old(self, value: Any) -> bool:
        return shapes.maker_of(value) is None or (id(value) in run().cells and shapes.is_instance(value))

    def contents(self, container: Any) -> Any:
        return Contents(container, None, 0).initial

    def items(self, array: Any) -> Any:
        return array.flatten()

    def attributes(self, instance: Any) -> dict[str, Any]:
        slots = {name: getattr(instance, name) for name in slot_names(type(instance)) if hasattr(instance, name)}
        return getattr(instance, "__dict__", {}) | slots


class Reading(Sink):
    """One look at the real objects. Those that the procedure was traced with stand for the ones now in their place."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(RealAccess())
        self._reader = reader
        self.standing: dict[int, Any] = {}
        self.views: dict[Cell, list[tuple[Any, Any]]] = {}
        self.generators: dict[Cell, Any] = {}
        self._taken: dict[int, int] = {}

    def unfit(self, shape: Shape, value: Any) -> None:
        raise LookupError

    def store(self, shape: Any, value: Any, path: Path, mask: Any = True) -> None:
        kind = type(shape)
        if kind is Items:
            fixed = ~shape.varies
            fits = len(value) == len(fixed) and value[fixed].tobytes() == shape.constants[fixed].tobytes()
            if fits:
                self.items[path] = value, shape.type, None
                return
        elif kind is Keyed:
            fits = value.keys() <= shape.parts.keys()
            if self._reader.is_thorough and shape.is_ordered and len(path) == 1:
                fits = fits and keeps_order(shape.parts, value)
        elif kind is Ring:
            fits = len(value) <= shape.capacity or shape.cut
        else:
            fits = True
        if not fits:
            raise LookupError
        super().store(shape, value, path)

    def _store_case(self, shape: Any, value: Any, path: Path, mask: Any) -> None:
        if type(shape) is shapes.Union:  # An object of a reset that was traced stands for any of its class.
            for number, option in enumerate(shape.options):
                if _fits(option, value):
                    self.put((*path, "option"), [number], Type.DOUBLE, True)
                    return super()._store_case(option, value, (*path, number), True)
        if not _fits(shape, value):
            raise LookupError
        return super()._store_case(shape, value, path, True)

    def same(self, shape: Fixed, value: Any) -> None:
        sample = shape.value
        if is_array(sample):
            if placed := self._reader.placed(sample):
                self.views.setdefault(placed[0], []).append((placed[1], value))
        elif type(sample) is MethodType:
            self.standing.setdefault(id(sample.__self__), value.__self__)
        elif type(sample) is FunctionType and sample is not value:
            self.standing |= {id(a): b for a, b in zip(sample.__closure__ or (), value.__closure__ or (), strict=True)}
        elif shape.by_contents or is_generator(sample):
            if self.standing.setdefault(id(sample), value) is not value:
                raise LookupError
            if self._taken.setdefault(id(value), id(sample)) != id(sample):  # One object where there were two.
                raise LookupError


def _fits(shape: Any, value: Any) -> bool:
    kind = type(shape)
    if kind is Numeric:
        return kind_of(value) is shape.kind
    if kind is Row:
        return isinstance(value, tuple) and len(value) == len(shape.parts)
    if kind is Copied:
        return shapes.maker_of(value) == shape.maker
    if kind is not Fixed:
        return False
    sample = shape.value
    if sample is value:
        return True
    if shape.by_contents:
        return shapes.maker_of(value) == shapes.maker_of(sample)
    if type(sample) is FunctionType is type(value):
        return sample.__code__ is value.__code__ and repr(sample.__defaults__) == repr(value.__defaults__)
    if type(sample) is MethodType is type(value):
        return sample.__func__ is value.__func__
    if is_generator(sample):
        return type(sample) is type(value)
    if type(sample).__module__.startswith("ars.compiler."):  # Made by interpreted code, and so not comparable.
        return value is not MISSING and sample is not MISSING
    return shapes.is_same(sample, value) if kind_of(sample) else identity(sample) == identity(value)


def is_code(cell: Cell, shape: Shape) -> bool:
    """Such as a method, an imported module or a builtin. No reset changes those."""
    if type(cell) not in (Global, ClassAttribute) or type(shape) is not Fixed:
        return False
    return shape.value is MISSING or callable(shape.value) or isinstance(shape.value, ModuleType | property)


def _objects_in(shape: Any) -> Iterator[Any]:
    """The owners of the cells that its constants lead to."""
    if type(shape) is not Fixed:
        inside = getattr(shape, "parts", None) or getattr(shape, "options", ())
        for part in (*(inside.values() if isinstance(inside, dict) else inside), getattr(shape, "inside", None)):
            yield from _objects_in(part) if part is not None else ()
        yield from _objects_in(shape.part) if type(shape) is Ring else ()
    elif is_array(held := shape.value):
        yield view(held).memory if held.dtype.kind in "biuf" else None
    else:
        yield from (held.__closure__ or ()) if type(held) is FunctionType else [getattr(held, "__self__", held)]


class Reader:
    """It reads the `wanted` cells, and those on the way to them. By default that is all but the code."""

    def __init__(self, carrier: Carrier, wanted: Collection[Cell] | None = None) -> None:
        self._carrier = carrier
        self._placed: dict[int, tuple[Memory, Any] | None] = {}
        self._last_items: dict[Cell, Any] = {}
        self.widened, self.is_thorough = False, wanted is None
        cells = [cell for cell, shape in carrier.shapes.items() if not is_code(cell, shape)]
        if wanted is not None:
            leads = {cell: set(map(id, _objects_in(carrier.shapes[cell]))) for cell in cells}
            needed, more = set[Cell](), set(wanted)
            while more:
                needed |= more
                owners = {id(cell if type(cell) is Memory else cell.owner) for cell in more}
                more = {cell for cell in cells if cell not in needed and not owners.isdisjoint(leads[cell])}
            cells = [cell for cell in cells if cell in needed]
        self._cells = sorted(cells, key=lambda cell: type(cell) is Memory)  # After the arrays that look into them.

    def placed(self, array: Any) -> tuple[Memory, Any] | None:
        if id(array) not in self._placed:
            seen = view(array) if array.dtype.kind in "biuf" else None
            self._placed[id(array)] = None if seen is None else (seen.memory, seen.places.ravel())
        return self._placed[id(array)]

    def read(self, widen: bool = False) -> Reading:
        """With `widen`, a shape that does not fit is widened, and the result is not to be used."""
        reading, carrier = Reading(self), self._carrier
        for cell in self._cells:
            shape = carrier.shapes[cell]
            if (value := _value(cell, shape, reading, self._last_items)) is _UNREADABLE:
                continue
            try:
                reading.store(shape, value, (cell,))
            except LookupError:
                if not widen:
                    raise Misfit(cell) from None
                self.widened |= carrier.widen(cell, shapes.shape_in(cell, value, reading.access))
        return reading


def _value(cell: Cell, shape: Any, reading: Reading, last_items: dict[Cell, Any]) -> Any:
    if type(cell) is Memory:
        views = reading.views.get(cell, [])
        if cell.dtype.kind not in "biuf" or (cell.born and not views):
            return _UNREADABLE
        flat = (shape.constants if cell.born else cell.owner).copy() if views else cell.owner
        if cell.born and cell in last_items:  # Items to which no view is left are as they were last seen.
            flat[shape.varies] = last_items[cell][shape.varies]
        for places, array in views:
            flat[places] = array.ravel()
        last_items[cell] = flat
        return flat
    owner = reading.standing.get(id(cell.owner), _UNREADABLE if cell.born else cell.owner)
    if type(cell) is Seeded and owner is not _UNREADABLE:
        reading.generators[cell] = owner
        return _UNREADABLE
    return owner if owner is _UNREADABLE else cell.read(owner)


_UNREADABLE: Any = object()  # Such as a variable of a closure that interpreted code made.

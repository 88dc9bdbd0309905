"""The shapes of values that are carried from one step, or one turn of a loop, to the next.

A shape says which parts are constants and which are kept in the program's arrays. It starts as that of the first
value, and is widened until it covers every later one.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import reduce
from types import FunctionType, ModuleType
from typing import Any, Protocol

import numpy as np

from ars.compiler.ir import Type
from ars.compiler.python.arrays.array import Number, view
from ars.compiler.python.arrays.items import storage_type
from ars.compiler.python.heap import CONTAINERS, MISSING, Cell, Contents, Memory
from ars.compiler.python.instances import is_blank_at_first
from ars.compiler.python.values import (
    Choice,
    ListTail,
    Method,
    Selection,
    Unknown,
    Unordered,
    identity,
    is_array,
    joined_keys,
    kind_of,
)
from ars.compiler.tracer import is_traced

KEPT_ITEMS = 64  # Of a list whose length varies.
_MOST_KEPT_ITEMS, _DEEPEST, _MOST_SHAPES = 256, 8, 200


class Access(Protocol):
    """Looks into objects, as the interpreted code has left them or as they really are."""

    reason: str  # Why a value is unknown, if its shape cannot be followed.

    def is_old(self, value: Any) -> bool: ...
    def contents(self, container: Any) -> Any: ...
    def items(self, array: Any) -> Any: ...
    def attributes(self, instance: Any) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Fixed:
    """Always this value. If it is an object that can change, its own cells are carried apart."""

    value: Any
    by_contents: Callable[[], Shape] | None = None  # Its shape, should another object ever take its place.


@dataclass(frozen=True)
class Numeric:
    kind: type
    type: Type


@dataclass(frozen=True)
class Lost:
    reason: str = field(compare=False)


@dataclass(frozen=True, eq=False)
class Items:
    """Flat items. `constants` has those that do not vary."""

    constants: Any
    varies: Any
    type: Type


@dataclass(frozen=True)
class Row:
    """A tuple, or with the class `list`, the contents of a list, deque or set."""

    kind: type
    parts: tuple[Shape, ...]


@dataclass(frozen=True)
class Ring:
    """Contents whose length varies."""

    part: Shape
    capacity: int
    cut: bool
    grows: bool
    has_totals: bool = True  # Or they can be worked out, should it come to be cut.

    @property
    def keeps_totals(self) -> bool:
        parts = self.part.options if type(self.part) is Union else (self.part,)
        are_numbers = all(type(part) is Numeric or (type(part) is Fixed and kind_of(part.value)) for part in parts)
        return self.cut and self.has_totals and are_numbers


@dataclass(frozen=True)
class Keyed:
    """A dict's contents, or an object's attributes."""

    parts: dict[Any, Shape]
    is_ordered: bool = True


@dataclass(frozen=True)
class Copied:
    """A new object each time. `maker` is its class, with an array's shape and dtype or a deque's limit."""

    maker: tuple[Any, ...]
    inside: Shape


@dataclass(frozen=True)
class Union:
    options: tuple[Shape, ...]


Shape = Fixed | Numeric | Lost | Items | Row | Ring | Keyed | Copied | Union
ABSENT = Fixed(MISSING)


def is_instance(value: Any) -> bool:
    """Whether it is an ordinary object of a class that is written in Python."""
    plain = (type, ModuleType, FunctionType, enum.Enum, tuple, BaseException, *CONTAINERS)
    home = type(value).__module__
    is_ours = home.startswith("ars.compiler.") or home.partition(".")[0] in (
        "builtins",
        "numpy",
        "random",
        "pandas",
        "scipy",
    )
    return not is_ours and not isinstance(value, plain) and is_blank_at_first(type(value))


def maker_of(value: Any) -> tuple[Any, ...] | None:
    """None for what cannot be carried by its contents."""
    if is_array(value):
        return (np.ndarray, value.shape, value.dtype) if value.dtype.kind in "biuf" else None
    if isinstance(value, CONTAINERS):
        return type(value), getattr(value, "maxlen", None) or getattr(value, "default_factory", None)
    return (type(value),) if is_instance(value) else None


def shape_in(cell: Cell, value: Any, access: Access) -> Shape:
    if type(cell) is Memory:
        return _items(value, cell.dtype)
    return _contents(cell.owner, value, access, 0) if type(cell) is Contents else shape_of(value, access)


def shape_of(value: Any, access: Access, depth: int = 0) -> Shape:
    if type(value) is Number:
        return Numeric(value.kind, value.item.type)
    if type(value) in (Unknown, Selection) or depth > _DEEPEST:
        return Lost(value.reason if type(value) is Unknown else access.reason)
    if type(value) is Choice:
        return reduce(join, (shape_of(case, access, depth) for _, case in value.cases))
    if isinstance(value, tuple):
        return Row(type(value), tuple(shape_of(part, access, depth + 1) for part in value))
    if type(value) is Method:
        return Fixed(value) if type(value.owner) is not Number and access.is_old(value.owner) else Lost(access.reason)
    if (maker := maker_of(value)) is None:
        return Fixed(value) if access.is_old(value) else Lost(access.reason)

    def by_contents() -> Shape:
        if is_array(value):
            return Copied(maker, _items(access.items(value), value.dtype))
        if isinstance(value, CONTAINERS):
            inside = _contents(value, access.contents(value), access, depth + 1)
        else:
            inside = _contents(None, access.attributes(value), access, depth + 1)
        return inside if type(inside) is Lost and not isinstance(value, CONTAINERS) else Copied(maker, inside)

    is_steady = (
        access.is_old(value) and getattr(value, "shift", None) is None if is_array(value) else access.is_old(value)
    )
    return Fixed(value, by_contents) if is_steady else by_contents()


def _items(flat: Any, dtype: np.dtype[Any]) -> Items:
    varies = np.array(list(map(is_traced, flat)), bool) if flat.dtype == object else np.zeros(len(flat), bool)
    types = {item.type for item in flat[varies]}
    constants = np.where(varies, 0, flat).astype(dtype) if flat.dtype == object else flat
    return Items(constants, varies, Type.DOUBLE if Type.DOUBLE in types else next(iter(types), storage_type(dtype)))


def _contents(container: Any, contents: Any, access: Access, depth: int) -> Shape:
    if type(contents) is Unknown:
        return Lost(contents.reason)
    if isinstance(contents, dict):
        parts = {key: shape_of(part, access, depth) for key, part in contents.items()}
        return Keyed(parts, type(contents) is not Unordered)
    if type(contents) is not ListTail:
        return Row(list, tuple(shape_of(part, access, depth) for part in contents))
    part = _joined_parts([shape_of(part, access, depth) for part in contents.items])
    return Ring(part, len(contents.items), contents.cut, contents.grows, not contents.cut or bool(contents.totals))


def _joined_parts(parts: list[Shape]) -> Shape:
    return reduce(join, parts) if parts else ABSENT


def key_of(shape: Shape) -> Hashable:
    """As `identity`, for the options of a union."""
    if type(shape) is Fixed:
        maker = maker_of(shape.value)
        return maker if maker and len(maker) > 1 else identity(shape.value)
    if type(shape) is Row:
        return shape.kind, len(shape.parts)
    return shape.kind if type(shape) is Numeric else shape.maker  # type: ignore[union-attr]


def is_same(a: Any, b: Any) -> bool:
    """Whether two constants, or two objects, are one for all purposes."""
    if a is b:
        return True
    if is_array(a) and is_array(b) and maker_of(a) and maker_of(a) == maker_of(b):
        a, b = view(a), view(b)
        return a.memory is b.memory and a.shift is b.shift and np.array_equal(a.places, b.places)
    if kind := kind_of(a):
        return kind is kind_of(b) and type(b) is not Number and type(a) is not Number and repr(a) == repr(b)
    return not isinstance(a, tuple) and identity(a) == identity(b)


def join(a: Shape, b: Shape) -> Shape:
    """A shape that covers both. It equals `a` if that does."""
    if a is b or type(a) is Lost or type(b) is Lost:
        return b if type(b) is Lost and type(a) is not Lost else a
    if type(a) is Items and type(b) is Items:
        return _join_items(a, b)
    if type(a) is Keyed and type(b) is Keyed:
        keys = joined_keys(a.parts, b.parts)
        parts = {key: join(a.parts.get(key, ABSENT), b.parts.get(key, ABSENT)) for key in keys}
        return Keyed(parts, a.is_ordered and b.is_ordered and type(keys) is not Unordered)
    if Ring in (type(a), type(b)) or (type(a) is Row and type(b) is Row and a.kind is list and key_of(a) != key_of(b)):
        return _join_lists(a, b)
    options = list(a.options if type(a) is Union else [a])
    for option in b.options if type(b) is Union else [b]:
        options = _with_option(options, option)
    if lost := next((option for option in options if type(option) is Lost), None):
        return lost
    if len(options) > _MOST_SHAPES:
        return Lost("holds another object or text at each step. Keep numbers in its place")
    return options[0] if len(options) == 1 else Union(tuple(options))


def _with_option(options: list[Shape], new: Shape) -> list[Shape]:
    # Old objects of a class stay themselves, until a new one of that class shows that there is no end to them.
    copied = {option.maker for option in (*options, new) if type(option) is Copied}
    merged: dict[Hashable, Shape] = {}
    for option in (*options, new):
        if type(option) is Fixed and option.by_contents and maker_of(option.value) in copied:
            option = option.by_contents()
        if type(option) is Lost:
            return [option]
        key = key_of(option)
        merged[key] = _join_alike(merged[key], option) if key in merged else option
    return list(merged.values())


def _join_alike(a: Any, b: Any) -> Shape:
    if type(a) is Fixed and type(b) is Fixed and is_same(a.value, b.value):
        return a
    if type(a) is Row:
        return Row(a.kind, tuple(map(join, a.parts, b.parts)))
    if isinstance(kind := key_of(a), type):
        types = {side.type for side in (a, b) if type(side) is Numeric}
        if issubclass(kind, float) and types == {Type.SINGLE}:
            return Numeric(kind, Type.SINGLE)
        return Numeric(kind, storage_type(np.dtype(kind)))
    a, b = (side.by_contents() if getattr(side, "by_contents", None) else side for side in (a, b))
    return Copied(a.maker, join(a.inside, b.inside))


def _join_items(a: Items, b: Items) -> Items:
    differ = (a.constants != b.constants) & ((a.constants == a.constants) | (b.constants == b.constants))
    varies = a.varies | b.varies | differ
    types = {side.type for side in (a, b) if side.varies.any()}
    kind = types.pop() if len(types) == 1 and a.constants.dtype.kind == "f" else storage_type(a.constants.dtype)
    return (
        a
        if np.array_equal(varies, a.varies) and (kind is a.type or not varies.any())
        else Items(a.constants, varies, kind)
    )


def _join_lists(a: Any, b: Any) -> Ring:
    parts = [part for side in (a, b) for part in (side.parts if type(side) is Row else [side.part])]
    part = _joined_parts([part for part in parts if part is not ABSENT])
    has_totals = all(type(side) is Row or side.has_totals for side in (a, b))
    if type(a) is Ring:
        # One that only ever gets longer is a log, of which only the end can be kept.
        grows = a.grows and type(b) is Ring and b.grows
        return Ring(part, a.capacity, a.cut or (type(b) is Ring and b.cut) or _most(b) > a.capacity, grows, has_totals)
    capacity = min(max(KEPT_ITEMS, 2 * _most(a), _most(b)), _MOST_KEPT_ITEMS)
    grows = type(b) is Row and len(b.parts) > len(a.parts)
    return Ring(part, capacity, (type(b) is Ring and b.cut) or max(_most(a), _most(b)) > capacity, grows, has_totals)


def _most(shape: Row | Ring) -> int:
    return len(shape.parts) if type(shape) is Row else shape.capacity  # type: ignore[union-attr]


def limited(shape: Shape, container: Any) -> Shape:
    """A deque's contents, which never pass its limit."""
    limit = container[-1] if isinstance(container, tuple) else getattr(container, "maxlen", None)
    if type(shape) is Ring and type(limit) is int and limit <= _MOST_KEPT_ITEMS:
        return Ring(shape.part, limit, False, False)
    return shape


def loosened(shape: Shape) -> Shape:
    """Wider, in the way that a queue's is heading, whose items come to vary one at a time."""
    if type(shape) is Items and shape.varies.any():
        return replace(shape, varies=np.ones_like(shape.varies))
    if type(shape) is Row and shape.kind is list and shape.parts:
        return Row(list, (_joined_parts(list(shape.parts)),) * len(shape.parts))
    return Copied(shape.maker, loosened(shape.inside)) if type(shape) is Copied else shape

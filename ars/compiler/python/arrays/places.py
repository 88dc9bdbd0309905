"""Reading and writing an array's memory at positions that may differ between lanes."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ars.compiler.ir import Type
from ars.compiler.memory import Slots, table
from ars.compiler.python.arrays.items import each, select, storage_type
from ars.compiler.python.heap import Item, Memory, heap
from ars.compiler.python.refusals import Refusal
from ars.compiler.tracer import Value, cast, is_traced, where

_MOST_SELECTS = 6  # With more to choose from, a gather is quicker.


class Varying(NamedTuple):
    """An integer index, or an array of them, that differs between lanes."""

    items: Any


class Span(NamedTuple):
    """A slice of a known length, from a start that differs between lanes and is known to be in range."""

    start: Item
    length: int


class Shift(NamedTuple):
    """What each lane adds to the positions: one value, or one for each item. It is one of `possible`."""

    amount: Any
    possible: Any


class Location(NamedTuple):
    places: Any
    shift: Shift | None
    is_view: bool


def locate(places: Any, shift: Shift | None, parts: list[Any]) -> Location:
    """Where an index points, with NumPy's rules, in an array that has these places."""
    first = [_first(part) for part in parts]
    try:
        found = places[tuple(first)]
    except IndexError as error:
        heap().throw(error)
    is_view = isinstance(found, np.ndarray) and np.may_share_memory(found, places)
    amount, possible = shift or (0, np.zeros(1, int))
    for number, (part, axis) in enumerate(zip(parts, _axes(first, places.ndim), strict=True)):
        if not isinstance(part, Varying | Span):
            continue
        size, steps = places.shape[axis], np.moveaxis(places, axis, 0)
        stride = int(steps[1].flat[0] - steps[0].flat[0]) if size > 1 and places.size else 0
        if isinstance(part, Span):
            positions, size = part.start, size - part.length + 1
        else:
            positions = each(partial(_in_range, size), part.items)
            if positions.ndim:
                positions = positions.ravel()[_sources(places.shape, first, number, axis)]
        amount = each(lambda earlier, position, stride=stride: earlier + position * stride, amount, positions)
        heap().check_length(len(possible) * size // 1000)
        possible = np.unique(np.add.outer(possible, stride * np.arange(size)))
        shift = Shift(amount, possible)
    return Location(np.asarray(found), shift, is_view)


def _first(part: Any) -> Any:
    if isinstance(part, Varying):
        return np.zeros(part.items.shape, int) if part.items.ndim else 0
    return slice(part.length) if isinstance(part, Span) else part


def _axes(parts: list[Any], ndim: int) -> list[int]:
    """The first axis that each part of an index takes."""
    widths = [
        0 if part is None or part is ... else np.ndim(part) if np.asarray(part).dtype == bool else 1 for part in parts
    ]
    spare = ndim - sum(widths)
    return np.cumsum([0, *(spare if part is ... else width for part, width in zip(parts, widths, strict=True))])[
        :-1
    ].tolist()


def _sources(shape: tuple[int, ...], first: list[Any], number: int, axis: int) -> Any:
    """For each item of the result, which item of the index array `first[number]` picks it."""
    count = first[number].size
    along = np.arange(count).reshape([-1 if other == axis else 1 for other in range(len(shape))])
    numbered = np.broadcast_to(along, (*shape[:axis], count, *shape[axis + 1 :]))
    return numbered[(*first[:number], np.arange(count).reshape(first[number].shape), *first[number + 1 :])]


def _in_range(size: int, index: Item) -> Item:
    heap().raise_if((index < -size) | (index >= size), IndexError("an index is out of range"))
    return where(index < 0, index + size, index)


def read(memory: Memory, places: Any, shift: Shift | None, flat: Any = None) -> Any:
    flat = heap().get(memory) if flat is None else flat
    if shift is None:
        return flat[places.ravel()].astype(object, copy=False).reshape(places.shape)
    if len(shift.possible) > _MOST_SELECTS:
        slots, is_mask = _in_slots(flat, memory.dtype), memory.dtype.kind == "b"
        items = each(lambda place, amount: slots.gather(amount + int(place)), places, shift.amount)
        return each(lambda item: item != 0, items) if is_mask else items

    def pick(place: int, amount: Item) -> Item:
        item, *others = flat[place + shift.possible].tolist()
        for possible, other in zip(shift.possible[1:].tolist(), others, strict=True):
            item = select(memory.dtype, amount == possible, other, item)
        return item

    return each(pick, places, shift.amount)


def _in_slots(flat: Any, dtype: np.dtype[Any]) -> Slots:
    tables, kind = heap().tables, Type.SINGLE if storage_type(dtype) is Type.SINGLE else Type.DOUBLE
    if id(flat) in tables:
        return tables[id(flat)][1]
    if flat.dtype != object or not any(type(item) is Value for item in flat):
        tables[id(flat)] = flat, table(flat.astype(float), kind)
        return tables[id(flat)][1]
    heap().check_length(len(flat))
    slots = Slots(len(flat), kind, temporary=True)
    slots.write(cast(item, kind) for item in flat)
    return slots


def write(memory: Memory, places: Any, shift: Shift | None, items: Any) -> None:
    if memory.owner is not None and not memory.owner.flags.writeable:
        raise Refusal("writes to an array that is read-only, or to a view that is not compiled. Copy it first")
    whole = shift is None and places.size == memory.initial.size and np.unique(places).size == places.size
    flat = np.empty(places.size, object) if whole else heap().get(memory).astype(object)
    if shift is None:
        flat[places.ravel()] = items.ravel()
    else:
        heap().check_length(places.size * len(shift.possible))
        amounts = np.broadcast_to(shift.amount, places.shape)
        for place, amount, item in zip(places.flat, amounts.flat, items.flat, strict=True):
            for possible in shift.possible.tolist() if is_traced(amount) else [int(amount)]:
                flat[place + possible] = select(memory.dtype, amount == possible, item, flat[place + possible])
    heap().set(memory, flat)

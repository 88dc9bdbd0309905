"""Picking one of many values by a position that varies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import Number, lift, new_array, number, view
from ars.compiler.python.heap import Cell, Contents, Item
from ars.compiler.python.instances import attribute_cell, attribute_cells, blank
from ars.compiler.python.paths import run
from ars.compiler.python.shapes import is_instance, maker_of
from ars.compiler.python.values import MOST_CASES, ListTail, for_reading, identity, item_of, kind_of, merge, rebuilt
from ars.compiler.tracer import is_traced

_FEW, _DEEPEST = 8, 6
_TABLE = (
    f"changes one of over {MOST_CASES} objects, among which a value picks. Keep their numbers in an array, a row each"
)


def picked(items: Sequence[Any], position: Item) -> Any:
    """The item at a position that is known to be in range."""
    if not items:
        run().throw(IndexError("an index is out of range"))
    if not is_traced(position):
        return items[int(position)]
    return _picked(items, position, _DEEPEST if _objects(items, 2) > MOST_CASES else 0)


def _objects(items: Sequence[Any], depth: int) -> int:
    """How many there would be to choose from, if the code went on to pick among what they hold."""
    holders = {id(item): item for item in items if maker_of(item)}
    inner = [part for item in holders.values() if depth and type(item) in (list, dict) for part in _parts(item)]
    return max(len(holders), _objects(inner, depth - 1) if inner else 0)


def _parts(container: Any) -> Sequence[Any]:
    contents = run().get(run().cell(Contents, container))
    return list(contents.values()) if type(contents) is dict else contents if type(contents) is tuple else ()


def _picked(items: Sequence[Any], position: Item, depth: int) -> Any:
    """Objects are copied to this depth, so that what they hold comes from a table."""
    kinds = set(map(kind_of, items))
    if len(kinds) == 1 and (kind := kinds.pop()):
        return number(item_of(new_array(list(map(item_of, items)), kind)[Number(position, int)]), kind)
    if len(items) <= _FEW and not depth:
        return _one_by_one(items, position)
    groups: dict[Any, list[int]] = {}
    for place, item in enumerate(items):
        groups.setdefault(_form(item, depth), []).append(place)
    if len(groups) == 1:
        return _of_one_form(items, position, depth)
    if len(groups) == len(items):
        return _one_by_one(items, position)
    numbers, options = np.zeros(len(items), int), []
    for at, places in enumerate(groups.values()):
        numbers[places] = at
        if len(places) == 1:
            options.append(items[places[0]])
            continue
        own = set(places)
        filled = [items[place if place in own else places[0]] for place in range(len(items))]
        options.append(_picked(filled, position, depth))
    return _one_by_one(options, item_of(lift(numbers)[Number(position, int)]))


def _one_by_one(items: Sequence[Any], position: Item) -> Any:
    run().check_length(len(items))
    value, *others = items
    for place, other in enumerate(others, 1):
        value = merge(position == place, other, value)
    return value


def _form(item: Any, depth: int) -> Any:
    """Equal for values that can be picked among part by part."""
    if depth and type(item) in (list, dict):
        contents = run().get(run().cell(Contents, item))
        if type(contents) in (tuple, dict):
            return type(item), tuple(contents) if type(item) is dict else None
    elif depth and (maker := maker_of(item)) and (maker[0] is np.ndarray or is_instance(item)):
        return maker
    return identity(item)


def _of_one_form(items: Sequence[Any], position: Item, depth: int) -> Any:
    first, paths = items[0], run()

    def column(parts: Any) -> Any:
        return _picked(list(parts), position, max(depth - 1, 0))

    if isinstance(first, tuple):
        return rebuilt(type(first), map(column, zip(*items, strict=True)))
    if all(identity(item) == identity(first) for item in items):
        return first
    sources: list[Cell]
    if is_instance(first):
        made = paths.made(blank(type(first)))
        sources = [cell for item in items for cell in attribute_cells(item)]
        cells = [attribute_cell(made, name) for name in dict.fromkeys(cell.key for cell in sources)]
        for cell in cells:
            cell.initial = column(paths.get(attribute_cell(item, cell.key)) for item in items)
    elif type(first) in (list, dict):
        made, sources = paths.made(type(first)()), [paths.cell(Contents, item) for item in items]
        cells, rows = [paths.cell(Contents, made)], list(map(_parts, items))
        longest = max(rows, key=len)
        # A list whose length varies is aligned at its end.
        parts = tuple(map(column, zip(*([*longest[: len(longest) - len(row)], *row] for row in rows), strict=True)))
        if type(first) is dict:
            cells[0].initial = dict(zip(paths.get(sources[0]), parts, strict=True))
        else:
            is_even = min(map(len, rows)) == len(longest)
            cells[0].initial = parts if is_even else ListTail(parts, column(map(len, rows)))
    else:
        sources = [view(item).memory for item in items]
        made = lift([lift(for_reading(item)) for item in items])[Number(position, int)].astype(first.dtype)
        cells = [made.memory]
    for cell in (*sources, *cells):  # A change to one side would not reach the other.
        cell.frozen = _TABLE
    paths.copies.update(cells)
    return made

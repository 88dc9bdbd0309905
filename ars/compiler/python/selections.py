"""What a long mask picks from an array. All rows are kept beside the mask, so no case is needed for each count."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python import sequences
from ars.compiler.python.arrays.array import TracedArray, apply, lift, new_array, number
from ars.compiler.python.arrays.items import select
from ars.compiler.python.heap import MISSING, Item
from ars.compiler.python.natives import call_pure
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Selection, Unknown, for_reading, is_array, item_of, kind_of

LONG_MASK, _MOST_MASKED = 16, 40
CHANGES_A_SELECTION = "changes what a mask has picked. Assign through the mask instead, as in a[mask] = b[mask] + 1"
_INTEGER = np.dtype(int)
_BY_ITEM = (np.clip, np.where, np.round, np.nan_to_num, np.array, np.asarray, np.copy)
_BY_ROW = (np.sum, np.mean, np.max, np.min, np.any, np.all, np.linalg.norm)
_where: Any = partial(apply, np.where)


def positions(mask: tuple[Item, ...]) -> tuple[TracedArray, Item]:
    """Those of the items that are set, first, and how many they are."""
    if len(mask) > _MOST_MASKED:
        raise Refusal(
            f"picks by a mask from over {_MOST_MASKED} items. Use np.where(mask, a, b), which keeps the shape"
        )
    found: list[Item] = [0] * len(mask)
    ranks = _ranks(mask)
    for place, is_set in enumerate(mask):
        for rank in range(place + 1):
            found[rank] = select(_INTEGER, is_set & (ranks[place] == rank), place, found[rank])
    return new_array(found, int), ranks[-1]


def _ranks(mask: tuple[Item, ...]) -> list[Item]:
    """How many are set before each item, and last how many in all."""
    ranks: list[Item] = [0]
    for is_set in mask:
        ranks.append(ranks[-1] + select(_INTEGER, is_set, 1, 0))
    return ranks


def selection(rows: Any, mask: tuple[Item, ...]) -> Any:
    if type(rows) is Unknown:
        return rows
    rows = new_array(lift(for_reading(rows)).items, rows.dtype)
    rows.memory.frozen = CHANGES_A_SELECTION

    def by_count() -> Any:
        found, count = positions(mask)
        return sequences.each_count(count, len(mask), lambda size: rows[found[:size]])

    return run().made(Selection(rows, mask, by_count))


def count_of(picked: Selection) -> Any:
    return number(_ranks(picked.mask)[-1], int)


def row_at(picked: Selection, index: Item) -> Any:
    *ranks, count = _ranks(picked.mask)
    run().raise_if((index < -count) | (index >= count), IndexError("an index is out of range"))
    index, position = select(_INTEGER, index < 0, index + count, index), 0
    for place, rank in enumerate(ranks):  # The last item that has this many before it.
        position = select(_INTEGER, rank <= index, place, position)
    return picked.rows[number(position, int)]


def shared_mask(values: Any) -> tuple[Item, ...] | None:
    masks = [value.mask for value in values if type(value) is Selection]
    is_shared = masks and all(list(map(id, mask)) == list(map(id, masks[0])) for mask in masks)
    return masks[0] if is_shared else None


def rows_of(value: Any) -> Any:
    return value.rows if type(value) is Selection else value


def item_by_item(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """MISSING unless the other arguments are the same for each row."""
    given = (*args, *options.values())
    ranks = {value.rows.ndim for value in given if type(value) is Selection}

    def fits(value: Any) -> bool:
        is_setting = value is None or isinstance(value, type | np.dtype)
        return bool(
            type(value) is Selection or kind_of(value) or is_setting or (is_array(value) and value.ndim < min(ranks))
        )

    if (mask := shared_mask(given)) is None or len(ranks) > 1 or not all(map(fits, given)):
        return MISSING
    return selection(function(*map(rows_of, args), **{name: rows_of(value) for name, value in options.items()}), mask)


def filled(picked: Selection, other: Any, rows: Any = None) -> Any:
    """With this in the rows that are not picked."""
    mask = new_array(picked.mask, bool).reshape(-1, *[1] * (picked.rows.ndim - 1))
    return _where(mask, picked.rows if rows is None else rows, other)


def _mean(picked: Selection, axis: int | None, rows: Any = None) -> Any:
    rows = picked.rows if rows is None else rows
    rows = rows if rows.dtype.kind == "f" else rows.astype(float)
    total = lift(np.sum(filled(picked, 0, rows), axis))
    count = item_of(count_of(picked)) * (rows.size // len(rows) // total.size)
    return total / lift(number(count, int)).astype(rows.dtype)


def _variance(picked: Selection, axis: int | None) -> Any:
    return _mean(picked, axis, (picked.rows - _mean(picked, axis)) ** 2)


def _extreme(function: Any, picked: Selection, axis: int | None) -> Any:
    return function(filled(picked, _first_row(picked)), axis)


def _first_row(picked: Selection) -> Any:
    run().raise_if(item_of(count_of(picked)) == 0, ValueError("an empty array has no largest or smallest item"))
    return row_at(picked, 0)


def _position(function: Any, picked: Selection, axis: int | None) -> Any:
    if picked.rows.ndim > 1:
        return MISSING
    # The rows before the first that is picked are copies of it, and have its rank.
    return new_array(_ranks(picked.mask), int)[function(filled(picked, _first_row(picked)))]


_SUMMARIES: dict[Any, Callable[[Selection, int | None], Any]] = {
    np.sum: lambda picked, axis: np.sum(filled(picked, False), axis),
    np.count_nonzero: lambda picked, axis: np.count_nonzero(filled(picked, False), axis),
    np.any: lambda picked, axis: np.any(filled(picked, False), axis),
    np.all: lambda picked, axis: np.all(filled(picked, True), axis),
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda picked, axis: np.sqrt(_variance(picked, axis)),
    np.ndim: lambda picked, axis: picked.rows.ndim,
    **{function: partial(_extreme, function) for function in (np.max, np.amax, np.min, np.amin)},
    **{function: partial(_position, function) for function in (np.argmax, np.argmin)},
}


def call(function: Any, /, *args: Any, **options: Any) -> Any:
    """One of NumPy's functions, if it can do without the cases. Else MISSING."""
    first, axis = args[0] if args else None, options.get("axis", args[1] if len(args) == 2 else None)
    if "out" in options or (function is np.where and len(args) < 3):
        return MISSING
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
    if (is_ufunc and len(args) == function.nin) or any(function is own for own in _BY_ITEM):
        return item_by_item(partial(run().call, function), *args, **options)
    if type(first) is not Selection:
        return MISSING
    if function is np.bincount and shared_mask([*args, *options.values()]) and len(args) == 1:
        weights = options.get("weights")
        if type(weights) is Selection:
            return call_pure(np.bincount, first.rows, **options | {"weights": filled(weights, 0)})
    if len(args) + len(options) != 1 + (axis is not None) or type(axis) not in (int, type(None)):
        return MISSING
    if function is np.linalg.norm and "axis" not in options:
        return MISSING
    if axis is not None and axis % first.rows.ndim and any(function is own for own in _BY_ROW):
        return selection(call_pure(function, first.rows, axis=axis), first.mask)
    summary = next((summary for own, summary in _SUMMARIES.items() if own is function), None)
    if summary is None or axis not in (None, 0):
        return MISSING
    with np.errstate(all="ignore"):
        result = summary(first, axis)
    return result[()] if type(result) is TracedArray and not result.shape else result


def attribute(picked: Selection, name: str) -> Any:
    rows, count = picked.rows, count_of(picked)
    size = number(item_of(count) * (rows.size // len(rows)), int)
    return {"shape": (count, *rows.shape[1:]), "size": size, "ndim": rows.ndim, "dtype": rows.dtype}[name]

"""Lookups by a varying integer in a constant that only its library can read, such as a DataFrame.

The lookup is made for every integer beforehand, and its results are a table.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import Number, TracedArray, lift, mapped, number, varies
from ars.compiler.python.heap import Item
from ars.compiler.python.natives import is_constant, natively
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.sequences import linear
from ars.compiler.python.values import item_of, kind_of

_MOST_ROWS = 20_000
_NOT_A_LOOKUP = (
    "looks a value up in a {}, in a way that is not compiled. Take its numbers out first, as to_numpy() does"
)


@dataclass(frozen=True, eq=False)
class Tabulated:
    """`row(n)` in the lanes where `index` is n."""

    index: Item
    size: int
    row: Callable[[int], Any]


def tabulated(function: Callable[..., Any], owner: Any, *args: Any, **options: Any) -> Any:
    """`function` of a constant or a tabulated one, and of plain arguments that may hold one varying integer."""
    if type(owner) is not Tabulated and not varies((args, [*options.values()])):
        return natively(function, owner, *mapped(TracedArray.plain, args), **options)
    found = [owner.index] if type(owner) is Tabulated else []
    filled = _filler((*args, *options.values()), found, owner)
    size = owner.size if type(owner) is Tabulated else len(getattr(owner, "obj", owner)) + 1  # pandas' iloc has `obj`.
    if size > _MOST_ROWS:
        raise Refusal(_NOT_A_LOOKUP.format(f"table of over {_MOST_ROWS:,} rows"))

    @cache
    def row(at: int) -> Any:
        given = filled(at)
        named = dict(zip(options, given[len(args) :], strict=True))
        return function(owner.row(at) if type(owner) is Tabulated else owner, *given[: len(args)], **named)

    return _resolved(Tabulated(found[0], size, row))


def _filler(value: Any, found: list[Item], owner: Any) -> Callable[[int], Any]:
    """The value as it is when the index is a given integer. The index is the first item of `found`."""
    if type(value) is Number and value.dtype.kind in "iu":
        found.append(value.item)
        own, first = linear(value.item), linear(found[0])
        offset = int(own.pop(None, 0) - first.pop(None, 0))
        if own == first:
            return lambda at: at + offset
    if isinstance(value, TracedArray):
        raise Refusal(_NOT_A_LOOKUP.format(type(owner).__name__))
    if not varies(value):
        return lambda at: value
    is_slice = type(value) is slice
    parts = [_filler(part, found, owner) for part in ((value.start, value.stop, value.step) if is_slice else value)]
    return lambda at: slice(*(part(at) for part in parts)) if is_slice else type(value)(part(at) for part in parts)


def _tried(row: Callable[[int], Any], at: int) -> Any:
    try:
        return row(at)
    except Exception:  # A lane that gets there trips a guard, and meets the same on the real step.
        return None


def _resolved(table: Tabulated) -> Any:
    """As numbers, once its rows are numbers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        middle = _tried(table.row, table.size // 2)
        if not (kind_of(middle) or (isinstance(middle, np.ndarray) and middle.dtype.kind in "biuf")):
            if middle is None or not (is_constant(middle) or callable(middle)) or isinstance(middle, str):
                return run().give_up(_NOT_A_LOOKUP.format("table"))
            return table
        rows = list(map(partial(_tried, table.row), range(table.size)))
    form = type(middle), np.shape(middle), np.result_type(middle)
    fits = [type(row) is form[0] and (np.shape(row), np.result_type(row)) == form[1:] for row in rows]
    index, reason = Number(table.index, int), "looks up a row that the table does not have"
    run().refuse_if((table.index < 0) | (table.index >= table.size), reason)
    run().refuse_if(~item_of(lift(np.array(fits))[index]) if not all(fits) else False, reason)
    found = lift(np.array([row if fit else middle for row, fit in zip(rows, fits, strict=True)]))[index]
    return number(item_of(found), form[0]) if kind_of(middle) else found

"""Values that are not the same in all lanes, and how the values of two paths become one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import Number, TracedArray, current_array, lift, number, selected, view
from ars.compiler.python.arrays.items import EXACT_INTEGERS, converted, each, select
from ars.compiler.python.heap import MISSING, Cell, Contents, Item, Memory, heap
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.totals import Totals
from ars.compiler.tracer import invert, is_traced, where

MOST_CASES = 300
_FLOAT = np.dtype(float)
_NUMPY_NUMBERS = {np.dtype(code).type for code in "?bBhHiIlLqQfd"}
# These hold the same item, so arithmetic that is traced for each of them is compiled once.
_ALIKE = (int, float, np.int64, np.float64)
_BY_VALUE = (str, bytes, range, frozenset, complex, np.generic, np.dtype, int)
ARRAYS = (np.ndarray, TracedArray)


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several values that no select can join, such as None or a number. Each lane has exactly one."""

    cases: tuple[tuple[Item, Any], ...]


@dataclass(frozen=True, eq=False)
class Unknown:
    """What the twin cannot know, such as the time. That does no harm as long as it reaches no result."""

    reason: str


@dataclass(frozen=True, eq=False)
class ListTail:
    """The contents of a list whose length varies. They are the last `length` of `items`.

    If it is `cut`, the list may be longer than `items`, and its older ones are lost. One that `grows` surely will be.
    `totals` are those of all its items, as long as only numbers are appended to it.
    """

    items: tuple[Any, ...]
    length: Any
    cut: bool = False
    grows: bool = False
    totals: Totals | None = None


@dataclass(frozen=True, eq=False)
class Selection:
    """An array of those `rows` whose item of `mask` is set. `by_count` gives it as a choice of ordinary arrays."""

    rows: TracedArray
    mask: tuple[Item, ...]
    by_count: Callable[[], Any]


@dataclass(frozen=True, eq=False)
class Method:
    """A function that is bound to any value, be it a traced one."""

    function: Any
    owner: Any


def cases(value: Any) -> Iterable[tuple[Item, Any]]:
    return value.cases if type(value) is Choice else ((True, value),)


def kind_of(value: Any) -> type | None:
    """The class of a number, traced or not. None for anything else."""
    kind = type(value)
    if kind is Number:
        return value.kind
    if kind is float or kind is bool or kind in _NUMPY_NUMBERS:
        return kind
    return kind if kind is int and abs(value) <= EXACT_INTEGERS else None


def item_of(value: Any) -> Item:
    return value.item if type(value) is Number else value.item() if isinstance(value, np.generic) else value


def class_of(value: Any) -> type:
    """What `type` says of the real value."""
    return (
        value.kind if type(value) is Number else np.ndarray if type(value) in (TracedArray, Selection) else type(value)
    )


def is_array(value: Any) -> bool:
    return isinstance(value, ARRAYS) and type(value) is not Number


def identity(value: Any) -> Any:
    """Equal for two values that can be merged into one."""
    if kind := kind_of(value):
        return kind
    if isinstance(value, tuple):
        return type(value), len(value)
    if isinstance(value, _BY_VALUE):
        return type(value), value
    if isinstance(value, BaseException):
        return BaseException, type(value)
    if type(value) is Method:
        return id(value.function), id(value.owner)
    if type(value) is MethodType:
        return id(value.__func__), id(value.__self__)
    return id(value)


def rebuilt(kind: type, parts: Iterable[Any]) -> Any:
    """A tuple, named or not."""
    return tuple.__new__(kind, parts)


def merge(condition: Item, a: Any, b: Any) -> Any:
    """`a` in the lanes where the condition holds, and `b` in the others."""
    if a is b or not is_traced(condition):
        return a if a is b or condition else b
    if type(a) is Unknown or type(b) is Unknown:
        return a if type(a) is Unknown else b
    left, right = ({identity(value): (mask, value) for mask, value in cases(side)} for side in (a, b))
    heap().spend(len(left) + len(right))
    alike = [key for key in (*left, *right) if key in _ALIKE]
    shared = None
    if len(set(alike)) > 1:
        sides = [side for side in (left, right) if not side.keys().isdisjoint(alike)]
        items = [next(item_of(side[key][1]) for key in alike if key in side) for side in sides]
        shared = select(np.dtype(float), condition, items[0], items[-1])
    merged = []
    for key in {**left, **right}:
        (first_mask, first), (second_mask, second) = (side.get(key, (False, MISSING)) for side in (left, right))
        if shared is not None and key in _ALIKE:
            value = number(shared, key)
        elif key in left and key in right:
            value = _merge_alike(condition, first, second)
        else:
            value = first if key in left else second
        merged.append((either(condition, first_mask, second_mask), value))
    if len(merged) > MOST_CASES:
        raise Refusal(f"picks one of over {MOST_CASES} objects by a value. Put their numbers in an array")
    return merged[0][1] if len(merged) == 1 else Choice(tuple(merged))


def either(condition: Item, a: Item, b: Item) -> Item:
    """The mask `a` where the condition holds, and else `b`."""
    if a is False or b is False:
        return False if a is b else invert(condition) & b if a is False else condition & a
    return where(condition, a, b)


def _merge_alike(condition: Item, a: Any, b: Any) -> Any:
    if kind := kind_of(a):
        return number(select(np.dtype(kind), condition, item_of(a), item_of(b)), kind)
    return rebuilt(type(a), map(partial(merge, condition), a, b)) if isinstance(a, tuple) else a


class Unordered(dict[Any, Any]):
    """The contents of a dict whose keys are not in the same order in all lanes."""


def joined_keys(a: dict[Any, Any], b: dict[Any, Any]) -> dict[Any, Any]:
    """Those of both, in an order that keeps each one's own if there is such."""
    for first, second in () if Unordered in (type(a), type(b)) else ((a, b), (b, a)):
        if keeps_order(keys := {**first, **second}, second):
            return keys
    return Unordered({**a, **b})


def keeps_order(whole: dict[Any, Any], part: dict[Any, Any]) -> bool:
    return [key for key in whole if key in part] == list(part)


def merge_in(cell: Cell, condition: Item, a: Any, b: Any) -> Any:
    """As `merge`, for two values of this cell."""
    if type(cell) is Memory:
        return each(partial(select, cell.dtype, condition), a, b)
    if type(cell) is not Contents or type(a) is Unknown or type(b) is Unknown:
        return merge(condition, a, b)
    if isinstance(a, dict):
        keys = joined_keys(a, b)
        return type(keys)((key, merge(condition, a.get(key, MISSING), b.get(key, MISSING))) for key in keys)
    if type(a) is type(b) is tuple and len(a) == len(b):
        return tuple(map(partial(merge, condition), a, b))
    a, b = as_window(a), as_window(b)
    longer, common = max(a.items, b.items, key=len), min(len(a.items), len(b.items))
    if (a.cut and len(a.items) == common) or (b.cut and len(b.items) == common):
        longer = longer[len(longer) - common :]
    ends = (side.items[len(side.items) - common :] for side in (a, b))
    items = (*longer[: len(longer) - common], *map(partial(merge, condition), *ends))
    grows = a.grows and b.grows and item_of(a.length) is item_of(b.length)
    totals = None
    if (a.cut or b.cut) and (first := totals_of(a)) and (second := totals_of(b)):
        totals = first.where(condition, second)
    return ListTail(items, merge(condition, a.length, b.length), a.cut or b.cut, grows, totals)


def real_item(value: Any) -> Item | None:
    """A number, or a choice of them, as one item. None for anything else."""
    if not all(kind_of(case) for _, case in cases(value)):
        return None
    (_, item), *others = ((mask, converted(None, _FLOAT, item_of(case))) for mask, case in cases(value))
    for mask, other in others:
        item = select(_FLOAT, mask, other, item)
    return item


def totals_of(window: ListTail) -> Totals | None:
    return window.totals if window.cut else totals_of_kept(window)


def totals_of_kept(window: ListTail) -> Totals | None:
    totals, length = Totals(), item_of(window.length)
    for back, value in zip(range(len(window.items), 0, -1), window.items, strict=True):
        if value is not MISSING:  # As it is in a list that has never held anything.
            if (item := real_item(value)) is None:
                return None
            totals = totals.including(item, length - back).where(length >= back, totals)
    return totals


def as_window(contents: Any) -> ListTail:
    return contents if type(contents) is ListTail else ListTail(contents, len(contents))


def for_reading(value: Any) -> Any:
    """The value with its arrays as they are now. Those of a choice that have one shape and dtype become one."""
    if type(value) is Selection:
        return value.by_count()
    if type(value) is not Choice:
        return current_array(value) if isinstance(value, np.ndarray) and value.dtype != object else value
    groups: dict[Hashable, tuple[Item, Any]] = {}
    for mask, case in value.cases:
        joins = is_array(case) and case.dtype.kind in "biuf"
        key = (case.shape, case.dtype) if joins else identity(case)
        if key in groups:
            earlier_mask, earlier = groups[key]
            groups[key] = earlier_mask | mask, selected(mask, view(case), lift(earlier))
        else:
            groups[key] = mask, case if type(case) is Selection else for_reading(case)
    return Choice(tuple(groups.values())) if len(groups) > 1 else next(iter(groups.values()))[1]


def unknown_number(value: Unknown, kind: type = float) -> Number:
    return Number(heap().unknown(value.reason), kind)

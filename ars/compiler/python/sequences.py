"""Lists, deques and tuples, whose length may differ between lanes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import number
from ars.compiler.python.arrays.items import select
from ars.compiler.python.arrays.places import Span
from ars.compiler.python.heap import Contents, Item
from ars.compiler.python.paths import run
from ars.compiler.python.picking import picked
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import ListTail, Unknown, item_of, merge, real_item
from ars.compiler.tracer import is_traced

_INTEGER = np.dtype(int)
MOST_LENGTHS = 64
_TOO_MANY = "uses all of a list that holds over {} items. Keep the last few in a deque with a maxlen, or a running sum"


def contents_of(container: Any) -> Any:
    return container if isinstance(container, tuple) else run().get(run().cell(Contents, container))


def fill(container: Any, contents: Any) -> None:
    run().set(run().cell(Contents, container), contents)


def holding(container: Any, contents: Any) -> Any:
    """A new, empty container, as one that holds this."""
    run().cell(Contents, run().made(container)).initial = contents
    return container


def new_list(items: Iterable[Any] = ()) -> list[Any]:
    return holding([], tuple(items))


def length_of(contents: Any) -> Any:
    return contents if type(contents) is Unknown else contents.length if type(contents) is ListTail else len(contents)


def smaller(a: Item, b: Item) -> Item:
    return select(_INTEGER, a < b, a, b)


def larger(a: Item, b: Item) -> Item:
    return select(_INTEGER, a < b, b, a)


def each_count(count: Item, most: int, function: Callable[[int], Any]) -> Any:
    """`function` of a whole number from 0 to `most`, as a constant."""
    if not is_traced(count):
        return function(int(count))
    return run().first_of([(count == value, partial(function, value)) for value in range(most + 1)])


def whole(window: Any) -> Any:
    """Contents of which all items are about to be used."""
    if type(window) is not ListTail:
        return window
    reason = _TOO_MANY.format(len(window.items))
    if window.cut and window.grows and (placed := f"{run().place()} {reason}") not in run().lessons.guarded:
        run().in_a_branch.add(placed)  # If it is more than a log, episodes may yet be short enough for a guard.
        return Unknown(placed)
    if window.cut:
        run().refuse_if(item_of(window.length) > len(window.items), reason)
    return window


def with_items(contents: Any, function: Callable[[tuple[Any, ...]], Any]) -> Any:
    """`function` of the contents as a tuple, for each length that they can have."""
    contents = whole(contents)
    if type(contents) is not ListTail:
        return contents if type(contents) is Unknown else function(contents)
    items = contents.items
    return each_count(item_of(contents.length), len(items), lambda count: function(items[len(items) - count :]))


def change(container: Any, edit: Callable[[list[Any]], Any]) -> Any:
    """Do to a container what `edit` does to a plain one, whose items it must not look at."""

    def edited(items: tuple[Any, ...]) -> Any:
        plain = type(container)(items, limit) if (limit := getattr(container, "maxlen", None)) else list(items)
        try:
            result = edit(plain)
        except IndexError as error:
            run().throw(error)
        fill(container, tuple(plain))
        return result

    if type(result := with_items(contents_of(container), edited)) is Unknown:
        fill(container, result)
    return result


def _position(contents: Any, index: Item) -> Item:
    """Among the items that are kept."""
    length = item_of(length_of(contents))
    run().raise_if((index < -length) | (index >= length), IndexError("an index is out of range"))
    if type(contents) is not ListTail:
        return select(_INTEGER, index < 0, index + length, index)
    position = select(_INTEGER, index < 0, index, index - length) + len(contents.items)
    if contents.cut:
        run().refuse_if(position < 0, _TOO_MANY.format(len(contents.items)))
    return position


def item_at(contents: Any, index: Item) -> Any:
    if type(contents) is Unknown:
        return contents
    return picked(contents.items if type(contents) is ListTail else contents, _position(contents, index))


def put_at(container: Any, index: Item, value: Any) -> None:
    if type(contents := contents_of(container)) is Unknown:
        return
    position, earlier = _position(contents, index), contents.items if type(contents) is ListTail else contents
    items = tuple(merge(position == place, value, item) for place, item in enumerate(earlier))
    fill(container, replace(contents, items=items, totals=None) if type(contents) is ListTail else items)


def append(container: Any, value: Any) -> None:
    contents, limit = contents_of(container), getattr(container, "maxlen", None)
    if type(contents) is tuple:
        fill(container, (*contents, value)[-limit:] if limit else (*contents, value))
    elif type(contents) is ListTail:
        items, length = (*contents.items, value), item_of(contents.length) + 1
        if limit and len(items) >= limit:
            fill(container, ListTail(items[-limit:], number(smaller(length, limit), int)))
        else:
            item, totals = real_item(value) if contents.totals and not limit else None, None
            if contents.totals and item is not None:
                totals = contents.totals.including(item, item_of(contents.length))
            length = number(smaller(length, limit) if limit else length, int)
            fill(container, replace(contents, items=items, length=length, totals=totals))


def pop(container: Any, index: Item) -> Any:
    if type(contents := contents_of(container)) is Unknown:
        return contents
    if type(contents) is tuple and not is_traced(index):
        value = item_at(contents, index)
        change(container, lambda plain: plain.__delitem__(int(index)))
        return value
    window = contents if type(contents) is ListTail else ListTail(contents, len(contents))
    length = number(item_of(window.length) - 1, int)
    if not is_traced(index) and index == 0:
        value, items = item_at(contents, 0), window.items
    else:
        if window.cut:  # An item that is lost would have to move up.
            run().refuse_if(item_of(window.length) > len(window.items), _TOO_MANY.format(len(window.items)))
        value = picked(window.items, position := _position(contents, index))
        pairs = enumerate(zip(window.items, window.items[1:], strict=False))
        items = tuple(merge(position > place, earlier, later) for place, (earlier, later) in pairs)
    fill(container, ListTail(items, length, window.cut) if type(contents) is ListTail else items)
    return value


def sliced(contents: Any, part: slice, make: Callable[[Any], Any]) -> Any:
    """`make` of the contents that a slice takes."""
    start, stop, step = map(item_of, (part.start, part.stop, part.step))
    is_constant = not any(map(is_traced, (start, stop, step)))
    if type(contents) is ListTail and is_constant and step in (None, 1) and (stop is None or stop < 0):
        items, length = contents.items[:stop], item_of(contents.length) + (stop or 0)
        if start is not None and start < 0 and (count := (stop or 0) - start) <= len(items):
            return make(ListTail(items[len(items) - count :], number(larger(smaller(length, count), 0), int)))
        length = smaller(length, (stop or 0) - start) if start is not None and start < 0 else length - (start or 0)
        return make(ListTail(items, number(larger(length, 0), int), contents.cut, contents.grows and not start))
    if type(contents) is ListTail and step in (None, 1) and stop is None:
        return make(_tail(contents, start))

    def take(items: tuple[Any, ...]) -> Any:
        def spanned(span: Span) -> Any:
            return make(tuple(picked(items, span.start + place) for place in range(span.length)))

        return make(items[start:stop:step]) if is_constant else each_span(part, len(items), spanned)

    return with_items(contents, take)


def _tail(window: ListTail, start: Item) -> ListTail:
    """From a start that varies, as in `history[-min(5, len(history)):]`."""
    length = item_of(window.length)
    count = select(_INTEGER, start < 0, smaller(-start, length), larger(length - start, 0))
    most = max(filter(None, _gaps(start, 0) | _gaps(start, length)), default=0)
    if not 0 < most <= len(window.items):
        return ListTail(window.items, number(count, int), window.cut)
    run().refuse_if(count > most, _TOO_MANY.format(most))
    return ListTail(window.items[-most:], number(count, int))


def each_span(part: slice, size: int, function: Callable[[Span], Any]) -> Any:
    """`function` of a slice that varies, for each length that it can have."""
    if item_of(part.step) not in (None, 1):
        raise Refusal("slices by a value, in steps. Index by an array instead, as in a[start + 2 * np.arange(5)]")
    given = item_of(part.start) if part.start is not None else 0, item_of(part.stop) if part.stop is not None else size
    start, stop = (smaller(larger(select(_INTEGER, end < 0, end + size, end), 0), size) for end in given)
    length, gaps = larger(stop - start, 0), _gaps(*given)
    if len(gaps) == 1 and None not in gaps:
        most = min(max(int(*gaps), 0), size)  # type: ignore[arg-type]
        run().refuse_if(length != most, "slices past an end of the array. Pad the array, or end the episode sooner")
        return function(Span(start, most))
    most = min(max(filter(None, gaps), default=MOST_LENGTHS), size, MOST_LENGTHS)
    if most < size:
        run().refuse_if(length > most, f"slices by a value, to over {most} items. Keep a running sum, or use np.where")
    return each_count(length, most, lambda count: function(Span(start, count)))


def _gaps(start: Item, stop: Item) -> set[int | None]:
    """What `stop - start` is, for each way that min and max may go. None where that is no constant."""
    if (gap := _gap(start, stop)) is not None:
        return {gap}
    return {_gap(first, last) for first in _arms(start) for last in _arms(stop)}


def _gap(start: Item, stop: Item) -> int | None:
    sums = linear(stop)
    for term, factor in linear(start).items():
        sums[term] = sums.get(term, 0) - factor
    gap = sums.pop(None, 0)
    return None if any(sums.values()) else int(gap)


def _arms(item: Item) -> list[Item]:
    if is_traced(item) and item.op == "neg":
        return [-arm.detail if arm.op == "const" else -arm for arm in _arms(item.args[0])]
    if not (is_traced(item) and item.op == "select"):
        return [item]
    condition, *arms = item.args
    is_extreme = condition.op in ("lt", "le") and {arm.id for arm in arms} == {side.id for side in condition.args}
    return arms if is_extreme else [item]


def linear(item: Item) -> dict[int | None, float]:
    """As a sum of nodes, by their ids, and a constant."""
    if not is_traced(item) or item.op == "const":
        return {None: item.detail if is_traced(item) else item}
    if item.op == "mul" and item.args[1].op == "const":
        return {term: factor * item.args[1].detail for term, factor in linear(item.args[0]).items()}
    if item.op not in ("add", "sub"):
        return {item.id: 1}
    sums = linear(item.args[0])
    for term, factor in linear(item.args[1]).items():
        sums[term] = sums.get(term, 0) + (factor if item.op == "add" else -factor)
    return sums

"""Going through the items of anything. The items are handed to a function, so a generator needs no stack of its own."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ars.compiler.python import mappings, sequences
from ars.compiler.python.arrays.array import Number, number
from ars.compiler.python.arrays.items import select
from ars.compiler.python.classes import special_method
from ars.compiler.python.heap import Cell, Item
from ars.compiler.python.loops import loop
from ars.compiler.python.natives import has_traced, is_constant, natively
from ars.compiler.python.operators import truth
from ars.compiler.python.paths import JumpTarget, run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.subscripts import get_item
from ars.compiler.python.values import Choice, ListTail, Selection, Unknown, is_array, item_of
from ars.compiler.tracer import invert

Visit = Callable[[Any], Any]
_RESIZED = "changes the length of a list while going through it. Go through a copy"


@dataclass(frozen=True, eq=False)
class Generator:
    """`produce` hands each item to a function. That can be done once, which `used` notes."""

    produce: Callable[[Visit], Any]
    used: Cell


@dataclass(frozen=True, eq=False)
class Range:
    """A range whose ends vary, or that is to stay a loop."""

    start: Any
    stop: Any
    step: Any


def generator(produce: Callable[[Visit], Any]) -> Generator:
    return run().made(Generator(produce, run().local("a generator", False)))


class Rows(NamedTuple):
    """Items whose number is known, and that can be had by their place."""

    length: int
    at: Callable[[Any], Any]
    finish: Callable[[], Any] = lambda: None


def indexable(items: Any) -> Rows | None:
    if type(items) is tuple or (is_array(items) and items.ndim and items.dtype.kind in "biuf"):
        return Rows(len(items), partial(get_item, items))
    if type(items) is not list or type(first := sequences.contents_of(items)) is not tuple:
        return None

    def check() -> None:
        length = item_of(sequences.length_of(sequences.contents_of(items)))
        run().refuse_if(type(length) is Unknown or length != len(first), _RESIZED)

    def at(place: Any) -> Any:
        check()
        return get_item(items, place)

    return Rows(len(first), at, check)


def iterate(items: Any, visit: Visit) -> None:
    paths = run()
    if type(items) is Choice:
        paths.each_case(items, lambda case: iterate(case, visit))
    elif type(items) is Unknown:
        _while_unknown(items, visit)
    elif type(items) is Generator:
        paths.refuse_if(truth(paths.get(items.used)), "goes on with an iterator that was used before. Index a list")
        paths.set(items.used, True)
        items.produce(visit)
    elif type(items) is Selection:
        for place, is_set in enumerate(items.mask):
            paths.branch(is_set, partial(visit, items.rows[place]))
    elif type(items) is Range:
        _count(items, visit)
    elif method := special_method(items, "iter"):
        if (made := paths.call(method, items)) is items:
            raise Refusal("goes through an iterator of its own making. Write it as a generator")
        iterate(made, visit)
    elif isinstance(items, dict) and type(contents := mappings.in_order(items)) is Unknown:
        _while_unknown(contents, visit)
    elif isinstance(items, dict):
        mappings.each_entry(items, lambda key, _: visit(key))
    elif isinstance(items, list | deque | set):
        _through_container(items, visit)
    elif is_array(items) or (special_method(items, "getitem") and special_method(items, "len")):
        for place in range(paths.call(len, items)):
            visit(get_item(items, place))
    elif isinstance(items, Iterator):
        raise Refusal("takes from an iterator, whose place is state that cannot be seen. Index a list by a counter")
    elif isinstance(items, tuple | range | enum.EnumMeta) or is_constant(items):
        for item in items if isinstance(items, tuple | range) else natively(tuple, items):
            paths.check_length()
            visit(item)
    elif type(items) is Number:
        paths.throw(TypeError("a number has no items"))
    else:
        raise Refusal(f"goes through a {type(items).__name__}, which is not compiled. Use a list or an array")


def _through_container(container: Any, visit: Visit) -> None:
    paths, contents = run(), sequences.whole(sequences.contents_of(container))
    if type(contents) is Unknown:
        return _while_unknown(contents, visit)
    if isinstance(container, set):
        if type(contents) is ListTail or _has_choices(contents) or has_traced(contents):
            raise Refusal("goes through a set whose members vary, and so does their order. Use a list")
        contents = contents if contents == tuple(container) else tuple(set(contents))
    length = item_of(sequences.length_of(contents))

    def at(place: int) -> None:
        now = contents if isinstance(container, set) else sequences.contents_of(container)
        if type(now) is Unknown:
            raise mappings.unknown_refusal(now)
        is_same = (own := item_of(sequences.length_of(now))) is length
        paths.refuse_if(not is_same and own != length, _RESIZED)
        visit((now.items if type(now) is ListTail else now)[place])

    for back in range(len(contents.items if type(contents) is ListTail else contents), 0, -1):
        paths.branch(length >= back, partial(at, -back))
    if (
        not isinstance(container, set)
        and (own := item_of(sequences.length_of(sequences.contents_of(container)))) is not length
    ):
        paths.refuse_if(
            True if type(own) is Unknown else own > length, "adds to a list while going through it. Go through a copy"
        )
    return None


def _has_choices(value: Any) -> bool:
    return any(map(_has_choices, value)) if isinstance(value, tuple) else type(value) in (Choice, Unknown)


def _count(ends: Range, visit: Visit) -> None:
    paths, done = run(), JumpTarget()
    counter = paths.local("a loop's counter", number(item_of(ends.start), int))
    stop, step = item_of(ends.stop), item_of(ends.step)

    def is_within(value: Item) -> Item:
        return select(np.dtype(bool), step > 0, value < stop, value > stop)

    def turn() -> None:
        # The test comes last, so that what every turn writes needs no value from before the loop.
        visit(present := paths.get(counter))
        paths.set(counter, number(following := item_of(present) + step, int))
        paths.branch(invert(is_within(following)), partial(paths.leave, done))

    paths.branch(is_within(item_of(ends.start)), lambda: paths.meeting(done, partial(loop, turn), [counter]))


def _while_unknown(items: Unknown, visit: Visit) -> None:
    paths, done = run(), JumpTarget()

    def turn() -> None:
        paths.branch(paths.unknown_truth(items), partial(paths.leave, done))
        visit(items)

    paths.meeting(done, partial(loop, turn))


def listed(items: Any) -> Any:
    """The contents of `list(items)`."""
    if type(items) is Unknown:
        return items
    if isinstance(items, tuple | list | deque) and not special_method(items, "iter"):
        contents = sequences.contents_of(items)
        return tuple(contents) if isinstance(contents, tuple) else contents
    gathered = sequences.new_list()
    iterate(items, partial(sequences.append, gathered))
    return sequences.contents_of(gathered)

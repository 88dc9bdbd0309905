"""The methods and operators of lists, deques, tuples, sets and dicts."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python import mappings, orderless, sequences
from ars.compiler.python.classes import special_method
from ars.compiler.python.heap import MISSING, Contents
from ars.compiler.python.instances import blank
from ars.compiler.python.iteration import listed
from ars.compiler.python.library.builtins import by_case
from ars.compiler.python.library.registry import primitive, stands_for, written_for
from ars.compiler.python.natives import call_pure, has_traced, is_constant, natively
from ars.compiler.python.operators import EQUAL, ON_CONTAINERS, binary, boolean, if_present, is_present, truth
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.subscripts import integer
from ars.compiler.python.values import ARRAYS, ListTail, Selection, Unknown, item_of

_NOTHING: Any = frozenset([MISSING])
_members = primitive(orderless.as_list)


def _methods(name: str, *kinds: type) -> list[Any]:
    return [getattr(kind, name) for kind in kinds if hasattr(kind, name)]


@stands_for(operator.contains)
@by_case
def _contains(container: Any, value: Any) -> Any:
    if method := special_method(container, "contains"):
        return run().call(method, container, value)
    if isinstance(container, dict):
        found = mappings.lookup(container, value)
        return found if type(found) is Unknown else boolean(is_present(found))
    if isinstance(container, (*ARRAYS, Selection)):
        return run().call(np.any, binary(EQUAL, container, value))
    if isinstance(container, str) or (is_constant(container) and is_constant(value)):
        return call_pure(operator.contains, container, value)
    if isinstance(container, range) and len(container) > 8 and container.step == 1:
        return run().call(_in_range, container, value)
    contents = sequences.contents_of(container) if isinstance(container, set) else listed(container)
    if type(contents := sequences.whole(contents)) is Unknown:
        return contents
    found, length = False, item_of(sequences.length_of(contents))
    for back, item in enumerate(reversed(contents.items if type(contents) is ListTail else contents)):
        found = found | truth(run().branch(length > back, partial(_equals, item, value), lambda: False))
    return boolean(found)


def _equals(a: Any, b: Any) -> Any:
    return a is b or boolean(truth(binary(EQUAL, a, b)))


def _in_range(span: range, value: Any) -> bool:
    return span.start <= value < span.stop and value == int(value)


# Lists, deques and tuples


@stands_for(tuple)
def _tuple(values: Any = ()) -> Any:
    return sequences.with_items(listed(values), tuple)


@written_for(deque)
def _deque(iterable: Iterable[Any] = (), maxlen: int | None = None) -> deque[Any]:
    made = _empty(deque, maxlen)
    made.extend(iterable)
    return made


@primitive
def _empty(kind: type, detail: Any = None) -> Any:
    if has_traced(detail):
        raise Refusal("gives a deque a limit that varies. Make the limit a constant")
    return run().made(blank(kind, detail))


@written_for(list.extend, deque.extend, list.__init__)
def _extend(self: list[Any], values: Iterable[Any] = ()) -> None:
    for value in list(values):
        self.append(value)


@stands_for(list.pop, deque.pop)
def _pop(self: Any, index: Any = -1) -> Any:
    return run().each_case(index, lambda case: sequences.pop(self, integer(case)))


@stands_for(list.insert, deque.insert)
def _insert(self: Any, index: Any, value: Any) -> None:
    def at(place: int) -> None:
        sequences.change(self, lambda plain: plain.insert(place, value))

    if has_traced(index):
        raise Refusal("inserts into a list at a place that varies. Append to it, or use an array")
    at(index)


@written_for(list.index, tuple.index, deque.index)
def _index(self: Iterable[Any], wanted: Any) -> int:
    for place, value in enumerate(self):
        if _identical(value, wanted) or value == wanted:
            return place
    raise ValueError("the item is not there")


@primitive
def _identical(a: Any, b: Any) -> bool:
    return a is b


@written_for(list.count, tuple.count, deque.count)
def _count(self: Iterable[Any], wanted: Any) -> int:
    return sum(1 for value in self if value == wanted)


@written_for(list.remove, deque.remove)
def _remove(self: list[Any], value: Any) -> None:
    del self[self.index(value)]


@written_for(list.sort)
def _sort(self: list[Any], key: Any = None, reverse: bool = False) -> None:
    _take_contents(self, sorted(self, key=key, reverse=reverse))


@primitive
def _take_contents(container: Any, other: Any) -> None:
    run().each_case(other, lambda case: sequences.fill(container, sequences.contents_of(case)))


@stands_for(*_methods("copy", list, deque, set, dict, OrderedDict, defaultdict))
def copy_of(container: Any) -> Any:
    if isinstance(container, dict) and type(mappings.in_order(container)) is Unknown:
        run().copies.add(run().cell(Contents, made := _plain_copy(container)))  # Its order is as unsure.
        return made
    return _plain_copy(container)


def _plain_copy(container: Any) -> Any:
    detail = getattr(container, "maxlen", None) or getattr(container, "default_factory", None)
    return sequences.holding(blank(type(container), detail), sequences.contents_of(container))


def _joined(a: Any, b: Any) -> Any:
    made = list(a)
    made.extend(b)
    return tuple(made) if isinstance(a, tuple) else made


def _repeated(values: Any, count: Any) -> Any:
    def times(count: int) -> Any:
        made = sequences.with_items(sequences.contents_of(values), lambda items: items * max(count, 0))
        return (
            made
            if isinstance(values, tuple)
            else run().each_case(made, sequences.new_list)
            if type(made) is not Unknown
            else made
        )

    if not has_traced(count):
        return times(natively(operator.index, count))
    most = sequences.MOST_LENGTHS
    run().refuse_if(item_of(count) > most, f"repeats a list over {most} times, by a value. Use an array")
    return sequences.each_count(sequences.larger(item_of(count), 0), most, times)


def _same_items(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(_identical(x, y) or x == y for x, y in zip(a, b, strict=False))


def _ordered(compare: Any, a: Any, b: Any) -> bool:
    for x, y in zip(a, b, strict=False):
        if x != y:
            return compare(x, y)
    return compare(len(a), len(b))


_kind: type
for _kind in list, tuple, deque:
    ON_CONTAINERS[_kind, "add"], ON_CONTAINERS[_kind, "eq"] = _joined, _same_items
    ON_CONTAINERS[_kind, "mul"] = primitive(_repeated)
    for _name in "lt", "le", "gt", "ge":
        ON_CONTAINERS[_kind, _name] = partial(_ordered, getattr(operator, _name))
stands_for(list)(lambda values=(): sequences.holding([], listed(values)))
stands_for(list.append, deque.append)(sequences.append)
stands_for(deque.popleft)(lambda self: sequences.pop(self, 0))
stands_for(deque.appendleft)(
    lambda self, value: sequences.change(
        self, lambda plain: plain.appendleft(value) if isinstance(plain, deque) else plain.insert(0, value)
    )
)
stands_for(list.reverse, deque.reverse)(lambda self: sequences.change(self, lambda plain: plain.reverse()))
stands_for(deque.rotate)(lambda self, n=1: sequences.change(self, lambda plain: _rotate(plain, operator.index(n))))
stands_for(list.clear, deque.clear, set.clear)(lambda self: sequences.fill(self, ()))


def _rotate(plain: Any, turns: int) -> None:
    for _ in range(turns % max(len(plain), 1)):
        last = plain.pop()
        plain.insert(0, last)


# Sets. Their members are kept as a list's items are.


@written_for(set)
def _set(values: Iterable[Any] = ()) -> set[Any]:
    made = _empty(set)
    made.update(values)
    return made


@written_for(set.update)
def _update_set(self: set[Any], *others: Iterable[Any]) -> None:
    for values in others:
        for value in _members(values):
            self.add(value)


@stands_for(set.add)
def _add(self: Any, value: Any) -> None:
    contents = sequences.contents_of(self)
    if type(contents) is tuple and is_constant(value) and all(map(is_constant, contents)):
        sequences.fill(self, contents if value in contents else (*contents, value))
    elif type(contents) is not Unknown:
        run().branch(truth(_contains(self, value)), lambda: None, partial(sequences.append, self, value))


@written_for(set.discard)
def _discard(self: set[Any], value: Any) -> None:
    if value in self:
        self.remove(value)


@written_for(set.remove)
def _remove_member(self: set[Any], value: Any) -> None:
    if value not in self:
        raise KeyError("a member")
    members = _members(self)
    members.remove(value)
    _take_contents(self, members)


@written_for(set.union)
def _union(a: set[Any], b: Iterable[Any]) -> set[Any]:
    made = a.copy()
    made.update(b)
    return made


@written_for(set.intersection)
def _intersection(a: set[Any], b: Any) -> set[Any]:
    return {value for value in _members(a) if value in b}


@written_for(set.difference)
def _difference(a: set[Any], b: Any) -> set[Any]:
    return {value for value in _members(a) if value not in b}


@written_for(set.issubset)
def _is_subset(a: set[Any], b: Any) -> bool:
    return all(value in b for value in _members(a))


def _same_members(a: set[Any], b: set[Any]) -> bool:
    return len(a) == len(b) and a.issubset(b)


for _name, _function in {
    "or": _union,
    "and": _intersection,
    "sub": _difference,
    "le": _is_subset,
    "eq": _same_members,
}.items():
    ON_CONTAINERS[set, _name] = _function

# Dicts

_DICTS = dict, OrderedDict


def _new_mapping(kind: type, /, *args: Any, **named: Any) -> Any:
    made = _empty(kind, args[0] if kind is defaultdict and args else None)
    run().call(_count_all if kind is Counter else dict.update, made, *args[kind is defaultdict :], **named)
    return made


def _count_all(counts: Counter[Any], values: Iterable[Any] = ()) -> None:
    for value in values:
        counts[value] += 1


@written_for(*_methods("update", *_DICTS), dict.__init__)
def _update(self: dict[Any, Any], other: Any = (), /, **named: Any) -> None:
    for key, value in other.items() if hasattr(other, "keys") else other:
        self[key] = value
    for key, value in named.items():
        self[key] = value


@stands_for(dict.get)
def _get(self: Any, key: Any, default: Any = None) -> Any:
    return if_present(mappings.lookup(self, key), lambda: default)


@written_for(*_methods("setdefault", *_DICTS))
def _set_default(self: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if key not in self:
        self[key] = default
    return self[key]


@written_for(*_methods("pop", *_DICTS))
def _pop_key(self: dict[Any, Any], key: Any, default: Any = _NOTHING) -> Any:
    if default is not _NOTHING and key not in self:
        return default
    value = self[key]
    del self[key]
    return value


def _entries(pick: Any, mapping: Any) -> Any:
    if type(contents := mappings.in_order(mapping)) is Unknown:
        return contents
    made = sequences.new_list()
    mappings.each_entry(mapping, lambda key, value: sequences.append(made, pick(key, value)))
    return made


def from_keys(keys: Iterable[Any], value: Any = None) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420  This is what dict.fromkeys means.


def _merged(a: dict[Any, Any], b: dict[Any, Any]) -> dict[Any, Any]:
    return {**a, **b}


def _same_entries(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return len(a) == len(b) and all(key in b and b[key] == value for key, value in a.items())


ON_CONTAINERS[dict, "or"], ON_CONTAINERS[dict, "eq"] = _merged, _same_entries
for _kind in (*_DICTS, defaultdict, Counter):
    stands_for(_kind)(partial(_new_mapping, _kind))
stands_for(*_methods("items", *_DICTS))(partial(_entries, lambda key, value: (key, value)))
stands_for(*_methods("keys", *_DICTS))(partial(_entries, lambda key, value: key))
stands_for(*_methods("values", *_DICTS))(partial(_entries, lambda key, value: value))
stands_for(*_methods("clear", *_DICTS))(lambda self: sequences.fill(self, {}))
stands_for(dict.__getitem__)(mappings.get_item)
stands_for(*_methods("__setitem__", *_DICTS))(mappings.set_item)

"""The functions that go through items. Most are ordinary Python, and so follow its rules for NaN and for ties."""

from __future__ import annotations

import ast
import bisect
import functools
import itertools
import operator
import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ars.compiler.python import sequences
from ars.compiler.python.heap import MISSING
from ars.compiler.python.iteration import generator, iterate, listed
from ars.compiler.python.library.registry import primitive, stands_for, written_for
from ars.compiler.python.natives import natively
from ars.compiler.python.operators import BINARY, binary, truth
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Choice, ListTail, Unknown, merge

_NOTHING: Any = frozenset([MISSING])  # For an argument that is not given. MISSING itself would make it undefined.


def _extreme(comparison: Any, *args: Any, **options: Any) -> Any:
    beats = BINARY[comparison]
    if len(args) < 2 or options:
        return run().call(_best, args if len(args) > 1 else args[0], getattr(operator, beats.name), **options)
    best, *others = args
    for other in others:
        if type(wins := binary(beats, other, best)) is Unknown:
            return wins
        best = merge(run().known(truth(wins)), other, best)
    return best


def _best(values: Iterable[Any], beats: Callable[[Any, Any], bool], key: Any = None, default: Any = _NOTHING) -> Any:
    best = score = _NOTHING
    for value in values:
        own = value if key is None else key(value)
        if best is _NOTHING or beats(own, score):
            best, score = value, own
    if best is not _NOTHING:
        return best
    if default is _NOTHING:
        raise ValueError("an empty sequence has no largest or smallest item")
    return default


@written_for(any)
def _any(values: Iterable[Any]) -> bool:
    for value in values:  # noqa: SIM110  This is what `any` means.
        if value:
            return True
    return False


@written_for(all)
def _all(values: Iterable[Any]) -> bool:
    return not any(not value for value in values)


@written_for(enumerate)
def _enumerate(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    for value in iterable:
        yield start, value
        start += 1


@written_for(map)
def _map(function: Any, first: Iterable[Any], *others: Iterable[Any]) -> Iterator[Any]:
    if others:
        return (function(*values) for values in zip(first, *others, strict=False))
    return (function(value) for value in first)


@written_for(filter)
def _filter(function: Any, values: Iterable[Any]) -> Iterator[Any]:
    return (value for value in values if (value if function is None else function(value)))


@written_for(next)
def _next(values: Iterable[Any], default: Any = _NOTHING) -> Any:
    for value in values:
        return value
    if default is _NOTHING:
        raise StopIteration
    return default


@written_for(itertools.chain)
def _chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    return (value for values in iterables for value in values)


@written_for(itertools.accumulate)
def _accumulate(values: Iterable[Any], func: Any = operator.add, initial: Any = None) -> Iterator[Any]:
    if (total := initial) is not None:
        yield total
    for value in values:
        yield (total := value if total is None else func(total, value))


@written_for(functools.reduce)
def _reduce(function: Any, values: Iterable[Any], total: Any = _NOTHING) -> Any:
    for value in values:
        total = value if total is _NOTHING else function(total, value)
    if total is _NOTHING:
        raise TypeError("nothing to reduce")
    return total


@written_for(functools.partial)
def _partial(function: Any, /, *first: Any, **named: Any) -> Any:
    return lambda *args, **options: function(*first, *args, **named | options)


@written_for(operator.itemgetter)
def _item_getter(*keys: Any) -> Any:
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple(value[key] for key in keys)


@written_for(operator.attrgetter)
def _attribute_getter(name: str) -> Any:
    return lambda value: functools.reduce(getattr, name.split("."), value)


@written_for(statistics.mean, statistics.fmean)
def _mean(values: Iterable[float]) -> float:
    return sum(numbers := list(values)) / len(numbers)


@written_for(bisect.bisect_right)
def _bisect_right(edges: Iterable[Any], x: Any) -> int:
    return sum(0 if x < edge else 1 for edge in edges)


@written_for(bisect.bisect_left)
def _bisect_left(edges: Iterable[Any], x: Any) -> int:
    return sum(1 if edge < x else 0 for edge in edges)


@written_for(sorted)
def _sorted(values: Iterable[Any], key: Any = None, reverse: bool = False) -> list[Any]:
    return _in_order([(value if key is None else key(value), value) for value in values], reverse)


@primitive
def _in_order(pairs: Any, reverse: Any) -> Any:
    """A bubble sort, since its comparisons do not depend on the values. It is stable, as Python's is."""
    less = BINARY[ast.Gt if reverse else ast.Lt]

    def ordered(items: tuple[Any, ...]) -> Any:
        rows = list(items)
        for end in range(len(rows) - 1, 0, -1):
            run().check_length()
            for at in range(end):
                first, second = rows[at : at + 2]
                swaps = truth(binary(less, second[0], first[0]))
                rows[at : at + 2] = merge(swaps, second, first), merge(swaps, first, second)
        return tuple(value for _, value in rows)

    return _as_list(
        sequences.with_items(sequences.contents_of(pairs), lambda items: sequences.new_list(ordered(items)))
    )


def _as_list(value: Any) -> Any:
    return sequences.holding([], value) if type(value) is Unknown else value


def _rearranging(function: Any, count: int | None, *args: Any, **options: Any) -> Any:
    """For a function that only moves items about. The first `count` arguments are what it goes through."""

    def with_tuples(tuples: tuple[Any, ...]) -> Any:
        if len(tuples) == len(args[:count]):
            return natively(function, *tuples, *args[len(tuples) :], **options)
        return sequences.with_items(contents[len(tuples)], lambda items: with_tuples((*tuples, items)))

    for at, iterable in enumerate(args[:count]):
        if type(iterable) is Choice:
            return run().each_case(
                iterable,
                lambda case, at=at: _rearranging(function, count, *args[:at], case, *args[at + 1 :], **options),  # type: ignore[misc]
            )
    contents = [listed(iterable) for iterable in args[:count]]
    if sum(type(part) is ListTail for part in contents) > 1 and function is not zip:
        raise Refusal("combines several lists whose lengths vary. Give them fixed lengths")
    if function is zip and any(type(part) is ListTail for part in contents):
        return run().call(_zip_by_index, *(sequences.holding([], part) for part in contents))
    return with_tuples(())


def _zip_by_index(*lists: list[Any]) -> Iterator[tuple[Any, ...]]:
    for place in range(min(map(len, lists))):
        yield tuple(values[place] for values in lists)


stands_for(min)(partial(_extreme, ast.Lt))
stands_for(max)(partial(_extreme, ast.Gt))
stands_for(iter)(lambda values: generator(partial(iterate, values)))
_function: Any
for _function in zip, itertools.product, itertools.zip_longest:
    stands_for(_function)(partial(_rearranging, _function, None))
for _function in reversed, itertools.combinations, itertools.permutations, itertools.islice, itertools.pairwise:
    stands_for(_function)(partial(_rearranging, _function, 1))

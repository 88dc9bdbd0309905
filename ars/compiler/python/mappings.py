"""Dicts, whose keys may be there in some lanes only, and may be looked up by a value."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import Number
from ars.compiler.python.arrays.items import select
from ars.compiler.python.heap import MISSING, Contents, Item
from ars.compiler.python.operators import EQUAL, binary, if_present, is_present, truth
from ars.compiler.python.paths import run
from ars.compiler.python.picking import picked
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.sequences import contents_of, fill, holding
from ars.compiler.python.values import Choice, Unknown, Unordered, is_array, item_of, kind_of, merge, rebuilt
from ars.compiler.tracer import invert, is_traced

_NEW_KEY = "adds a key that varies to a dict. Enter all the keys beforehand, or use an array"
_NO_ORDER = (
    "goes through a dict whose keys come and go, so that their order varies. "
    "Go through a fixed list of all keys, and skip those that are absent"
)
_LONG_TABLE = 8


def new_dict(contents: dict[Any, Any]) -> dict[Any, Any]:
    return holding({}, contents)


def _varies(key: Any) -> bool:
    return type(key) in (Number, Unknown, Choice) or (isinstance(key, tuple) and any(map(_varies, key)))


def _each_key(key: Any, function: Callable[[Any], Any]) -> Any:
    """With the choices in a key made."""
    if is_array(key):
        run().throw(TypeError("an array cannot be a key"))
    if type(key) is Choice:
        return run().each_case(key, lambda case: _each_key(case, function))
    for place, part in enumerate(key if isinstance(key, tuple) else ()):
        if type(part) is Choice:
            return run().each_case(
                part,
                lambda case, at=place: _each_key(rebuilt(type(key), (*key[:at], case, *key[at + 1 :])), function),  # type: ignore[misc]
            )
    return function(key)


def _equals(key: Any, other: Any) -> Item:
    if not (type(key) is type(other) is tuple and len(key) == len(other)):
        return truth(binary(EQUAL, key, other))
    return reduce(operator.and_, map(_equals, key, other), True)


def _matches(contents: dict[Any, Any], key: Any) -> list[tuple[Item, Any]]:
    found = [(run().known(_equals(key, other)), other) for other in contents]
    return [pair for pair in found if pair[0] is not False]


def lookup(mapping: Any, key: Any) -> Any:
    """The value, which is MISSING where there is none."""
    if type(contents := contents_of(mapping)) is Unknown:
        return contents

    def with_key(key: Any) -> Any:
        if not _varies(key):
            return contents.get(key, MISSING)
        if len(contents) > _LONG_TABLE and kind_of(key) and list(contents) == list(range(len(contents))):
            position = item_of(key)
            within = (position >= 0) & (position < len(contents)) & truth(binary(EQUAL, key, run().call(int, key)))
            return merge(within, picked(tuple(contents.values()), position), MISSING)
        matches = _matches(contents, key)
        if len(matches) > _LONG_TABLE:
            position, found = 0, False
            for place, (mask, _) in enumerate(matches):
                position, found = select(np.dtype(int), mask, place, position), mask | found
            return merge(found, picked([contents[other] for _, other in matches], position), MISSING)
        value = MISSING
        for mask, other in matches:
            value = merge(mask, contents[other], value)
        return value

    return _each_key(key, with_key)


def get_item(mapping: Any, key: Any) -> Any:
    def absent() -> Any:
        if isinstance(mapping, Counter):
            return 0
        if not isinstance(mapping, defaultdict) or mapping.default_factory is None:
            run().throw(KeyError("a key" if _varies(key) else key))
        set_item(mapping, key, value := run().call(mapping.default_factory))
        return value

    return if_present(lookup(mapping, key), absent)


def set_item(mapping: Any, key: Any, value: Any) -> None:
    """MISSING takes the key out."""
    _each_key(key, partial(_set_item, mapping, value))


def _set_item(mapping: Any, value: Any, key: Any) -> None:
    if type(contents := contents_of(mapping)) is Unknown:
        return
    if not _varies(key):
        changed = type(contents)(contents | {key: value})
        if value is MISSING:
            del changed[key]
        elif key in contents and is_present(contents[key]) is not True and key is not next(reversed(contents)):
            changed = Unordered(changed)  # Where it was absent, it now comes last.
        return fill(mapping, changed)
    if type(key) is Unknown:
        return fill(mapping, key)
    is_growing = not any(is_present(part) is True for part in contents.values())
    if is_growing or isinstance(mapping, defaultdict | Counter):  # Most likely a log, which nothing reads.
        return fill(mapping, Unknown(f"{run().place()} {_NEW_KEY}"))
    changed, found = type(contents)(contents), False
    for mask, other in _matches(contents, key):
        changed[other], found = merge(mask, value, contents[other]), mask | found
    if found is False:
        raise Refusal(_NEW_KEY)
    run().refuse_if(invert(found), _NEW_KEY)
    return fill(mapping, changed)


def in_order(mapping: Any) -> Any:
    """The contents, which are unknown if lanes may have entered the keys in different orders."""
    contents, paths = contents_of(mapping), run()
    if type(contents) is Unknown:
        return contents
    present = [own for own in map(is_present, contents.values()) if own is not False]
    is_kept = (cell := paths.cell(Contents, mapping)).born < paths.scope.start or cell in paths.copies
    if len(present) > 1 and (type(contents) is Unordered or (is_kept and any(map(is_traced, present)))):
        return Unknown(f"{paths.place()} {_NO_ORDER}")
    return contents


def each_entry(mapping: Any, visit: Callable[[Any, Any], None]) -> None:
    if type(contents := in_order(mapping)) is Unknown:
        raise unknown_refusal(contents)
    for key in contents:
        value = contents_of(mapping).get(key, MISSING)
        run().branch(is_present(value), lambda key=key, value=value: visit(key, if_present(value, lambda: None)))  # type: ignore[misc]


def unknown_refusal(value: Unknown) -> Refusal:
    refusal = Refusal(value.reason)
    refusal.place = " "
    return refusal

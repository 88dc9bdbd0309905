"""`owner[index]`, for anything."""

from __future__ import annotations

import enum
import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from ars.compiler.python import mappings, selections, sequences
from ars.compiler.python.arrays.array import Number, TracedArray, apply, lift, mapped, new_array, varies, view
from ars.compiler.python.arrays.items import each, select
from ars.compiler.python.classes import special_method
from ars.compiler.python.heap import MISSING, Item
from ars.compiler.python.natives import call_pure, has_traced, is_constant, natively, plainly, traced
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.tabulated import Tabulated, tabulated
from ars.compiler.python.values import (
    ARRAYS,
    Choice,
    Selection,
    Unknown,
    for_reading,
    is_array,
    item_of,
    kind_of,
    unknown_number,
)

_INTEGER, _PLAIN = np.dtype(int), (int, type(None))


def _known(index: Any) -> Any:
    """An index that is unknown is a number like any other, of which the result then depends."""
    if type(index) is Unknown:
        return unknown_number(index, int)
    if type(index) is slice:
        return slice(*map(_known, (index.start, index.stop, index.step)))
    return tuple(map(_known, index)) if type(index) is tuple else index


def integer(index: Any) -> Item:
    index = for_reading(index)
    if is_array(index) and index.shape == ():
        index = index[()]
    if isinstance(index, int) or ((kind := kind_of(index)) and np.dtype(kind).kind in "iu"):
        return int(index) if isinstance(index, int) else item_of(index)
    if kind_of(index) is bool:
        return select(_INTEGER, index.item, 1, 0)
    run().throw(TypeError("an index must be an integer or a slice"))


def get_item(owner: Any, index: Any) -> Any:
    if type(owner) is Choice:
        return run().each_case(owner, lambda case: get_item(case, index))
    if type(owner) is Unknown:
        return owner
    if method := special_method(owner, "getitem"):
        return run().call(method, owner, index)
    if isinstance(owner, dict):
        return mappings.get_item(owner, index)
    if type(owner) is MappingProxyType:
        return mappings.get_item(mappings.new_dict(dict(owner)), index)
    if type(index) is Unknown and is_array(owner):  # It may be an array, so the result's shape is unknown too.
        return index
    index = _known(index)
    if type(owner) is Selection:
        return run().each_case(index, partial(_from_selection, owner))
    if is_array(owner) and owner.dtype.kind in "biuf" and (found := _selected(owner, index)) is not MISSING:
        return found
    if owner is np.r_ or owner is np.c_:
        join = np.hstack if owner is np.r_ else np.column_stack
        parts = index if type(index) is tuple else (index,)
        return plainly(
            parts, lambda plain: traced(join, plain) if has_traced(plain) else natively(owner.__getitem__, plain)
        )
    if isinstance(owner, ARRAYS):
        return plainly((index,), lambda plain: _from_array(owner, plain[0]))
    if isinstance(owner, list | tuple | deque | str | range):
        return _each_index(index, partial(_from_sequence, owner))
    if type(owner) is Tabulated or (is_constant(owner) and not isinstance(owner, np.generic)):
        return plainly((index,), lambda plain: tabulated(lambda table, at: table[at], owner, plain[0]))
    if isinstance(owner, np.generic):
        return call_pure(operator.getitem, owner, index)
    if owner is None:
        run().throw(TypeError("None has no items"))
    raise Refusal(f"indexes a {type(owner).__name__}, which is not compiled. Keep its numbers in an array")


def _each_index(index: Any, function: Callable[[Any], Any]) -> Any:
    return (
        plainly((index,), lambda plain: function(plain[0]))
        if type(index) is slice
        else run().each_case(index, function)
    )


def _from_sequence(owner: Any, index: Any) -> Any:
    if isinstance(owner, str | range):
        if not has_traced(index):
            return natively(owner.__getitem__, index)
        owner = tuple(owner)
    if type(index) is slice:
        make = partial(sequences.with_items, function=tuple) if isinstance(owner, tuple) else _new_list
        return sequences.sliced(sequences.contents_of(owner), index, make)
    return sequences.item_at(sequences.contents_of(owner), integer(index))


def _new_list(contents: Any) -> Any:
    return sequences.holding([], contents)


def _is_varying_mask(index: Any) -> bool:
    return isinstance(index, TracedArray) and index.dtype == bool and varies(index)


def _each_form(array: Any, index: Any, function: Callable[[tuple[Any, ...]], Any]) -> Any:
    """With a span for each slice that varies, and positions for each mask."""
    parts = index if type(index) is tuple else (index,)
    for place, part in enumerate(parts):

        def replaced(*new: Any, at: int = place) -> Any:
            return _each_form(array, (*parts[:at], *new, *parts[at + 1 :]), function)

        if type(part) is slice and varies(part):
            axis = sum(other is not None for other in parts[:place])
            if any(other is ... for other in parts[:place]):
                axis = array.ndim - sum(other is not None for other in parts[place:])
            return sequences.each_span(part, array.shape[axis], replaced)
        if _is_varying_mask(part):
            return plainly(_nonzero(part), lambda positions: replaced(*positions))
        if isinstance(part, enum.Enum):
            return replaced(int(part))  # type: ignore[call-overload]
    return function(parts)


def _nonzero(mask: Any) -> Any:
    """As np.nonzero, with a case for each count."""
    mask = lift(lift(mask).astype(bool))
    flat, count = selections.positions(tuple(mask.items.flat))
    along = apply(np.unravel_index, flat, mask.shape) if mask.ndim > 1 else (flat,)
    return sequences.each_count(count, mask.size, lambda size: tuple(lift(axis)[:size] for axis in along))


def _selected(array: Any, index: Any) -> Any:
    """By a long mask, or by positions that one has picked. Else MISSING."""
    parts = index if type(index) is tuple else (index,)
    first, rest = _as_read(parts[0] if parts else None), parts[1:]
    if _is_varying_mask(first) and first.size > selections.LONG_MASK and all(map(_is_simple, rest)):
        if array.shape[: first.ndim] != first.shape:
            run().throw(IndexError("a mask has another shape than the array"))
        rows = view(array).reshape(first.size, *array.shape[first.ndim :])
        return selections.selection(rows[(slice(None), *rest)], tuple(first.items.flat))
    if not (mask := selections.shared_mask(parts[:1]) and selections.shared_mask(parts)):
        return MISSING
    if not all(_is_positions(part) or kind_of(part) for part in parts):
        return MISSING
    given = tuple(selections.filled(part, 0) if type(part) is Selection else part for part in parts)
    return selections.selection(view(array)[given], mask)


def _as_read(part: Any) -> Any:
    return for_reading(part) if is_array(part) else part


def _is_simple(part: Any) -> bool:
    return bool(kind_of(part)) or (type(part) is slice and all(type(end) in _PLAIN for end in _ends(part)))


def _ends(part: slice) -> tuple[Any, ...]:
    return part.start, part.stop, part.step


def _is_positions(part: Any) -> bool:
    return type(part) is Selection and part.rows.ndim == 1 and part.rows.dtype.kind in "iu"


def _from_selection(owner: Selection, index: Any) -> Any:
    first, *rest = index if type(index) is tuple else (index,)
    if kind_of(first):
        row = selections.row_at(owner, integer(first))
        return get_item(row, tuple(rest)) if rest else row
    if _is_simple(first) and first == slice(None) and all(part is None or _is_simple(part) for part in rest):
        return selections.selection(owner.rows[(first, *rest)], owner.mask)
    is_mask = type(index) is Selection and index.rows.ndim == 1 and index.rows.dtype == bool
    if is_mask and selections.shared_mask([owner, index]):
        return selections.selection(owner.rows, tuple(selections.filled(index, False).items))
    return get_item(owner.by_count(), index)


def _from_array(array: Any, index: Any) -> Any:
    read = for_reading(array)
    if isinstance(read, np.ndarray) and not varies(index):
        found = natively(read.__getitem__, mapped(TracedArray.plain, index))
        return found
    if array.dtype.kind not in "biuf":
        first, *rest = index if type(index) is tuple else (index,)
        if is_array(first) or isinstance(first, list):
            return run().give_up(f"picks several items of the dtype {array.dtype} by values. Keep numbers in the array")
        row = _from_sequence(tuple(read), first)
        return get_item(row, tuple(rest)) if rest else row
    return _each_form(array, index, (array if type(array) is Number else view(array)).__getitem__)


def set_item(owner: Any, index: Any, value: Any) -> None:
    """MISSING deletes it."""
    if type(owner) is Choice:
        run().each_case(owner, lambda case: set_item(case, index, value))
    elif method := special_method(owner, "delitem" if value is MISSING else "setitem"):
        run().call(method, owner, index, *[value] * (value is not MISSING))
    elif isinstance(owner, dict):
        mappings.set_item(owner, index, value)
    elif is_array(owner):
        if owner.size:
            _in_array(view(owner), _known(index), value)
    elif isinstance(owner, list | deque):
        _each_index(_known(index), partial(_in_sequence, owner, value))
    elif type(owner) is Selection:
        raise Refusal(selections.CHANGES_A_SELECTION)
    elif type(owner) is not Unknown:
        raise Refusal(f"assigns to an item of a {type(owner).__name__}, which is not compiled. Use an array or a list")


def _in_sequence(owner: Any, value: Any, index: Any) -> None:
    if type(index) is not slice:
        sequences.pop(owner, integer(index)) if value is MISSING else sequences.put_at(owner, integer(index), value)
    elif has_traced(index):
        raise Refusal("assigns to a slice of a list by a value. Assign its items one at a time")
    elif value is MISSING:
        sequences.change(owner, lambda plain: plain.__delitem__(index))
    else:
        new = sequences.contents_of(run().call(list, value))
        sequences.with_items(new, lambda items: sequences.change(owner, lambda plain: plain.__setitem__(index, items)))


def _spread_mask(array: TracedArray, index: Any) -> tuple[TracedArray, Any] | None:
    """For an index of one mask among integers and slices: the view that the others take, and the mask along it."""
    parts = index if type(index) is tuple else (index,)
    masks = [place for place, part in enumerate(parts) if _is_varying_mask(part)]
    others = [part for part in parts if not _is_varying_mask(part)]
    if len(masks) != 1 or not all(kind_of(part) or (type(part) is slice and not varies(part)) for part in others):
        return None
    at, mask = masks[0], parts[masks[0]]
    taken, axis = array[(*parts[:at], *[slice(None)] * mask.ndim, *parts[at + 1 :], ...)], _slices(parts[:at])
    if taken.shape[axis : axis + mask.ndim] != mask.shape:
        run().throw(IndexError("a mask has another shape than the array"))
    return taken, mask.items.reshape(mask.shape + (1,) * (taken.ndim - axis - mask.ndim))


def _slices(parts: tuple[Any, ...]) -> int:
    return sum(type(part) is slice for part in parts)


def _through_selection(array: TracedArray, index: Any, value: Any) -> bool:
    """Assign what a mask has picked through that mask, or assign at positions that it has picked."""
    if type(value) is Selection and _is_varying_mask(mask := _as_read(index)):
        is_same = list(map(id, mask.items.flat)) == list(map(id, value.mask))
        if is_same and array.shape == (*mask.shape, *value.rows.shape[1:]):
            rows = selections.filled(value, array.reshape(value.rows.shape), value.rows.astype(array.dtype))
            array[...] = lift(rows).reshape(array.shape)
            return True
    parts = index if type(index) is tuple else (index,)
    if not (parts and all(map(_is_positions, parts)) and (own := selections.shared_mask([*parts, value]))):
        return False
    if not (kind_of(value) or (type(value) is Selection and value.rows.ndim == array.ndim - len(parts) + 1)):
        return False
    for place, is_set in enumerate(own):
        new = value if kind_of(value) else value.rows[place]
        run().branch(is_set, partial(_assign, array, tuple(part.rows[place] for part in parts), new))
    return True


def _in_array(array: TracedArray, index: Any, value: Any) -> None:
    if _through_selection(array, index, value):
        return

    def assign(plain: tuple[Any, Any]) -> None:
        where, new = plain
        try:
            if (spread := _spread_mask(array, where)) and not lift(new).shape:
                part, mask = spread
                item = lift(lift(new).astype(array.dtype)).items
                part[...] = new_array(each(partial(select, array.dtype), mask, item, part.items), array.dtype)
            else:
                _each_form(array, where, lambda parts: _assign(array, parts, new))
        except Refusal:
            raise
        except TypeError as error:
            raise Refusal(f"assigns to an array in a way that is not compiled ({error})") from None

    if type(unknown := plainly((index, value), assign)) is Unknown:
        _in_array(array, ... if type(plainly((index,), len)) is Unknown else index, unknown_number(unknown))


def _assign(array: TracedArray, index: Any, value: Any) -> None:
    try:
        array[index] = np.nan if value is None else value
    except ValueError as error:  # The shapes differ.
        run().throw(error)

"""The methods of arrays and numbers, and NumPy's functions that change an array."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python import selections, sequences
from ars.compiler.python.arrays.array import Number, TracedArray, lift, number, varies
from ars.compiler.python.attributes import ARRAY_PROPERTIES
from ars.compiler.python.library.numbers import bit_length
from ars.compiler.python.library.registry import stands_for, written_for
from ars.compiler.python.mappings import unknown_refusal
from ars.compiler.python.natives import as_number, call_pure, natively
from ars.compiler.python.paths import run
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.subscripts import get_item, set_item
from ars.compiler.python.values import Selection, Unknown, for_reading, item_of

_AS_FUNCTIONS = {
    *(
        "all",
        "any",
        "argmax",
        "argmin",
        "argsort",
        "clip",
        "cumprod",
        "cumsum",
        "diagonal",
        "dot",
        "max",
        "mean",
        "min",
    ),
    *("nonzero", "prod", "ravel", "repeat", "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take"),
    *("trace", "var"),
}
# What may be called on an unknown value, since it changes nothing but that value.
_HARMLESS = {name for kind in (np.ndarray, list, dict, set, str, float, deque) for name in dir(kind)}


def call_array_method(name: str, owner: Any, /, *args: Any, **options: Any) -> Any:
    if type(owner) is Unknown:
        if name not in _HARMLESS:
            raise unknown_refusal(owner)
        return owner
    if type(owner) is Selection and name not in _AS_FUNCTIONS:
        if name in ("astype", "copy"):
            return selections.selection(_METHODS[name](owner.rows, *args, **options), owner.mask)
        if name == "tolist":
            return run().call(_rows_as_lists, owner)
        if name in ("fill", "sort", "put"):
            raise Refusal(selections.CHANGES_A_SELECTION)
        return run().each_case(owner.by_count(), lambda case: call_array_method(name, case, *args, **options))
    if name in _METHODS:
        return _METHODS[name](owner, *args, **options)
    if name in _AS_FUNCTIONS:
        return run().call(getattr(np, name), owner, *args, **options)
    if varies(read := for_reading(owner)):
        return run().give_up(f"calls .{name}() of a value that varies, which is not compiled. Use NumPy's functions")
    return call_pure(getattr(read.plain() if isinstance(read, TracedArray) else read, name), *args, **options)


def _rows_as_lists(rows: Any) -> list[Any]:
    return [row.tolist() for row in rows]


def _astype(array: Any, dtype: Any, copy: bool = True, **options: Any) -> Any:
    if isinstance(read := for_reading(array), TracedArray):
        return run().each_case(dtype, lambda case: read.astype(case, copy))
    return call_pure(read.astype, dtype, copy=copy, **options)


def _copy(array: Any, order: str = "C") -> Any:
    return array if type(array) is Number else call_pure(np.copy, array)


def _item(array: Any, *index: Any) -> Any:
    if index:
        array = get_item(array if len(index) > 1 else run().call(np.ravel, array), index)
    elif array.size != 1:
        run().throw(ValueError("only an array of one item has an item()"))
    if array.dtype.kind not in "biuf":
        return natively(array.item)
    value = as_number(for_reading(array))
    return number(item_of(value), type(value.dtype.type(0).item()))


def _to_list(array: Any) -> Any:
    if not isinstance(read := for_reading(array), TracedArray):
        return natively(read.tolist)
    return sequences.new_list(_to_list(row) for row in read) if read.shape else _item(read)


def _view(array: Any, *args: Any) -> Any:
    if args:
        raise Refusal("reads an array's bytes as another dtype. Convert it with astype")
    return get_item(array, ...)


def _packed(function: Any, array: Any, *sizes: Any, **options: Any) -> Any:
    """These methods take their sizes one by one, or together."""
    return call_pure(function, array, *(sizes if len(sizes) < 2 else [sizes]), **options)


@stands_for(np.copyto)
def _copy_to(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    set_item(dst, ..., src if where is True else run().call(np.where, where, src, dst))


@written_for(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    along = np.arange(min(a.shape))
    a[(along,) * a.ndim] = val


@written_for(np.put)
def _put(a: Any, ind: Any, v: Any) -> None:
    a[np.unravel_index(ind, a.shape)] = v


@written_for(np.argwhere)
def _argwhere(a: Any) -> Any:
    return np.moveaxis(np.indices(np.shape(a)), 0, -1)[np.asarray(a).astype(bool)]


@written_for(np.flatnonzero)
def _flat_nonzero(a: Any) -> Any:
    return np.arange(np.size(a))[np.ravel(a).astype(bool)]


@written_for(np.nonzero)
def _nonzero(a: Any) -> Any:
    mask = np.asarray(a).astype(bool)
    places: Any = np.indices(mask.shape)
    return tuple(along[mask] for along in places)


@stands_for(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    return call_pure(np.where, condition, *choices) if choices else run().call(np.nonzero, condition)


@written_for(np.ndenumerate)
def _with_positions(arr: Any) -> Any:
    return [(place, np.asarray(arr)[place]) for place in np.ndindex(np.shape(arr))]


@written_for(np.apply_along_axis)
def _along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    rows = np.moveaxis(np.asarray(arr), axis, -1)
    results = np.array([func1d(rows[place], *args, **options) for place in np.ndindex(rows.shape[:-1])])
    own = list(range(results.ndim - 1))
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, [rows.ndim - 1 + at for at in own], [axis % rows.ndim + at for at in own])


@written_for(np.fromiter)
def _from_iterable(iterable: Any, dtype: Any, count: int = -1) -> Any:
    return np.array(list(iterable), dtype)


# What np.empty leaves in an array must not bear on the compiled code.
stands_for(np.empty)(partial(call_pure, np.zeros))
stands_for(np.empty_like)(partial(call_pure, np.zeros_like))
_METHODS: dict[str, Callable[..., Any]] = {
    "astype": _astype,
    "copy": _copy,
    "__copy__": _copy,
    "item": _item,
    "tolist": _to_list,
    "view": _view,
    "reshape": partial(_packed, np.reshape),
    "transpose": partial(_packed, np.transpose),
    "flatten": lambda array, order="C": call_pure(np.copy, call_pure(np.ravel, array, order)),
    "fill": lambda array, value: set_item(array, ..., value),
    "sort": lambda array, axis=-1, kind=None: set_item(array, ..., call_pure(np.sort, array, axis)),
    "put": lambda *args: run().call(np.put, *args),
    "bit_length": bit_length,
    "is_integer": lambda value: number(lift(value % 1 == 0).items[()], bool),
    "conjugate": lambda value: value,
}
ARRAY_PROPERTIES.update(
    T=partial(call_pure, np.transpose),
    flat=partial(call_pure, np.ravel),
    real=lambda array: array,
    itemsize=lambda array: array.dtype.itemsize,
    nbytes=lambda array: array.dtype.itemsize * array.size,
)

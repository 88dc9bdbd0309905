"""NumPy's functions other than ufuncs, for traced arrays. Importing this module enters them in `ROUTINES`."""

from __future__ import annotations

import operator
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from ars.compiler.python.arrays import ufuncs
from ars.compiler.python.arrays.array import (
    ROUTINES,
    VIEWS,
    Number,
    TracedArray,
    apply,
    lift,
    mapped,
    new_array,
    routine,
    sample,
    typed,
    varies,
)
from ars.compiler.python.arrays.items import each, select
from ars.compiler.python.heap import Item, heap
from ars.compiler.python.refusals import Refusal

_moveaxis: Any = np.moveaxis  # Its stub admits only NumPy's own arrays.

# These only move items about, or only add and multiply them, so NumPy's own code can run on objects.
_MOVING = (
    *(np.append, np.array_split, np.atleast_1d, np.atleast_2d, np.block, np.broadcast_to, np.column_stack),
    *(np.concatenate, np.copy, np.delete, np.diag, np.diagonal, np.dstack, np.expand_dims, np.flip),
    *(np.fliplr, np.flipud, np.hsplit, np.hstack, np.insert, np.moveaxis, np.pad, np.ravel, np.repeat, np.reshape),
    *(np.roll, np.split, np.squeeze, np.stack, np.swapaxes, np.tile, np.transpose, np.tril, np.triu, np.vsplit),
    *(np.vstack, np.atleast_3d, np.rot90, np.resize, np.diagflat),
)
_VIEWING = {
    *(np.array_split, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_to, np.diagonal, np.expand_dims),
    *(np.flip, np.fliplr, np.flipud, np.hsplit, np.moveaxis, np.ravel, np.reshape, np.rot90, np.split, np.squeeze),
    *(np.swapaxes, np.transpose, np.vsplit),
}
_JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)
_PAIRWISE_BLOCK = 128
_ADDING = (
    *(np.convolve, np.cross, np.cumprod, np.cumsum, np.diff, np.dot, np.einsum, np.inner, np.kron, np.matmul),
    *(np.outer, np.prod, np.tensordot, np.trace),
)


def _on_samples(function: Any, /, *args: Any, **options: Any) -> Any:
    return function(*sample(args), **{name: sample(value) for name, value in options.items()})


def _moved(function: Any, first: Any, /, *args: Any, **options: Any) -> Any:
    if function in _VIEWING and not varies((args, list(options.values()))):
        args, first = mapped(TracedArray.plain, args), lift(first)
        if isinstance(parts := function(np.empty(first.shape), *args, **options), list):
            return [first.rearranged(lambda at, n=n: function(at, *args, **options)[n]) for n in range(len(parts))]
        return first.rearranged(lambda at: function(at, *args, **options))
    if varies(args[:1]) and function not in (np.append, np.pad):
        raise Refusal(f"gives np.{function.__name__} a count or a position that varies. Index by the value instead")
    expected = _on_samples(function, mapped(lambda array: np.ones(array.shape, array.dtype), first), *args, **options)

    def items(value: Any) -> Any:
        return lift(lift(value).astype(expected.dtype, copy=False)).items

    def argument(value: Any) -> Any:
        return items(value) if varies(value) else mapped(TracedArray.plain, value)

    options = {name: argument(value) for name, value in options.items() if name != "dtype"}
    source = (
        mapped(items, first)
        if function is np.block
        else list(map(items, first))
        if function in _JOINING
        else items(first)
    )
    return typed(function(source, *map(argument, args), **options), expected.dtype)


def _term_operator(ufunc: Any, swapped: bool = False) -> Any:
    def operate(a: _Term, b: Any) -> Any:
        if isinstance(b, np.ndarray):
            return NotImplemented
        pair = (_item(b), a.item) if swapped else (a.item, _item(b))
        return _Term(a.dtype, ufuncs.on_items(ufunc, a.dtype, a.dtype, *pair))

    return operate


def _item(term: Any) -> Item:
    return term.item if isinstance(term, _Term) else term


class _Term:
    """An item whose operators round as its dtype does."""

    def __init__(self, dtype: np.dtype[Any], item: Item) -> None:
        self.dtype, self.item = dtype, item

    __add__ = __radd__ = _term_operator(np.add)
    __mul__ = __rmul__ = _term_operator(np.multiply)
    __sub__, __rsub__ = _term_operator(np.subtract), _term_operator(np.subtract, swapped=True)


def _terms(value: Any, dtype: np.dtype[Any]) -> Any:
    dtype = np.dtype(int) if dtype.kind == "b" else dtype
    return each(partial(_Term, dtype), lift(lift(value).astype(dtype, copy=False)).items)


def _added(function: Any, /, *args: Any, **options: Any) -> Any:
    expected = _on_samples(function, *args, **options)
    heap().check_length(expected.size)
    if function is np.prod and "where" in options:
        args = (_where(options.pop("where"), args[0], 1), *args[1:])

    def terms(value: Any) -> Any:
        return _terms(value, expected.dtype) if isinstance(value, TracedArray | np.ndarray) or varies(value) else value

    options = {name: terms(value) for name, value in options.items() if name != "dtype"}
    return typed(each(_item, function(*map(terms, args), **options)), expected.dtype)


def _pairwise(terms: list[Any]) -> Any:
    """In the order in which NumPy adds consecutive items, which shows in the last bits."""
    if len(terms) > _PAIRWISE_BLOCK:
        half = len(terms) // 16 * 8
        return _pairwise(terms[:half]) + _pairwise(terms[half:])
    if whole := len(terms) // 8 * 8:
        sums = [reduce(operator.add, terms[first:whole:8]) for first in range(8)]
        while len(sums) > 1:
            sums = list(map(operator.add, sums[::2], sums[1::2]))
        terms = sums + terms[whole:]
    return reduce(operator.add, terms) if terms else 0


@routine(np.sum)
def _sum(array: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    expected = _on_samples(np.sum, array, axis, dtype, keepdims=keepdims)
    array = lift(array) if where is True else _where(where, array, 0)
    terms = _terms(array, expected.dtype)
    if axis in (None, -1, terms.ndim - 1):
        totals = np.array([_pairwise(list(row)) for row in terms.reshape(expected.size, -1)], object)
    else:
        totals = np.sum(terms, axis)
    return typed(each(_item, totals).reshape(expected.shape), expected.dtype)


def _reduced(
    combine: Any, dtype: Any, array: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None
) -> Any:
    array = lift(array)
    if initial is not None and axis is None:
        array = lift(np.append(array, lift(initial).astype(array.dtype)))
    elif initial is not None:
        raise Refusal("gives `initial` with an axis. Use np.maximum or np.minimum of the result")
    items = lift(array.astype(dtype or (float if array.dtype == bool else array.dtype))).items
    if not items.size and dtype is None:
        heap().throw(ValueError("an empty array has no largest or smallest item"))
    return typed(
        np.frompyfunc(combine, 2, 1, identity=None).reduce(items, axis, keepdims=keepdims), dtype or array.dtype
    )


def _position(better: Any, array: Any, axis: int | None = None) -> Any:
    """Of the first best item, or of the first NaN."""
    rows = np.ravel(lift(array)) if axis is None else _moveaxis(lift(array), axis, 0)
    best, position = rows[0], np.zeros(rows.shape[1:], int)
    for number, row in enumerate(rows):
        wins = ~np.isnan(best) & (better(row, best) | np.isnan(row))
        best, position = np.where(wins, row, best), np.where(wins, number, position)
    return position


@routine(np.array)
def _array(value: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, order: Any = None) -> Any:
    array = lift(value)
    array = new_array(array.items, array.dtype) if isinstance(array, Number) else array
    array = array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
    return array.reshape((1,) * (ndmin - array.ndim) + array.shape) if ndmin > array.ndim else array


@routine(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(np.broadcast_to(lift(fill_value), shape), dtype)


@routine(np.where)
def _where(condition: Any, a: Any = None, b: Any = None) -> Any:
    if a is None:
        raise Refusal("lists the places where a condition holds, so their number would vary. Use np.where(c, a, b)")
    dtype = _on_samples(np.where, condition, a, b).dtype
    parts = zip((condition, a, b), (bool, dtype, dtype), strict=True)
    return new_array(
        each(partial(select, dtype), *(lift(lift(part).astype(kind)).items for part, kind in parts)), dtype
    )


@routine(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@routine(np.clip)
def _clip(array: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    array = array if isinstance(array, np.ndarray) else lift(array)
    if isinstance(array, Number):  # NumPy makes an array of it first, so a Python number counts as 64 bits.
        array = array.astype(array.dtype)
    for ufunc, bound in (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max):
        array = array if bound is None else apply(ufunc, array, bound)
    return array


@routine(np.mean)
def _mean(array: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(array := lift(array), axis, dtype, keepdims=keepdims)
    return np.divide(total, array.size // total.size)


@routine(np.var)
def _variance(array: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    array = array if dtype is None else lift(array).astype(dtype)
    total = np.sum(((array := lift(array)) - _mean(array, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return np.divide(total, max(array.size // total.size - ddof, 0))


@routine(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(lift, (x, xp, fp))
    result = _where(np.isnan(x), x, fp[0] if left is None else left)
    for knot, value, slope in zip(xp, fp, np.diff(fp) / np.diff(xp), strict=False):
        result = _where(x >= knot, slope * (x - knot) + value, result)
    return _select([x > xp[-1], x == xp[-1]], [fp[-1] if right is None else right, fp[-1]], result)


@routine(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    result = np.zeros(lift(x).shape)
    for coefficient in lift(p):
        result = result * lift(x) + coefficient
    return result


@routine(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = lift(a), lift(b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@routine(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not copy:
        raise Refusal("replaces NaN in place. Assign the result instead")
    if (x := lift(x)).dtype.kind != "f":
        return x.astype(x.dtype)
    most = np.finfo(x.dtype).max
    limits = most if posinf is None else posinf, -most if neginf is None else neginf
    return _select([np.isnan(x), x == np.inf, x == -np.inf], [nan, *limits], x)


@routine(np.round, np.around)
def _round(array: Any, decimals: int = 0) -> Any:
    return (np.rint((array := lift(array)) * 10.0**decimals) / 10.0**decimals).astype(array.dtype)


@routine(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None) -> Any:
    points = _outer(np.multiply, np.linspace(0, 1, num, endpoint), lift(stop) - lift(start)) + lift(start)
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise Refusal("spaces integers between values that vary. Round the floats instead")
    return points if dtype is None else points.astype(dtype)


@routine(np.average)
def _average(array: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(array, axis)
    array, weights = lift(array), lift(weights)
    if weights.ndim < array.ndim:
        array, axis = _moveaxis(array, axis, -1), -1
    total = lift(np.sum(weights, axis))
    heap().raise_if(lift(np.any(total == 0)).items[()], ZeroDivisionError("the weights add up to zero"))
    return np.sum(array * weights, axis) / total


def _precedes(a: Any, b: Any) -> Any:
    """NaN comes last."""
    return (a < b) | (np.isnan(b) & ~np.isnan(a))


def _sorted(array: Any, axis: int) -> tuple[Any, Any]:
    """The items in order, and where they were. A bubble sort, since its comparisons do not depend on the values."""
    rows = list(_moveaxis(lift(array), axis, 0))
    places = [np.full(np.shape(rows[0]), number) for number in range(len(rows))]
    for end in range(len(rows) - 1, 0, -1):
        for at in range(end):
            swaps = _precedes(rows[at + 1], rows[at])
            for items in rows, places:
                first, second = items[at : at + 2]
                items[at : at + 2] = _where(swaps, second, first), _where(swaps, first, second)
    return _moveaxis(lift(rows), 0, axis), _moveaxis(lift(places), 0, axis)


@routine(np.median)
def _median(array: Any) -> Any:
    items = _sorted(np.ravel(lift(array)), 0)[0]
    return _where(np.isnan(items[-1]), np.nan, _mean(items[(len(items) - 1) // 2 : len(items) // 2 + 1]))


@routine(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    edges, values = lift(a), lift(v)[..., None]
    return np.sum(_precedes(edges, values) if side == "left" else ~_precedes(values, edges), -1)


@routine(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    passed = _searchsorted(bins := lift(bins), x, "left" if right else "right")
    return _where(bins[0] > bins[-1], len(bins) - passed, passed)


def _take(array: Any, indices: Any, axis: int | None = None) -> Any:
    array = np.ravel(lift(array)) if axis is None else lift(array)
    return np.copy(array[(*[slice(None)] * ((axis or 0) % array.ndim), indices)])[()]


@routine(np.unravel_index)
def _unravel_index(indices: Any, shape: Any) -> Any:
    indices, places = lift(indices), np.indices(mapped(TracedArray.plain, shape))
    return tuple(lift(along.ravel())[indices] for along in places)


@routine(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    return lift(np.arange(np.prod(dims)).reshape(dims))[tuple(multi_index)]


def _accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    array = lift(array)
    rows = _moveaxis(array.astype(ufunc.accumulate(sample(array), axis).dtype), axis, 0)
    return _moveaxis(lift(list(accumulate(rows, ufunc))), 0, axis)


def _reduce(ufunc: Any, array: Any, axis: int = 0) -> Any:
    return _moveaxis(_accumulate(ufunc, array, axis), axis, 0)[-1]


def _outer(ufunc: Any, a: Any, b: Any) -> Any:
    return ufunc(lift(a)[(..., *[None] * lift(b).ndim)], lift(b))


# Annotated, since inferring the union of these keys' overloads takes mypy minutes.
_SHORT_ONES: dict[Any, Any] = {
    **{function: partial(_moved, function) for function in _MOVING},
    **{function: partial(_added, function) for function in _ADDING},
    **{query: partial(_on_samples, query) for query in (np.shape, np.ndim, np.size, np.result_type, np.iterable)},
    **dict.fromkeys([np.asarray, np.asanyarray, np.ascontiguousarray], partial(_array, copy=None)),
    **dict.fromkeys([np.zeros_like, np.empty_like], lambda like, dtype=None: np.full_like(lift(like), 0, dtype)),
    np.ones_like: lambda like, dtype=None: np.full_like(lift(like), 1, dtype),
    np.full_like: lambda like, fill_value, dtype=None: _full(lift(like).shape, fill_value, dtype or lift(like).dtype),
    **dict.fromkeys([np.max, np.amax], partial(_reduced, ufuncs.maximum, None)),
    **dict.fromkeys([np.min, np.amin], partial(_reduced, ufuncs.minimum, None)),
    np.any: partial(_reduced, operator.or_, bool),
    np.all: partial(_reduced, operator.and_, bool),
    np.argmax: partial(_position, np.greater),
    np.argmin: partial(_position, np.less),
    np.count_nonzero: lambda array, axis=None: np.sum(lift(array) != 0, axis),
    np.std: lambda *args, **options: np.sqrt(_variance(*args, **options)),
    np.allclose: lambda *args, **options: np.all(_isclose(*args, **options)),
    np.take: _take,
    np.isscalar: lambda value: isinstance(value, Number),
    np.real: lambda value: value,
    np.isreal: lambda value: np.ones(lift(value).shape, bool)[()],
    np.nansum: lambda array, axis=None: np.sum(_where(np.isnan(array := lift(array)), 0, array), axis),
    np.ptp: lambda array, axis=None: np.max(lift(array), axis) - np.min(lift(array), axis),
    np.sort: lambda array, axis=-1, kind=None: _sorted(array, axis)[0],
    np.argsort: lambda array, axis=-1, kind=None: _sorted(array, axis)[1],
    np.fix: np.trunc,
    np.divmod: lambda a, b: (lift(a) // b, lift(a) % b),
    np.sinc: lambda x: _where(lift(x) == 0, 1.0, np.sin(np.pi * lift(x)) / (np.pi * lift(x))),
    np.vdot: lambda a, b: np.dot(np.ravel(lift(a)), np.ravel(lift(b))),
    np.isin: lambda element, test_elements: np.any(lift(element)[..., None] == np.ravel(lift(test_elements)), -1),
    np.array_equal: lambda a, b: lift(a).shape == lift(b).shape and np.all(lift(a) == lift(b)),
    **{
        getattr(ufunc, method): partial(function, ufunc)
        for ufunc in ufuncs.UFUNCS
        for method, function in (("reduce", _reduce), ("accumulate", _accumulate), ("outer", _outer))
    },
}
ROUTINES |= _SHORT_ONES
VIEWS |= {np.asarray, np.asanyarray, np.ascontiguousarray, *_VIEWING}

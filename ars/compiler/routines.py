"""NumPy's functions other than ufuncs, for traced arrays. Importing this module enters them in `ROUTINES`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler import ufuncs
from ars.compiler.arrays import ROUTINES, VIEWS, TracedArray, each, lift, mapped, sample, typed, varies
from ars.compiler.tracer import Scalar, TraceError, where

# These only move items about, or only add and multiply them, so NumPy's own code can run on objects.
_MOVING = (
    "append array_split atleast_1d atleast_2d block broadcast_to column_stack concatenate copy delete diag diagonal "
    "dstack expand_dims fill_diagonal flip fliplr flipud hsplit hstack insert moveaxis pad ravel repeat reshape roll "
    "split squeeze stack swapaxes tile transpose tril triu vsplit vstack"
).split()
_ADDING = "convolve cross cumprod cumsum diff dot einsum inner kron matmul outer prod sum tensordot trace".split()


def _routine(*functions: Any) -> Callable[[Any], Any]:
    def enter(routine: Any) -> Any:
        ROUTINES.update(dict.fromkeys(functions, routine))
        return routine

    return enter


def _on_samples(function: Any, /, *args: Any, **options: Any) -> Any:
    return function(*sample(args), **{name: sample(value) for name, value in options.items()})


def _moved(function: Any, first: Any, /, *args: Any, **options: Any) -> Any:
    def items(value: Any) -> Any:
        return mapped(lambda array: array.items if varies(array) else array.plain(), value)

    expected = _on_samples(function, mapped(lambda array: np.ones(array.shape, array.dtype), first), *args, **options)
    options = {name: items(value) for name, value in options.items() if name != "dtype"}
    joins = function in (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)
    source: Any = [lift(part).items for part in first] if joins else first
    if not joins:
        source = mapped(lambda array: array.items, first) if function is np.block else lift(first).items
    found = function(source, *(lift(arg).items if varies(arg) else items(arg) for arg in args), **options)

    def result(part: Any, like: Any) -> Any:
        is_view = isinstance(source, np.ndarray) and np.may_share_memory(part, source)
        return TracedArray(part, like.dtype) if is_view else typed(part, like.dtype)

    if isinstance(found, list | tuple):
        return list(map(result, found, expected))
    return None if found is None else result(found, expected)


def _term_operator(function: Callable[[Scalar, Scalar], Scalar]) -> Any:
    return lambda a, b: NotImplemented if isinstance(b, np.ndarray) else _Term(function(a.item, _item(b)))


def _item(term: Any) -> Scalar:
    return term.item if isinstance(term, _Term) else term


class _Term:
    """An item whose operators are those of `ufuncs`."""

    def __init__(self, item: Scalar) -> None:
        self.item = item

    __add__ = __radd__ = _term_operator(ufuncs.add)
    __mul__ = __rmul__ = _term_operator(ufuncs.multiply)
    __sub__, __rsub__ = _term_operator(ufuncs.subtract), _term_operator(lambda a, b: ufuncs.subtract(b, a))


def _added(function: Any, /, *args: Any, **options: Any) -> Any:
    def terms(value: Any) -> Any:
        is_data = varies(value) or isinstance(value, TracedArray)
        return each(_Term, lift(lift(value).astype(float)).items) if is_data else value

    dtype = _on_samples(function, *args, **options).dtype
    options = {name: terms(value) for name, value in options.items() if name != "dtype"}
    return typed(each(_item, function(*map(terms, args), **options)), dtype)


def _reduced(combine: Any, dtype: Any, array: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    array = lift(array)
    items = lift(array.astype(dtype or float)).items
    return typed(
        np.frompyfunc(combine, 2, 1, identity=None).reduce(items, axis, keepdims=keepdims), dtype or array.dtype
    )


def _position(better: Any, array: Any, axis: int | None = None) -> Any:
    """Of the first best item, or of the first NaN."""
    rows = np.ravel(lift(array)) if axis is None else np.moveaxis(lift(array), axis, 0)
    best, position = rows[0], np.zeros(rows.shape[1:], int)
    for number, row in enumerate(rows):
        wins = ~np.isnan(best) & (better(row, best) | np.isnan(row))
        best, position = np.where(wins, row, best), np.where(wins, number, position)
    return position


@_routine(np.array)
def _array(value: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    array = lift(value)
    array = lift(array.astype(array.dtype if dtype is None else dtype, copy=bool(copy)))
    return array.reshape((1,) * (ndmin - array.ndim) + array.shape)


@_routine(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(np.broadcast_to(lift(fill_value), shape), dtype)


@_routine(np.where)
def _where(condition: Any, a: Any = None, b: Any = None) -> Any:
    if a is None:
        raise TraceError("lists the places where a condition holds, so their number would vary. Use np.where(c, a, b)")
    dtype = _on_samples(np.where, condition, a, b).dtype
    parts = zip((condition, a, b), (bool, dtype, dtype), strict=True)
    return typed(each(where, *(lift(lift(part).astype(kind)).items for part, kind in parts)), dtype)


@_routine(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@_routine(np.clip)
def _clip(array: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    array = lift(array)
    for ufunc, bound in (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max):
        array = array if bound is None else ufunc(array, bound)
    return array


@_routine(np.mean)
def _mean(array: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(array := lift(array), axis, keepdims=keepdims)
    return total / (array.size // total.size)


@_routine(np.var)
def _variance(array: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum(((array := lift(array)) - _mean(array, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / (array.size // total.size - ddof)


@_routine(np.linalg.norm)
def _norm(array: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array = lift(array)
    if ord in (None, "fro") or (ord == 2 and array.ndim == 1):
        return np.sqrt(np.sum(array * array, axis, keepdims=keepdims))
    if ord == 0 or (array.ndim > 1 and not isinstance(axis, int)):
        raise TraceError("takes a norm that is not traced. Write it with np.sum and np.abs")
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(array), axis, keepdims=keepdims)
    return np.sum(abs(array) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _eliminated(matrix: Any, right: Any) -> tuple[list[Any], Any]:
    """Gaussian elimination with partial pivoting: the rows of [matrix, right], and the sign of their order."""
    if (matrix := lift(matrix)).ndim != 2:
        raise TraceError("solves a stack of matrices. Solve them one at a time")
    size, parity = len(matrix), 1.0
    rows = list(np.column_stack([matrix, right]).astype(float))
    for pivot in range(size):
        for other in range(pivot + 1, size):
            swaps, upper, lower = abs(rows[other][pivot]) > abs(rows[pivot][pivot]), rows[pivot], rows[other]
            rows[pivot], rows[other] = _where(swaps, lower, upper), _where(swaps, upper, lower)
            parity = _where(swaps, -parity, parity)
        lead = rows[pivot][pivot]
        for row in rows[pivot + 1 :]:
            row[pivot + 1 :] -= _where(lead == 0, 0.0, row[pivot] / lead) * rows[pivot][pivot + 1 :]
            row[pivot] = 0.0
    return rows, parity


@_routine(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """Where NumPy raises for a singular matrix, the result is not finite."""
    rows, _ = _eliminated(a, b := lift(b))
    size, solved = len(rows), {}
    for pivot, row in reversed(list(enumerate(rows))):
        solved[pivot] = (row[size:] - sum(row[column] * value for column, value in solved.items())) / row[pivot]
    return lift([solved[pivot] for pivot in range(size)]).reshape(b.shape)


@_routine(np.linalg.det)
def _determinant(a: Any) -> Any:
    rows, parity = _eliminated(a, np.zeros((len(a), 0)))
    return parity * np.prod(lift([row[pivot] for pivot, row in enumerate(rows)]))


@_routine(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(lift, (x, xp, fp))
    result = _where(np.isnan(x), x, fp[0] if left is None else left)
    for knot, value, slope in zip(xp, fp, np.diff(fp) / np.diff(xp), strict=False):
        result = _where(x >= knot, slope * (x - knot) + value, result)
    return _select([x > xp[-1], x == xp[-1]], [fp[-1] if right is None else right, fp[-1]], result)


@_routine(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    result = np.zeros(lift(x).shape)
    for coefficient in lift(p):
        result = result * lift(x) + coefficient
    return result


@_routine(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = lift(a), lift(b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@_routine(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    most = np.finfo((x := lift(x)).dtype).max
    limits = most if posinf is None else posinf, -most if neginf is None else neginf
    return _select([np.isnan(x), x == np.inf, x == -np.inf], [nan, *limits], x)


@_routine(np.round, np.around)
def _round(array: Any, decimals: int = 0) -> Any:
    return np.rint(lift(array) * 10.0**decimals) / 10.0**decimals


ROUTINES |= {
    **{getattr(np, name): partial(_moved, getattr(np, name)) for name in _MOVING},
    **{getattr(np, name): partial(_added, getattr(np, name)) for name in _ADDING},
    **{query: partial(_on_samples, query) for query in (np.shape, np.ndim, np.size)},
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
    np.take: lambda array, indices: np.ravel(lift(array))[indices],
    np.isscalar: lambda value: isinstance(value, TracedArray) and not value.ndim,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
}
VIEWS |= {np.asarray, np.asanyarray, np.ascontiguousarray, *(getattr(np, name) for name in _MOVING)}

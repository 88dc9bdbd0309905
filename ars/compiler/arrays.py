"""An array of traced values that stands in for NumPy's, with its broadcasting, views and dtypes.

The messages here finish a sentence that begins with a line of the user's code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ars.compiler.functions import to_single
from ars.compiler.ir import Type
from ars.compiler.tracer import Scalar, TraceError, cast, is_traced, real, where
from ars.compiler.ufuncs import LOGIC, MOST_OPERATIONS, TOO_LONG, UFUNCS, check_length, trunc

KEEPS_STATE = "keeps a value from one step to the next outside the state. Make it a part of the state"
_BRANCHES = (
    "branches on a value, as `if`, `while`, `and`, `or`, `not`, bool() and Python's min and max do. "
    "Use np.where, & | ~, np.minimum and np.maximum"
)
_NEEDS_FLOAT = (
    "needs a plain number, as float() and the math module do. "
    "Leave out float(), use np.sin for math.sin, and make an array that you fill with np.array or np.zeros"
)
_NEEDS_INT = (
    "needs a plain integer, as int(), range() and an index into a list do. Use .astype(int), and index an np.array"
)
_NEEDS_ARRAY = (
    "hands a value to code that needs a plain array. Write it with NumPy's own functions, imported at the top of the "
    "file, and make an array that you fill with np.array or np.zeros"
)
_SLICES = "slices by a value, so the length would vary. Use np.where(np.arange(len(a)) < n, a, 0)"
_ONE_AXIS = "indexes several axes at once by values. Index one axis at a time, as in table[row][column]"
_METHODS = (
    *(np.all, np.any, np.argmax, np.argmin, np.argsort, np.clip, np.copy, np.cumprod, np.cumsum, np.diagonal, np.dot),
    *(np.max, np.mean, np.min, np.prod, np.ravel, np.repeat, np.round, np.squeeze, np.std, np.sum, np.swapaxes),
    *(np.take, np.trace, np.var),
)

# NumPy's other functions, from `routines.py` and `linalg.py`. Those that may give a view serve for constants too.
ROUTINES: dict[Any, Callable[..., Any]] = {}
VIEWS: set[Any] = set()


def routine(*functions: Any) -> Callable[[Any], Any]:
    """A decorator that makes a function stand in for these."""

    def enter(traced: Any) -> Any:
        ROUTINES.update(dict.fromkeys(functions, traced))
        return traced

    return enter


class TracedArray(NDArrayOperatorsMixin):
    """`items` holds objects: masks or bools if `dtype` is bool, else the program's reals or Python numbers."""

    def __init__(self, items: Any, dtype: Any) -> None:
        self.items, self.dtype = np.asarray(items, object), np.dtype(dtype)

    shape = property(lambda self: self.items.shape)
    ndim = property(lambda self: self.items.ndim)
    size = property(lambda self: self.items.size)
    T = property(np.transpose)
    flat = property(np.ravel)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return apply(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply(function, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if getattr(np, name, None) not in _METHODS:
            raise AttributeError(f"a traced array has no .{name}")
        return partial(apply, getattr(np, name), self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.plain(_NEEDS_ARRAY).astype(dtype or self.dtype)

    def __bool__(self) -> bool:
        return bool(self.plain(_BRANCHES))

    def __float__(self) -> float:
        return float(self.plain(_NEEDS_FLOAT))

    def __int__(self) -> int:
        return int(self.plain(_NEEDS_INT))

    def __index__(self) -> int:
        return self.plain(_NEEDS_INT).__index__()

    def __hash__(self) -> int:
        raise TraceError("looks a value up in a dict or a set. Index an np.array, or use np.where")

    def __round__(self, decimals: int | None = None) -> Any:
        return lift(np.rint(self)).astype(int) if decimals is None else np.round(self, decimals)

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __format__(self, spec: str) -> str:
        return repr(self)

    def plain(self, refusal: str = _NEEDS_ARRAY) -> Any:
        """The constants that it holds. A write to this copy would be lost, so none is allowed."""
        if varies(self):
            raise TraceError(refusal)
        array = self.items.astype(self.dtype)
        array.flags.writeable = False
        return array

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = np.dtype(dtype)
        if dtype.kind not in "biuf":
            raise TraceError(f"makes an array of {dtype}. Use floats, integers or bools")
        if not copy and dtype == self.dtype:
            return self
        cuts = self.dtype.kind == "f" and dtype.kind in "iu"
        return typed(each(trunc, self.items) if cuts else self.items, dtype)

    def reshape(self, *shape: Any, **options: Any) -> TracedArray:
        return TracedArray(self.items.reshape(*shape, **options), self.dtype)

    def transpose(self, *axes: Any) -> TracedArray:
        return TracedArray(self.items.transpose(*axes), self.dtype)

    def flatten(self, order: Any = "C") -> TracedArray:
        return TracedArray(self.items.flatten(order), self.dtype)

    def sort(self, axis: int = -1) -> None:
        self[...] = np.sort(self, axis)

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        item = self.items.item(*index)
        return TracedArray(item, float if self.dtype.kind == "f" else self.dtype) if is_traced(item) else item

    def tolist(self) -> Any:
        return [lift(row).tolist() for row in self] if self.ndim else self.item()

    def __getitem__(self, index: Any) -> Any:
        picked: Any
        if not varies(index):
            found = self.items[mapped(TracedArray.plain, index)]
            return TracedArray(found, self.dtype) if isinstance(found, np.ndarray) else typed(found, self.dtype)
        first, *rest = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, slice) and varies(part) for part in (first, *rest)):
            raise TraceError(_SLICES)
        if not varies(first):
            if isinstance(first, slice) and len(rest) == 1:
                picked = lift(np.swapaxes(self[first], 0, 1)[rest[0]])
                return np.moveaxis(picked, lift(rest[0]).ndim, 0)
            if not isinstance(first, int | np.integer):
                raise TraceError(_ONE_AXIS)
            return self[first][tuple(rest)]
        if (first := lift(first)).dtype.kind == "b":
            raise TraceError("picks items by a mask, so their number would vary. Use np.where(mask, a, b)")
        if first.ndim and rest:
            raise TraceError(_ONE_AXIS)
        position = np.where(first < 0, first + len(self), first)[(..., *[None] * (self.ndim - 1))]
        # Compiled code cannot raise an IndexError, and NaN sets the episode aside.
        picked = False if self.dtype.kind == "b" else np.nan
        for number, row in enumerate(self.items):
            picked = each(where, (position == number).items, row, picked)
        return TracedArray(picked, self.dtype)[tuple(rest)] if rest else typed(picked, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.items.flags.writeable:
            raise TraceError(KEEPS_STATE)
        items = lift(lift(value).astype(self.dtype)).items
        if not varies(index):
            self.items[mapped(TracedArray.plain, index)] = items if items.ndim else items[()]
            return
        parts = index if isinstance(index, tuple) else (index,)
        if isinstance(index, TracedArray) and index.dtype.kind == "b" and not items.ndim:
            mask = index
        elif all(isinstance(part, int | np.integer | TracedArray) and not np.ndim(part) for part in parts):
            places = np.arange(np.prod(self.shape[: len(parts)])).reshape(self.shape[: len(parts)])
            mask = places == lift(places)[parts]
        else:
            raise TraceError("assigns to places that depend on a value. Use np.where(mask, new, old)")
        self.items[...] = each(where, mask.items[(..., *[None] * (self.ndim - mask.ndim))], items, self.items)


def each(function: Callable[..., Scalar], *items: Any) -> Any:
    """`function` of the broadcast items, as an array of objects."""
    if np.broadcast(*items).size > MOST_OPERATIONS:
        raise TraceError(TOO_LONG)
    result = np.asarray(np.frompyfunc(function, len(items), 1)(*items), object)
    if any(map(is_traced, result.flat)):
        check_length()
    return result


def typed(items: Any, dtype: Any) -> Any:
    """A new array of these items, as this dtype holds them. A single constant becomes NumPy's own scalar."""
    dtype = np.dtype(dtype)

    def convert(item: Scalar) -> Scalar:
        if dtype.kind == "b":
            return cast(item, Type.MASK) if is_traced(item) else bool(item)
        item = real(item) if is_traced(item) else float(item) if dtype.kind == "f" else int(item)
        return to_single(item) if dtype == np.float32 else item

    items = each(convert, items)
    return TracedArray(items, dtype) if items.ndim or is_traced(items[()]) else dtype.type(items[()])


def lift(value: Any) -> TracedArray:
    """As `np.asarray`."""
    if isinstance(value, TracedArray):
        return value
    if isinstance(value, list | tuple) and _arrays_in(value):
        parts = list(map(lift, value))
        return typed(np.stack([part.items for part in parts]), np.result_type(*(part.dtype for part in parts)))
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TraceError(f"computes with {value!r:.40}. Use floats, integers or bools")
    if array.size > MOST_OPERATIONS:
        raise TraceError(TOO_LONG)
    return TracedArray(array.astype(object), array.dtype)


def lifted(value: Any) -> Any:
    """NumPy's arrays of numbers as ones that can take traced values, and anything else as it is."""
    if type(value) in (tuple, list):
        return type(value)(map(lifted, value))
    fits = type(value) is np.ndarray and value.dtype.kind in "biuf" and value.ndim and value.size <= MOST_OPERATIONS
    return lift(value) if fits else value


def _arrays_in(value: Any) -> list[TracedArray]:
    if isinstance(value, slice):
        return _arrays_in([value.start, value.stop, value.step])
    if isinstance(value, list | tuple):
        return [array for part in value for array in _arrays_in(part)]
    return [value] if isinstance(value, TracedArray) else []


def varies(value: Any) -> bool:
    return any(any(map(is_traced, array.items.flat)) for array in _arrays_in(value))


def mapped(function: Callable[[TracedArray], Any], value: Any) -> Any:
    """`value` with `function` of each traced array in it."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, part) for part in value)
    return function(value) if isinstance(value, TracedArray) else value


def sample(value: Any) -> Any:
    """With plain ones for what varies. NumPy itself then says what dtype a result has, or what is wrong."""
    return mapped(lambda array: np.ones(array.shape, array.dtype) if varies(array) else array.plain(), value)


def apply(function: Any, /, *args: Any, **options: Any) -> Any:
    """Call one of NumPy's functions with arguments that may be traced."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, options = args[: function.nin], options | {"out": args[function.nin :]}
    if (out := options.pop("out", None)) is not None:
        return _store(apply(function, *args, **options), out[0] if isinstance(out, tuple) else out, options)
    given = (*args, *options.values())
    if not (varies(given) or (function in VIEWS and _arrays_in(args[:1]))):
        plain = partial(mapped, TracedArray.plain)
        return lifted(function(*plain(args), **{name: plain(value) for name, value in options.items()}))
    if function in UFUNCS:
        return _elementwise(function, *args, **options)
    if function not in ROUTINES:
        name = getattr(function, "__name__", function)
        raise TraceError(f"calls NumPy's {name}, which is not traced. Write it with arithmetic and np.where")
    return ROUTINES[function](*args, **options)


def _store(result: Any, out: Any, options: dict[str, Any]) -> Any:
    if np.ndim(out) == 0:  # NumPy's scalars never change, so `x += 1` only names a new one.
        return result
    out[...] = np.where(options["where"], result, out) if "where" in options else result
    return out


def _elementwise(ufunc: Any, *inputs: Any, dtype: Any = None, where: Any = True) -> Any:
    samples = [value if type(value) in (bool, int, float) else sample(lift(value)) for value in inputs]
    result, common = ufunc(*samples, dtype=dtype).dtype, np.result_type(*samples)
    if ufunc in LOGIC:
        if result.kind != "b":
            raise TraceError("works on the bits of an integer. Use & | ~ on comparisons, each in brackets")
        common = result
    elif common.kind != "f":
        common = np.dtype(float)

    def one(*items: Scalar) -> Scalar:
        check_length()
        return UFUNCS[ufunc](*items) if any(map(is_traced, items)) else ufunc(*map(common.type, items))

    return typed(each(one, *(lift(lift(value).astype(common, copy=False)).items for value in inputs)), result)

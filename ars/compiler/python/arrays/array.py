"""Arrays and numbers of traced values that stand in for NumPy's, with its broadcasting, views and dtypes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ars.compiler.ir import Type
from ars.compiler.python.arrays import places
from ars.compiler.python.arrays.items import converted, each, select
from ars.compiler.python.arrays.ufuncs import LOGIC, UFUNCS, on_items
from ars.compiler.python.heap import Item, Memory, heap, seen_through
from ars.compiler.python.refusals import Refusal
from ars.compiler.tracer import Value, is_traced

PYTHON_NUMBERS = (bool, int, float)
_NEEDS_PLAIN = "needs a number that is the same in every episode, and this one varies. Make it a constant"

# NumPy's other functions, from `routines.py` and `linalg.py`. Those that may give a view serve for constants too.
ROUTINES: dict[Any, Callable[..., Any]] = {}
VIEWS: set[Any] = set()
_KEEP_ARRAYS = (
    np.array,
    np.copy,
    np.where,
    np.select,
    np.full,
    np.full_like,
    np.zeros_like,
    np.ones_like,
)  # With no axis.
_dtypes: dict[Any, tuple[Any, Any]] = {}


def routine(*functions: Any) -> Callable[[Any], Any]:
    """A decorator that makes a function stand in for these."""

    def enter(traced: Any) -> Any:
        ROUTINES.update(dict.fromkeys(functions, traced))
        return traced

    return enter


class TracedArray(NDArrayOperatorsMixin):
    """A view of a `Memory`. `places` has the position there of each item, from which `shift` moves them by lane."""

    shift: places.Shift | None = None

    def __init__(self, memory: Memory, where: Any, shift: places.Shift | None = None) -> None:
        self.memory, self.places, self.shift, self.dtype = memory, where, shift, memory.dtype
        self.shape: tuple[int, ...] = where.shape

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: self.places.size)
    T = property(np.transpose)

    @property
    def items(self) -> Any:
        """Objects: masks or bools if the dtype is bool, else reals or Python numbers."""
        return places.read(self.memory, self.places, self.shift)

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return apply(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply(function, *args, **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.plain().astype(dtype or self.dtype)

    def __bool__(self) -> bool:
        return bool(self.plain())

    def __index__(self) -> int:
        return self.plain().__index__()

    __hash__: Any = object.__hash__

    def plain(self) -> Any:
        """The constants that it holds. A write to this copy would be lost, so none is allowed."""
        if varies(self):
            raise Refusal(_NEEDS_PLAIN)
        array = self.items.astype(self.dtype)
        array.flags.writeable = False
        return array

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = np.dtype(dtype)
        if not copy and dtype == self.dtype:
            return self
        return new_array(each(partial(converted, self.dtype, dtype), self.items), dtype)

    def rearranged(self, move: Callable[[Any], Any]) -> TracedArray:
        """What a function that only moves items about makes of it: a view if that gives one, or else a copy."""
        moved = np.asarray(move(self.places))
        if np.may_share_memory(moved, self.places):
            return TracedArray(self.memory, moved, self.shift)
        return new_array(places.read(self.memory, moved, self.shift), self.dtype)

    def reshape(self, *shape: Any, **options: Any) -> TracedArray:
        return self.rearranged(lambda items: items.reshape(*shape, **options))

    def _located(self, index: Any) -> places.Location:
        parts = [_index_part(part) for part in (index if isinstance(index, tuple) else (index,))]
        return places.locate(self.places, self.shift, parts)

    def __getitem__(self, index: Any) -> Any:
        where, shift, is_view = self._located(index)
        if is_view:
            return TracedArray(self.memory, where, shift)
        return typed(places.read(self.memory, where, shift), self.dtype, convert=False)

    def __setitem__(self, index: Any, value: Any) -> None:
        value = lift(value)
        items = value.items if value.dtype == self.dtype else value.astype(self.dtype).items
        where, shift, _ = self._located(index)
        while items.ndim > where.ndim and len(items) == 1:
            items = items.reshape(items.shape[1:])
        places.write(self.memory, where, shift, np.broadcast_to(items, where.shape))


class Number(TracedArray):
    """One number that varies. `kind` is its class: Python's bool, int or float, or one of NumPy's."""

    shape, size = (), 1

    def __init__(self, item: Item, kind: type) -> None:
        self.item, self.kind, self.dtype = item, kind, np.dtype(kind)

    @property
    def items(self) -> Any:
        return np.array(self.item, object)

    def __len__(self) -> int:
        raise TypeError("a number has no length")

    def __repr__(self) -> str:
        return f"<traced {self.kind.__name__}>"

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return number(converted(self.dtype, dtype := np.dtype(dtype), self.item), dtype.type)

    def rearranged(self, move: Callable[[Any], Any]) -> TracedArray:
        return new_array(self.items, self.dtype).rearranged(move)

    def __getitem__(self, index: Any) -> Any:
        return new_array(self.items, self.dtype)[index]


def number(item: Item, kind: type) -> Any:
    """A constant is a plain number of that class."""
    return Number(item, kind) if type(item) is Value else kind(item)


def new_array(items: Any, dtype: Any) -> TracedArray:
    """Of items that already suit the dtype."""
    items = np.asarray(items, object)
    memory = Memory(None, None, heap().era)
    memory.initial, memory.dtype = items.ravel(), np.dtype(dtype)
    return TracedArray(memory, np.arange(items.size).reshape(items.shape))


def typed(items: Any, dtype: Any, convert: bool = True) -> Any:
    """A new array of these items as this dtype holds them, or a number if there is no axis."""
    dtype = np.dtype(dtype)
    items = each(partial(converted, None, dtype), items) if convert else np.asarray(items, object)
    return new_array(items, dtype) if items.ndim else number(items[()], dtype.type)


def view(array: Any) -> TracedArray:
    """A plain array as the interpreted code has left it."""
    if isinstance(array, TracedArray):
        return array
    if array.dtype.kind not in "biuf":
        raise Refusal(f"changes an array of {array.dtype}. Use floats, integers or bools")
    memory = heap().memory_of(array)
    return TracedArray(memory, seen_through(array, memory, memory.places))


def current_array(array: Any) -> Any:
    """As `view`, but if nothing has written to it, a plain array that cannot be written."""
    memory = heap().memory_of(array)
    return seen_through(array, memory, memory.initial) if heap().get(memory) is memory.initial else view(array)


def lift(value: Any) -> TracedArray:
    """As `np.asarray`, for reading."""
    if isinstance(value, TracedArray):
        return value
    if isinstance(value, list | tuple) and _arrays_in(value):
        parts = list(map(lift, value))
        dtype = np.result_type(*(part.dtype for part in parts))
        return new_array(np.stack([lift(part.astype(dtype, copy=False)).items for part in parts]), dtype)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise Refusal(f"computes with {value!r:.40}. Use floats, integers or bools")
    memory = Memory(None, None, heap().era)
    memory.initial, memory.dtype = array.ravel(), array.dtype
    return TracedArray(memory, np.arange(array.size).reshape(array.shape))


def _index_part(part: Any) -> Any:
    if isinstance(part, places.Span) or not _arrays_in(part):
        return part
    if isinstance(part, slice):
        return slice(*mapped(TracedArray.plain, (part.start, part.stop, part.step)))
    if not varies(part := lift(part)):
        return part.plain()
    if part.dtype.kind not in "iu":
        raise Refusal("indexes by values that are not integers. Convert them with int() or astype(int)")
    return places.Varying(part.items)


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


def _sample(array: TracedArray) -> Any:
    if isinstance(array, Number):
        return array.kind(1)
    return np.ones(array.shape, array.dtype) if varies(array) else array.plain()


def sample(value: Any) -> Any:
    """With plain ones for what varies. NumPy itself then says what dtype a result has, or what is wrong."""
    return mapped(_sample, value)


def apply(function: Any, /, *args: Any, **options: Any) -> Any:
    """Call one of NumPy's functions with arguments that may be traced."""
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        args, options = args[: function.nin], options | {"out": args[function.nin :]}
    if (out := options.pop("out", None)) is not None:
        only = options.pop("where", True)
        return _store(apply(function, *args, **options), out[0] if isinstance(out, tuple) else out, only)
    given = (*args, *options.values())
    if not (varies(given) or (function in VIEWS and _arrays_in(args[:1]))):
        plain = partial(mapped, TracedArray.plain)
        return function(*plain(args), **{name: plain(value) for name, value in options.items()})
    if function in UFUNCS:
        return elementwise(function, *args, **options)
    if function not in ROUTINES:
        name = getattr(function, "__name__", function)
        raise Refusal(f"calls {name}, which is not compiled. Write it with arithmetic, loops and np.where")
    result = ROUTINES[function](*args, **options)
    is_scalar = type(result) is TracedArray and not result.shape and function not in (*VIEWS, *_KEEP_ARRAYS)
    return result[()] if is_scalar else result


def _store(result: Any, out: Any, only: Any) -> Any:
    if isinstance(out, Number):  # A number never changes, so `x += 1` only names a new one.
        return result
    if not np.can_cast(lift(result).dtype, out.dtype, "same_kind"):
        heap().throw(TypeError(f"cannot cast {lift(result).dtype} to {out.dtype} in place"))
    view(out)[...] = result if only is True else apply(np.where, only, result, view(out))
    return out


def elementwise(ufunc: Any, *inputs: Any, dtype: Any = None) -> Any:
    inputs = tuple(value if type(value) in PYTHON_NUMBERS else lift(value) for value in inputs)
    # Before NumPy 2, a scalar's value bears on the result's dtype.
    key = (ufunc, dtype, *((getattr(v, "kind", v.dtype), not v.shape) if _arrays_in(v) else type(v) for v in inputs))
    if key not in _dtypes:
        samples = [
            type(v)(1)
            if type(v) in PYTHON_NUMBERS
            else getattr(v, "kind", v.dtype.type)(1)
            if not v.shape
            else np.ones(1, v.dtype)
            for v in inputs
        ]
        _dtypes[key] = ufunc(*samples, dtype=dtype).dtype, np.result_type(*samples)
    result, common = _dtypes[key]
    if ufunc in LOGIC and result.kind == "b":
        common = result
    elif result.kind == "f" or common.kind == "b":
        common = result if result.kind != "b" else np.dtype(int)
    operands = [
        converted(np.dtype(type(v)), common, v)
        if type(v) in PYTHON_NUMBERS
        else lift(v.astype(common, copy=False)).items
        for v in inputs
    ]
    return typed(each(partial(on_items, ufunc, common, result), *operands), result, convert=False)


def selected(condition: Item, a: Any, b: Any) -> TracedArray:
    """A new array, from two of one shape and dtype."""
    return new_array(each(partial(select, a.dtype, condition), a.items, b.items), a.dtype)


def truth_of(item: Item) -> Item:
    return item if is_traced(item) and item.type is Type.MASK else item != 0

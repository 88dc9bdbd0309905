"""How one item of each dtype is kept: a bool as a mask, float32 in single precision, an integer in double."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ars.compiler.functions import floor
from ars.compiler.ir import Type
from ars.compiler.python.heap import Item, heap
from ars.compiler.python.refusals import Refusal
from ars.compiler.tracer import Value, as_node, cast, current_trace, is_traced, operation, where

EXACT_INTEGERS = 2**53
_PAST_EXACT = "makes an integer beyond 2**53. Keep it smaller"


def each(function: Callable[..., Item], *items: Any) -> Any:
    """`function` of the broadcast items, as an array of objects."""
    heap().check_length(np.broadcast(*items).size)
    return np.asarray(np.frompyfunc(function, len(items), 1)(*items), object)


def storage_type(dtype: np.dtype[Any]) -> Type:
    return Type.MASK if dtype.kind == "b" else Type.SINGLE if dtype == np.float32 else Type.DOUBLE


def select(dtype: np.dtype[Any], condition: Item, a: Item, b: Item) -> Item:
    if a is b or not is_traced(condition):
        return a if a is b or condition else b
    if type(a) is not Value and type(b) is not Value and dtype.kind != "b":
        if a == b or (a != a and b != b):
            return a
        a = as_node(a, storage_type(dtype))
    return where(condition, a, b)


def trunc(x: Item) -> Item:
    return where(x < 0, -floor(-x), floor(x))


def converted(source: np.dtype[Any] | None, dtype: np.dtype[Any], item: Item) -> Item:
    """As `astype`. Without a source, the item is known to be whole if the dtype needs that."""
    if dtype.kind not in "biuf" or dtype == np.float16:
        raise Refusal(f"makes numbers of the dtype {dtype}. Use float32, float64, integers or bools")
    if type(item) is not Value:
        return np.array(item).astype(dtype).item()
    if dtype.kind == "b":
        return cast(item, Type.MASK)
    if dtype.kind == "f":
        if source is not None and source.kind in "iu":  # No integer is -0.
            item = operation("add", item.type, item, 0.0)
        if dtype == np.float32:
            return cast(item, Type.SINGLE)
        # Where the physics is in single precision, so is what is made of its results alone.
        return item if item.type is Type.DOUBLE else cast(item, current_trace().program.real)
    item = cast(item, Type.DOUBLE)
    if source is not None and source.kind == "f":
        heap().refuse_if(~(abs(item) < EXACT_INTEGERS), "makes an integer of NaN, or of a number beyond 2**53")
        item = trunc(item)
    return item if source is None or np.can_cast(source, dtype) else wrapped(item, dtype)


def wrapped(item: Item, dtype: np.dtype[Any]) -> Item:
    """A whole number, brought into an integer dtype's range as the CPU does."""
    if dtype.itemsize == 8:
        if dtype.kind == "u":
            heap().refuse_if(item < 0, _PAST_EXACT)
        return item
    span = 2.0 ** (8 * dtype.itemsize)
    return item - span * floor((item - float(np.iinfo(dtype).min)) * (1 / span))


def check_exact(item: Item) -> None:
    if is_traced(item):
        heap().refuse_if(abs(item) >= EXACT_INTEGERS, _PAST_EXACT)
    elif float(item) != item:
        raise Refusal(_PAST_EXACT)

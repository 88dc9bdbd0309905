"""What each of NumPy's ufuncs does to single traced values.

Unlike the tracer's own arithmetic, this folds no zero and fuses no product. So NaN and infinity spread as they do
in NumPy, and + - * / give its very bits, on which a comparison with a clock or a counter may depend.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ars.compiler import functions as fn
from ars.compiler.ir import Type
from ars.compiler.python.arrays.items import check_exact, converted, select, trunc, wrapped
from ars.compiler.python.heap import Item, heap
from ars.compiler.python.refusals import Refusal
from ars.compiler.tracer import as_node, cast, current_trace, fma, invert, is_traced, number_type, operation, where

_MOST_WHOLE_POWER = 64
_INTEGER = np.dtype(int)


def _arithmetic(op: str, on_constants: Any, neutral: float | None) -> Callable[[Item, Item], Item]:
    def function(a: Item, b: Item) -> Item:
        if not is_traced(b) and (b == neutral or not is_traced(a)):
            return a if is_traced(a) else float(on_constants(a, b))
        if op in ("add", "mul") and not is_traced(a):
            return function(b, a)
        if op == "div" and not is_traced(b) and abs(math.frexp(b)[0]) == 0.5 and 1e-30 < abs(b) < 1e30:
            return multiply(a, 1 / b)  # Exact for a power of two.
        return operation(op, number_type(a, b, 1.0), a, b)

    return function


add, subtract = _arithmetic("add", np.add, None), _arithmetic("sub", np.subtract, 0)
multiply, divide = _arithmetic("mul", np.multiply, 1), _arithmetic("div", np.divide, 1)


def is_nan(x: Item) -> Item:
    return x != x


def maximum(a: Item, b: Item) -> Item:
    return where(is_nan(b), b, fn.maximum(a, b))


def minimum(a: Item, b: Item) -> Item:
    return where(is_nan(b), b, fn.minimum(a, b))


def _is_negative(x: Item) -> Item:
    """As -0 is, too."""
    return (x < 0) | (divide(1.0, x) < 0) if is_traced(x) else math.copysign(1, x) < 0


def _with_sign_of(magnitude: Item, x: Item) -> Item:
    return where(x < 0, -magnitude, magnitude)


def _remainder(a: Item, b: Item) -> Item:
    rest = where(abs(a) < abs(b), a, fma(-fn.floor(divide(a, b)), b, a))
    # A quotient just short of a whole number may have been rounded up to it.
    return where(where(b < 0, rest > 0, rest < 0), add(rest, b), rest)


def _floor_divide(a: Item, b: Item) -> Item:
    whole = fn.rint(divide(subtract(a, _remainder(a, b)), b))
    small = where(where(b < 0, a > 0, a < 0), -1.0, 0.0)
    return where(b == 0, divide(a, b), where(abs(a) < abs(b), small, whole))


def _snapped(x: Item) -> Item:
    """A result that is within its own error of a whole or a short number is that number, as in C's library."""
    if not is_traced(x):
        return x
    error = abs(x) * (4e-15 if x.type is Type.DOUBLE else 5e-7)
    for short in fn.to_single(x), fn.rint(x):
        x = where(abs(short - x) <= error, short, x)
    return x


def _arctan2(y: Item, x: Item) -> Item:
    both_infinite = (abs(x) == math.inf) & (abs(y) == math.inf)
    angle = fn.atan2(where(both_infinite, 1.0, abs(y)), where(both_infinite, 1.0, abs(x)))
    angle = where(_is_negative(x), subtract(math.pi, angle), angle)
    return where(_is_negative(y), -angle, angle)


def _power(base: Item, exponent: Item) -> Item:
    if not is_traced(exponent):
        if exponent == 0.5:
            return fn.sqrt(base)
        if abs(exponent) <= _MOST_WHOLE_POWER and exponent % 1 == 0:
            result: Item = 1.0
            for bit in f"{int(abs(exponent)):b}":
                result = multiply(multiply(result, result), base if bit == "1" else 1.0)
            return divide(1.0, result) if exponent < 0 else result
    size = where(abs(base) == 1, 1.0, _snapped(fn.exp(multiply(exponent, fn.log(abs(base))))))
    if is_traced(exponent):  # Whole powers are exact where they can be, however large.
        product: Item = 1.0
        square, rest = abs(base), abs(exponent)
        for _ in range(_MOST_WHOLE_POWER.bit_length() - 1):
            half = fn.floor(rest * 0.5)
            product = where(rest > half * 2, multiply(product, square), product)
            square, rest = multiply(square, square), half
        whole = (rest == 0) & (exponent == fn.floor(exponent))
        size = where(whole, where(exponent < 0, divide(1.0, product), product), size)
    parity = exponent - 2 * fn.floor(exponent * 0.5)
    either = where((abs(exponent) == math.inf) | (base == -math.inf), size, math.nan)
    of_negative = where(parity == 0, size, where(parity == 1, -size, either))
    return where(
        exponent == 0, 1.0, where(base == 1, 1.0, where(is_nan(exponent), exponent, where(base < 0, of_negative, size)))
    )


def _hypot(a: Item, b: Item) -> Item:
    return where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, fn.sqrt(a * a + b * b))


def _expm1(x: Item) -> Item:
    half = fn.tanh(0.5 * x)
    return where(abs(x) < 1, 2 * half / (1 - half), fn.exp(x) - 1)


def _log1p(x: Item) -> Item:
    """The factor undoes the rounding of 1 + x."""
    rounded = add(x, 1.0)
    kept = subtract(rounded, 1.0)
    return where((kept == 0) | (x == math.inf), x, fn.log(rounded) * (x / kept))


def _sinh(x: Item) -> Item:
    return 0.5 * (_expm1(x) - _expm1(-x))


def _arcsinh(size: Item) -> Item:
    return _log1p(size + size / (1 / size + fn.sqrt(1 + 1 / (size * size))))


def _other_leg(x: Item) -> Item:
    return fn.sqrt((1 - x) * (1 + x))


def _logaddexp(a: Item, b: Item) -> Item:
    return maximum(a, b) + _log1p(fn.exp(where(a == b, 0.0, -abs(subtract(a, b)))))


# These take truth values. The others take numbers.
LOGIC: dict[Any, Callable[..., Item]] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and], operator.and_),
    **dict.fromkeys([np.logical_or, np.bitwise_or], operator.or_),
    **dict.fromkeys([np.logical_xor, np.bitwise_xor], operator.xor),
    **dict.fromkeys([np.logical_not, np.invert], invert),
}
UFUNCS: dict[Any, Callable[..., Item]] = {
    **LOGIC,
    np.left_shift: lambda a, b: multiply(a, _power(2.0, b)),
    np.right_shift: lambda a, b: fn.floor(divide(a, _power(2.0, b))),
    np.add: add,
    np.subtract: subtract,
    np.multiply: multiply,
    np.divide: divide,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.reciprocal: lambda x: divide(1.0, x),
    np.remainder: _remainder,
    np.fmod: lambda a, b: _with_sign_of(_remainder(abs(a), abs(b)), a),
    np.floor_divide: _floor_divide,
    **dict.fromkeys([np.power, np.float_power], _power),
    np.square: lambda x: multiply(x, x),
    np.sqrt: fn.sqrt,
    np.cbrt: lambda x: _with_sign_of(_power(abs(x), 1 / 3), x),
    np.hypot: _hypot,
    **dict.fromkeys([np.absolute, np.fabs], abs),
    np.sign: fn.sign,
    np.copysign: lambda a, b: where(_is_negative(b), -abs(a), abs(a)),
    np.signbit: _is_negative,
    np.heaviside: lambda x, at_zero: where(x == 0, at_zero, maximum(fn.sign(x), 0.0)),
    np.floor: fn.floor,
    np.ceil: lambda x: -fn.floor(-x),
    np.trunc: trunc,
    np.rint: fn.rint,
    np.maximum: maximum,
    np.minimum: minimum,
    np.fmax: lambda a, b: where(is_nan(a), b, fn.maximum(a, b)),
    np.fmin: lambda a, b: where(is_nan(a), b, fn.minimum(a, b)),
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.isnan: is_nan,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: fn.is_finite,
    np.exp: fn.exp,
    np.exp2: lambda x: _power(2.0, x),
    np.expm1: _expm1,
    np.log: fn.log,
    np.log2: lambda x: _snapped(divide(fn.log(x), math.log(2))),
    np.log10: lambda x: _snapped(divide(fn.log(x), math.log(10))),
    np.log1p: _log1p,
    np.logaddexp: _logaddexp,
    np.sin: lambda x: fn.sincos(x)[0],
    np.cos: lambda x: fn.sincos(x)[1],
    np.tan: lambda x: divide(*fn.sincos(x)),
    np.arcsin: lambda x: fn.atan2(x, _other_leg(x)),
    np.arccos: lambda x: fn.atan2(_other_leg(x), x),
    np.arctan: lambda x: fn.atan2(x, 1.0),
    np.arctan2: _arctan2,
    np.sinh: _sinh,
    np.cosh: lambda x: 0.5 * (fn.exp(x) + fn.exp(-x)),
    np.tanh: fn.tanh,
    np.arcsinh: lambda x: _with_sign_of(_arcsinh(abs(x)), x),
    np.arccosh: lambda x: fn.log(x + fn.sqrt(x - 1) * fn.sqrt(x + 1)),
    np.arctanh: lambda x: 0.5 * (_log1p(x) - _log1p(-x)),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: multiply(x, math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: multiply(x, 180 / math.pi)),
}
# In float32 these are rounded just as NumPy rounds them. The others are computed more finely, and then rounded.
_ROUNDED_ONCE = {
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.square, np.sqrt, np.absolute, np.maximum),
    *(np.minimum, np.reciprocal, np.deg2rad, np.radians, np.rad2deg, np.degrees),
}
_CAN_OVERFLOW = {np.add, np.subtract, np.multiply, np.square, np.power, np.left_shift, np.negative, np.absolute}
_MOST_BITS, _MOST_COUNTED = 32, 40


def _bitwise(ufunc: Any, a: Item, b: Item = None) -> Item:
    if b is None:
        return subtract(-1.0, a)
    if not is_traced(a):
        a, b = b, a
    bits = int(b).bit_length() if ufunc is np.bitwise_and and not is_traced(b) and b >= 0 else _MOST_BITS
    if bits == _MOST_BITS:
        for side in a, b:
            heap().refuse_if((side < 0) | (side >= 2**bits), f"works on the bits of an integer outside 0 to 2**{bits}")
    total: Item = 0.0
    for bit in range(bits):
        (a, first), (b, second) = (((half := fn.floor(side * 0.5)), side > half * 2) for side in (a, b))
        total = total + select(_INTEGER, LOGIC[ufunc](first, second), 2.0**bit, 0.0)
    return total


def on_items(ufunc: Any, common: np.dtype[Any], result: np.dtype[Any], *items: Item) -> Item:
    """A ufunc of items of the dtype `common`, as an item of the dtype `result`."""
    if not any(map(is_traced, items)):
        return ufunc(*map(common.type, items)).astype(result).item()
    if result.kind in "iu":
        return _on_integers(ufunc, result, *items)
    if common == np.float32 and ufunc not in _ROUNDED_ONCE and result.kind == "f":
        items = tuple(cast(item, current_trace().program.real) for item in items)
    elif common == np.float32:
        items = tuple(cast(item, Type.SINGLE) for item in items)
    return converted(None, result, UFUNCS[ufunc](*items))


def _is_small(item: Item) -> bool:
    """Whether it is a constant or a count of a few truths, of which no episode is long enough to add too many."""
    pending, seen = [item], set()
    while pending:
        if is_traced(node := pending.pop()) and node.op != "const" and node.id not in seen:
            seen.add(node.id)
            if node.op not in ("select", "add", "sub", "neg", "cast") or len(seen) > _MOST_COUNTED:
                return False
            pending += node.args[node.op == "select" :]
        elif is_traced(node) and node.op == "const" and node is not item and abs(node.detail) > 2**20:
            return False
    return True


def _on_integers(ufunc: Any, dtype: np.dtype[Any], *items: Item) -> Item:
    for item in items:
        if not is_traced(item):
            check_exact(item)
    if ufunc in (np.floor_divide, np.remainder, np.fmod):
        heap().refuse_if(items[1] == 0, "divides an integer by zero")
    if ufunc in (np.power, np.left_shift, np.right_shift):
        heap().refuse_if(items[1] < 0, "takes a negative power of an integer")
    if ufunc is np.reciprocal:
        raise Refusal("takes the reciprocal of an integer. Convert it to a float first")
    items = tuple(cast(item, Type.DOUBLE) for item in items)
    item = _bitwise(ufunc, *items) if ufunc in LOGIC else UFUNCS[ufunc](*items)
    item = as_node(item, Type.DOUBLE) if is_traced(item) else int(item)
    if ufunc not in _CAN_OVERFLOW and ufunc is not np.invert:
        return item
    if ufunc in (np.multiply, np.square, np.power, np.left_shift) or (
        len(items) == 2 and not any(map(_is_small, items))
    ):
        check_exact(item)
    return wrapped(item, dtype)

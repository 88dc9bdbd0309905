"""What each of NumPy's ufuncs does to single traced values.

Unlike the tracer's own arithmetic, this folds no zero and fuses no product. So NaN and infinity spread as they do
in NumPy, and + - * / give its very bits, on which a comparison with a clock or a counter may depend.
"""

from __future__ import annotations

import contextvars
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ars.compiler import functions as fn
from ars.compiler.tracer import Scalar, TraceError, current_trace, fma, invert, is_traced, operation, where

MOST_OPERATIONS = 50_000
TOO_LONG = (
    f"takes the method past {MOST_OPERATIONS:,} operations, since every loop and array is written out. "
    "Use fewer substeps or smaller arrays"
)
_MOST_WHOLE_POWER = 64

# Where in the trace the user's method began. Outside one there is no limit.
first_operation: contextvars.ContextVar[float] = contextvars.ContextVar("first_operation", default=math.inf)


def check_length() -> None:
    if current_trace().count - first_operation.get() > MOST_OPERATIONS:
        raise TraceError(TOO_LONG)


def _arithmetic(op: str, on_constants: Any, neutral: float) -> Callable[[Scalar, Scalar], Scalar]:
    def function(a: Scalar, b: Scalar) -> Scalar:
        if not is_traced(b) and (b == neutral or not is_traced(a)):
            return a if is_traced(a) else float(on_constants(a, b))
        if op in ("add", "mul") and not is_traced(a):
            return function(b, a)
        check_length()
        return operation(op, current_trace().program.real, a, b)

    return function


add, subtract = _arithmetic("add", np.add, 0), _arithmetic("sub", np.subtract, 0)
multiply, divide = _arithmetic("mul", np.multiply, 1), _arithmetic("div", np.divide, 1)


def is_nan(x: Scalar) -> Scalar:
    return x != x


def maximum(a: Scalar, b: Scalar) -> Scalar:
    return where(is_nan(b), b, fn.maximum(a, b))


def minimum(a: Scalar, b: Scalar) -> Scalar:
    return where(is_nan(b), b, fn.minimum(a, b))


def trunc(x: Scalar) -> Scalar:
    return where(x < 0, -fn.floor(-x), fn.floor(x))


def _with_sign_of(magnitude: Scalar, x: Scalar) -> Scalar:
    return where(x < 0, -magnitude, magnitude)


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = fma(-fn.floor(divide(a, b)), b, a)
    # A quotient just short of a whole number may have been rounded up to it.
    return where(where(b < 0, rest > 0, rest < 0), rest + b, rest)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if not is_traced(exponent):
        if exponent == 0.5:
            return fn.sqrt(base)
        if abs(exponent) <= _MOST_WHOLE_POWER and exponent % 1 == 0:
            result: Scalar = 1.0
            for bit in f"{int(abs(exponent)):b}":
                result = multiply(multiply(result, result), base if bit == "1" else 1.0)
            return divide(1.0, result) if exponent < 0 else result
    size = fn.exp(multiply(exponent, fn.log(abs(base))))
    parity = exponent - 2 * fn.floor(exponent * 0.5)
    of_negative = where(parity == 0, size, where(parity == 1, -size, math.nan))
    return where((exponent == 0) | (base == 1), 1.0, where(base < 0, of_negative, size))


def _expm1(x: Scalar) -> Scalar:
    half = fn.tanh(0.5 * x)
    return where(abs(x) < 1, 2 * half / (1 - half), fn.exp(x) - 1)


def _log1p(x: Scalar) -> Scalar:
    """The factor undoes the rounding of 1 + x."""
    rounded = add(x, 1.0)
    kept = subtract(rounded, 1.0)
    return where((kept == 0) | (x == math.inf), x, fn.log(rounded) * (x / kept))


def _sinh(x: Scalar) -> Scalar:
    return 0.5 * (_expm1(x) - _expm1(-x))


def _arcsinh(size: Scalar) -> Scalar:
    return _log1p(size + size / (1 / size + fn.sqrt(1 + 1 / (size * size))))


def _other_leg(x: Scalar) -> Scalar:
    return fn.sqrt((1 - x) * (1 + x))


def _logaddexp(a: Scalar, b: Scalar) -> Scalar:
    return maximum(a, b) + _log1p(fn.exp(where(a == b, 0.0, -abs(subtract(a, b)))))


# These take truth values. The others take numbers.
LOGIC: dict[Any, Callable[..., Scalar]] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and], operator.and_),
    **dict.fromkeys([np.logical_or, np.bitwise_or], operator.or_),
    **dict.fromkeys([np.logical_xor, np.bitwise_xor], operator.xor),
    **dict.fromkeys([np.logical_not, np.invert], invert),
}
UFUNCS: dict[Any, Callable[..., Scalar]] = {
    **LOGIC,
    np.add: add,
    np.subtract: subtract,
    np.multiply: multiply,
    np.divide: divide,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.reciprocal: lambda x: divide(1.0, x),
    np.remainder: _remainder,
    np.fmod: lambda a, b: _with_sign_of(_remainder(abs(a), abs(b)), a),
    np.floor_divide: lambda a, b: where(b == 0, divide(a, b), fn.rint(divide(a - _remainder(a, b), b))),
    **dict.fromkeys([np.power, np.float_power], _power),
    np.square: lambda x: multiply(x, x),
    np.sqrt: fn.sqrt,
    np.cbrt: lambda x: _with_sign_of(_power(abs(x), 1 / 3), x),
    np.hypot: lambda a, b: fn.sqrt(a * a + b * b),
    **dict.fromkeys([np.absolute, np.fabs], abs),
    np.sign: fn.sign,
    np.copysign: lambda a, b: _with_sign_of(abs(a), b),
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
    np.exp2: lambda x: fn.exp(x * math.log(2)),
    np.expm1: _expm1,
    np.log: fn.log,
    np.log2: lambda x: divide(fn.log(x), math.log(2)),
    np.log10: lambda x: divide(fn.log(x), math.log(10)),
    np.log1p: _log1p,
    np.logaddexp: _logaddexp,
    np.sin: lambda x: fn.sincos(x)[0],
    np.cos: lambda x: fn.sincos(x)[1],
    np.tan: lambda x: divide(*fn.sincos(x)),
    np.arcsin: lambda x: fn.atan2(x, _other_leg(x)),
    np.arccos: lambda x: fn.atan2(_other_leg(x), x),
    np.arctan: lambda x: fn.atan2(x, 1.0),
    np.arctan2: fn.atan2,
    np.sinh: _sinh,
    np.cosh: lambda x: 0.5 * (fn.exp(x) + fn.exp(-x)),
    np.tanh: fn.tanh,
    np.arcsinh: lambda x: _with_sign_of(_arcsinh(abs(x)), x),
    np.arccosh: lambda x: fn.log(x + fn.sqrt(x - 1) * fn.sqrt(x + 1)),
    np.arctanh: lambda x: 0.5 * (_log1p(x) - _log1p(-x)),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: multiply(x, math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: multiply(x, 180 / math.pi)),
}

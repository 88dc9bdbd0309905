"""Elementary functions, built from operations that every CPU rounds alike. Constants pass through as constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from ars.compiler.ir import Type
from ars.compiler.tracer import Mask, Scalar, cast, fma, is_traced, number_type, operation, where

# What float64 leaves out of these constants.
_HALF_PI_REST = 6.123233995736766e-17
_LN2_REST = 2.3190468138462996e-17

_Number = TypeVar("_Number", int, float)


def _primitive(op: str, on_constant: Callable[[float], float]) -> Callable[[Scalar], Scalar]:
    def function(x: Scalar) -> Scalar:
        return operation(op, number_type(x, 1.0), x) if is_traced(x) else _constant(on_constant, x)

    return function


def _constant(function: Callable[..., float], *values: float) -> float:
    try:
        return float(function(*values))
    except ValueError:
        return math.nan


sqrt = _primitive("sqrt", math.sqrt)
floor = _primitive("floor", np.floor)
rint = _primitive("rint", np.rint)


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """A NaN in `a` comes through, and one in `b` is ignored. That is one instruction on x86."""
    return where(b < a, b, a)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    """A NaN in `a` comes through, and one in `b` is ignored."""
    return where(a < b, b, a)


def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return minimum(maximum(x, low), high)


def sign(x: Scalar) -> Scalar:
    return where(x > 0, 1.0, where(x < 0, -1.0, x))


def is_finite(x: Scalar) -> Mask:
    return abs(x) < math.inf


def to_single(x: Scalar) -> Scalar:
    """Rounded to float32, in the type that it had."""
    return cast(cast(x, Type.SINGLE), x.type) if is_traced(x) else float(np.float32(x))


def sincos(x: Scalar) -> tuple[Scalar, Scalar]:
    if not is_traced(x):
        return _constant(math.sin, x), _constant(math.cos, x)
    quarters = rint(x * (2 / math.pi))
    rest = _reduced(x, quarters, math.pi / 2, _HALF_PI_REST)
    square, terms = rest * rest, _by_precision(x, 4, 8)
    odd_series = _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, terms + 1)])
    sine = fma(rest * square, odd_series, rest)
    cosine = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(terms + 1)])
    quadrant = fma(floor(quarters * 0.25), -4.0, quarters)
    swapped = abs(quadrant - 2) == 1
    sine, cosine = where(swapped, cosine, sine), where(swapped, sine, cosine)
    return where(quadrant > 1.5, -sine, sine), where(abs(quadrant - 1.5) < 1, -cosine, cosine)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    """A zero counts as positive, whatever its sign."""
    if not (is_traced(y) or is_traced(x)):
        return math.atan2(y + 0.0, x + 0.0)
    steep = abs(x) < abs(y)
    small, large = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    # Past an eighth of a half turn, measure from the diagonal, so that the series converges fast.
    diagonal = small > math.tan(math.pi / 8) * large
    divisor = where(diagonal, small + large, large)
    tangent = where(diagonal, small - large, small) / where(divisor == 0, 1.0, divisor)
    series = [(-1) ** n / (2 * n + 1) for n in range(_by_precision(tangent, 9, 20))]
    angle = tangent * _polynomial(tangent * tangent, series) + where(diagonal, math.pi / 4, 0.0)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)


def exp(x: Scalar) -> Scalar:
    if not is_traced(x):
        return math.inf if x > 709.8 else math.exp(x)
    reach = _by_precision(x, 105.0, 750.0)
    doublings, growth = _split_exp(clip(x, -reach, reach))
    half = floor(doublings * 0.5)  # In two steps, so that overflow and underflow round as they should.
    return (growth + 1.0) * _power_of_two(half) * _power_of_two(doublings - half)


def tanh(x: Scalar) -> Scalar:
    if not is_traced(x):
        return math.tanh(x)
    reach = _by_precision(x, 9.5, 19.5)
    doublings, growth = _split_exp(2.0 * clip(x, -reach, reach))
    scale = _power_of_two(doublings)
    less_one = fma(growth, scale, scale - 1.0)
    return less_one / (less_one + 2.0)


def log(x: Scalar) -> Scalar:
    if not is_traced(x):
        return -math.inf if x == 0 else _constant(math.log, x)
    x = cast(x, kind := number_type(x, 1.0))
    # Either end of the range is first brought towards the middle, where exponents are plain.
    shift = where(x < 1.0, -60.0, 60.0)
    scaled = x * _power_of_two(cast(-shift, kind))
    exponent = operation("exponent", kind, scaled * math.sqrt(2))
    fraction = scaled * _power_of_two(-exponent)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    series = ratio * _polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(_by_precision(x, 5, 11))])
    result = fma(exponent + shift, math.log(2), series)
    return where(x > 0, where(is_finite(x), result, x), where(x == 0, -math.inf, math.nan))


def _split_exp(x: Scalar) -> tuple[Scalar, Scalar]:
    """k and g such that exp(x) = 2**k * (1 + g)."""
    doublings = rint(x * (1 / math.log(2)))
    rest = _reduced(x, doublings, math.log(2), _LN2_REST)
    return doublings, rest * _polynomial(rest, [1 / math.factorial(n) for n in range(1, _by_precision(x, 8, 14))])


def _power_of_two(exponent: Scalar) -> Scalar:
    return operation("pow2", number_type(exponent, 1.0), exponent)


def _reduced(x: Scalar, count: Scalar, period: float, period_rest: float) -> Scalar:
    """x - count * period, with the period in two parts so that its rounding does not grow with the count."""
    head = _by_precision(x, float(np.float32(period)), period)
    return fma(count, -(period - head + period_rest), fma(count, -head, x))


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """By Horner's rule. The constant term comes first."""
    result: Scalar = 0.0
    for coefficient in reversed(coefficients):
        result = fma(result, x, coefficient)
    return result


def _by_precision(x: Scalar, single: _Number, double: _Number) -> _Number:
    return single if number_type(x, 1.0) is Type.SINGLE else double

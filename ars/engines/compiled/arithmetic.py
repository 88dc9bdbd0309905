"""Scalar arithmetic for compiled code, with NumPy's treatment of NaN and of float32."""

import math
from typing import Any

import numpy as np

from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer


def keeps_float32(factor: Any = 1.0) -> bool:
    """Whether `factor` times a float32 scalar is float32. For a Python float, it is from NumPy 2 on."""
    return isinstance(factor * np.float32(1), np.float32)


@inlined
def single(value: float) -> float:
    """The nearest float32. Rounding each sum or product like this equals working in float32."""
    return np.float64(np.float32(value))


@inlined
def single_if(rounds: bool, value: float) -> float:
    return single(value) if rounds else value


@inlined
def single_sum(values: Pointer, count: int) -> float:
    """NumPy's sum of up to 128 float32 values: eight lanes joined as a tree, then the rest. It writes over them."""
    total, in_lanes = 0.0, count - count % 8
    if in_lanes:
        for index in range(8, in_lanes):
            values[index % 8] = single(values[index % 8] + values[index])
        for gap in (1, 2, 4):
            for lane in range(0, 8, 2 * gap):
                values[lane] = single(values[lane] + values[lane + gap])
        total = values[0]
    for index in range(in_lanes, count):
        total = single(total + values[index])
    return total


@inlined
def exact_norm(values: Pointer, count: int) -> float:
    """Python's `hypot`, for values whose squares stay in range. Both work in twice the precision and round once."""
    total = lost = 0.0
    for index in range(count):
        square, error = _exact_square(values[index])
        larger, smaller = max(total, square), min(total, square)
        total = larger + smaller
        lost += (larger - total) + smaller + error
    root = math.sqrt(total)
    square, error = _exact_square(root)
    return root + ((total - square) + (lost - error)) / (2 * root) if root > 0 else root


@inlined
def _exact_square(value: float) -> tuple[float, float]:
    """The rounded square and what the rounding lost (Dekker 1971)."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    low, square = value - high, value * value
    return square, (high * high - square) + 2 * high * low + low * low


@inlined
def clip(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@inlined
def tanh(value: float) -> float:
    """Within a few units of the last place. Unlike the C library's, a loop over it vectorises."""
    # tanh(x) = g / (g + 2), where g = exp(2x) - 1. A short series gives g for x / 256, and each
    # g(g + 2) doubles its argument. Past 20, tanh rounds to 1.
    y = clip(abs(value), 0.0, 20.0) / 128
    growth = y + y * y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040))))))
    for _ in range(8):
        growth *= growth + 2.0
    return math.copysign(growth / (growth + 2.0), value)

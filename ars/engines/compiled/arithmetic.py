"""Scalar arithmetic for compiled code, with NumPy's treatment of NaN and of float32."""

import math
from typing import Any

import numpy as np

from ars.engines.compiled.cache import inlined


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

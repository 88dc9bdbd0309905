"""A policy's numbers in float32, for the formats that compute in it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats


def singles(values: Any) -> Array:
    largest = float(np.finfo(np.float32).max)
    return np.asarray(np.clip(values, -largest, largest), np.float32)


def in_two_parts(mean: Floats) -> tuple[Array, Array]:
    """Rounding a large mean to float32 could swamp a small deviation from it, so the remainder is kept too."""
    coarse = singles(mean)
    return coarse, singles(mean - coarse)


def inner_bounds(low: Floats, high: Floats) -> tuple[Array, Array]:
    """So that a float32 action never lies outside bounds that are more exact."""
    return -_rounded_down(-low), _rounded_down(high)


def _rounded_down(bound: Floats) -> Array:
    nearest = singles(bound)
    return np.where(nearest > bound, np.nextafter(nearest, np.float32(-np.inf)), nearest)

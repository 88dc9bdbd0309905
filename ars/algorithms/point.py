"""What a search moves when there is no policy: a vector of numbers, which may have bounds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.limits import MAX_PARAMETERS

_OPEN = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Point:
    params: Floats
    shape: tuple[int, ...]  # As the user has it.
    bounds: tuple[Floats, Floats] | None = None  # Flat, as the parameters are.

    def clipped(self, rows: Floats) -> Floats:
        return rows if self.bounds is None else rows.clip(*self.bounds)

    def shown(self, rows: Floats) -> Floats:
        """Candidates as the user gets them: within the bounds, and each in the shape of x0."""
        return self.clipped(rows).reshape(len(rows), *self.shape)


def read_point(x0: ArrayLike, bounds: Any) -> Point:
    start = real_array(x0)
    if start is None or not 0 < start.size <= MAX_PARAMETERS or not np.isfinite(start).all():
        raise InputError(f"x0 must be an array of 1 to {MAX_PARAMETERS:,} finite real numbers, not {x0!r:.80}.")
    return Point(start.ravel(), start.shape, None if bounds is None else _read_bounds(bounds, start))


def real_array(value: Any) -> Floats | None:
    """A copy as floats, or None for anything but real numbers."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    return array.astype(float) if array.dtype.kind in "biuf" else None


def _read_bounds(bounds: Any, start: Floats) -> tuple[Floats, Floats]:
    try:
        sides = [real_array(open_ if side is None else side) for side, open_ in zip(bounds, _OPEN, strict=True)]
        low, high = (np.broadcast_to(np.nan if side is None else side, start.shape).ravel() for side in sides)
    except (TypeError, ValueError):
        low = high = np.array([np.nan])
    if not (low <= high).all():
        raise InputError(
            f"bounds must be (low, high) with low at most high, each a number, None or an array of x0's shape "
            f"{start.shape}, not {bounds!r:.80}."
        )
    for index in np.flatnonzero((start.ravel() < low) | (start.ravel() > high)):
        raise InputError(
            f"x0 is outside the bounds: its element {index} is {start.flat[index]:g}, and must be from "
            f"{low[index]:g} to {high[index]:g}. Start inside them."
        )
    return low, high

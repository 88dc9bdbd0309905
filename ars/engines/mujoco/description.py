"""The terms in which a MuJoCo task is described. Every array is a contiguous view of the live `MjData`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nextafter

from ars.arrays import Floats

Range = tuple[float, float]

UNBOUNDED = (-inf, inf)
FINITE = (-sys.float_info.max, sys.float_info.max)

IDENTITY, SINE, COSINE = range(3)


def exclusive(bounds: Range) -> Range:
    """The closed range of the floats that lie strictly between the bounds."""
    return nextafter(bounds[0], inf), nextafter(bounds[1], -inf)


@dataclass(frozen=True)
class Observed:
    """A part of the observation: `function(clip(values))`."""

    values: Floats
    clip: Range = UNBOUNDED
    function: int = IDENTITY


@dataclass(frozen=True)
class Within:
    """A condition of health: every value lies in the closed range."""

    values: Floats
    bounds: Range


@dataclass(frozen=True)
class Penalty:
    """A cost of `weight * sum((clip(values) - target) ** 2)`, kept within `limits`."""

    values: Floats
    weight: float
    target: float = 0.0
    clip: Range = UNBOUNDED
    limits: Range = UNBOUNDED


@dataclass(frozen=True)
class Progress:
    """A reward of `weight` times the speed along x of the centre of mass of some points."""

    points: Floats  # One a row, x first.
    weight: float
    masses: Sequence[float] = (1.0,)


@dataclass(frozen=True)
class Alive:
    conditions: Sequence[Within] = ()
    bonus: float = 0.0
    terminates: bool = True  # When a condition fails.
    always_paid: bool = False  # Even for a step that fails a condition.


@dataclass(frozen=True)
class Description:
    observation: Sequence[Observed]
    reset_noise: float  # Uniform on the positions, and on the velocities unless...
    normal_velocities: bool = False  # ...they get normal noise of this scale.
    progress: Progress | None = None
    alive: Alive = Alive()
    action_cost: float = 0.0  # The weight of the squared float32 action.
    penalties: Sequence[Penalty] = ()

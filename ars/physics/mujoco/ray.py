"""Where a ray meets a geom or a site, as `mju_rayGeom`."""

from __future__ import annotations

import math
from functools import reduce

from ars.compiler.functions import maximum, minimum, sqrt
from ars.compiler.tracer import Scalar, where
from ars.physics.vectors import IDENTITY, Vector, vector

SHAPES = ("plane", "sphere", "capsule", "ellipsoid", "cylinder", "box")
_PARALLEL = 1e-15

Span = tuple[Scalar, Scalar]  # Where a line enters a convex set and where it leaves. It misses if that is earlier.


def ray_distance(shape: str, size: Vector, start: Vector, direction: Vector) -> Scalar:
    """To the surface, in the shape's own frame. It is infinite for a miss."""
    if shape == "plane":  # Only from above, and within the part that is drawn.
        distance = start[2] / maximum(-direction[2], _PARALLEL)
        hits = (direction[2] < -_PARALLEL) & (distance >= 0)
        for at, reach in zip(start[:2] + direction[:2] * distance, size, strict=False):
            hits &= (reach <= 0) | (abs(at) <= reach)
        return where(hits, distance, math.inf)
    enters, leaves = _span(shape, size, start, direction)
    return where((enters <= leaves) & (leaves >= 0), where(enters >= 0, enters, leaves), math.inf)


def _span(shape: str, size: Vector, start: Vector, direction: Vector) -> Span:
    if shape == "box":
        return _common([_slab(*own) for own in zip(size, start, direction, strict=True)])
    if shape in ("sphere", "ellipsoid"):
        scales = vector(*(1.0 / radius for radius in (size if shape == "ellipsoid" else size[[0, 0, 0]])))
        return _ball(start * scales, direction * scales)
    scale = 1.0 / size[0]
    middle = _common([_ball(start[:2] * scale, direction[:2] * scale), _slab(size[1], start[2], direction[2])])
    if shape == "cylinder":
        return middle
    ends = [_ball((start - IDENTITY[2] * (size[1] * side)) * scale, direction * scale) for side in (1, -1)]
    met = [(where(a <= b, a, math.inf), where(a <= b, b, -math.inf)) for a, b in (middle, *ends)]
    return reduce(minimum, [a for a, _ in met]), reduce(maximum, [b for _, b in met])


def _common(spans: list[Span]) -> Span:
    return reduce(maximum, [a for a, _ in spans]), reduce(minimum, [b for _, b in spans])


def _slab(half_width: Scalar, start: Scalar, direction: Scalar) -> Span:
    inverse = 1.0 / maximum(abs(direction), _PARALLEL)
    ahead = where(direction < 0, start, -start)
    return (ahead - half_width) * inverse, (ahead + half_width) * inverse


def _ball(start: Vector, direction: Vector) -> Span:
    """Of unit radius, in any number of dimensions."""
    inverse = 1.0 / maximum(direction @ direction, _PARALLEL)
    middle = -(start @ direction) * inverse
    nearest = start + direction * middle
    room = 1.0 - nearest @ nearest
    half = where(room < 0, -1.0, sqrt(maximum(room, 0.0) * inverse))
    return middle - half, middle + half

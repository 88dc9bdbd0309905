"""The shortest path between two points past a sphere or an endless cylinder, as `mju_wrap`, in the geom's frame."""

from __future__ import annotations

import math
from typing import NamedTuple

from ars.compiler.control import repeat, when
from ars.compiler.functions import atan2, maximum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import variables
from ars.compiler.tracer import Mask, Scalar, current_trace, invert, is_traced, where
from ars.physics.vectors import IDENTITY, TINY, Vector, choose, cross, join, normalized, vector

_MOST_TURNS = 30
_TOLERANCES = {Type.SINGLE: 1e-5, Type.DOUBLE: 1e-11}


class Path(NamedTuple):
    length: Scalar
    leaving: Vector  # Its direction at the start...
    arriving: Vector  # ...and at the end.


def straight(start: Vector, end: Vector) -> Path:
    between = end - start
    length = sqrt(maximum(between @ between, TINY))
    direction = between * (1.0 / length)
    return Path(length, direction, direction)


def wrap(shape: str, radius: Scalar, start: Vector, end: Vector, side: Vector | None) -> Path:
    """It passes the geom the way that a path by the side site does. If that is inside, it goes through the geom."""
    inside = side is not None and side @ side < radius * radius
    if shape == "cylinder":
        flat = _in_plane(radius, start[:2], end[:2], None if side is None else side[:2], inside)
        rise = end[2] - start[2]  # Unrolled, the path is a straight line.
        length = sqrt(flat.length * flat.length + rise * rise)
        level, slope = flat.length * (1.0 / length), rise * (1.0 / length)
        return Path(length, join(flat.leaving * level, [slope]), join(flat.arriving * level, [slope]))
    x = normalized(start)
    normal = cross(x, end)
    any_normal = cross(x, choose(abs(x[0]) < 0.5, IDENTITY[0], IDENTITY[1]))
    y = normalized(cross(choose(normal @ normal > TINY, normal, any_normal), x))
    towards = None if side is None else vector(side @ x, side @ y)
    flat = _in_plane(radius, vector(start @ x, 0.0), vector(end @ x, end @ y), towards, inside)
    return Path(flat.length, *(x * way[0] + y * way[1] for way in (flat.leaving, flat.arriving)))


def _in_plane(radius: Scalar, start: Vector, end: Vector, side: Vector | None, inside: Mask) -> Path:
    if not is_traced(inside):
        return _through(radius, start, end, True) if inside else _around(radius, start, end, side)
    result = variables(_flat(_around(radius, start, end, side)))
    with when(inside):
        result.write(_flat(_through(radius, start, end, inside)), only=inside)
    return Path(result[0], result.read(1, 2), result.read(3, 2))


def _around(radius: Scalar, start: Vector, end: Vector, side: Vector | None) -> Path:
    square = radius * radius
    outside = (start @ start >= square) & (end @ end >= square)
    first, last = (sqrt(maximum(point @ point - square, 0.0)) for point in (start, end))  # The tangents' lengths.
    leftwards = _cross(start, end) > 0
    long_way: Mask = False
    if side is not None:
        before, after = _cross(start, side) > 0, _cross(side, end) > 0
        long_way = (before ^ leftwards) & (after ^ leftwards)
        leftwards = leftwards ^ long_way
    touches = outside & (long_way | (start @ end < square - first * last))
    turn = where(leftwards, radius, -radius)
    leaving = (_left_of(start) * turn - start * first) * (1.0 / maximum(start @ start, TINY))
    arriving = (_left_of(end) * turn + end * last) * (1.0 / maximum(end @ end, TINY))
    arc = atan2(_cross(leaving, arriving) * where(leftwards, 1.0, -1.0), leaving @ arriving)
    arc = where(long_way & (arc < 0), arc + 2 * math.pi, abs(arc))
    return _either(touches, Path(first + last + radius * arc, leaving, arriving), straight(start, end))


def _through(radius: Scalar, start: Vector, end: Vector, lanes: Mask) -> Path:
    """If the straight line misses the circle, the path is reflected off it.

    The ray from the centre through that point halves the path's angle, so it divides the straight line in the ratio
    of the two legs. Newton's method finds that share, within a shrinking bracket.
    """
    between, sweep = end - start, _cross(start, end)
    along = -(start @ between) / maximum(between @ between, TINY)
    nearest = start + between * where(along < 0, 0.0, where(along > 1, 1.0, along))
    touches = lanes & (nearest @ nearest > radius * radius)
    tolerance = _TOLERANCES[current_trace().program.real]

    def legs(share: Scalar) -> tuple[Vector, Path, Path]:
        point = normalized(start + between * share) * radius
        return point, straight(start, point), straight(point, end)

    heights = [sqrt(point @ point) - radius for point in (start, end)]
    state, searching = variables([heights[0] / sum(heights), 0.0, 1.0]), variables([touches], Type.MASK)
    for _ in repeat(_MOST_TURNS, lambda: searching[0]):
        share, low, high = state.read()
        (point, first, last), crossing = legs(share), start + between * share
        excess = share * last.length - (1.0 - share) * first.length
        bend = _cross(point, first.leaving) * (1.0 - share) + _cross(point, last.leaving) * share
        change = excess / (first.length + last.length - bend * sweep / (crossing @ crossing))
        low, high = where(excess < 0, share, low), where(excess < 0, high, share)
        better = where((low <= share - change) & (share - change <= high), share - change, 0.5 * (low + high))
        state.write([better, low, high], only=searching[0])
        searching[0] &= invert(abs(change) < tolerance)
    _, first, last = legs(state[0])
    return _either(touches, Path(first.length + last.length, first.leaving, last.leaving), straight(start, end))


def _either(condition: Mask, a: Path, b: Path) -> Path:
    chosen = choose(condition, _flat(a), _flat(b))
    return Path(chosen[0], chosen[1:3], chosen[3:])


def _flat(path: Path) -> Vector:
    return join([path.length], path.leaving, path.arriving)


def _cross(a: Vector, b: Vector) -> Scalar:
    return a[0] * b[1] - a[1] * b[0]


def _left_of(v: Vector) -> Vector:
    return vector(-v[1], v[0])

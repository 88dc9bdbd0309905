"""Spheres and capsules on each other, and a sphere on a cylinder.

A collision function leaves its contacts with `found`, and returns a distance that the geoms are at least apart.
"""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.control import when
from ars.compiler.functions import clip, maximum, sqrt
from ars.compiler.memory import variables
from ars.compiler.tracer import Mask, Scalar, is_zero, where
from ars.physics.capsules import nearest_points
from ars.physics.kinematics import Frame
from ars.physics.mujoco.collision.bounds import Capsule
from ars.physics.mujoco.collision.types import Found
from ars.physics.vectors import IDENTITY, TINY, Vector, choose, cross, join, norm, normalized, vector

_PARALLEL = 1e-8  # The square of the sine, below which capsules touch at two points.


class Placed(NamedTuple):
    """A geom where it is now."""

    frame: Frame
    size: Vector
    capsule: Capsule  # Around it.


def sign(x: Scalar) -> Scalar:
    return where(x < 0, -1.0, 1.0)


def capsule_capsule(geom1: Placed, geom2: Placed, margin: Scalar, found: Found) -> Scalar:
    """A sphere is a capsule with no axis."""
    one, other = geom1.capsule, geom2.capsule
    across = cross(one.axis, other.axis)

    def touch(number: int, core: Vector, other_core: Vector, only: Mask = True) -> None:
        between = other_core - core
        length = norm(between)
        dist = length - (one.radius + other.radius)
        # Axes that cross leave only their common normal.
        normal = normalized(choose(length > 1e-15, between, choose(across @ across > TINY, across, IDENTITY[0])))
        found(number, dist, core + normal * (one.radius + 0.5 * dist), normal, only)

    def from_end(end: float) -> tuple[Vector, Vector]:
        along = other.axis @ (one.centre + one.axis * (end * one.half_length) - other.centre)
        on_other = other.centre + other.axis * clip(along, -other.half_length, other.half_length)
        along = clip(one.axis @ (on_other - one.centre), -one.half_length, one.half_length)
        return one.centre + one.axis * along, on_other

    cores = nearest_points(one.segment, other.segment)
    if is_zero(lengths := one.half_length * other.half_length):
        touch(0, *cores)
    else:
        parallel = (across @ across <= _PARALLEL) & (lengths > 0)
        first = variables(join(*cores))
        with when(parallel):
            first.write(join(*from_end(-1.0)), only=parallel)
        touch(0, first.read(0, 3), first.read(3, 3))
        with when(parallel):
            touch(1, *from_end(1.0), only=parallel)
    return 0.0


def sphere_cylinder(sphere: Placed, cylinder: Placed, margin: Scalar, found: Found) -> Scalar:
    centre, (middle, axis, half_length, radius) = sphere.capsule.centre, cylinder.capsule
    along = axis @ (centre - middle)
    radial = centre - middle - axis * along
    length = sqrt(maximum(radial @ radial, TINY))
    depth, (side, cap) = outwards(vector(length - radius, abs(along) - half_length))
    normal = radial * -(side / length) - axis * (cap * sign(along))
    dist = depth - sphere.size[0]
    found(0, dist, centre + normal * (sphere.size[0] + 0.5 * dist), normal)
    return dist


def outwards(beyond: Vector) -> tuple[Scalar, Vector]:
    """A point's signed distance from a solid and its way out, given how far beyond each perpendicular face it is."""
    outside = vector(*(maximum(item, 0.0) for item in beyond))
    length = sqrt(outside @ outside)
    nearest, way = largest(beyond)
    return where(nearest > 1e-15, length, nearest), choose(nearest > 1e-15, outside * (1.0 / length), way)


def largest(items: Vector) -> tuple[Scalar, Vector]:
    """The first of the largest, and a vector that is 1 there and 0 elsewhere."""
    best = items[0]
    marks: list[Scalar] = [1.0]
    for item in items[1:]:
        marks = [*(where(item > best, 0.0, mark) for mark in marks), where(item > best, 1.0, 0.0)]
        best = maximum(best, item)
    return best, vector(*marks)

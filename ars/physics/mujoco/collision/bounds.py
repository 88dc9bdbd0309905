"""Simple solids around geoms. The gap between two is never more than the distance between the geoms."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from ars.common.arrays import Floats
from ars.compiler.functions import maximum, sqrt
from ars.compiler.tracer import Scalar
from ars.physics.capsules import Segment, nearest_points
from ars.physics.kinematics import Frame
from ars.physics.mujoco.collision.hulls import hull_points
from ars.physics.mujoco.collision.types import Geom, GeomType
from ars.physics.vectors import IDENTITY, ZERO, Vector, constant, norm, normalized

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class Capsule(NamedTuple):
    centre: Vector
    axis: Vector
    half_length: Scalar
    radius: Scalar

    @staticmethod
    def of(numbers: Vector) -> Capsule:
        return Capsule(numbers[:3], numbers[3:6], numbers[6], numbers[7])

    def numbers(self) -> list[Scalar]:
        return [*self.centre, *self.axis, self.half_length, self.radius]

    def carried(self, frame: Frame) -> Capsule:
        return self._replace(centre=frame.point(self.centre), axis=frame.rotation @ self.axis)

    @property
    def segment(self) -> Segment:
        return Segment(self.centre, self.axis, self.half_length)

    @property
    def reach(self) -> float:
        """How far from the frame's origin it goes."""
        ends = [self.centre + self.axis * (end * self.half_length) for end in (1, -1)]
        return float(np.linalg.norm(np.array(ends, float), axis=1).max() + self.radius)


class Solid(NamedTuple):
    """The sum of a box, an ellipsoid and a ball, in a geom's frame. Each primitive is exactly one of these."""

    centre: Vector
    box: Vector
    ellipsoid: Vector
    radius: Scalar

    @staticmethod
    def of(numbers: Vector) -> Solid:
        return Solid(numbers[:3], numbers[3:6], numbers[6:9], numbers[9])

    def numbers(self) -> list[Scalar]:
        return [*self.centre, *self.box, *self.ellipsoid, self.radius]

    def extent(self, direction: Vector) -> Scalar:
        """From its centre, along a unit vector."""
        stretched = direction * self.ellipsoid
        return abs(direction) @ self.box + sqrt(stretched @ stretched) + self.radius


def solid_around(geom: Geom) -> Solid:
    size, solid = geom.size, Solid(ZERO, ZERO, ZERO, 0.0)
    match geom.type:
        case GeomType.SPHERE:
            return solid._replace(radius=size[0])
        case GeomType.CAPSULE:
            return solid._replace(box=IDENTITY[2] * size[1], radius=size[0])
        case GeomType.ELLIPSOID:
            return solid._replace(ellipsoid=size)
        case GeomType.CYLINDER:
            return solid._replace(box=IDENTITY[2] * size[1], ellipsoid=(1 - IDENTITY[2]) * size[0])
        case GeomType.BOX:
            return solid._replace(box=size)
    points = _balls(geom)[0]
    low, high = points.min(axis=0), points.max(axis=0)
    return solid._replace(centre=constant((low + high) / 2), box=constant((high - low) / 2))


def capsule_around(geoms: Iterable[Geom]) -> Capsule:
    """In the frame of their body. A lone sphere or capsule is its own."""
    first, *others = geoms = list(geoms)
    if not others and first.type is GeomType.SPHERE:
        return Capsule(first.pos, ZERO, 0.0, first.size[0])
    if not others and first.type in (GeomType.CAPSULE, GeomType.CYLINDER):
        return Capsule(first.pos, first.mat[:, 2], first.size[1], first.size[0])
    balls = [_balls(geom) for geom in geoms]
    points = np.vstack([own @ g.mat.T + g.pos for g, (own, _) in zip(geoms, balls, strict=True)]).astype(float)
    radii = np.concatenate([[radius] * len(own) for own, radius in balls])
    axes = np.linalg.eigh(np.cov(points.T))[1]  # The last is the one along which they spread most.
    points = points @ axes
    middle = ((points - radii[:, None]).min(axis=0) + (points + radii[:, None]).max(axis=0)) / 2
    across, along = np.linalg.norm((points - middle)[:, :2], axis=1), np.abs(points - middle)[:, 2]
    radius = (across + radii).max()
    half_length = max(0.0, (along - np.sqrt(np.maximum((radius - radii) ** 2 - across**2, 0))).max())
    return Capsule(constant(axes @ middle), constant(axes[:, 2]), float(half_length), float(radius))


def capsule_gap(one: Capsule, other: Capsule) -> Scalar:
    return norm(between_axes(one, other)) - (one.radius + other.radius)


def solid_gap(solids: list[Solid], frames: list[Frame], capsules: list[Capsule]) -> Scalar:
    """The widest along each one's axes, and along the line that joins their capsules."""
    (one, other), (first, second) = solids, frames
    turn = first.rotation.T @ second.rotation
    apart = first.local(second.position) + turn @ other.centre - one.centre
    joining = normalized(first.rotation.T @ between_axes(*capsules))
    ways = [*zip(IDENTITY, turn, strict=True), *zip(turn.T, IDENTITY, strict=True), (joining, joining @ turn)]
    return reduce(maximum, [abs(own @ apart) - one.extent(own) - other.extent(its) for own, its in ways])


def between_axes(one: Capsule, other: Capsule) -> Vector:
    core, other_core = nearest_points(one.segment, other.segment)
    return other_core - core


def _balls(geom: Geom) -> tuple[Floats, float]:
    """The centres and the radius of balls whose convex hull holds it, in its own frame."""
    size, ends = geom.size.astype(float), np.array([[1.0], [-1.0]])
    match geom.type:
        case GeomType.SPHERE | GeomType.CAPSULE | GeomType.CYLINDER:
            return ends * [0, 0, size[1] * (geom.type is not GeomType.SPHERE)], size[0]
        case GeomType.ELLIPSOID:
            return ends * np.eye(3)[size.argmax()] * (size.max() - np.median(size)), float(np.median(size))
        case GeomType.BOX:
            return _CORNERS * size, 0.0
        case GeomType.HFIELD:
            x, y, top, base = geom.model.hfield_size[geom.model.geom_dataid[geom.id]]
            return _CORNERS * [x, y, (top + base) / 2] + [0, 0, (top - base) / 2], 0.0
    return hull_points(geom.model, geom.model.geom_dataid[geom.id]), 0.0

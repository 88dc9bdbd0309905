"""The points at which each shape can touch a plane, in the shape's own frame."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import maximum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import table, variables
from ars.compiler.tracer import Scalar, invert, real, where
from ars.physics.mujoco.collision.types import Geom, GeomType, Hull
from ars.physics.vectors import IDENTITY, TINY, ZERO, Vector, choose, normalized, vector, zeros


class Tip(NamedTuple):
    point: Vector  # The contact is the geom's radius below it.
    counts: Scalar = True


def tips(geom: Geom, up: Vector, height: Scalar) -> Iterator[Tip]:
    """`up` is the plane's normal, and the geom's centre is `height` above where contact starts.

    It may be a branch of the program, which is skipped if the geom is clear of the plane.
    """
    if geom.type is GeomType.SPHERE:
        yield Tip(ZERO)
    elif geom.type is GeomType.CAPSULE:
        yield from (Tip(IDENTITY[2] * (end * geom.half_length)) for end in (1, -1))
    else:
        with when(height < abs(up) @ geom.extent):
            if geom.hull is not None:
                yield from _mesh(geom.hull, up, height)
            else:
                yield from {GeomType.BOX: _box, GeomType.CYLINDER: _cylinder, GeomType.ELLIPSOID: _ellipsoid}[
                    geom.type
                ](geom.extent, up)


def _ellipsoid(radii: Vector, up: Vector) -> list[Tip]:
    return [Tip(-radii * normalized(radii * up))]


def _box(half_sides: Vector, up: Vector) -> list[Tip]:
    """The lower end of each diagonal."""
    corners = [half_sides * [x, y, 1] for x in (1, -1) for y in (1, -1)]
    return [Tip(choose(up @ corner > 0, -corner, corner)) for corner in corners]


def _cylinder(extent: Vector, up: Vector) -> list[Tip]:
    """The lowest point of each rim, and two more that make an even triangle on the lower one."""
    (radius, _, half_length), tilt = extent, up[:2] @ up[:2]
    x, y = choose(tilt >= TINY, up[:2] * (-radius / sqrt(maximum(tilt, TINY))), vector(radius, 0.0))
    z, sine = where(up[2] > 0, -half_length, half_length), math.sqrt(0.75)
    others = [vector(side * y - 0.5 * x, -side * x - 0.5 * y, z) for side in (sine, -sine)]
    return [Tip(point) for point in (vector(x, y, z), vector(x, y, -z), *others)]


def _mesh(hull: Hull, up: Vector, height: Scalar) -> Iterator[Tip]:
    """The lowest vertex, and those that go with it on the one of its faces that looks down most."""
    vertices, first_faces = table(hull.vertices), table(hull.first_faces, Type.INDEX)
    faces, lowest = table(np.hstack([hull.normals, hull.corners])), variables([math.inf, -1.0])
    for vertex in repeat(len(hull.vertices)):
        level = up @ vertices.read(vertex * 3, 3)
        lowest.write([level, real(vertex)], only=level < lowest[0])
    touches = lowest[0] + height < 0
    with when(touches):
        chosen, slope = variables(zeros(hull.corners.shape[1])), variables([math.inf])
        for vertex in repeat(len(hull.vertices)):
            with when(own := touches & (lowest[1] == real(vertex))):
                for number in repeat(first_faces[vertex + 1] - first_faces[vertex]):
                    face = faces.read((first_faces[vertex] + number) * (3 + len(chosen)), 3 + len(chosen))
                    better = own & (up @ face[:3] < slope[0])
                    slope.write([up @ face[:3]], only=better)
                    chosen.write(face[3:], only=better)
        first, *others = np.split(chosen.read(), len(chosen) // 3)
        yield Tip(first, touches)
        for point in others:
            repeated = (point[0] == first[0]) & (point[1] == first[1]) & (point[2] == first[2])
            yield Tip(point, touches & invert(repeated) & (up @ point <= 0))

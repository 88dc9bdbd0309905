"""Solids on a plane. A shape's tips are the points at which it can touch one, in its own frame."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import maximum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import table, variables
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, invert, real, where
from ars.physics.kinematics import Frame, Pose
from ars.physics.mujoco.collision.bounds import solid_around
from ars.physics.mujoco.collision.stock import Stock, entry_of
from ars.physics.mujoco.collision.types import Contact, Geom, GeomType, Group, Hull, Pair, tangent_of
from ars.physics.vectors import IDENTITY, TINY, ZERO, Vector, choose, normalized, vector, zeros


class Tip(NamedTuple):
    point: Vector  # The contact is the geom's radius below it.
    counts: Scalar = True


def most_contacts(geom: Geom) -> int:
    if _is_box_in_order(geom):
        return 8
    return {GeomType.SPHERE: 1, GeomType.ELLIPSOID: 1, GeomType.CAPSULE: 2}.get(geom.type, 4)


def _is_box_in_order(geom: Geom) -> bool:
    """`noslip` needs the contacts in MuJoCo's order, which takes a slot for each corner."""
    return geom.type is GeomType.BOX and geom.model.opt.noslip_iterations > 0


def on_plane(pairs: list[Pair], pose: Pose) -> Group:
    """All have the same plane."""
    slots = [pair for pair in pairs for _ in range(pair.most_contacts)]
    contacts: Queue[Contact] = Queue(len(slots))
    contacts.clear()
    plane = _frame(pairs[0].geom1, pose)
    for pair in pairs:
        if pair.geom2.type is GeomType.MESH and pair.geom2.hull is None:
            _by_stock(pair, plane, _frame(pair.geom2, pose), slots.index(pair), contacts)
        else:
            _by_tips(pair, plane, pose.frames[pair.geom2.bodyid], slots.index(pair), contacts)
    return Group(slots, contacts)


def _frame(geom: Geom, pose: Pose) -> Frame:
    body = pose.frames[geom.bodyid]
    return Frame(body.point(geom.pos), body.rotation @ geom.mat)


def _by_tips(pair: Pair, plane: Frame, body: Frame, first_slot: int, contacts: Queue[Contact]) -> None:
    geom, normal = pair.geom2, plane.rotation[:, 2]
    radius = geom.size[0] if geom.type in (GeomType.SPHERE, GeomType.CAPSULE) else 0.0
    # Heights take only one row of each rotation. The rest waits until something touches.
    up = body.rotation.T @ normal
    height = normal @ body.position - normal @ plane.position + up @ geom.pos - (radius + pair.margin)
    up = geom.mat.T @ up
    for slot, tip in enumerate(_tips(geom, up, height), first_slot):
        dist = where(tip.counts, height + up @ tip.point, 0.0)
        with when(dist < 0):
            pos = body.point(geom.pos + geom.mat @ tip.point) - normal * (0.5 * dist + (radius + pair.margin / 2))
            axis = body.rotation @ geom.mat[:, 2] if geom.type is GeomType.CAPSULE else ZERO
            contacts.push(Contact(slot, dist, pos, normal, tangent_of(normal, axis) if pair.friction else ZERO))


def _by_stock(pair: Pair, plane: Frame, mesh: Frame, first_slot: int, contacts: Queue[Contact]) -> None:
    """MuJoCo climbs along a hull's edges, which for a large one is quicker than looking at every vertex."""
    up, solid, ids = plane.rotation[:, 2], solid_around(pair.geom2), [pair.geom1.id, pair.geom2.id]

    def found(number: Scalar, dist: Scalar, pos: Vector, normal: Vector, only: Mask = True) -> None:
        tangent = tangent_of(up, ZERO) if pair.friction else ZERO
        dist = where(only, dist - pair.margin, 0.0)
        contacts.push(Contact(first_slot + number, dist, choose(only, pos, ZERO), up, tangent))

    gap = up @ (mesh.point(solid.centre) - plane.position) - solid.extent(mesh.rotation.T @ up)
    with when(lanes := gap <= pair.margin):
        Stock(model := pair.geom1.model).collide(
            entry_of(model, *ids), ids, [plane, mesh], pair.margin, lanes, 4, found
        )


def _tips(geom: Geom, up: Vector, height: Scalar) -> Iterator[Tip]:
    """`up` is the plane's normal, and the geom's centre is `height` above where contact starts.

    It may be a branch of the program, which is skipped if the geom is clear of the plane.
    """
    if geom.type is GeomType.SPHERE:
        yield Tip(ZERO)
    elif geom.type is GeomType.CAPSULE:
        yield from (Tip(IDENTITY[2] * (end * geom.size[1])) for end in (1, -1))
    elif geom.hull is not None:
        with when(height < abs(up) @ np.abs(geom.hull.vertices).max(axis=0).astype(object)):
            yield from _mesh(geom.hull, up, height)
    else:
        extent = geom.size[[0, 0, 1]] if geom.type is GeomType.CYLINDER else geom.size
        with when(height < abs(up) @ extent):
            shapes = {GeomType.BOX: _box, GeomType.CYLINDER: _cylinder, GeomType.ELLIPSOID: _ellipsoid}
            yield from (_corners if _is_box_in_order(geom) else shapes[geom.type])(extent, up)


def _ellipsoid(radii: Vector, up: Vector) -> list[Tip]:
    return [Tip(-radii * normalized(radii * up))]


def _box(half_sides: Vector, up: Vector) -> list[Tip]:
    """The lower end of each diagonal."""
    corners = [half_sides * [x, y, 1] for x in (1, -1) for y in (1, -1)]
    return [Tip(choose(up @ corner > 0, -corner, corner)) for corner in corners]


def _corners(half_sides: Vector, up: Vector) -> list[Tip]:
    corners = [half_sides * [x, y, z] for z in (-1, 1) for y in (-1, 1) for x in (-1, 1)]
    return [Tip(corner, up @ corner <= 0) for corner in corners]


def _cylinder(extent: Vector, up: Vector) -> list[Tip]:
    """The lowest point of each rim, and two more that make an even triangle on the lower one."""
    (radius, _, half_length), tilt = extent, up[:2] @ up[:2]
    x, y = choose(tilt >= TINY, up[:2] * (-radius / sqrt(maximum(tilt, TINY))), vector(radius, 0.0))
    z, sine = vector(half_length, math.sqrt(0.75)) * where(up[2] > 0, -1.0, 1.0)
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

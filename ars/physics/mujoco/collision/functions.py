"""The table of collision functions that are traced, by pair of shapes. MuJoCo's own serve for the other pairs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import mujoco

from ars.compiler.guards import guard
from ars.compiler.tracer import Mask, Scalar
from ars.physics.mujoco.collision.box import capsule_box, sphere_box
from ars.physics.mujoco.collision.boxes import CANDIDATES, box_box
from ars.physics.mujoco.collision.primitive import Placed, capsule_capsule, sphere_cylinder
from ars.physics.mujoco.collision.types import Found, Geom, GeomType
from ars.physics.vectors import IDENTITY, ZERO, Vector

Function = Callable[[Placed, Placed, Scalar, Found], Scalar]


class Collider(NamedTuple):
    function: Function
    most_contacts: int
    since: tuple[int, int] = (0, 0)  # The first release of MuJoCo that it agrees with.


_TABLE = {
    (GeomType.SPHERE, GeomType.SPHERE): Collider(capsule_capsule, 1),
    (GeomType.SPHERE, GeomType.CAPSULE): Collider(capsule_capsule, 1),
    (GeomType.SPHERE, GeomType.CYLINDER): Collider(sphere_cylinder, 1),
    (GeomType.SPHERE, GeomType.BOX): Collider(sphere_box, 1),
    (GeomType.CAPSULE, GeomType.CAPSULE): Collider(capsule_capsule, 2),
    (GeomType.CAPSULE, GeomType.BOX): Collider(capsule_box, 2, since=(4, 1)),
    (GeomType.BOX, GeomType.BOX): Collider(box_box, CANDIDATES, since=(3, 12)),
}
RELEASE = tuple(int(part) for part in mujoco.__version__.split(".")[:2])


def collider_of(geom1: Geom, geom2: Geom) -> Collider | None:
    collider = _TABLE.get((geom1.type, geom2.type))
    if geom1.type is geom2.type is GeomType.BOX and geom1.model.opt.noslip_iterations:
        return None  # That needs the contacts in the order in which MuJoCo's own clipping leaves them.
    if collider is None or collider.since <= RELEASE:
        return collider
    return Collider(_guard_boxes, 1) if collider.function is box_box else None


def _guard_boxes(geom1: Placed, geom2: Placed, margin: Scalar, found: Found) -> Scalar:
    """Earlier releases sift two boxes' contacts after their function has returned, so calling that is not enough."""

    def trip(number: Scalar, dist: Scalar, pos: Vector, normal: Vector, only: Mask = True) -> None:
        guard((dist < margin) & only, "two boxes touched, which needs MuJoCo 3.12 or later")

    found(0, margin, ZERO, IDENTITY[2], False)  # It never counts, but gives the pair's group the shape of a contact.
    return box_box(geom1, geom2, margin, trip)

"""Geoms, pairs and contacts, under MuJoCo's names."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ars.common.arrays import Floats, Ints
from ars.compiler.ir import Type
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, current_trace, is_zero
from ars.physics.vectors import IDENTITY, TINY, Matrix, Vector, choose, cross, each, normalized


class GeomType(enum.Enum):
    PLANE = "plane"
    HFIELD = "hfield"
    SPHERE = "sphere"
    CAPSULE = "capsule"
    ELLIPSOID = "ellipsoid"
    CYLINDER = "cylinder"
    BOX = "box"
    MESH = "mesh"


class Hull(NamedTuple):
    """Each vertex has a run of rows in `normals` and `corners`, one for each face that it is on."""

    vertices: Floats
    first_faces: Ints
    normals: Floats
    corners: Floats  # Four points of the face, the vertex first. A triangle has it twice.


@dataclass(frozen=True, eq=False)
class Geom:
    model: Any  # The `MjModel` that it is in.
    id: int
    type: GeomType
    bodyid: int
    pos: Vector
    mat: Matrix  # A plane's normal and a capsule's axis are along z.
    size: Vector
    hull: Hull | None = None  # Of a mesh that is traced on planes.


@dataclass(frozen=True, eq=False)
class Pair:
    """Two geoms that can touch, and the parameters of their contacts."""

    geom1: Geom
    geom2: Geom
    margin: float
    friction: tuple[float, ...]  # The first 0, 2, 3 or 5 of: sliding along each tangent, spinning, rolling about each.
    solref: Floats
    solimp: Floats
    most_contacts: int


class Found(Protocol):
    """Where a collision function leaves a pair's contacts."""

    def __call__(self, number: Scalar, dist: Scalar, pos: Vector, normal: Vector, only: Mask = True) -> None:
        """It counts in the lanes where `dist` is within the margin. No `number` may come twice for one pair."""


class Contact(NamedTuple):
    slot: Scalar  # Which of its group's.
    dist: Scalar  # Less the margin, so it is negative just in the lanes that have this contact.
    pos: Vector
    normal: Vector  # From geom1 to geom2.
    tangent: Vector  # Zero leaves it to the normal.

    @property
    def frame(self) -> list[Vector]:
        """The normal and the two tangents."""
        first = tangent_of(self.normal, self.tangent) if all(map(is_zero, self.tangent)) else self.tangent
        return [self.normal, first, cross(self.normal, first)]


@dataclass(frozen=True, eq=False)
class Group:
    """Contacts that share their code. A pair has a slot for each contact that it can have."""

    slots: list[Pair]
    contacts: Queue[Contact]


def tangent_of(normal: Vector, along: Vector) -> Vector:
    """As `mju_makeFrame`: the part of `along` that is across the normal, or if that is zero, of the y or z axis."""
    if all(map(is_zero, along)):
        along = choose(abs(normal[1]) < 0.5, IDENTITY[1], IDENTITY[2])
    flat = along - normal * (normal @ along)
    if sum(not is_zero(item) for item in flat) == 1:  # Friction is symmetric, so the sign does not matter.
        return each(lambda item: float(not is_zero(item)), flat)
    return choose(flat @ flat > TINY, normalized(flat), IDENTITY[0])


def round_off() -> float:
    """The share of a length within which two are taken as equal."""
    return 2e-5 if current_trace().program.real is Type.SINGLE else 1e-11

"""What MuJoCo knows of a robot beyond its tree of bodies."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ars.arrays import Floats, Ints
from ars.compiler.tracer import Scalar
from ars.physics.model import Joint, Model
from ars.physics.vectors import Matrix, Vector

Range = tuple[float, float]


class Softness(NamedTuple):
    """A constraint's `solref` and `solimp`, worked out."""

    stiffness: Scalar
    damping: Scalar
    first_impedance: Scalar  # Where it starts to act...
    last_impedance: Scalar  # ...and from `width` further on.
    inverse_width: Scalar
    midpoint: Scalar
    power: Scalar
    inverse_mass: Scalar  # An estimate, of what it acts on.


class Shape(enum.Enum):
    PLANE = "plane"
    SPHERE = "sphere"
    CAPSULE = "capsule"
    ELLIPSOID = "ellipsoid"
    CYLINDER = "cylinder"
    BOX = "box"
    MESH = "mesh"


class Integrator(enum.Enum):
    EULER = "euler"
    RUNGE_KUTTA = "rk4"
    IMPLICIT_FAST = "implicitfast"


class Hull(NamedTuple):
    """Each vertex has a run of rows in `normals` and `corners`, one for each face that it is on."""

    vertices: Floats
    first_faces: Ints
    normals: Floats
    corners: Floats  # Four points of the face, the vertex first. A triangle has it twice.


@dataclass(frozen=True, eq=False)
class Geom:
    number: int
    shape: Shape
    body: int
    position: Vector
    rotation: Matrix  # A plane's normal and a capsule's axis are along z.
    extent: Vector  # The half sides of a box around it.
    radius: float = 0.0  # Only a sphere and a capsule have these.
    half_length: float = 0.0
    hull: Hull | None = None


@dataclass(frozen=True, eq=False)
class Pair:
    """Two geoms that can touch. A contact's normal points from the first to the second."""

    first: Geom
    second: Geom
    margin: float
    friction: tuple[float, ...]  # The first 0, 2, 3 or 5 of: sliding along each tangent, spinning, rolling about each.
    softness: Softness

    @property
    def most_contacts(self) -> int:
        if self.first.shape is not Shape.PLANE:
            return 1
        return {Shape.SPHERE: 1, Shape.ELLIPSOID: 1, Shape.CAPSULE: 2}.get(self.second.shape, 4)


@dataclass(frozen=True, eq=False)
class FrictionLoss:
    dof: int
    force: float
    softness: Softness


@dataclass(frozen=True, eq=False)
class Limit:
    joint: Joint
    range: Range  # For a ball joint, its second item is the largest angle.
    margin: float
    softness: Softness


@dataclass(frozen=True, eq=False)
class Spring:
    joint: Joint
    stiffness: float
    rest: Vector  # The joint's position at which it is relaxed.


@dataclass(frozen=True, eq=False)
class Actuator:
    """Its force is gain * control + bias, and each of those is affine in (1, length, speed)."""

    joint: Joint
    gear: float
    gain: Vector
    bias: Vector
    control_range: Range | None
    force_range: Range | None
    strength: Scalar = 1.0  # It scales the gain and the bias.


@dataclass(frozen=True, eq=False)
class Fluid:
    density: float
    viscosity: float
    wind: Vector


@dataclass(frozen=True, eq=False)
class MujocoModel:
    tree: Model  # Its bodies have MuJoCo's numbers.
    timestep: float
    integrator: Integrator
    implicit_damping: bool  # Under Euler.
    munthe_kaas: bool  # How Runge-Kutta integrates rotations.
    armature: Vector
    damping: Vector
    springs: tuple[Spring, ...]
    actuators: tuple[Actuator, ...]
    actuation_ranges: dict[int, Range]  # Of the actuators' total force on a degree of freedom.
    fluid: Fluid
    limits: tuple[Limit, ...]
    friction_losses: tuple[FrictionLoss, ...]
    pairs: tuple[Pair, ...]
    dropped: tuple[tuple[int, int], ...]  # The numbers of geoms that can touch in MuJoCo and not here.
    elliptic: bool  # Else friction cones are pyramids.
    impedance_ratio: float
    simple_bodies: tuple[int, ...]  # MuJoCo takes their part of the mass matrix from the model.
    friction_scale: Scalar = 1.0
    pushes: dict[int, Vector] = field(default_factory=dict)  # Forces on bodies' centres of mass.

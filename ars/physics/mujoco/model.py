"""What MuJoCo knows of a robot beyond its tree of bodies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ars.compiler.tracer import Scalar
from ars.physics.model import Joint, Model
from ars.physics.vectors import Vector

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


@dataclass(frozen=True, eq=False)
class Geom:
    """A plane, or a capsule. A sphere is a capsule of no length."""

    body: int
    position: Vector
    axis: Vector  # A plane's normal.
    is_plane: bool
    radius: float
    half_length: float


@dataclass(frozen=True, eq=False)
class Pair:
    """Two geoms that can touch. A contact's normal points from the first to the second."""

    first: Geom
    second: Geom
    margin: float
    friction: float  # Zero makes a contact that has only its normal.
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


@dataclass(frozen=True, eq=False)
class Fluid:
    density: float
    viscosity: float
    wind: Vector


@dataclass(frozen=True, eq=False)
class MujocoModel:
    tree: Model  # Its bodies have MuJoCo's numbers.
    timestep: float
    runge_kutta: bool  # Else Euler.
    implicit_damping: bool  # Under Euler.
    munthe_kaas: bool  # How Runge-Kutta integrates rotations.
    armature: Vector
    damping: Vector
    springs: tuple[Spring, ...]
    actuators: tuple[Actuator, ...]
    actuation_ranges: dict[int, Range]  # Of the actuators' total force on a degree of freedom.
    fluid: Fluid
    limits: tuple[Limit, ...]
    pairs: tuple[Pair, ...]

"""What MuJoCo knows of a robot beyond its tree of bodies."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ars.compiler.tracer import Scalar
from ars.physics.model import Joint, Model
from ars.physics.mujoco.collision import Pair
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


class Integrator(enum.Enum):
    EULER = "euler"
    RUNGE_KUTTA = "rk4"
    IMPLICIT_FAST = "implicitfast"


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
    pair_softness: dict[Pair, Softness]
    dropped: tuple[tuple[int, int], ...]  # The numbers of geoms that can touch in MuJoCo and not here.
    elliptic: bool  # Else friction cones are pyramids.
    impedance_ratio: float
    simple_bodies: tuple[int, ...]  # MuJoCo takes their part of the mass matrix from the model.
    friction_scale: Scalar = 1.0
    pushes: dict[int, Vector] = field(default_factory=dict)  # Forces on bodies' centres of mass.

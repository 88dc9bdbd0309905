"""Springs, dampers, the fluid and gravity compensation, as `mj_passive`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.functions import clip, maximum, sqrt
from ars.compiler.tracer import Scalar, is_zero, real
from ars.physics.model import Joint, JointKind
from ars.physics.mujoco.data import DerivedData, field
from ars.physics.mujoco.kinematics import com_vel, jacobian, kinematics, rotation, subtree_sums, wrench_of
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.tendon import tendon, tendon_velocity
from ars.physics.vectors import (
    ZERO,
    Vector,
    add_scaled,
    conjugate,
    each,
    join,
    nonzero,
    norm,
    quaternion_product,
    turn_of_quaternion,
    vector,
    zeros,
)


class Damper(NamedTuple):
    """A force along a Jacobian, which falls by `damping` for each unit of velocity along it."""

    jacobian: Vector
    damping: Scalar
    tendon: int | None = None


def joint_stretch(m: Model, d: DerivedData, joint: Joint) -> Vector:
    position, rest = d.qpos[joint.coordinates], m.qpos_spring[joint.coordinates]
    stretch = each(real, position - rest)
    if joint.kind not in (JointKind.BALL, JointKind.FREE):
        return stretch
    return join(stretch[:-4], turn_of_quaternion(quaternion_product(conjugate(rest[-4:]), each(real, position[-4:]))))


def tendon_stretch(m: Model, d: DerivedData, number: int) -> Scalar:
    length = tendon(m, d, number).length
    return length - clip(length, *m.tendon_lengthspring[number])


def _polynomial(coefficients: Vector, x: Scalar) -> Scalar:
    return coefficients[0] + (coefficients[1] + coefficients[2] * x) * x


def damping_of(m: Model, element: str, number: int) -> Vector:
    """Of a "dof" or a "tendon": the coefficients of the speed, of its square and of its cube."""
    if not m.enables("damper"):
        return zeros(3)
    own = join([getattr(m, f"{element}_damping")[number]], getattr(m, f"{element}_dampingpoly")[number])
    kind, target = ("joint", int(m.dof_jntid[number])) if element == "dof" else (element, number)
    return own + m.reflected(kind, target, np.column_stack([m.actuator_damping, m.actuator_dampingpoly]))


def damping_slope(coefficients: Vector, velocity: Scalar) -> Scalar:
    return _polynomial(coefficients * vector(1.0, 2.0, 3.0), abs(velocity))


def tendon_spring(m: Model, d: DerivedData, number: int) -> Scalar:
    stiffness = join([m.tendon_stiffness[number]], m.tendon_stiffnesspoly[number])
    if not (m.enables("spring") and nonzero(stiffness)):
        return 0.0
    return -_polynomial(stiffness, stretch := tendon_stretch(m, d, number)) * stretch


def tendon_damper(m: Model, d: DerivedData, number: int) -> Scalar:
    if not nonzero(damping := damping_of(m, "tendon", number)):
        return 0.0
    return -_polynomial(damping, abs(velocity := tendon_velocity(m, d, number))) * velocity


def _add_tendon_forces(m: Model, d: DerivedData, total: Vector, forces: list[Scalar]) -> Vector:
    for number, force in enumerate(forces):
        if not is_zero(force):
            add_scaled(total, tendon(m, d, number).jacobian, force)
    return total


@field("mj_passive")
def qfrc_spring(m: Model, d: DerivedData) -> Vector:
    forces = zeros(m.nv)
    for joint, stiffness in zip(m.joints, np.column_stack([m.jnt_stiffness, m.jnt_stiffnesspoly]), strict=True):
        if m.enables("spring") and nonzero(stiffness):
            stretch = joint_stretch(m, d, joint)
            for part in np.split(np.arange(len(stretch)), range(3, len(stretch), 3)):  # A free joint has two.
                size = stretch[0] if len(part) == 1 else norm(stretch[part])
                forces[joint.dof + part] = stretch[part] * -_polynomial(stiffness, size)
    return _add_tendon_forces(m, d, forces, [tendon_spring(m, d, number) for number in range(m.ntendon)])


@field("mj_passive")
def qfrc_damper(m: Model, d: DerivedData) -> Vector:
    forces = vector(*(-_polynomial(damping_of(m, "dof", dof), abs(own)) * own for dof, own in enumerate(d.qvel)))
    return _add_tendon_forces(m, d, forces, [tendon_damper(m, d, number) for number in range(m.ntendon)])


def joint_forces(m: Model, d: DerivedData, loads: list[tuple[Vector, Vector]]) -> Vector:
    """What the joints feel of a torque and a force at each body's centre of mass."""
    pose = kinematics(m, d)
    wrenches = [wrench_of(at, force, torque) for at, (torque, force) in zip(pose.centres, loads, strict=True)]
    sums = subtree_sums(m, wrenches)
    return vector(*(axis @ sums[body] for axis, body in zip(pose.axes, m.dof_bodyid, strict=True)))


def _has_passive_forces(m: Model) -> bool:
    """Turning off both springs and dampers turns off the whole stage."""
    return m.enables("spring") or m.enables("damper")


@field("mj_passive")
def qfrc_gravcomp(m: Model, d: DerivedData) -> Vector:
    if all(map(is_zero, m.body_gravcomp)) or not _has_passive_forces(m):
        return zeros(m.nv)
    return joint_forces(m, d, [(ZERO, m.tree.gravity * -lifted) for lifted in m.body_mass * m.body_gravcomp])


def passive_gravcomp(m: Model, d: DerivedData) -> Vector:
    """The part that does not count as actuation."""
    return qfrc_gravcomp(m, d) * np.where(m.jnt_actgravcomp[m.dof_jntid], 0.0, 1.0).astype(object)


@field("mj_passive")
def qfrc_fluid(m: Model, d: DerivedData) -> Vector:
    return joint_forces(m, d, [fluid_load(m, d, body) for body in range(m.nbody)])


@field("mj_passive")
def qfrc_passive(m: Model, d: DerivedData) -> Vector:
    return qfrc_spring(m, d) + qfrc_damper(m, d) + qfrc_fluid(m, d) + passive_gravcomp(m, d)


def fluid_load(m: Model, d: DerivedData, body: int) -> tuple[Vector, Vector]:
    """The torque and the force on the box that has the body's mass and inertia."""
    if not _is_in_fluid(m, body):
        return ZERO, ZERO
    axes, (velocity, quadratic, linear) = rotation(m, d, "body", body), _drag(m, d, body)
    load = velocity * (abs(velocity) * quadratic + linear)
    return -axes @ load[:3], -axes @ load[3:]


def _is_in_fluid(m: Model, body: int) -> bool:
    has_fluid = not (is_zero(m.opt.density) and is_zero(m.opt.viscosity)) and _has_passive_forces(m)
    return has_fluid and bool(m.tree.chains[body]) and not is_zero(m.body_mass[body])


def _drag(m: Model, d: DerivedData, body: int) -> tuple[Vector, Vector, Vector]:
    """In the inertial frame: the velocity through the fluid, and the drag on its square and on itself."""
    moments, mass, motion = m.body_inertia[body], m.body_mass[body], com_vel(m, d)[body]
    sides = each(lambda moment: sqrt(maximum(moments.sum() - 2 * moment, 1e-15) * 6 / mass), moments)
    one, other, diameter = np.roll(sides, 1), np.roll(sides, 2), sides.sum() / 3
    axes, flow = rotation(m, d, "body", body), motion.velocity_at(kinematics(m, d).centres[body]) - m.opt.wind
    quadratic = join(sides * (np.square(one * one) + np.square(other * other)) / 64, one * other / 2)
    linear = vector(*[math.pi * diameter * diameter * diameter] * 3, *[3 * math.pi * diameter] * 3)
    return join(axes.T @ motion.spin, axes.T @ flow), quadratic * m.opt.density, linear * m.opt.viscosity


def passive_dampers(m: Model, d: DerivedData) -> Iterator[Damper]:
    """Those of the tendons and of the fluid."""
    for number in range(m.ntendon):
        if nonzero(damping := damping_of(m, "tendon", number)):
            yield Damper(tendon(m, d, number).jacobian, damping_slope(damping, tendon_velocity(m, d, number)), number)
    for body in range(m.nbody):
        if _is_in_fluid(m, body):
            centre, axes = kinematics(m, d).centres[body], rotation(m, d, "body", body).T
            wrenches = [*(join(axis, ZERO) for axis in axes), *(wrench_of(centre, axis) for axis in axes)]
            for wrench, velocity, quadratic, linear in zip(wrenches, *_drag(m, d, body), strict=True):
                yield Damper(jacobian(m, d, body, wrench), 2.0 * abs(velocity) * quadratic + linear)

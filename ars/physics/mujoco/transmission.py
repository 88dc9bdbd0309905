"""Each actuator's length and moment arms, as `mj_transmission`."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.functions import maximum, sqrt
from ars.compiler.tracer import Scalar, real, where
from ars.physics.model import JointKind
from ars.physics.mujoco.data import DerivedData, field, stage
from ars.physics.mujoco.kinematics import frame, jacobian, position, quaternion, wrench_of
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.tendon import tendon
from ars.physics.vectors import (
    TINY,
    Vector,
    conjugate,
    dot,
    each,
    quaternion_product,
    quaternion_rotation,
    turn_of_quaternion,
    vector,
    zeros,
)


class Transmission(NamedTuple):
    length: Scalar
    moment: Vector


@stage
def transmission(m: Model, d: DerivedData) -> list[Transmission]:
    return [KINDS[kind](m, d, number) for number, kind in enumerate(m.actuator_trntype)]


@field("mj_transmission")
def actuator_length(m: Model, d: DerivedData) -> Vector:
    return vector(*(own.length for own in transmission(m, d)))


@field("mj_fwdVelocity")
def actuator_velocity(m: Model, d: DerivedData) -> Vector:
    return vector(*(dot(own.moment, d.qvel) for own in transmission(m, d)))


def _joint(m: Model, d: DerivedData, number: int) -> Transmission:
    joint, gear, moment = m.joints[m.actuator_trnid[number, 0]], m.actuator_gear[number], zeros(m.nv)
    if len(joint.dofs) == 1:
        moment[joint.dof] = gear[0]
        return Transmission(real(d.qpos[joint.qpos]) * gear[0], moment)
    turn, moment[joint.dofs] = each(real, d.qpos[joint.coordinates[-4:]]), gear[: len(joint.dofs)]
    if m.actuator_trntype[number] == "jointinparent":
        moment[joint.dofs[-3:]] = quaternion_rotation(turn).T @ moment[joint.dofs[-3:]]
    return Transmission(turn_of_quaternion(turn) @ moment[joint.dofs] if joint.kind is JointKind.BALL else 0.0, moment)


def _tendon(m: Model, d: DerivedData, number: int) -> Transmission:
    own, gear = tendon(m, d, int(m.actuator_trnid[number, 0])), m.actuator_gear[number, 0]
    return Transmission(own.length * gear, own.jacobian * gear)


def _site(m: Model, d: DerivedData, number: int) -> Transmission:
    (site, reference), gear = m.actuator_trnid[number].tolist(), m.actuator_gear[number]
    body, (point, axes) = m.body_of("site", site), frame(m, d, "site", site)
    if reference < 0:
        return Transmission(0.0, jacobian(m, d, body, wrench_of(point, axes @ gear[:3], axes @ gear[3:])))
    other, base = m.body_of("site", reference), frame(m, d, "site", reference)
    force, torque = base.rotation @ gear[:3], base.rotation @ gear[3:]
    moment = jacobian(m, d, body, wrench_of(point, force, torque))
    moment -= jacobian(m, d, other, wrench_of(base.position, force, torque))
    moment[[dof for dof in m.tree.chains[body] if dof in m.tree.chains[other]]] = 0.0
    turns = [quaternion(m, d, "site", own) for own in (site, reference)]
    turn = turn_of_quaternion(quaternion_product(conjugate(turns[1]), turns[0]))
    return Transmission(base.local(point) @ gear[:3] + turn @ gear[3:], moment)


def _slider_crank(m: Model, d: DerivedData, number: int) -> Transmission:
    (crank, slider), rod = m.actuator_trnid[number].tolist(), m.actuator_cranklength[number]
    pin, (base, axes) = position(m, d, "site", crank), frame(m, d, "site", slider)
    axis, arm = axes[:, 2], pin - base
    along = arm @ axis
    square = along * along + rod * rod - arm @ arm  # Of the rod's extent along the axis, if it reaches.
    extent = sqrt(maximum(square, TINY))
    inverse = where(square > 0, 1.0 / extent, 0.0)
    pull = axis + (arm - axis * along) * inverse
    moment = jacobian(m, d, m.body_of("site", crank), wrench_of(pin, pull), against=m.body_of("site", slider))
    return Transmission((along - extent) * m.actuator_gear[number, 0], moment * m.actuator_gear[number, 0])


KINDS = {"joint": _joint, "jointinparent": _joint, "tendon": _tendon, "site": _site, "slidercrank": _slider_crank}

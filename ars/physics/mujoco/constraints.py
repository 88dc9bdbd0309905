"""Soft constraints: joint limits, friction loss and contacts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.functions import exp, log, maximum, minimum
from ars.compiler.memory import Lookup
from ars.compiler.tracer import Scalar, is_traced, is_zero, real, where
from ars.physics.kinematics import Pose
from ars.physics.model import JointKind
from ars.physics.mujoco.collision import Contact, Group
from ars.physics.mujoco.laws import DryFriction, Ellipse, Law, Pyramid, Strength
from ars.physics.mujoco.model import FrictionLoss, Limit, MujocoModel, Softness
from ars.physics.vectors import TINY, ZERO, Matrix, Vector, cross, each, join, norm, turn_of_quaternion, zeros

_LEAST_FRICTION = 1e-5  # MuJoCo's mjMINMU.


class Constraint(NamedTuple):
    strength: Strength
    jacobians: Matrix
    references: Vector  # The accelerations that it asks for along those.


def limit_constraint(limit: Limit, qpos: Vector, qvel: Vector) -> tuple[Law, Constraint]:
    joint, (low, high), jacobian = limit.joint, limit.range, zeros(len(qvel))
    if joint.kind is JointKind.BALL:
        turn = turn_of_quaternion(each(real, qpos[joint.coordinates]))
        room, jacobian[joint.dofs] = max(low, high) - norm(turn), turn * (-1.0 / maximum(norm(turn), TINY))
    else:
        from_middle = real(qpos[joint.qpos] - (low + high) / 2)
        room, jacobian[joint.dof] = (high - low) / 2 - abs(from_middle), where(from_middle < 0, 1.0, -1.0)
    return Pyramid(1, normals=1), _constraint(room - limit.margin, limit.softness, jacobian[None], qvel)


def friction_constraint(loss: FrictionLoss, qvel: Vector) -> tuple[Law, Constraint]:
    jacobians, weight = zeros(1, len(qvel)), _weight(loss.softness.first_impedance, loss.softness)
    jacobians[0, loss.dof] = 1.0
    references = jacobians @ qvel * -loss.softness.damping
    return DryFriction(), Constraint(Strength(weight, loss.force / weight), jacobians, references)


def contact_constraints(
    model: MujocoModel, group: Group, pose: Pose, qvel: Vector
) -> Iterator[tuple[Contact, Law, Constraint, Matrix]]:
    """A loop over the group's contacts. With each come the wrenches of its Jacobians, about the pose's origin."""
    chains, dofs = model.tree.chains, np.arange(model.tree.nv)
    # A joint that carries both geoms moves neither against the other.
    signs = Lookup(
        [1.0 * np.isin(dofs, chains[p.geom2.bodyid]) - np.isin(dofs, chains[p.geom1.bodyid]) for p in group.slots]
    )
    softnesses, frictions = (
        Lookup([model.pair_softness[p] for p in group.slots]),
        Lookup([p.friction for p in group.slots]),
    )
    for _, contact in group.contacts.items():
        softness = Softness(*softnesses[contact.slot])
        friction = each(lambda own: maximum(own * model.friction_scale, _LEAST_FRICTION), frictions[contact.slot])
        wrenches = _wrenches(contact, friction)
        jacobians = wrenches @ pose.axes.T * signs[contact.slot]
        kept = [n for n, jacobian in enumerate(jacobians) if n == 0 or not all(map(is_zero, jacobian))]
        law: Law = Pyramid(1, normals=1)
        trait = friction[0] * friction[0] / model.impedance_ratio if len(friction) else 0.0
        if len(friction) and not model.elliptic:
            law = Pyramid(len(kept), normals=2 * (len(jacobians) - len(kept)))
            share = 2 * (1 + friction[0] * friction[0]) * trait
            softness = softness._replace(inverse_mass=softness.inverse_mass * share)
        elif len(kept) > 1:
            law = Ellipse(len(kept))
        yield contact, law, _constraint(contact.dist, softness, jacobians[kept], qvel, trait), wrenches[kept]


def _wrenches(contact: Contact, friction: Vector) -> Matrix:
    """Pushing, then sliding, spinning and rolling, each times its friction."""
    axes = contact.frame if len(friction) else [contact.normal]
    scaled = [axis * scale for axis, scale in zip(axes * 2, [1.0, *friction], strict=False)]
    forces = [join(cross(contact.pos, direction), direction) for direction in scaled[:3]]
    return np.array(forces + [join(direction, ZERO) for direction in scaled[3:]], object)


def _constraint(
    distance: Scalar, softness: Softness, jacobians: Matrix, qvel: Vector, trait: Scalar = 0.0
) -> Constraint:
    impedance = _impedance(distance, softness)
    references = jacobians @ qvel * -softness.damping
    references[0] -= softness.stiffness * impedance * distance
    return Constraint(Strength(where(distance < 0, _weight(impedance, softness), 0.0), trait), jacobians, references)


def _weight(impedance: Scalar, softness: Softness) -> Scalar:
    return impedance / ((1.0 - impedance) * softness.inverse_mass)


def _impedance(distance: Scalar, softness: Softness) -> Scalar:
    """It goes from the first value to the last along two power curves, which meet at the midpoint."""
    midpoint, power = softness.midpoint, softness.power
    depth = minimum(abs(distance) * softness.inverse_width, 1.0)

    def curve(x: Scalar, reach: Scalar) -> Scalar:
        if not is_traced(power) and power in (1, 2):
            return x if power == 1 else x * x / reach
        return reach * exp(power * log(x / reach))

    share = where(depth > midpoint, 1.0 - curve(1.0 - depth, 1.0 - midpoint), curve(depth, midpoint))
    return softness.first_impedance + share * (softness.last_impedance - softness.first_impedance)

"""Soft constraints: joint limits and contacts. Each pushes with weight * (reference - J a), where that is positive."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.functions import exp, log, maximum, minimum
from ars.compiler.memory import Lookup
from ars.compiler.tracer import Scalar, is_traced, is_zero, real, where
from ars.physics.kinematics import Pose
from ars.physics.model import JointKind, Model
from ars.physics.mujoco.collision import Contact, Group, tangent
from ars.physics.mujoco.model import Limit, Softness
from ars.physics.vectors import TINY, Matrix, Vector, cross, each, norm, turn_of_quaternion, vector, zeros


class Constraint(NamedTuple):
    """A limit, or a contact with all the edges of its friction pyramid."""

    weight: Scalar  # Zero in the lanes that do not have it.
    jacobians: Matrix  # The normal's, then each tangent's times the friction.
    references: Vector  # The accelerations that it asks for along those.
    edges: Matrix  # Constants. Each row of the solver is this combination of the Jacobians...
    repeats: Vector  # ...and stands for this many equal rows.


def limit_constraint(limit: Limit, qpos: Vector, qvel: Vector) -> Constraint:
    joint, (low, high), jacobian = limit.joint, limit.range, zeros(len(qvel))
    if joint.kind is JointKind.BALL:
        turn = turn_of_quaternion(each(real, qpos[joint.coordinates]))
        room, jacobian[joint.dofs] = max(low, high) - norm(turn), turn * (-1.0 / maximum(norm(turn), TINY))
    else:
        from_middle = real(qpos[joint.qpos] - (low + high) / 2)
        room, jacobian[joint.dof] = (high - low) / 2 - abs(from_middle), where(from_middle < 0, 1.0, -1.0)
    return _constraint(room - limit.margin, limit.softness, [jacobian], qvel, [[1.0]], [1.0])


def contact_constraints(
    tree: Model, group: Group, pose: Pose, qvel: Vector
) -> Iterator[tuple[Contact, Constraint, Matrix]]:
    """A loop over the group's contacts. With each come the directions in the world of its Jacobians."""
    dofs = np.arange(tree.nv)
    # A joint that carries both geoms moves neither against the other.
    signs = Lookup(
        [
            1.0 * np.isin(dofs, tree.chains[p.second.body]) - np.isin(dofs, tree.chains[p.first.body])
            for p in group.sites
        ]
    )
    traits = Lookup([(pair.friction, *pair.softness) for pair in group.sites])
    for _, contact in group.contacts.items():
        sign, (friction, *softness) = signs[contact.site], traits[contact.site]
        directions = [contact.normal]
        if not is_zero(friction):
            first = contact.along if group.sites[0].first.is_plane else tangent(contact.normal, contact.along)
            directions += [first * friction, cross(contact.normal, first) * friction]
        moving = [dof for dof in range(tree.nv) if not is_zero(sign[dof])]
        jacobians = [pose.jacobian(moving, contact.point, direction) * sign for direction in directions]
        # In a plane, the two sideways edges are both just the normal.
        kept = [n for n, jacobian in enumerate(jacobians) if n == 0 or not all(map(is_zero, jacobian))]
        axes = np.eye(len(kept))
        edges = [axes[0] + side * axes[n] for n in range(1, len(kept)) for side in (1, -1)]
        repeats = [1.0] * len(edges)
        if len(kept) < 3:
            edges, repeats = [*edges, axes[0]], [*repeats, max(1.0, 2.0 * (len(jacobians) - len(kept)))]
        constraint = _constraint(
            contact.distance, Softness(*softness), [jacobians[n] for n in kept], qvel, edges, repeats
        )
        yield contact, constraint, np.array([directions[n] for n in kept], object)


def _constraint(
    distance: Scalar, softness: Softness, jacobians: list[Vector], qvel: Vector, edges: Matrix, repeats: Vector
) -> Constraint:
    impedance, stacked = _impedance(distance, softness), np.array(jacobians, object)
    references = stacked @ qvel * -softness.damping
    references[0] -= softness.stiffness * impedance * distance
    weight = where(distance < 0, impedance / ((1.0 - impedance) * softness.inverse_mass), 0.0)
    return Constraint(weight, stacked, references, np.array(edges, float).astype(object), vector(*repeats))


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

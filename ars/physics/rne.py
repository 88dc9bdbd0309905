"""Bias forces, by the recursive Newton-Euler algorithm (Featherstone, section 5.3)."""

from __future__ import annotations

from collections.abc import Callable

from ars.physics.kinematics import Pose
from ars.physics.model import Model
from ars.physics.vectors import Matrix, Vector, cross, join, zeros
from ars.physics.velocities import Motion


def bias_forces(
    model: Model,
    pose: Pose,
    motions: list[Motion],
    central_inertias: list[Matrix],
    applied: Callable[[int], tuple[Vector, Vector]],
) -> Vector:
    """What the joints would have to exert so that none of them accelerates.

    `applied(body)` is the torque and the force on a body at its centre of mass, apart from gravity.
    """
    wrenches, forces = [zeros(6) for _ in model.bodies], zeros(model.nv)
    for number in reversed(range(1, len(model.bodies))):
        body, motion = model.bodies[number], motions[number]
        if model.chains[number]:
            centre, inertia, spin = pose.centres[number], central_inertias[number], motion.spin
            angular, acceleration = motion.acceleration[:3], motion.acceleration_at(centre)
            applied_torque, applied_force = applied(number)
            force = (acceleration - model.gravity) * body.mass - applied_force  # Newton
            torque = inertia @ angular + cross(spin, inertia @ spin) - applied_torque  # Euler
            wrenches[number] = wrenches[number] + join(torque + cross(centre, force), force)
        for dof in (dof for joint in body.joints for dof in joint.dofs):
            forces[dof] = pose.axes[dof] @ wrenches[number]
        wrenches[body.parent] = wrenches[body.parent] + wrenches[number]
    return forces

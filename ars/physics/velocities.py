"""From the joints' velocities to the bodies', and the accelerations that those alone bring about."""

from __future__ import annotations

from typing import NamedTuple

from ars.physics.kinematics import Pose
from ars.physics.model import Model
from ars.physics.vectors import ZERO, Vector, cross, join, zeros


class Motion(NamedTuple):
    """One body's. The steady drift along the carriers causes no force, and would only cost digits, so it is apart."""

    velocity: Vector  # Spatial, without the drift.
    drift: Vector
    acceleration: Vector  # Spatial, if no joint accelerated.

    @property
    def spin(self) -> Vector:
        return self.velocity[:3]

    def velocity_at(self, point: Vector) -> Vector:
        return self.velocity[3:] + cross(self.spin, point) + self.drift

    def acceleration_at(self, point: Vector) -> Vector:
        angular, linear, spin = self.acceleration[:3], self.acceleration[3:], self.spin
        return linear + cross(angular, point) + cross(spin, self.velocity[3:] + cross(spin, point))


def velocities(model: Model, pose: Pose, qvel: Vector) -> list[Motion]:
    motions = [Motion(zeros(6), ZERO, zeros(6))]
    for body in model.bodies[1:]:
        velocity, drift, acceleration = motions[body.parent]
        for joint in body.joints:
            across = zeros(6)
            for dof in joint.dofs:
                if dof in pose.carriers:
                    drift = drift + pose.axes[dof, 3:] * qvel[dof]
                else:
                    across = across + pose.axes[dof] * qvel[dof]
            acceleration = acceleration + _motion_cross(velocity, across)
            velocity = velocity + across
        motions.append(Motion(velocity, drift, acceleration))
    return motions


def _motion_cross(v: Vector, m: Vector) -> Vector:
    """The rate of change of `m`, which is fixed in a body that moves with `v` (Featherstone, equation 2.33)."""
    return join(cross(v[:3], m[:3]), cross(v[:3], m[3:]) + cross(v[3:], m[:3]))

"""Moving the joints' positions along their velocities."""

from __future__ import annotations

from ars.compiler.tracer import Scalar, double, real
from ars.physics.model import JointKind, Model
from ars.physics.vectors import Vector, each, normalized, quaternion_of_turn, quaternion_product


def advanced_positions(model: Model, qpos: Vector, qvel: Vector, seconds: Scalar) -> Vector:
    """Lengths and angles add up in float64, where a small step is not lost far from the start."""
    result = qpos.copy()
    for joint in model.joints:
        straight = {JointKind.BALL: 0, JointKind.FREE: 3}.get(joint.kind, 1)
        for item in range(straight):
            result[joint.qpos + item] = qpos[joint.qpos + item] + double(qvel[joint.dof + item]) * seconds
        if joint.kind in (JointKind.BALL, JointKind.FREE):
            place = joint.coordinates[-4:]
            old, turn = each(real, qpos[place]), quaternion_of_turn(qvel[joint.dofs[-3:]] * seconds)
            result[place] = normalized(quaternion_product(*((turn, old) if joint.world_axes else (old, turn))))
    return result

"""Forward kinematics: from the joints' positions to the bodies' frames."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.tracer import real
from ars.physics.model import Joint, JointKind, Model
from ars.physics.vectors import (
    IDENTITY,
    ZERO,
    Matrix,
    Vector,
    axis_rotation,
    cross,
    each,
    join,
    quaternion_rotation,
    zeros,
)


class Frame(NamedTuple):
    position: Vector
    rotation: Matrix

    def point(self, local: Vector) -> Vector:
        return self.position + self.rotation @ local

    def local(self, point: Vector) -> Vector:
        return self.rotation.T @ (point - self.position)


class Pose(NamedTuple):
    """Positions are measured from `origin`, which goes along with the robot, so that float32 keeps its digits."""

    origin: Vector  # In the world, and as precise as the joints' positions are.
    frames: list[Frame]
    centres: list[Vector]  # Of mass.
    axes: Matrix  # The motion subspace: for each degree of freedom, the spatial velocity of a unit of speed.
    carriers: frozenset[int]  # The degrees of freedom that slide along an axis that never turns.

    def jacobian(self, dofs: list[int], point: Vector, direction: Vector) -> Vector:
        """How fast a point moves in a direction, for each degree of freedom. Only `dofs` move it."""
        wrench, row = join(cross(point, direction), direction), zeros(len(self.axes))
        for dof in dofs:
            row[dof] = self.axes[dof] @ wrench
        return row


def kinematics(model: Model, qpos: Vector) -> Pose:
    origin_offset, origin_travel = _origin(model, qpos)
    axes, carriers = zeros(model.nv, 6), set()
    frames = [Frame(-origin_offset, IDENTITY)]
    # Until something turns a body, the way that it has slid is kept apart. Most of it cancels against the origin's.
    travels: list[Vector | None] = [ZERO]

    def arrived(position: Vector, travel: Vector | None) -> Vector:
        return position if travel is None else position + each(real, travel - origin_travel)

    for body in model.bodies[1:]:
        parent, travel = frames[body.parent], travels[body.parent]
        position, rotation = parent.point(body.position), parent.rotation @ body.rotation
        for joint in body.joints:
            if joint.kind is JointKind.SLIDE:
                axis, shift = rotation @ joint.axis, qpos[joint.qpos] - joint.reference
                axes[joint.dof] = join(ZERO, axis)
                if travel is None:
                    position = position + axis * real(shift)
                else:
                    travel = travel + axis * shift
                    carriers.add(joint.dof)
                continue
            if joint.kind is JointKind.FREE:
                position, rotation, travel = -origin_offset, IDENTITY, qpos[joint.qpos : joint.qpos + 3]
                axes[joint.dof : joint.dof + 3, 3:] = IDENTITY
                carriers.update(joint.dofs[:3])
            anchor, travel = arrived(position + rotation @ joint.anchor, travel), None
            rotation, directions = turned(joint, rotation, qpos)
            position = anchor - rotation @ joint.anchor
            for dof, direction in zip(joint.dofs[-len(directions) :], directions, strict=True):
                axes[dof] = join(direction, cross(anchor, direction))
        frames.append(Frame(position, rotation))
        travels.append(travel)

    frames = [Frame(arrived(f.position, travel), f.rotation) for f, travel in zip(frames, travels, strict=True)]
    centres = [frame.point(body.centre) for frame, body in zip(frames, model.bodies, strict=True)]
    return Pose(origin_offset + origin_travel, frames, centres, axes, frozenset(carriers))


def turned(joint: Joint, rotation: Matrix, qpos: Vector) -> tuple[Matrix, list[Vector]]:
    """The rotation beyond a joint, and the world's directions that it turns about."""
    if joint.kind is JointKind.HINGE:
        angle = real(qpos[joint.qpos] - joint.reference)
        return rotation @ axis_rotation(joint.axis, angle), [rotation @ joint.axis * joint.axis_length]
    rotation = rotation @ quaternion_rotation(each(real, qpos[joint.coordinates[-4:]]))
    return rotation, list(IDENTITY if joint.world_axes else rotation.T)


def _origin(model: Model, qpos: Vector) -> tuple[Vector, Vector]:
    """The anchor of the first joint that turns: where it starts, and how far it has slid from there."""
    frames, travels = [Frame(ZERO, IDENTITY)], [ZERO]
    for body in model.bodies[1:]:
        parent, travel = frames[body.parent], travels[body.parent]
        frame = Frame(parent.point(body.position), parent.rotation @ body.rotation)
        for joint in body.joints:
            if joint.kind is JointKind.FREE:
                return ZERO, qpos[joint.qpos : joint.qpos + 3]
            if joint.kind is not JointKind.SLIDE:
                return frame.point(joint.anchor), travel
            travel = travel + frame.rotation @ joint.axis * (qpos[joint.qpos] - joint.reference)
        frames.append(frame)
        travels.append(travel)
    return ZERO, ZERO

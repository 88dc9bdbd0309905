"""Where everything is and how fast it moves: `mj_kinematics`, `mj_comPos`, `mj_comVel` and `mj_subtreeVel`.

Stages measure positions from the pose's origin. Fields are in the world, and as precise as `qpos` is.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from ars.compiler.functions import sincos
from ars.compiler.tracer import Scalar, double, is_traced, is_zero, real
from ars.physics import kinematics as rigid
from ars.physics.inertia import SpatialInertia, central_inertias
from ars.physics.kinematics import Frame, Pose
from ars.physics.model import JointKind
from ars.physics.model import Model as Tree
from ars.physics.mujoco.data import DerivedData, field, stage
from ars.physics.mujoco.model import Model, rotation_of
from ars.physics.vectors import (
    IDENTITY,
    ZERO,
    Matrix,
    Vector,
    cross,
    each,
    join,
    normalized,
    quaternion_product,
    rows,
    vector,
    zeros,
)
from ars.physics.velocities import Motion, velocities


@stage
def tree(m: Model, d: DerivedData) -> Tree:
    """The model's, with the mocap bodies where they have been put."""
    if not m.nmocap:
        return m.tree
    bodies, places, turns = list(m.tree.bodies), d.input("mocap_pos"), d.input("mocap_quat")
    for body in np.flatnonzero(m.body_mocapid >= 0):
        place, turn = places.reshape(-1, 3)[m.body_mocapid[body]], turns.reshape(-1, 4)[m.body_mocapid[body]]
        bodies[body] = dataclasses.replace(bodies[body], position=place, rotation=rotation_of(turn))
    return Tree(tuple(bodies), m.tree.gravity)


@stage
def kinematics(m: Model, d: DerivedData) -> Pose:
    return rigid.kinematics(tree(m, d), d.qpos)


@stage
def com_vel(m: Model, d: DerivedData) -> list[Motion]:
    return velocities(m.tree, kinematics(m, d), d.qvel)


@stage
def inertias(m: Model, d: DerivedData) -> list[Matrix]:
    """About each body's centre of mass, in the world's axes."""
    return central_inertias(m.tree, kinematics(m, d))


def position(m: Model, d: DerivedData, element: str, number: int) -> Vector:
    def compute() -> Vector:
        return kinematics(m, d).frames[m.body_of(element, number)].point(m.local_pose(element, number)[0])

    return d.once(("position", element, number), compute)


def rotation(m: Model, d: DerivedData, element: str, number: int) -> Matrix:
    def compute() -> Matrix:
        return kinematics(m, d).frames[m.body_of(element, number)].rotation @ m.local_frame(element, number).rotation

    return d.once(("rotation", element, number), compute)


def frame(m: Model, d: DerivedData, element: str, number: int) -> Frame:
    return Frame(position(m, d, element, number), rotation(m, d, element, number))


def quaternion(m: Model, d: DerivedData, element: str, number: int) -> Vector:
    return quaternion_product(xquat(m, d)[m.body_of(element, number)], m.local_pose(element, number)[1])


def world_position(m: Model, d: DerivedData, element: str, number: int) -> Vector:
    if m.tree.chains[body := m.body_of(element, number)]:
        return in_world(m, d, position(m, d, element, number))
    point = m.local_pose(element, number)[0]  # What no joint moves is spared the rounding about the origin.
    for carrier in (tree(m, d).bodies[own] for own in [body, *m.tree.ancestors(body)]):
        point = Frame(carrier.position, carrier.rotation).point(point)
    return point


def in_world(m: Model, d: DerivedData, point: Vector) -> Vector:
    return each(double, point) + kinematics(m, d).origin


def jacobian(m: Model, d: DerivedData, body: int, wrench: Vector, against: int = 0) -> Vector:
    """The joints' share of a wrench on a body, about the origin, and of its opposite on the body `against`."""
    axes, row = kinematics(m, d).axes, zeros(m.nv)
    own, other = set(m.tree.chains[body]), set(m.tree.chains[against])
    for dof in sorted(own ^ other):
        row[dof] = axes[dof] @ wrench if dof in own else -(axes[dof] @ wrench)
    return row


def wrench_of(point: Vector, force: Vector, torque: Vector = ZERO) -> Vector:
    return join(cross(point, force) + torque, force)


def _positions(m: Model, d: DerivedData, element: str, count: int) -> Matrix:
    return rows((world_position(m, d, element, number) for number in range(count)), 3)


def _rotations(m: Model, d: DerivedData, element: str, count: int) -> Matrix:
    return rows((rotation(m, d, element, number).ravel() for number in range(count)), 9)


@field("mj_kinematics")
def xpos(m: Model, d: DerivedData) -> Matrix:
    return _positions(m, d, "xbody", m.nbody)


@field("mj_kinematics")
def xmat(m: Model, d: DerivedData) -> Matrix:
    return _rotations(m, d, "xbody", m.nbody)


@field("mj_kinematics")
def xipos(m: Model, d: DerivedData) -> Matrix:
    return _positions(m, d, "body", m.nbody)


@field("mj_kinematics")
def ximat(m: Model, d: DerivedData) -> Matrix:
    return _rotations(m, d, "body", m.nbody)


@field("mj_kinematics")
def geom_xpos(m: Model, d: DerivedData) -> Matrix:
    return _positions(m, d, "geom", m.ngeom)


@field("mj_kinematics")
def geom_xmat(m: Model, d: DerivedData) -> Matrix:
    return _rotations(m, d, "geom", m.ngeom)


@field("mj_kinematics")
def site_xpos(m: Model, d: DerivedData) -> Matrix:
    return _positions(m, d, "site", m.nsite)


@field("mj_kinematics")
def site_xmat(m: Model, d: DerivedData) -> Matrix:
    return _rotations(m, d, "site", m.nsite)


@field("mj_kinematics")
def xquat(m: Model, d: DerivedData) -> Matrix:
    """As products along the tree, since a rotation matrix has lost the sign."""
    result = [vector(1.0, 0.0, 0.0, 0.0)]
    for number, body in enumerate(m.tree.bodies[1:], start=1):
        mocap = m.body_mocapid[number]
        own = m.body_quat[number] if mocap < 0 else d.input("mocap_quat").reshape(-1, 4)[mocap]
        turn = quaternion_product(result[body.parent], normalized(own))
        for joint in body.joints:
            if joint.kind is JointKind.HINGE:
                sine, cosine = sincos(0.5 * real(d.qpos[joint.qpos] - joint.reference))
                turn = quaternion_product(turn, vector(cosine, *(joint.axis * sine)))
            elif joint.kind is not JointKind.SLIDE:
                own = normalized(each(real, d.qpos[joint.coordinates[-4:]]))
                turn = own if joint.kind is JointKind.FREE else quaternion_product(turn, own)
        result.append(turn)
    return rows(result, 4)


@stage
def _joint_frames(m: Model, d: DerivedData) -> list[tuple[Vector, Vector]]:
    """Each joint's anchor and axis, as the joints before it on its body leave them."""
    pose, result = kinematics(m, d), []
    for number, body in enumerate(tree(m, d).bodies):
        parent = pose.frames[body.parent]
        here = Frame(parent.point(body.position), parent.rotation @ body.rotation)
        for joint in body.joints:
            anchor, axis = here.point(joint.anchor), here.rotation @ joint.axis
            result.append(
                (pose.frames[number].position, IDENTITY[2]) if joint.kind is JointKind.FREE else (anchor, axis)
            )
            if joint.kind is JointKind.SLIDE:
                here = Frame(here.position + axis * real(d.qpos[joint.qpos] - joint.reference), here.rotation)
            else:
                axes = rigid.turned(joint, here.rotation, d.qpos)[0]
                here = Frame(anchor - axes @ joint.anchor, axes)
    return result


@field("mj_kinematics")
def xanchor(m: Model, d: DerivedData) -> Matrix:
    return rows((in_world(m, d, anchor) for anchor, _ in _joint_frames(m, d)), 3)


@field("mj_kinematics")
def xaxis(m: Model, d: DerivedData) -> Matrix:
    return rows((axis for _, axis in _joint_frames(m, d)), 3)


def subtree_sums(m: Model, values: list[Vector]) -> list[Vector]:
    """Each body's value plus those of its descendants."""
    sums = list(values)
    for body in reversed(range(1, m.nbody)):
        sums[m.body_parentid[body]] = sums[m.body_parentid[body]] + sums[body]
    return sums


@stage
def com_pos(m: Model, d: DerivedData) -> list[Vector]:
    """Each subtree's centre of mass. MuJoCo divides by `body_subtreemass`, even if that is not the masses' sum."""
    pose, result = kinematics(m, d), []
    sums = subtree_sums(m, [join(at * mass, [mass]) for at, mass in zip(pose.centres, m.body_mass, strict=True)])
    for centre, own, total in zip(pose.centres, sums, m.body_subtreemass, strict=True):
        if is_zero(total):
            result.append(centre)
            continue
        excess: Scalar = own[3] - total
        if not (is_traced(excess) or is_traced(total)) and abs(excess) < 1e-12 * total:
            excess = 0.0
        result.append((own[:3] + each(real, pose.origin) * excess) * (1.0 / total))
    return result


def tree_com(m: Model, d: DerivedData, body: int) -> Vector:
    """The point that MuJoCo's spatial quantities of this body are about."""
    return com_pos(m, d)[m.body_rootid[body]]


@field("mj_comPos")
def subtree_com(m: Model, d: DerivedData) -> Matrix:
    return rows((in_world(m, d, centre) for centre in com_pos(m, d)), 3)


@field("mj_comPos")
def cinert(m: Model, d: DerivedData) -> Matrix:
    result = zeros(m.nbody, 10)
    for body in range(1, m.nbody):
        centre = kinematics(m, d).centres[body] - tree_com(m, d, body)
        own = SpatialInertia.of(m.body_mass[body], centre, inertias(m, d)[body])
        result[body] = join(np.diag(own.rotational), own.rotational[np.triu_indices(3, 1)], own.moment, [own.mass])
    return result


@field("mj_comPos")
def cdof(m: Model, d: DerivedData) -> Matrix:
    axes = zip(kinematics(m, d).axes, m.dof_bodyid, strict=True)
    return rows((join(axis[:3], axis[3:] + cross(axis[:3], tree_com(m, d, body))) for axis, body in axes), 6)


@field("mj_comVel")
def cvel(m: Model, d: DerivedData) -> Matrix:
    return rows((join(own.spin, own.velocity_at(tree_com(m, d, body))) for body, own in enumerate(com_vel(m, d))), 6)


@stage
def _momenta(m: Model, d: DerivedData) -> list[Vector]:
    """Each subtree's, angular about the origin and then linear."""
    parts = zip(kinematics(m, d).centres, com_vel(m, d), inertias(m, d), m.body_mass, strict=True)
    return subtree_sums(
        m, [wrench_of(at, own.velocity_at(at) * mass, turn @ own.spin) for at, own, turn, mass in parts]
    )


@field("mj_subtreeVel")
def subtree_linvel(m: Model, d: DerivedData) -> Matrix:
    pairs = zip(_momenta(m, d), m.body_subtreemass, strict=True)
    return rows((ZERO if is_zero(mass) else momentum[3:] * (1.0 / mass) for momentum, mass in pairs), 3)


@field("mj_subtreeVel")
def subtree_angmom(m: Model, d: DerivedData) -> Matrix:
    pairs = zip(_momenta(m, d), com_pos(m, d), strict=True)
    return rows((momentum[:3] - cross(centre, momentum[3:]) for momentum, centre in pairs), 3)

"""Reading a robot out of a live PyBullet, whose MJCF importer ignores much of what the file says."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ars.physics.bullet.model import BulletModel, Capsule, Limit, Pair, body_of_link
from ars.physics.model import Body, Joint, JointKind, Model, Unmodelled
from ars.physics.vectors import IDENTITY, ZERO, Vector, axis_rotation, constant, cross, norm, quaternion_rotation

_BASE = -1
_BREAKING_THRESHOLD = 0.02  # Of a link's size.


def read_model(api: Any, robot: int, floor: int | None, mjcf: Path) -> BulletModel:
    """`api` is a client in which `robot` was loaded from the file `mjcf`. Its joints are put to zero."""
    links = range(_BASE, api.getNumJoints(robot))
    bodies, limits = [Body("world", 0)], []
    rest_qpos: list[float] = []
    for link in links:
        body = _body(api, robot, link, len(rest_qpos), Model(tuple(bodies), ZERO).nv)
        bodies.append(body)
        for joint in body.joints:
            if joint.kind is JointKind.FREE:
                position, (x, y, z, w) = api.getBasePositionAndOrientation(robot)
                rest_qpos += [*position, w, x, y, z]
                continue
            rest_qpos.append(0.0)
            api.resetJointState(robot, link, 0.0, 0.0)
            low, high = api.getJointInfo(robot, link)[8:10]
            if low <= high:
                limits.append(Limit(joint, low, high))
    settings = api.getPhysicsEngineParameters()
    tree = Model(tuple(bodies), constant([settings[f"gravityAcceleration{axis}"] for axis in "XYZ"]))
    # Each joint also has a motor, which is switched off but takes part in the sort.
    motors = sum(joint.kind is not JointKind.FREE for joint in tree.joints)
    order = _quicksort_of_equals(len(limits) + motors)
    substeps = max(1, settings["numSubSteps"])
    return BulletModel(
        tree,
        constant(rest_qpos),
        tuple(limits[place] for place in order if place < len(limits)),
        () if floor is None else _pairs(api, robot, floor, tree, mjcf),
        substeps,
        settings["fixedTimeStep"] / substeps,
        settings["numSolverIterations"],
    )


def _body(api: Any, robot: int, link: int, qpos: int, dof: int) -> Body:
    mass, _, moments, centre, tilt, *extras = api.getDynamicsInfo(robot, link)[:8]
    name = (api.getBodyInfo(robot)[0] if link == _BASE else api.getJointInfo(robot, link)[12]).decode()
    if tilt != (0, 0, 0, 1) or any(extras):
        raise Unmodelled(f"link `{name}` has a tilted inertia, restitution, or rolling or spinning friction")
    inertia = {"mass": mass, "principal_moments": np.array(moments, object)}
    if link == _BASE:  # Bullet gives a base's pose at its centre of mass, so that is its frame here.
        if mass:
            return Body(name, 0, joints=(Joint(JointKind.FREE, qpos, dof, world_axes=True),), **inertia)
        position, orientation = api.getBasePositionAndOrientation(robot)
        return Body(name, 0, constant(position), _rotation(orientation))
    info = api.getJointInfo(robot, link)
    kind, (damping, friction), (axis, offset, inverse_orientation, parent) = info[2], info[6:8], info[13:17]
    kinds = {api.JOINT_REVOLUTE: JointKind.HINGE, api.JOINT_PRISMATIC: JointKind.SLIDE}
    if damping or friction or (kind not in kinds and kind != api.JOINT_FIXED):
        raise Unmodelled(f"the joint of link `{name}` has damping or friction, or is neither a hinge nor a slider")
    length = norm(constant(axis))
    joints = (
        (Joint(kinds[kind], qpos, dof, constant(axis) / length, axis_length=float(length)),) if kind in kinds else ()
    )
    position = constant(offset) + (ZERO if parent == _BASE else constant(api.getDynamicsInfo(robot, parent)[3]))
    rotation = _rotation(inverse_orientation).T
    return Body(name, body_of_link(parent), constant(position), rotation, joints, centre=constant(centre), **inertia)


def _rotation(orientation: tuple[float, ...]) -> Any:
    x, y, z, w = orientation
    return constant(quaternion_rotation(constant([w, x, y, z])))


def _pairs(api: Any, robot: int, floor: int, tree: Model, mjcf: Path) -> tuple[Pair, ...]:
    """PyBullet cannot list a link's shapes, so those alone come from the file."""
    root = ElementTree.parse(mjcf).getroot()
    default = next((element.attrib for element in root.iterfind("default/geom")), {})
    elements = {element.get("name"): element for element in root.iter("body")}
    shapes, filters, frictions, thresholds = {}, {}, {}, {}
    for link in range(_BASE, api.getNumJoints(robot)):
        number = body_of_link(link)
        if (element := elements.get(tree.bodies[number].name)) is None:
            continue
        _, frictions[number], _, centre = api.getDynamicsInfo(robot, link)[:4]
        geoms = [default | geom.attrib for geom in element.iterfind("geom")]
        shapes[number] = [_capsule(number, geom, constant(centre) if link == _BASE else ZERO) for geom in geoms]
        filters[number] = [int(geoms[-1].get(name, 1)) for name in ("contype", "conaffinity")] if geoms else [0, 0]
        thresholds[number] = _BREAKING_THRESHOLD * _link_size(api, robot, link)

    floor_friction = api.getDynamicsInfo(floor, _BASE)[1]
    pairs = [Pair(shape, None, frictions[n] * floor_friction, thresholds[n]) for n in shapes for shape in shapes[n]]
    for one, other in itertools.combinations(shapes, 2):
        (group, mask), (other_group, other_mask) = filters[one], filters[other]
        if one not in tree.ancestors(other) and (group & other_mask or other_group & mask):
            traits = frictions[one] * frictions[other], min(thresholds[one], thresholds[other])
            pairs += [Pair(first, second, *traits) for first in shapes[one] for second in shapes[other]]
    return tuple(sorted(pairs, key=lambda pair: pair.bodies))


def _capsule(body: int, geom: dict[str, str], frame_origin: Vector) -> Capsule:
    def numbers(name: str, default: str = "") -> Vector:
        return np.array(geom.get(name, default).split(), np.float32).astype(float).astype(object)  # As the importer.

    kind, size, position = geom.get("type", "sphere"), numbers("size"), numbers("pos", "0 0 0")
    if kind not in ("sphere", "capsule") or "quat" in geom:
        raise Unmodelled(f"geom `{geom.get('name')}` is neither a sphere nor a capsule given by its ends or an angle")
    if kind == "sphere":
        ends = position, position
    elif "fromto" in geom:
        ends = numbers("fromto")[:3], numbers("fromto")[3:]
    else:
        turn = numbers("axisangle", "0 0 1 0")
        half = axis_rotation(turn[:3] / norm(turn[:3]), turn[3]) @ IDENTITY[2] * size[1]
        ends = position + half, position - half
    return Capsule(body, (constant(ends[0] - frame_origin), constant(ends[1] - frame_origin)), size[0])


def _link_size(api: Any, robot: int, link: int) -> float:
    """How far the sphere around a link's own bounding box reaches from its centre of mass."""
    if link == _BASE:
        position, orientation = api.getBasePositionAndOrientation(robot)
    else:
        position, orientation = api.getLinkState(robot, link, computeForwardKinematics=True)[:2]
    low, high = (np.array(corner, object) - position for corner in api.getAABB(robot, link))
    # The box that PyBullet gives is around the link's own, turned. Cramer's rule undoes that.
    a, b, c = abs(_rotation(orientation)).T
    half_extents = np.array([cross(b, c), cross(c, a), cross(a, b)]) @ (high - low) / (2 * (a @ cross(b, c)))
    return float(norm(half_extents) + norm(high + low) / 2)


def _quicksort_of_equals(count: int) -> list[int]:
    """Bullet sorts its constraints by island. One robot's all tie, and its quicksort leaves them in this order."""

    def shuffled(items: list[int]) -> list[int]:
        if len(items) < 2:
            return items
        items, half = items[::-1], len(items) // 2
        return shuffled(items[:half]) + items[half : len(items) - half] + shuffled(items[len(items) - half :])

    return shuffled(list(range(count)))

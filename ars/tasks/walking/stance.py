"""The pose that a robot walks about: the one that is given, or one that is found by bending its legs."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.common.arrays import Floats, Ints
from ars.common.errors import InputError, did_you_mean
from ars.tasks.robot.scene import HINGE, SLIDE, contact_geoms, floor_height, height_above_floor, outline
from ars.tasks.walking.arguments import Arguments
from ars.tasks.walking.legs import Leg, find_legs, joint_ranges, pitches, posed, sampled

_USUAL_KEYS = ("home", "stand", "standing", "stance", "default")
# How far down a foot is put, as a share of its reach. Two legs stand nearly straight.
_CROUCH, _BIPED_CROUCH = 0.72, 0.95
_FIRST_BEND = 0.5  # A straight knee could fold either way, so it starts out bent, in radians.
_LEVEL = np.cos(np.radians(10) / 2)  # A base whose quaternion is this near to no rotation is taken as level.


class Stance(NamedTuple):
    qpos: Floats  # With the lowest point on the floor.
    legs: list[Leg]
    height: float  # Of the hips.
    axes: Floats  # Turns a vector in the base's frame into forward, left and up.
    source: str


def find_stance(model: Any, base: int, arguments: Arguments) -> Stance:
    pose, keys = arguments.pose, [model.key(key).name for key in range(model.nkey)]
    if isinstance(pose, str) and pose not in keys:
        hint = did_you_mean(pose, keys) or f" It has: {', '.join(keys) or 'none'}."
        raise InputError(f"`pose` names the keyframe {pose!r}, which the model lacks.{hint}")
    stance = None
    if keys:
        key = keys.index(pose if isinstance(pose, str) else next((k for k in _USUAL_KEYS if k in keys), keys[0]))
        qpos = _turned(model, base, model.key_qpos[key], arguments.orientation)
        legs = find_legs(model, qpos, base, arguments.feet)
        if isinstance(pose, str) or _could_stand(model, qpos, base, legs):
            stance = qpos, f"the keyframe `{keys[key] or key}`"
    if stance is None:
        qpos = _turned(model, base, _within_limits(model), arguments.orientation)
        legs = find_legs(model, qpos, base, arguments.feet)
        if _could_stand(model, qpos, base, legs) and all(_can_lift(model, qpos, leg) for leg in legs):
            stance = qpos, "the file's own pose, within the joints' limits"
        else:
            stance = _bent(model, qpos, base, legs), "found by bending the legs"
    qpos, source = stance
    if isinstance(pose, tuple | dict):
        qpos, source = _with_angles(model, qpos, pose), "as given"
    place = _base_place(model, base)
    qpos[place : place + 2] = 0.0
    qpos[place + 2] -= height_above_floor(model, posed(model, qpos), base)
    data = posed(model, qpos)
    hips = np.mean([data.xanchor[leg.joints[0], 2] for leg in legs]) - floor_height(model, data)
    height = max(hips, 0.3 * np.mean([leg.length for leg in legs]))
    return Stance(qpos, legs, float(height), data.xmat[base].reshape(3, 3).round(12), source)


def _base_place(model: Any, base: int) -> int:
    return int(model.jnt_qposadr[model.body_jntadr[base]])


def _turned(model: Any, base: int, qpos: Floats, degrees: Any) -> Floats:
    qpos, turn = qpos.copy(), np.zeros(4)
    quaternion = qpos[_base_place(model, base) + 3 :][:4]
    mujoco.mju_euler2Quat(turn, np.radians(degrees or (0, 0, 0)), "XYZ")
    mujoco.mju_mulQuat(quaternion, turn, quaternion.copy())
    mujoco.mju_normalize4(quaternion)
    if abs(quaternion[0]) > _LEVEL and not degrees:
        quaternion[:] = 1, 0, 0, 0
    return qpos


def _simple_joints(model: Any) -> Ints:
    return np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE)))


def _within_limits(model: Any) -> Floats:
    """The model's own pose, except that a joint whose range leaves that out is at the middle of its range."""
    qpos, joints = model.qpos0.copy(), _simple_joints(model)
    (low, high), places = joint_ranges(model, joints), model.jnt_qposadr[joints]
    outside = (qpos[places] < low) | (qpos[places] > high)
    qpos[places[outside]] = (low[outside] + high[outside]) / 2
    return qpos


def _with_angles(model: Any, qpos: Floats, angles: tuple[float, ...] | dict[str, float]) -> Floats:
    joints = _simple_joints(model)
    names, places = [model.joint(joint).name for joint in joints], model.jnt_qposadr[joints]
    if isinstance(angles, dict):
        for pattern, angle in angles.items():
            if not any(matches := [name == pattern or fnmatchcase(name, pattern) for name in names]):
                raise InputError(f"`pose` has {pattern!r}, which matches none of the joints: {', '.join(names)}.")
            qpos[places[matches]] = angle
    elif len(angles) == len(joints):
        qpos[places] = angles
    else:
        raise InputError(
            f"`pose` has {len(angles)} angles. Give one for each of these {len(names)}: {', '.join(names)}."
        )
    for name, angle, low, high in zip(names, qpos[places], *joint_ranges(model, joints), strict=True):
        if not low - 1e-3 <= angle <= high + 1e-3:
            raise InputError(
                f"`pose` puts {name} at {angle:g}, outside {low:.3g} to {high:.3g}. Angles are in radians."
            )
    return qpos


def _could_stand(model: Any, qpos: Floats, base: int, legs: list[Leg]) -> bool:
    """Whether the feet are level and about the centre of mass, with the base well clear of the floor."""
    data, length = posed(model, qpos), np.mean([leg.length for leg in legs])
    feet = np.array([leg.foot(data) for leg in legs])
    centres, radii = outline(model, data, np.flatnonzero(contact_geoms(model) & (model.geom_bodyid == base)))
    clearance = (centres[:, 2] - radii).min(initial=data.xpos[base, 2]) - feet[:, 2].max()
    offset = np.linalg.norm(feet[:, :2].mean(axis=0) - data.subtree_com[base, :2])
    return bool(np.ptp(feet[:, 2]) < 0.1 * length and offset < 0.2 * length and clearance > 0.1 * length)


def _can_lift(model: Any, qpos: Floats, leg: Leg) -> bool:
    """At first, no joint of a straight leg raises its foot."""
    data = posed(model, qpos)
    joints = _bending(model, data, leg)[0]
    return bool(np.linalg.norm(_jacobian(model, data, leg, joints)[2]) > 0.15 * leg.length)


def _bending(model: Any, data: Any, leg: Leg) -> tuple[Ints, bool]:
    """The joints that shorten a leg, and whether it hangs below its hip, as a dog's does and an insect's does not."""
    pitching, sliding = pitches(model, data, leg.joints), model.jnt_type[leg.joints] == SLIDE
    if (pitching | sliding).sum() >= 2 and pitching.any():
        return leg.joints[pitching | sliding], True
    lifting = sliding | (np.abs(data.xaxis[leg.joints, 2]) < 0.7)
    return leg.joints[lifting] if lifting.any() else leg.joints, False


def _jacobian(model: Any, data: Any, leg: Leg, joints: Ints) -> Floats:
    """Of the foot's position, and then of its rotation."""
    both = np.zeros((6, model.nv))
    mujoco.mj_jac(model, data, both[:3], both[3:], leg.foot(data), leg.body)
    return both[:, model.jnt_dofadr[joints]]


def _bent(model: Any, rest: Floats, base: int, legs: list[Leg]) -> Floats:
    """Each foot goes to the same depth, and below its hip if it hangs there. Together they go under the weight."""
    data, qpos = posed(model, rest), rest.copy()
    bending = [_bending(model, data, leg) for leg in legs]
    hips = np.array([data.xanchor[joints[0]] for joints, _ in bending])
    hanging, reaches = np.array([hangs for _, hangs in bending]), np.zeros(len(legs))
    for sample in sampled(model, rest, np.concatenate([joints for joints, _ in bending])):
        ends = [
            sample.xanchor[j[-1]] if leg.flat else leg.foot(sample) for leg, (j, _) in zip(legs, bending, strict=True)
        ]
        spans = hips - ends
        reaches = np.maximum(reaches, np.where(hanging, np.hypot(spans[:, 0], spans[:, 2]), spans[:, 2]))
    soles = [
        data.xanchor[j[-1], 2] - leg.foot(data)[2] if leg.flat else 0 for leg, (j, _) in zip(legs, bending, strict=True)
    ]
    floor = (hips[:, 2] - soles - reaches * (_BIPED_CROUCH if len(legs) == 2 else _CROUCH)).max()
    for joints, hangs in bending:
        if hangs and model.jnt_type[knee := joints[1]] == HINGE:
            place, (low, high) = model.jnt_qposadr[knee], joint_ranges(model, knee)
            room = min(high - rest[place], np.pi) - min(rest[place] - low, np.pi)
            qpos[place] += _FIRST_BEND * np.sign(room if abs(room) > 0.1 else -data.xaxis[knee, 1])
    shift = 0.0
    for _ in range(3):
        for leg, (joints, hangs), hip in zip(legs, bending, hips, strict=True):
            _reach(model, qpos, rest, leg, joints, hip[0] + shift if hangs else None, floor)
        data = posed(model, qpos)
        shift += data.subtree_com[base, 0] - np.mean([leg.foot(data)[0] for leg in legs])
    return qpos


def _reach(model: Any, qpos: Floats, rest: Floats, leg: Leg, joints: Ints, x: float | None, z: float) -> None:
    """Inverse kinematics by damped least squares. A flat foot stays flat."""
    data, places, (low, high) = posed(model, qpos), model.jnt_qposadr[joints], joint_ranges(model, joints)
    weights = np.array([(x is not None) / leg.length, 1 / leg.length, leg.flat])
    margin = 0.1 * np.minimum(high - low, 1.0)
    for _ in range(60):
        foot, jacobian = leg.foot(data), _jacobian(model, data, leg, joints)[[0, 2, 4]] * weights[:, None]
        errors = np.array([(x or 0.0) - foot[0], z - foot[2], 0.0]) * weights
        errors[2] = jacobian[2] @ (rest - qpos)[places]
        step = np.linalg.solve(jacobian.T @ jacobian + 1e-3 * np.eye(len(joints)), jacobian.T @ errors)
        step *= 0.2 / max(0.2, np.abs(step).max())
        data.qpos[places] = qpos[places] = np.clip(qpos[places] + step, low + margin, high - margin)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)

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
from ars.tasks.walking.bending import are_straight, balanced, bent, can_lift
from ars.tasks.walking.legs import Leg, find_legs, joint_ranges, posed
from ars.tasks.walking.linkage import Linkage
from ars.tasks.walking.orientation import guessed_orientation

_USUAL_KEYS = ("home", "stand", "standing", "stance", "default")
_LEVEL = np.cos(np.radians(10) / 2)  # A base whose quaternion is this near to no rotation is taken as level.


class Stance(NamedTuple):
    qpos: Floats  # With the lowest point on the floor.
    legs: list[Leg]
    height: float  # Of the hips.
    axes: Floats  # Turns a vector in the base's frame into forward, left and up.
    source: str
    own_axes: str  # What the file has as up and forward, if the robot was turned without being asked.
    linkage: Linkage


def find_stance(model: Any, base: int, arguments: Arguments, version: int) -> Stance:
    pose, keys = arguments.pose, [model.key(key).name for key in range(model.nkey)]
    if isinstance(pose, str) and pose not in keys:
        hint = did_you_mean(pose, keys) or f" It has: {', '.join(keys) or 'none'}."
        raise InputError(f"`pose` names the keyframe {pose!r}, which the model lacks.{hint}")
    stance, linkage, found = None, Linkage(model, plain=version == 1), ""
    if keys:
        key = keys.index(pose if isinstance(pose, str) else next((k for k in _USUAL_KEYS if k in keys), keys[0]))
        qpos = _turned(model, base, model.key_qpos[key], arguments.orientation)
        legs = find_legs(model, qpos, base, arguments.feet)
        unbent = version > 1 and are_straight(model, qpos, legs)
        if isinstance(pose, str) or (_could_stand(model, qpos, base, legs) and not unbent):
            stance = qpos, f"the keyframe `{keys[key] or key}`"
    if stance is None:
        linkage.close(own := _within_limits(model))
        qpos = _turned(model, base, own, arguments.orientation)
        if version > 1 and arguments.orientation is None and (guess := guessed_orientation(model, qpos, base))[0]:
            qpos, found = _turned(model, base, qpos, guess[0]), guess[1]
        legs = find_legs(model, qpos, base, arguments.feet)
        usable = can_lift(model, qpos, legs, linkage) and not (version > 1 and are_straight(model, qpos, legs))
        if usable and _could_stand(model, qpos, base, legs):
            stance = qpos, "the file's own pose, within the joints' limits"
        else:
            stance = bent(model, qpos, base, legs, linkage, version), "found by bending the legs"
    qpos, source = stance
    balances = version > 1 and pose is None and len(legs) == 2
    if balances and (moved := balanced(model, qpos, base, legs, linkage)) is not None:
        qpos, source = moved, f"{source}, with the feet moved under the weight"
    if isinstance(pose, tuple | dict):
        qpos, source = _with_angles(model, qpos, pose), "as given"
        linkage.close(qpos)
    place = _base_place(model, base)
    qpos[place : place + 2] = 0.0
    qpos[place + 2] -= height_above_floor(model, posed(model, qpos), base)
    data = posed(model, qpos)
    hips = np.mean([data.xanchor[leg.joints[0], 2] for leg in legs]) - floor_height(model, data)
    height = max(hips, 0.3 * np.mean([leg.length for leg in legs]))
    return Stance(qpos, legs, float(height), data.xmat[base].reshape(3, 3).round(12), source, found, linkage)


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

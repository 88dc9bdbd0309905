"""Bending a robot's legs until it can stand and lift its feet."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats, Ints
from ars.tasks.robot.scene import HINGE, SLIDE
from ars.tasks.walking.legs import Leg, joint_ranges, pitches, posed, sampled
from ars.tasks.walking.linkage import Linkage

# How far down a foot is put, as a share of its reach. Two legs stand nearly straight.
_CROUCH, _BIPED_CROUCH = 0.72, 0.95
_STRAIGHT, _BIPED_STRAIGHT = 0.92, 0.99  # A leg that is stretched to this share of its length is not bent.
_OFF_BALANCE = 0.02  # As a share of the leg.
_FIRST_BEND = 0.5  # A straight knee could fold either way, so it starts out bent, in radians.


def can_lift(model: Any, qpos: Floats, legs: list[Leg], linkage: Linkage) -> bool:
    """At first, no joint of a straight leg raises its foot."""
    data = posed(model, qpos)
    for leg in legs:
        drivers = _drivers(model, qpos, _bending(model, data, leg)[0], linkage)[0]
        if np.linalg.norm(_jacobian(model, data, leg, drivers, linkage)[2]) <= 0.15 * leg.length:
            return False
    return True


def are_straight(model: Any, qpos: Floats, legs: list[Leg]) -> bool:
    """Whether legs that hang from their hips are at nearly their full length."""
    data = posed(model, qpos)
    for leg in legs:
        if not _bending(model, data, leg)[1] or (model.jnt_type[leg.joints] == SLIDE).any():
            return False
        links = np.diff(_outline(model, data, leg), axis=0)
        stretch = np.linalg.norm(links.sum(axis=0)) / np.linalg.norm(links, axis=1).sum()
        if stretch < (_BIPED_STRAIGHT if len(legs) == 2 else _STRAIGHT):
            return False
    return True


def _outline(model: Any, data: Any, leg: Leg) -> Floats:
    """The leg as seen from the side: its hip, its knees, and its ankle or the tip of its foot."""
    anchors = data.xanchor[leg.joints[pitches(model, data, leg.joints)]]
    return np.array([*anchors, *[leg.foot(data)] * (not leg.flat or len(anchors) < 3)])[:, [0, 2]]


def _bending(model: Any, data: Any, leg: Leg) -> tuple[Ints, bool]:
    """The joints that shorten a leg, and whether it hangs below its hip, as a dog's does and an insect's does not."""
    pitching, sliding = pitches(model, data, leg.joints), model.jnt_type[leg.joints] == SLIDE
    hangs = bool((pitching | sliding).sum() >= 2 and pitching.any())
    chosen = sliding | (pitching if hangs else np.abs(data.xaxis[leg.joints, 2]) < 0.7)
    return leg.joints[chosen] if chosen.any() else leg.joints, hangs


def _drivers(model: Any, qpos: Floats, joints: Ints, linkage: Linkage) -> tuple[Ints, Floats]:
    """The driven joints that move these, and by how much. In a plain leg they are the same ones."""
    ratios = linkage.transmission(qpos)[model.jnt_dofadr[joints]][:, model.jnt_dofadr]
    simple = np.isin(model.jnt_type, (HINGE, SLIDE))
    drivers = np.flatnonzero(linkage.driven & simple & (np.abs(ratios).max(axis=0) > 0.05))
    return (drivers, ratios[:, drivers]) if len(drivers) else (joints, np.eye(len(joints)))


def _jacobian(model: Any, data: Any, leg: Leg, joints: Ints, linkage: Linkage) -> Floats:
    """Of the foot's position, and then of its rotation."""
    both = np.zeros((6, model.nv))
    mujoco.mj_jac(model, data, both[:3], both[3:], leg.foot(data), leg.body)
    return both @ linkage.transmission(data.qpos)[:, model.jnt_dofadr[joints]]


def bent(model: Any, rest: Floats, base: int, legs: list[Leg], linkage: Linkage, version: int) -> Floats:
    """Each foot goes to the same depth, and below its hip if it hangs there. Together they go under the weight."""
    data, qpos = posed(model, rest), rest.copy()
    bending = [_bending(model, data, leg) for leg in legs]
    hips = np.array([data.xanchor[joints[0]] for joints, _ in bending])
    hanging, reaches = np.array([hangs for _, hangs in bending]), np.zeros(len(legs))
    for sample in sampled(model, rest, _drivers(model, rest, np.concatenate([j for j, _ in bending]), linkage)[0]):
        if model.neq:
            linkage.close(sample.qpos)
            mujoco.mj_kinematics(model, sample)
        ends = [
            sample.xanchor[j[-1]] if leg.flat else leg.foot(sample) for leg, (j, _) in zip(legs, bending, strict=True)
        ]
        spans = hips - ends
        reaches = np.maximum(reaches, np.where(hanging, np.hypot(spans[:, 0], spans[:, 2]), spans[:, 2]))
    soles = [
        data.xanchor[j[-1], 2] - leg.foot(data)[2] if leg.flat else 0 for leg, (j, _) in zip(legs, bending, strict=True)
    ]
    floor = (hips[:, 2] - soles - reaches * (_BIPED_CROUCH if len(legs) == 2 else _CROUCH)).max()
    for leg, (joints, hangs) in zip(legs, bending, strict=True):
        if hangs and len(joints) > 1 and model.jnt_type[knee := joints[1]] == HINGE:
            place, (low, high) = model.jnt_qposadr[knee], joint_ranges(model, knee)
            room = min(high - rest[place], np.pi) - min(rest[place] - low, np.pi)
            way = -1.0 if version == 1 else _bend_so_far(model, data, leg)
            bend = _FIRST_BEND * np.sign(room if abs(room) > 0.1 else way * data.xaxis[knee, 1])
            drivers, ratios = _drivers(model, rest, joints, linkage)
            qpos[model.jnt_qposadr[drivers]] += bend * np.linalg.pinv(ratios)[:, 1]
    shift = 0.0
    for _ in range(3):
        for leg, (joints, hangs), hip in zip(legs, bending, hips, strict=True):
            _reach(model, qpos, rest, leg, joints, linkage, hip[0] + shift if hangs else None, floor)
        data = posed(model, qpos)
        shift += data.subtree_com[base, 0] - np.mean([leg.foot(data)[0] for leg in legs])
    return qpos


def balanced(model: Any, pose: Floats, base: int, legs: list[Leg], linkage: Linkage) -> Floats | None:
    """With two feet moved under the weight, as a pose that was made for show may need. None if they are there."""
    data, qpos = posed(model, pose), pose.copy()
    for turn in range(3):
        feet = np.array([leg.foot(data) for leg in legs])
        shift = data.subtree_com[base, 0] - feet[:, 0].mean()
        if not turn and abs(shift) < _OFF_BALANCE * legs[0].length:
            return None
        for leg, (x, _, z) in zip(legs, feet, strict=True):
            _reach(model, qpos, pose, leg, _bending(model, data, leg)[0], linkage, x + shift, z)
        data = posed(model, qpos)
    return qpos


def _bend_so_far(model: Any, data: Any, leg: Leg) -> float:
    """1 if the knee points forward, as a person's does. Otherwise -1, as for a dog's elbow."""
    links = np.diff(_outline(model, data, leg), axis=0)
    if len(links) < 2:
        return -1.0
    thigh, shin = links[:2]
    sine = thigh[1] * shin[0] - thigh[0] * shin[1]
    return 1.0 if sine > (-0.05 if leg.flat else 0.05) * np.linalg.norm(thigh) * np.linalg.norm(shin) else -1.0


def _reach(
    model: Any, qpos: Floats, rest: Floats, leg: Leg, joints: Ints, linkage: Linkage, x: float | None, z: float
) -> None:
    """Inverse kinematics by damped least squares. A flat foot stays flat."""
    linkage.close(qpos)
    joints = _drivers(model, qpos, joints, linkage)[0]
    data, places, (low, high) = posed(model, qpos), model.jnt_qposadr[joints], joint_ranges(model, joints)
    weights = np.array([(x is not None) / leg.length, 1 / leg.length, leg.flat])
    margin, turns = 0.1 * np.minimum(high - low, 1.0), np.zeros((6, model.nv))
    for _ in range(60):
        foot, jacobian = leg.foot(data), _jacobian(model, data, leg, joints, linkage)[[0, 2, 4]] * weights[:, None]
        mujoco.mj_jac(model, data, turns[:3], turns[3:], foot, leg.body)
        pitch = turns[4, model.jnt_dofadr[leg.joints]] @ (rest - qpos)[model.jnt_qposadr[leg.joints]]
        errors = np.array([(x or 0.0) - foot[0], z - foot[2], pitch]) * weights
        step = np.linalg.solve(jacobian.T @ jacobian + 1e-3 * np.eye(len(joints)), jacobian.T @ errors)
        step *= 0.2 / max(0.2, np.abs(step).max())
        qpos[places] = np.clip(qpos[places] + step, low + margin, high - margin)
        linkage.close(qpos)
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)

"""Changes to a robot's file that the walking task needs, each of which is entered in the notes."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats
from ars.tasks.robot import scene
from ars.tasks.robot.assets import collides
from ars.tasks.robot.files import compiled
from ars.tasks.robot.urdf import UrdfLimits
from ars.tasks.walking.legs import posed
from ars.tasks.walking.linkage import Linkage

_WIDTHS = {scene.FREE: 7, scene.BALL: 4, scene.SLIDE: 1, scene.HINGE: 1}  # In qpos.
_NUDGES, _NUDGE = 8, 0.05  # Poses near the stance in which links must be apart too, and how near in radians.


def mend_structure(spec: Any, path: Path, limits: UrdfLimits, notes: dict[str, str]) -> None:
    """Give the base one free joint, weld locked joints, and drop dummy bodies and the actuators that are spare."""
    base = scene.base_of(spec)
    floating = _floating_joints(base)
    dummies = [
        body
        for body in spec.worldbody.bodies
        if body != base and body.find_all("joint") and not any(collides(geom, spec) for geom in body.find_all("geom"))
    ]
    own = {joint.name for joint in base.find_all("joint") if joint not in floating and _WIDTHS[int(joint.type)] == 1}
    locked = {name: angle for name, angle in limits.locked.items() if name in own}
    on_joints = mujoco.mjtTrn.mjTRN_JOINT
    spare = [one for one in spec.actuators if one.trntype != on_joints or one.target not in own - locked.keys()]
    if len(spare) == len(spec.actuators):  # None drives a joint, which is refused later.
        spare = []
    if not (floating or dummies or locked or spare):
        return
    if spare:
        names = ", ".join(f"`{one.name or one.target}`" for one in spare)
        notes["actuators"] = f"{names} left out, as driving no hinge or slide of the robot"
    for number, joint in enumerate(spec.joints):
        joint.name = joint.name or f"joint{number}"
    keys = _keyframes(spec, path, base.name if floating else None)
    for element in (*spec.sensors, *spec.keys, *spare, *dummies, *floating):
        spec.delete(element)
    if floating:
        notes["base joints"] = f"its {len(floating)} are taken as one free joint"
        base.add_freejoint(name="ars_base")
    if locked:
        notes["locked"] = f"{', '.join(locked)}: welded, since both limits are the same"
        model = compiled(spec, path)
        qpos = model.qpos0.copy()
        qpos[[model.joint(name).qposadr[0] for name in locked]] = list(locked.values())
        weld(spec, model, qpos, [model.joint(name).id for name in locked])
    if keys:
        model = compiled(spec, path)
        for name, values in keys:
            spec.add_key(name=name, qpos=np.concatenate([values[model.joint(j).name] for j in range(model.njnt)]))


def _floating_joints(base: Any) -> list[Any]:
    """Those that give the base its six freedoms, on it or on a chain of links, unless they are its own free joint."""
    body, joints = base, list(base.joints)
    while len(body.bodies) == 1 and not _are_six_freedoms(joints):
        body = body.bodies[0]
        joints += body.joints
    is_plain = len(joints) == 1 and body == base
    return joints if _are_six_freedoms(joints) and not is_plain else []


def _are_six_freedoms(joints: list[Any]) -> bool:
    kinds, slides = sorted(int(joint.type) for joint in joints), [scene.SLIDE] * 3
    return kinds in ([scene.FREE], [scene.BALL, *slides], slides + [scene.HINGE] * 3)


def _keyframes(spec: Any, path: Path, freed: str | None) -> list[tuple[str, dict[str, Floats]]]:
    """Each one's positions by the joint's name, which outlast a change to the order of `qpos`."""
    if not spec.keys:
        return []
    model, keys = compiled(spec, path), []
    for key, qpos in enumerate(model.key_qpos):
        values = {
            model.joint(joint).name: qpos[start : start + _WIDTHS[kind]].copy()
            for joint, (start, kind) in enumerate(zip(model.jnt_qposadr, model.jnt_type.tolist(), strict=True))
        }
        if freed is not None:
            data, base = posed(model, qpos), scene.base_of(spec).id
            values["ars_base"] = np.concatenate([data.xpos[base], data.xquat[base]])
        keys.append((model.key(key).name, values))
    return keys


def weld(spec: Any, model: Any, qpos: Floats, joints: Iterable[int]) -> None:
    """Fix these joints where `qpos` has them. `model` is `spec` as last compiled."""
    joints, pose = list(joints), model.qpos0.copy()
    for joint in joints:
        place = slice(start := model.jnt_qposadr[joint], start + _WIDTHS[int(model.jnt_type[joint])])
        pose[place] = qpos[place]
    data, bodies, inverse = posed(model, pose), spec.bodies, np.zeros(4)
    for number in set(model.jnt_bodyid[joints].tolist()):
        body, parent, quaternion = bodies[number], model.body_parentid[number], np.zeros(4)
        mujoco.mju_negQuat(inverse, data.xquat[parent])
        mujoco.mju_mulQuat(quaternion, inverse, data.xquat[number])
        body.pos = (data.xpos[number] - data.xpos[parent]) @ data.xmat[parent].reshape(3, 3)
        body.quat, body.alt.type = quaternion, mujoco.mjtOrientation.mjORIENTATION_QUAT
        if body.frame is not None:  # The pose above has the frame's in it.
            body.set_frame(body.parent.add_frame())
    names = {model.joint(joint).name for joint in joints}
    tied = [one for one in spec.equalities if one.type == mujoco.mjtEq.mjEQ_JOINT and {one.name1, one.name2} & names]
    driving = [actuator for actuator in spec.actuators if actuator.target in names]
    for element in (*tied, *driving, *[joint for joint in spec.joints if joint.name in names]):
        spec.delete(element)


def exclude_overlaps(spec: Any, model: Any, base: int, qpos: Floats, linkage: Linkage, notes: dict[str, str]) -> None:
    """Contact shapes are often drawn larger than the links. Those that overlap in the stance would rub all the time."""
    data, rng, pairs = mujoco.MjData(model), np.random.default_rng(0), set()
    places = model.jnt_qposadr[(model.jnt_type == scene.HINGE) & linkage.driven]
    for sample in range(1 + _NUDGES):
        pose = qpos.copy()
        pose[places] += rng.uniform(-_NUDGE, _NUDGE, len(places)) * bool(sample)
        linkage.close(pose)
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        bodies = np.sort(model.geom_bodyid[data.contact.geom])
        # Two limbs that only just clear each other can really meet.
        counts = [not sample or _is_above(model, *model.body_weldid[pair]) for pair in bodies]
        pairs |= {tuple(pair) for pair in bodies[counts].tolist() if (model.body_rootid[pair] == base).all()}
    if not pairs:
        return
    by_id = spec.bodies
    for number in {body for pair in pairs for body in pair}:
        by_id[number].name = by_id[number].name or f"body{number}"
    named = [(by_id[one].name, by_id[other].name) for one, other in sorted(pairs)]
    for one, other in named:
        spec.add_exclude(bodyname1=one, bodyname2=other)
    for pair in spec.pairs:
        if tuple(sorted(int(model.geom(name).bodyid[0]) for name in (pair.geomname1, pair.geomname2))) in pairs:
            spec.delete(pair)
    listed = ", ".join(f"{one} and {other}" for one, other in named)
    notes["overlaps"] = f"these links overlap in the stance, so they do not collide: {listed}"


def _is_above(model: Any, upper: int, lower: int) -> bool:
    while lower > upper:
        lower = model.body_parentid[lower]
    return bool(lower == upper)

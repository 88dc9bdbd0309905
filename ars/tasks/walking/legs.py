"""Finding a robot's legs and feet from its shape alone. Names play no part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats, Ints
from ars.common.errors import InputError, did_you_mean
from ars.tasks.robot.scene import HINGE, SLIDE, contact_geoms, outline

_SAMPLES = 300
_ALIKE = 0.8  # Limbs whose lengths or depths have at least this ratio count as the same.


class NotLegged(Exception):
    """The message is a clause that says why."""


@dataclass(frozen=True, eq=False)
class Leg:
    joints: Ints  # From the hip down.
    body: int  # The foot.
    point: Floats  # In the foot's frame: the middle of a flat sole, or else the tip.
    flat: bool
    length: float

    def foot(self, data: Any) -> Floats:
        return data.xpos[self.body] + data.xmat[self.body].reshape(3, 3) @ self.point


def find_legs(model: Any, qpos: Floats, base: int, names: Sequence[str]) -> list[Leg]:
    """The limbs that end in the named feet, or else those that come in pairs and can reach the furthest down."""
    if names:
        limbs = _limbs(model, qpos, [_named_foot(model, name) for name in names], strict=True)
    else:
        paired = paired_limbs(model, qpos, base)
        depths = np.zeros(len(paired))
        for sample in sampled(model, qpos, [joint for limb in paired for joint in limb.joints]):
            depths = np.maximum(depths, [sample.xpos[base, 2] - limb.foot(sample)[2] for limb in paired])
        limbs = [limb for limb, depth in zip(paired, depths, strict=True) if depth > _ALIKE * depths.max()]
    if len(limbs) < 2:
        raise NotLegged("it has no pair of limbs that reach down, each with two joints or more and a contact shape")
    return limbs


def paired_limbs(model: Any, qpos: Floats, base: int) -> list[Leg]:
    limbs = _limbs(model, qpos, _without_branches(model, posed(model, qpos), _ends(model, base)), strict=False)
    return [one for one in limbs if sum(_alike(one, other) for other in limbs) > 1]


def _limbs(model: Any, qpos: Floats, ends: list[int], strict: bool) -> list[Leg]:
    data, chains, limbs = posed(model, qpos), {end: _chain(model, end) for end in ends}, []
    for end, chain in chains.items():
        # A waist or a spine is on the way to several limbs, and is part of none.
        joints = [joint for joint in chain if sum(joint in other for other in chains.values()) == 1]
        if len(joints) >= 2 and not _is_wheel(model, data, limb := _limb(model, data, end, joints)):
            limbs.append(limb)
        elif strict:
            raise InputError(f"`{model.body(end).name}` is not the end of a leg with two joints or more. Mend `feet`.")
    return limbs


def _without_branches(model: Any, data: Any, ends: list[int]) -> list[int]:
    """Of two ends that a closed chain joins, only the one that reaches further down can be a foot."""

    def lowest(end: int) -> float:
        centres, radii = outline(model, data, geoms_of(model, end))
        return float((centres[:, 2] - radii).min())

    for equality in np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_CONNECT):
        bodies = [model.eq_obj1id[equality], model.eq_obj2id[equality]]
        if model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE:
            bodies = model.site_bodyid[bodies]
        sides = [[end for end in ends if body in _lineage(model, end)] for body in model.body_weldid[bodies]]
        if len(sides[0]) == len(sides[1]) == 1 and sides[0] != sides[1]:
            higher = max(sides[0] + sides[1], key=lowest)
            ends = [end for end in ends if end != higher]
    return ends


def swing_signs(feet: Floats) -> Floats:
    """1 or -1 for each foot: the half of a stride in which it swings. Neighbours take turns, as in a trot."""
    signs = np.ones(len(feet))
    left = feet[:, 1] > feet[:, 1].mean()
    for side, first in (left, 1), (~left, -1):
        front_to_back = np.flatnonzero(side)[np.argsort(-feet[side, 0], kind="stable")]
        signs[front_to_back] = first * (-1.0) ** np.arange(side.sum())
    return signs


def posed(model: Any, qpos: Floats) -> Any:
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def joint_ranges(model: Any, joints: Any) -> Floats:
    """A row of lower and a row of upper limits."""
    return np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf]).T


def sampled(model: Any, qpos: Floats, joints: Any) -> Iterator[Any]:
    """The pose itself, and then poses with these joints anywhere in their ranges. They are the same every time."""
    data, rng, places = posed(model, qpos), np.random.default_rng(0), model.jnt_qposadr[joints]
    low, high = joint_ranges(model, joints).clip(qpos[places] - np.pi, qpos[places] + np.pi)
    for _ in range(_SAMPLES):
        yield data
        data.qpos[places] = rng.uniform(low, high)
        mujoco.mj_kinematics(model, data)


def pitches(model: Any, data: Any, joints: Ints) -> Any:
    """A mask of the hinges whose axes run from side to side."""
    return (model.jnt_type[joints] == HINGE) & (np.abs(data.xaxis[joints, 1]) > 0.9)


def _ends(model: Any, base: int) -> list[int]:
    """The moving bodies that can touch something, and carry no other that can."""
    solid = {int(body) for body in model.body_weldid[model.geom_bodyid[contact_geoms(model)]]}
    carrying = {above for body in solid for above in _lineage(model, body)[1:]}
    return sorted(body for body in solid - carrying if model.body_rootid[body] == base)


def _lineage(model: Any, body: int) -> list[int]:
    return [body, *_lineage(model, int(model.body_parentid[body]))] if body else []


def _chain(model: Any, end: int) -> list[int]:
    own = np.isin(model.jnt_bodyid, _lineage(model, end)) & np.isin(model.jnt_type, (HINGE, SLIDE))
    return np.flatnonzero(own).tolist()


def _named_foot(model: Any, name: str) -> int:
    bodies = {model.site(site).name: model.site_bodyid[site] for site in range(model.nsite)}
    bodies |= {model.geom(geom).name: model.geom_bodyid[geom] for geom in range(model.ngeom)}
    bodies |= {model.body(body).name: body for body in range(model.nbody)}
    if name not in bodies:
        raise InputError(f"`feet` names {name!r}, which is no body, geom or site.{did_you_mean(name, bodies)}")
    if not len(geoms_of(model, body := int(model.body_weldid[bodies[name]]))):
        raise InputError(f"the foot {name!r} has no geom that can touch the floor. Give it one, or mend `feet`.")
    return body


def geoms_of(model: Any, body: int) -> Ints:
    return np.flatnonzero(contact_geoms(model) & (model.body_weldid[model.geom_bodyid] == body))


def _limb(model: Any, data: Any, end: int, joints: Any) -> Leg:
    joints, geoms = np.array(joints), geoms_of(model, end)
    centres, radii = outline(model, data, geoms)
    reach = np.linalg.norm(centres - data.xanchor[joints[-1]], axis=1) + radii
    length = np.linalg.norm(np.diff(data.xanchor[joints], axis=0), axis=1).sum() + reach.max()
    bottoms = centres[:, 2] - radii
    sole = centres[bottoms < bottoms.min() + 0.01 * length]
    flat = bool(len(joints) > 3 and np.ptp(sole[:, 0]) > 0.1 * length)
    points = sole if flat else centres[reach > 0.97 * reach.max()]
    point = (points.min(axis=0) + points.max(axis=0)) / 2
    return Leg(joints, end, (point - data.xpos[end]) @ data.xmat[end].reshape(3, 3), flat, float(length))


def _is_wheel(model: Any, data: Any, limb: Leg) -> bool:
    """It turns without end, about its own middle."""
    last, (centres, _) = limb.joints[-1], outline(model, data, geoms := geoms_of(model, limb.body))
    arms = np.cross(centres - data.xanchor[last], data.xaxis[last])
    middle, size = (arms.min(axis=0) + arms.max(axis=0)) / 2, model.geom_rbound[geoms].max()
    return bool(not model.jnt_limited[last] and np.linalg.norm(middle) < 0.1 * size)


def _alike(one: Leg, other: Leg) -> bool:
    return len(one.joints) == len(other.joints) and _ALIKE < one.length / other.length < 1 / _ALIKE

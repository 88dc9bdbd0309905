"""MuJoCo's small functions, in ordinary Python for the interpreter. Like MuJoCo's, they write to their first array."""

from __future__ import annotations

import math
from typing import Any

import mujoco
import numpy as np

_TINY = mujoco.mjMINVAL


def mju_mulQuat(res: Any, quat1: Any, quat2: Any) -> None:
    (a, u), (b, v) = ((quat[0], np.array(quat[1:])) for quat in (quat1, quat2))
    res[:] = np.append(a * b - u @ v, a * v + b * u + np.cross(u, v))


def mju_negQuat(res: Any, quat: Any) -> None:
    res[:] = np.asarray(quat) * [1, -1, -1, -1]


def _rotation(quat: Any) -> Any:
    w, axis = quat[0], np.array(quat[1:])
    return (w * w - axis @ axis) * np.eye(3) + 2 * np.outer(axis, axis) + 2 * w * np.cross(np.eye(3), axis)


def mju_quat2Mat(res: Any, quat: Any) -> None:
    res[:] = _rotation(quat).ravel()


def mju_rotVecQuat(res: Any, vec: Any, quat: Any) -> None:
    axis = np.array(quat[1:])
    res[:] = vec + 2 * np.cross(axis, quat[0] * np.asarray(vec) + np.cross(axis, vec))


def mju_axisAngle2Quat(res: Any, axis: Any, angle: float) -> None:
    res[:] = np.append(math.cos(angle / 2), np.asarray(axis) * math.sin(angle / 2))


def mju_normalize(res: Any) -> float:
    length = float(np.linalg.norm(res))
    res[:] = np.eye(len(res))[0] if length < _TINY else res / length
    return length


def mju_quat2Vel(res: Any, quat: Any, dt: float) -> None:
    axis = np.array(quat[1:])
    angle = 2 * math.atan2(mju_normalize(axis), quat[0])
    res[:] = axis * ((angle - math.tau if angle > math.pi else angle) / dt)


def mju_subQuat(res: Any, qa: Any, qb: Any) -> None:
    between = np.zeros(4)
    mju_negQuat(between, qb)
    mju_mulQuat(between, between, qa)
    mju_quat2Vel(res, between, 1.0)


def mj_objectVelocity(m: Any, d: Any, objtype: Any, objid: int, res: Any, flg_local: int) -> None:
    kinds, kind = mujoco.mjtObj, int(objtype)
    if kind == int(kinds.mjOBJ_BODY):
        body, position, rotation = objid, d.xipos[objid], d.ximat[objid]
    elif kind == int(kinds.mjOBJ_XBODY):
        body, position, rotation = objid, d.xpos[objid], d.xmat[objid]
    elif kind == int(kinds.mjOBJ_GEOM):
        body, position, rotation = m.geom_bodyid[objid], d.geom_xpos[objid], d.geom_xmat[objid]
    elif kind == int(kinds.mjOBJ_SITE):
        body, position, rotation = m.site_bodyid[objid], d.site_xpos[objid], d.site_xmat[objid]
    else:
        raise NotImplementedError("only of a body, a geom or a site")
    spin = d.cvel[body, :3]
    both = np.array([spin, d.cvel[body, 3:] + np.cross(spin, position - d.subtree_com[m.body_rootid[body]])])
    res[:] = (both @ rotation.reshape(3, 3) if flg_local else both).ravel()


FUNCTIONS = {name: function for name, function in dict(globals()).items() if name.startswith(("mj_", "mju_"))}
FUNCTIONS |= {"mju_normalize3": mju_normalize, "mju_normalize4": mju_normalize}

"""MuJoCo's small functions, in ordinary Python for the interpreter. Like MuJoCo's, they write to their first array."""

from __future__ import annotations

import math
from typing import Any

import mujoco
import numpy as np

from ars.compiler.python.library import quaternions

_TINY = mujoco.mjMINVAL


def mju_mulQuat(res: Any, quat1: Any, quat2: Any) -> None:
    res[:] = quaternions.product(quat1, quat2)


def mju_negQuat(res: Any, quat: Any) -> None:
    res[:] = quaternions.conjugate(quat)


def mju_quat2Mat(res: Any, quat: Any) -> None:
    res[:] = quaternions.matrix_of(quat).ravel()


def mju_rotVecQuat(res: Any, vec: Any, quat: Any) -> None:
    axis = np.array(quat[1:])
    res[:] = vec + 2 * np.cross(axis, quat[0] * np.asarray(vec) + np.cross(axis, vec))


def mju_axisAngle2Quat(res: Any, axis: Any, angle: float) -> None:
    res[:] = quaternions.about(axis, angle)


def mju_normalize(res: Any) -> float:
    length = float(np.linalg.norm(res))
    res[:] = np.eye(len(res))[0] if length < _TINY else res / length
    return length


def mju_quat2Vel(res: Any, quat: Any, dt: float) -> None:
    axis = np.array(quat[1:])
    angle = 2 * math.atan2(mju_normalize(axis), quat[0])
    res[:] = axis * ((angle - math.tau if angle > math.pi else angle) / dt)


def mju_mat2Quat(quat: Any, mat: Any) -> None:
    """From the largest of its four items, which is then positive."""
    xx, yy, zz = np.diag(matrix := np.reshape(mat, (3, 3)))
    largest = 0 if xx + yy + zz > 0 else 1 if xx > yy and xx > zz else 2 if yy > zz else 3
    quat[:] = quaternions.multiples_of(matrix)[largest]
    mju_normalize(quat)


def mju_euler2Quat(quat: Any, euler: Any, seq: str) -> None:
    quat[:] = quaternions.of_euler_angles(seq, euler)


def mju_quatIntegrate(quat: Any, vel: Any, scale: float) -> None:
    angle = scale * mju_normalize(axis := np.array(vel, float))
    mju_normalize(quat)
    quat[:] = quaternions.product(quat, quaternions.about(axis, angle))


def mju_subQuat(res: Any, qa: Any, qb: Any) -> None:
    mju_quat2Vel(res, quaternions.product(quaternions.conjugate(qb), qa), 1.0)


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


def mj_jac(m: Any, d: Any, jacp: Any, jacr: Any, point: Any, body: int) -> None:
    both, offset = np.zeros((2, 3, m.nv)), np.asarray(point) - d.subtree_com[m.body_rootid[body]]
    moving = m.body_weldid[body]
    dof = m.body_dofadr[moving] + m.body_dofnum[moving] - 1 if m.body_dofnum[moving] else -1
    while dof >= 0:
        spin = d.cdof[dof, :3]
        both[:, :, dof] = d.cdof[dof, 3:] + np.cross(spin, offset), spin
        dof = m.dof_parentid[dof]
    for result, own in zip((jacp, jacr), both, strict=True):
        if result is not None:
            result[:] = own


def mj_jacBody(m: Any, d: Any, jacp: Any, jacr: Any, body: int) -> None:
    mj_jac(m, d, jacp, jacr, d.xpos[body], body)


def mj_jacBodyCom(m: Any, d: Any, jacp: Any, jacr: Any, body: int) -> None:
    mj_jac(m, d, jacp, jacr, d.xipos[body], body)


def mj_jacGeom(m: Any, d: Any, jacp: Any, jacr: Any, geom: int) -> None:
    mj_jac(m, d, jacp, jacr, d.geom_xpos[geom], m.geom_bodyid[geom])


def mj_jacSite(m: Any, d: Any, jacp: Any, jacr: Any, site: int) -> None:
    mj_jac(m, d, jacp, jacr, d.site_xpos[site], m.site_bodyid[site])


FUNCTIONS = {name: function for name, function in dict(globals()).items() if name.startswith(("mj_", "mju_"))}
FUNCTIONS |= {"mju_normalize3": mju_normalize, "mju_normalize4": mju_normalize}

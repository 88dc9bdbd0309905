"""Which joints are driven, and how the others follow them through mimic joints and closed chains."""

from __future__ import annotations

import copy
from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats
from ars.tasks.robot.scene import FREE

JOINT_EQUALITY = int(mujoco.mjtEq.mjEQ_JOINT)


class Linkage:
    """With `plain`, every joint counts as driven and none follows another."""

    def __init__(self, model: Any, plain: bool = False) -> None:
        self.driven = np.ones(model.njnt, bool)  # A mask of joints.
        self._following = np.zeros(model.nv, bool)
        if plain:
            return
        if model.nu:
            on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
            self.driven = np.isin(np.arange(model.njnt), model.actuator_trnid[on_joints, 0])
        else:
            self.driven[model.eq_obj1id[(model.eq_type == JOINT_EQUALITY) & model.eq_active0.astype(bool)]] = False
        if model.neq:
            self._model, self._data = equalities_only(model)
            loose = ~self.driven & (model.jnt_stiffness == 0) & (model.jnt_type != FREE)  # A spring stays at rest.
            self._following = loose[model.dof_jntid]

    def close(self, qpos: Floats) -> None:
        """Move the following joints until the equalities hold, by Newton's method."""
        for _ in range(50 if self._following.any() else 0):
            jacobian = equality_jacobian(self._model, self._data, qpos)
            if np.abs(self._data.efc_pos).max(initial=0) < 1e-7:
                break
            step = np.zeros(len(self._following))
            step[self._following] = -np.linalg.pinv(jacobian[:, self._following], 1e-4) @ self._data.efc_pos
            mujoco.mj_integratePos(self._model, qpos, step, 0.3 / max(0.3, np.abs(step).max()))

    def transmission(self, qpos: Floats) -> Floats:
        """Column j is how every degree of freedom moves when j does."""
        matrix = np.diag(1.0 - self._following)
        if self._following.any():
            jacobian = equality_jacobian(self._model, self._data, qpos)
            matrix[self._following] = -np.linalg.pinv(jacobian[:, self._following], 1e-4) @ jacobian @ matrix
        return matrix


def equalities_only(model: Any) -> tuple[Any, Any]:
    """A copy of the model that has no other constraints, and its data."""
    model, bits = copy.copy(model), mujoco.mjtDisableBit
    model.opt.disableflags |= int(bits.mjDSBL_CONTACT) | int(bits.mjDSBL_LIMIT) | int(bits.mjDSBL_FRICTIONLOSS)
    model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    return model, mujoco.MjData(model)


def equality_jacobian(model: Any, data: Any, qpos: Floats) -> Floats:
    data.qpos = qpos
    mujoco.mj_fwdPosition(model, data)
    return np.array(data.efc_J[: data.nefc * model.nv]).reshape(data.nefc, model.nv)

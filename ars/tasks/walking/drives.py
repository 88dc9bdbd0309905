"""What a robot's file says of each drive, in the joint's own units."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.tasks.robot.ranges import Range

_UNLIMITED = (-math.inf, math.inf)
_FILTERS = (int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT))


class Drive(NamedTuple):
    torques: Range
    travel: Range = _UNLIMITED  # Targets are clipped to this.
    lag: float = 0.0  # The time constant with which it takes up a target.
    speed: float = math.inf


def own_gains(model: Any, actuator: int | None) -> tuple[float, float] | None:
    """kp and kd, if this is a position servo."""
    if actuator is None or model.actuator_biastype[actuator] != mujoco.mjtBias.mjBIAS_AFFINE:
        return None
    _, kp, kd = (0.0 - model.actuator_biasprm[actuator, :3] * model.actuator_gear[actuator, 0] ** 2).tolist()
    return (kp, kd) if kp > 0 else None


def own_drive(model: Any, joint: int, actuator: int | None, version: int) -> Drive:
    limits = [model.jnt_actfrcrange[joint] if model.jnt_actfrclimited[joint] else _UNLIMITED]
    travel, lag = _UNLIMITED, 0.0
    if actuator is not None:
        gear, gain = model.actuator_gear[actuator, 0], model.actuator_gainprm[actuator, 0]
        controls = model.actuator_ctrlrange[actuator] if model.actuator_ctrllimited[actuator] else None
        if model.actuator_forcelimited[actuator]:
            limits.append(np.sort(gear * model.actuator_forcerange[actuator]))
        if controls is not None and not model.actuator_biastype[actuator]:
            limits.append(np.sort(gear * gain * controls))
        if controls is not None and (gains := own_gains(model, actuator)):
            is_target = model.actuator_dyntype[actuator] != mujoco.mjtDyn.mjDYN_INTEGRATOR
            if is_target if version > 1 else math.isclose(gain, gains[0]):
                at_rest = (gain * controls + model.actuator_biasprm[actuator, 0]) * gear / gains[0]
                low, high = sorted((at_rest if version > 1 else controls).tolist())
                travel = low, high
        if version > 1 and model.actuator_dyntype[actuator] in _FILTERS:
            lag = float(model.actuator_dynprm[actuator, 0])
    if version == 1:
        most = float(np.abs(limits).max(axis=1).min())
        return Drive((-most, most), travel)
    return Drive((float(np.max(limits, axis=0)[0]), float(np.min(limits, axis=0)[1])), travel, lag)


def move_to_joints(spec: Any, model: Any, driven: dict[int, int | None]) -> None:
    """An actuator's own rotor and damping, as its gear passes them on, outlast it in the joint."""
    joints = {joint.id: joint for joint in spec.joints}
    for joint, actuator in driven.items():
        if actuator is not None and hasattr(model, "actuator_armature"):
            dof, square = model.jnt_dofadr[joint], model.actuator_gear[actuator, 0] ** 2
            model.dof_armature[dof] += square * model.actuator_armature[actuator]
            model.dof_damping[dof] += square * model.actuator_damping[actuator]
            joints[joint].armature, joints[joint].damping[0] = model.dof_armature[dof], model.dof_damping[dof]


def own_delay(model: Any) -> float:
    """The longest time for which an actuator holds back its controls."""
    return float(np.max(getattr(model, "actuator_delay", 0.0), initial=0.0))

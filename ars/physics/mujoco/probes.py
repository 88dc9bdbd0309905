"""Asking the installed MuJoCo about the rules that differ between its releases."""

from functools import cache

import mujoco
import numpy as np


@cache
def uses_munthe_kaas() -> bool:
    """Whether RK4 corrects each stage's angular velocity for the turn so far. Only then is it of fourth order."""

    def tumbled(steps: int) -> np.ndarray:
        box = '<body><joint type="ball"/><geom type="box" size="1 2 3"/></body>'
        option = f'<option integrator="RK4" timestep="{0.02 / steps}"/>'
        model = mujoco.MjModel.from_xml_string(f"<mujoco>{option}<worldbody>{box}</worldbody></mujoco>")
        data = mujoco.MjData(model)
        data.qvel = 1.0
        mujoco.mj_step(model, data, steps)
        return data.qpos.copy()

    return bool(np.abs(tumbled(1) - tumbled(16)).max() < 1e-8)


@cache
def saturation_ends_damping(of_joint: bool) -> bool:
    """Whether `implicitfast` leaves out a servo's damping while the servo, or its joint, is at its force limit."""
    joint, servo = ('actuatorfrcrange="-1 1"', "") if of_joint else ("", 'forcerange="-1 1"')
    body = f'<body><joint name="slide" type="slide" axis="1 0 0" {joint}/><geom size="1" mass="1"/></body>'
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option integrator="implicitfast" timestep="1"/><worldbody>{body}</worldbody>'
        f'<actuator><velocity joint="slide" kv="9" {servo}/></actuator></mujoco>'
    )
    data = mujoco.MjData(model)
    data.ctrl = 1.0
    mujoco.mj_step(model, data)
    return bool(data.qvel[0] > 0.5)

"""Asking the installed MuJoCo about the rules that differ between its releases."""

from functools import cache

import mujoco
import numpy as np


@cache
def margins_add() -> bool:
    """Whether a contact's margin is the sum of its geoms', and not the larger."""
    geoms = '<geom type="plane" size="1 1 1" margin="1"/><body><freejoint/><geom size="1" margin="1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{geoms}</worldbody></mujoco>")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return bool(data.contact[0].includemargin > 1.5)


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

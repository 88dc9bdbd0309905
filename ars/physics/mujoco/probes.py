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


@cache
def meshes_rest_on_faces() -> bool:
    """Whether a mesh touches a plane at up to four corners of one face, and not at three neighbouring vertices."""
    corners = " ".join(f"{x} {y} {z}" for x in (-1, 1) for y in (-2, 2) for z in (-3, 3))
    geoms = '<geom type="plane" size="1 1 1"/><body pos="0 0 2.9"><freejoint/><geom type="mesh" mesh="box"/></body>'
    asset = f'<asset><mesh name="box" vertex="{corners}"/></asset>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco>{asset}<worldbody>{geoms}</worldbody></mujoco>")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return bool(data.ncon == 4)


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

"""Asking the installed MuJoCo about the rules that differ between its releases."""

from functools import cache
from typing import Any

import numpy as np


def _stepped(xml: str, steps: int = 1, **inputs: float) -> Any:
    import mujoco

    model = mujoco.MjModel.from_xml_string(f"<mujoco>{xml}</mujoco>")
    data = mujoco.MjData(model)
    for name, value in inputs.items():
        setattr(data, name, value)
    mujoco.mj_step(model, data, steps)
    mujoco.mj_rnePostConstraint(model, data)
    return data


def _sliders(integrator: str, *joints: str) -> str:
    """Unit masses that fall for a step of one second."""
    bodies = "".join(f'<body><joint type="slide" {own}/><geom size="1" mass="1" contype="0"/></body>' for own in joints)
    return f'<option integrator="{integrator}" timestep="1" gravity="0 0 -1"/><worldbody>{bodies}</worldbody>'


@cache
def uses_munthe_kaas() -> bool:
    """Whether RK4 corrects each stage's angular velocity for the turn so far. Only then is it of fourth order."""

    def tumbled(steps: int) -> Any:
        box = '<worldbody><body><joint type="ball"/><geom type="box" size="1 2 3"/></body></worldbody>'
        return _stepped(f'<option integrator="RK4" timestep="{0.02 / steps}"/>{box}', steps, qvel=1.0).qpos.copy()

    return bool(np.abs(tumbled(1) - tumbled(16)).max() < 1e-8)


@cache
def runge_kutta_leaves_mean_qacc() -> bool:
    """Whether `qacc` after a step of RK4 is the weighted mean of its stages', and not the last one's."""
    data = _stepped(_sliders("RK4", 'damping="1"'))
    return bool(np.allclose(data.qacc, data.qvel))


@cache
def saturation_ends_damping(of_target: bool) -> bool:
    """Whether `implicitfast` leaves out a servo's damping while the servo, or its joint, is at its force limit."""
    joint, servo = ('actuatorfrcrange="-1 1"', "") if of_target else ("", 'forcerange="-1 1"')
    actuator = f'<actuator><velocity joint="a" kv="9" {servo}/></actuator>'
    return bool(_stepped(_sliders("implicitfast", f'name="a" axis="1 0 0" {joint}') + actuator, ctrl=1.0).qvel[0] > 0.5)


@cache
def damps_implicitly_across_branches() -> bool:
    """Whether `implicitfast` takes in any of a damper that joins two branches of the tree."""
    tendon = '<tendon><fixed damping="1"><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed></tendon>'
    return not np.allclose(_stepped(_sliders("implicitfast", 'name="a"', 'name="b"') + tendon).qvel, -1.0)


@cache
def tendons_load_bodies() -> bool:
    """Whether `cfrc_ext` has the forces of spatial tendons."""
    body = '<site name="a"/><body pos="1 0 0"><joint/><geom size="1"/><site name="b"/></body>'
    tendon = '<spatial stiffness="1" springlength="0.5"><site site="a"/><site site="b"/></spatial>'
    return bool(_stepped(f"<worldbody>{body}</worldbody><tendon>{tendon}</tendon>").cfrc_ext.any())

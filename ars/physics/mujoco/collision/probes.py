"""Asking the installed MuJoCo about the rules of collision that differ between its releases."""

from functools import cache

import mujoco


@cache
def margins_add() -> bool:
    """Whether a contact's margin is the sum of its geoms', and not the larger."""
    geoms = '<geom type="plane" size="1 1 1" margin="1"/><body><freejoint/><geom size="1" margin="1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{geoms}</worldbody></mujoco>")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return bool(data.contact[0].includemargin > 1.5)


@cache
def meshes_rest_on_faces() -> bool:
    """Whether a mesh touches a plane at up to four corners of one face, and not at three neighbouring vertices."""
    corners = " ".join(f"{x} {y} {z}" for x in (-1, 1) for y in (-2, 2) for z in (-3, 3))
    geoms = '<geom type="plane" size="1 1 1"/><body pos="0 0 2.9"><freejoint/><geom type="mesh" mesh="box"/></body>'
    asset = f'<asset><mesh name="box" vertex="{corners}"/></asset>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco>{asset}<worldbody>{geoms}</worldbody></mujoco>")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return bool(data.ncon == 4)

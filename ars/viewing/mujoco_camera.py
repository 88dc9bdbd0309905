"""Following a MuJoCo robot, with whichever OpenGL this machine has."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.common.errors import InputError
from ars.viewing.camera import Camera, simulator_size
from ars.viewing.window import has_display

_PROBE = (
    "import mujoco; context = mujoco.GLContext(8, 8); context.make_current(); "
    "mujoco.MjrContext(mujoco.MjModel.from_xml_string('<mujoco/>'), 100)"
)
_SHADOW_PIXELS = 1024  # The usual 4,096 take most of a frame's time without a GPU.


def is_mujoco(env: Any) -> bool:
    return hasattr(getattr(env, "unwrapped", env), "mujoco_renderer")


def working_opengl() -> str:
    """A value for MUJOCO_GL. Each is tried in a process of its own, since a failure may abort or stick."""
    chosen = os.environ.get("MUJOCO_GL")
    candidates = [chosen] if chosen else ["glfw"] * has_display() + ["egl", "osmesa"]
    for name in candidates:
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE], env=os.environ | {"MUJOCO_GL": name}, capture_output=True
        )
        if probe.returncode == 0:
            return name
    raise InputError(
        f"MuJoCo finds no OpenGL to draw with (tried {', '.join(candidates)}). "
        + "Unset MUJOCO_GL to try the others, or install one. " * bool(chosen)
        + "On Debian or Ubuntu, `apt-get install libosmesa6` needs no display or GPU; with a GPU, use libegl1."
    )


class MujocoCamera(Camera):
    def __init__(self, env: Any, width: int | None, kwargs: dict[str, Any]) -> None:
        import mujoco

        super().__init__(env)
        os.environ["MUJOCO_GL"] = working_opengl()
        renderer = self.core.mujoco_renderer
        model = renderer.model
        self.core.render_mode = "rgb_array"
        if not kwargs.keys() & {"width", "height"}:
            renderer.width, renderer.height = simulator_size(width)
            model.vis.global_.offwidth, model.vis.global_.offheight = renderer.width, renderer.height
        model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, _SHADOW_PIXELS)
        track = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
        # Some Gymnasium releases pass over the model's tracking camera, and the robot leaves the picture.
        if renderer.camera_id == -1 and "camera_id" not in kwargs:
            renderer.camera_id = track
        self._tracked = model.cam_bodyid[track] if track >= 0 and renderer.camera_id == track else None
        planes = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_bodyid == 0)
        level = model.geom_quat[:, 0] == 1
        self._floors = np.flatnonzero(planes & level & (model.geom_matid >= 0) & model.geom_size[:, :2].all(axis=1))

    @property
    def step_seconds(self) -> float:
        return self.core.dt

    def frame(self) -> Array:
        """Floors are endless to the physics but not to the eye, so they and the lights come along for the picture."""
        if (viewer := self.core.mujoco_renderer.viewer) is not None:
            viewer.make_context_current()
        if self._tracked is None:
            return super().frame()
        model, data = self.core.mujoco_renderer.model, self.core.mujoco_renderer.data
        position = data.subtree_com[self._tracked, :2]
        geoms, lights = data.geom_xpos.copy(), data.light_xpos.copy()
        for floor in self._floors:
            material = model.geom_matid[floor]
            half = 1.0 if model.mat_texuniform[material] else model.geom_size[floor, :2]
            pattern = 2 * half / np.maximum(model.mat_texrepeat[material], 1e-6)
            data.geom_xpos[floor, :2] += np.round(position / pattern) * pattern
        data.light_xpos[model.light_bodyid == 0, :2] += position
        try:
            return super().frame()
        finally:
            data.geom_xpos[:], data.light_xpos[:] = geoms, lights

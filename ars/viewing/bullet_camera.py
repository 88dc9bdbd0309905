"""Following a PyBullet robot, in Bullet's own window or with its software renderer."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.viewing.camera import Camera, simulator_size
from ars.viewing.window import WindowClosed

# Distance, yaw, pitch, and the height looked at, by the start of the robot's class name.
_VIEWS = {
    "Reacher": (0.7, 0.0, -70.0, 0.0),
    "InvertedPendulum": (2.0, 0.0, -10.0, 0.1),
    "InvertedDoublePendulum": (2.4, 0.0, -10.0, 0.4),
    "HalfCheetah": (2.2, 0.0, -15.0, 0.45),
    "Ant": (2.6, 0.0, -30.0, 0.35),
    "Humanoid": (2.7, 0.0, -15.0, 0.95),
}
_USUAL_VIEW = (2.4, 0.0, -15.0, 0.8)
_FAR_PLANE = 60.0
_FLOOR_REACH = 100.0  # The floor holds a robot up anywhere, but is drawn only this far from the origin.
_FLOOR_PATTERN = 2.0


def is_bullet(env: Any) -> bool:
    core = getattr(env, "unwrapped", env)
    return any(base.__name__ == "MJCFBaseBulletEnv" for base in type(core).__mro__)


class BulletCamera(Camera):
    def __init__(self, env: Any, window: bool, width: int | None) -> None:
        super().__init__(env)
        # Bullet chooses its window when it connects, in the first reset.
        self.own_window = self.core.should_render = window and self.core.physicsClientId < 0
        self._size = simulator_size(width)
        robot = type(self.core.robot).__name__
        self._view = next((view for name, view in _VIEWS.items() if robot.startswith(name)), _USUAL_VIEW)
        self._aimed = False
        self._carpet: int | None = None

    @property
    def step_seconds(self) -> float:
        return self.core.scene.dt

    def before_reset(self) -> None:
        if self._carpet is not None:  # Bullet restores a saved state only onto the same bodies.
            self.core._p.removeBody(self._carpet)
            self._carpet = None

    def show(self) -> None:
        bullet = self.core._p
        if not bullet.isConnected():
            raise WindowClosed
        distance, yaw, pitch, _ = self._view
        current = bullet.getDebugVisualizerCamera()[8:11]
        # The window reports its old view for a while. Once it reports ours, the mouse may turn and zoom.
        self._aimed = self._aimed or bool(np.allclose(current, (yaw, pitch, distance), atol=0.01))
        if self._aimed:
            yaw, pitch, distance = current
        else:  # Steps wait for the window, and each of these has it draw the scene again.
            bullet.configureDebugVisualizer(bullet.COV_ENABLE_SHADOWS, 0)
            bullet.configureDebugVisualizer(bullet.COV_ENABLE_PLANAR_REFLECTION, -1)
        bullet.resetDebugVisualizerCamera(distance, yaw, pitch, self._follow())

    def frame(self) -> Array:
        bullet, (width, height), (distance, yaw, pitch, _) = self.core._p, self._size, self._view
        pixels = bullet.getCameraImage(
            width,
            height,
            bullet.computeViewMatrixFromYawPitchRoll(self._follow(), distance, yaw, pitch, 0, 2),
            bullet.computeProjectionMatrixFOV(55, width / height, 0.1, _FAR_PLANE),
            renderer=bullet.ER_TINY_RENDERER,
            flags=bullet.ER_NO_SEGMENTATION_MASK,
        )[2]
        return np.asarray(pixels, np.uint8).reshape(height, width, 4)[..., :3]

    def _follow(self) -> tuple[float, float, float]:
        """The point to look at, with floor around it."""
        x, y, _ = getattr(self.core.robot, "body_real_xyz", (0.0, 0.0, 0.0))
        if _FLOOR_REACH - _FAR_PLANE < max(abs(x), abs(y)) < np.inf:
            self._lay_carpet(x, y)
        return x, y, self._view[3]

    def _lay_carpet(self, x: float, y: float) -> None:
        """A copy of the floor that nothing collides with. Moving the real one could change the episode."""
        import pybullet_data

        bullet = self.core._p
        if self._carpet is None:
            mesh = os.path.join(pybullet_data.getDataPath(), "plane100.obj")
            look = bullet.createVisualShape(bullet.GEOM_MESH, fileName=mesh, rgbaColor=[1, 1, 1, 1])
            self._carpet = bullet.createMultiBody(baseVisualShapeIndex=look)
        place = [round(along / _FLOOR_PATTERN) * _FLOOR_PATTERN for along in (x, y)]
        bullet.resetBasePositionAndOrientation(self._carpet, [*place, 0.005], [0, 0, 0, 1])

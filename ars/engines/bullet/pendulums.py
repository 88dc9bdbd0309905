"""Poles on a cart."""

from math import cos, sin
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.engines.bullet.stages import RestoredStage
from ars.engines.bullet.world import START_REACH, Step, World, body_of, start_offsets
from ars.envs.terms import has_former_terms


class Cart:
    """A cart that the action pushes, under hinges that start near `rest_angle`."""

    hinges: tuple[str, ...] = ("hinge",)
    rest_angle = 0.0
    force = 100.0

    def __init__(self, env: Any) -> None:
        self._world = world = World(RestoredStage(env))
        slider, *hinges = joints = [env.robot.jdict[name] for name in ("slider", *self.hinges)]
        self._place = world.joint_placer(hinges)
        self._drive = world.driver([slider])
        self._read_joints = world.joint_reader(joints)

    def reset(self, seed: int) -> Array:
        self._world.rewind()
        offsets = start_offsets(seed, (START_REACH,) * len(self.hinges))
        self._place([self.rest_angle + offset for offset in offsets])
        return self._outcome()[0]

    def step(self, action: Array) -> Step:
        self._drive((self.force * action.item(),))
        return self._outcome()

    def _outcome(self) -> Step:
        raise NotImplementedError


class PendulumTask(Cart):
    def _outcome(self) -> Step:
        (x, speed, _, _), (angle, spin, _, _) = self._read_joints()
        observation = np.array((x, speed, cos(angle), sin(angle), spin), np.float32)
        alive, progress, fallen = self._judge(angle)
        return (
            observation,
            alive + progress,
            fallen,
            False,
            {"alive": alive, "progress": progress, "cost": 0.0},
        )

    def _judge(self, angle: float) -> tuple[float, float, bool]:
        """(alive, progress, whether the episode ends)."""
        return 1.0, 0.0, abs(angle) > 0.2


class SwingupTask(PendulumTask):
    rest_angle = 3.1415  # The stock value, which is not quite pi.

    def _judge(self, angle: float) -> tuple[float, float, bool]:
        return 0.0, cos(angle), False


class DoublePendulumTask(Cart):
    hinges = ("hinge", "hinge2")
    force = 200.0

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        pole, self._former_terms = env.robot.pole2, has_former_terms(env)
        self._read_upper_pole = self._world.link_reader(body_of(pole), [pole.bodyPartIndex])

    def _outcome(self) -> Step:
        (x, speed, _, _), (lower, lower_spin, _, _), (upper, upper_spin, _, _) = self._read_joints()
        pole_x, _, pole_z = self._read_upper_pole()[0][0]
        values = x, speed, pole_x, cos(lower), sin(lower), lower_spin, cos(upper), sin(upper), upper_spin
        tip_height = pole_z + 0.3
        alive, progress = 10.0, -(0.01 * pole_x**2 + (tip_height - 2) ** 2)
        terms = {"alive": alive, "progress": progress, "cost": 0.0}
        if self._former_terms:
            terms |= {"progress": 0.0, "cost": progress}
        return np.array(values, np.float32), alive + progress, tip_height <= 1, False, terms

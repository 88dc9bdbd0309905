"""PyBullet's poles on a cart."""

from __future__ import annotations

from typing import Any

from ars.compiler.functions import sincos, to_single
from ars.compiler.tracer import Scalar, real
from ars.engines.bullet import pendulums as stock
from ars.engines.twin.bullet_robot import BulletRobot, loaded_robot
from ars.engines.twin.task import Transition
from ars.envs.terms import has_former_terms
from ars.physics.bullet.model import body_of_link
from ars.physics.kinematics import kinematics
from ars.physics.vectors import Vector, each, vector


class _Cart(BulletRobot):
    _stock: type[stock.Cart]

    def __init__(self, env: Any) -> None:
        robot = loaded_robot(env)
        slider, *hinges = joints = [robot.jdict[name] for name in ("slider", *self._stock.hinges)]
        super().__init__(env, hinges, [slider], floor=None)
        self._former_terms = has_former_terms(env)
        self._joints = list(map(self.joint, joints))
        self._top = body_of_link(robot.parts["pole2" if len(hinges) == 2 else "pole"].bodyPartIndex)

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        self.place(start + self._stock.rest_angle, lanes)
        return self._outcome().observation

    def step(self, action: Vector) -> Transition:
        self.drive(action * self._stock.force)
        return self._outcome()

    def _outcome(self) -> Transition:
        qpos, qvel = self.simulation.qpos, self.simulation.qvel
        values, alive, progress, cost, fallen = self._judge(*((real(qpos[j.qpos]), qvel[j.dof]) for j in self._joints))
        terms = {"alive": alive, "progress": progress, "cost": cost}
        return Transition(each(to_single, values), alive + progress + cost, terms, fallen)

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> tuple[Vector, Scalar, Scalar, Scalar, Scalar]:
        """The observation, the three terms, and whether the episode ends."""
        raise NotImplementedError


def _pole(angle: Scalar, spin: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    sine, cosine = sincos(angle)
    return cosine, sine, spin


class Pendulum(_Cart):
    _stock = stock.Pendulum

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> tuple[Vector, Scalar, Scalar, Scalar, Scalar]:
        cart, pole = joints
        return vector(*cart, *_pole(*pole)), 1.0, 0.0, 0.0, abs(pole[0]) > 0.2


class Swingup(_Cart):
    _stock = stock.Swingup

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> tuple[Vector, Scalar, Scalar, Scalar, Scalar]:
        cart, pole = joints
        return vector(*cart, *_pole(*pole)), 0.0, _pole(*pole)[0], 0.0, False


class DoublePendulum(_Cart):
    _stock = stock.DoublePendulum

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> tuple[Vector, Scalar, Scalar, Scalar, Scalar]:
        cart, lower, upper = joints
        pose = kinematics(self.tree, self.simulation.earlier_qpos.read())
        x, _, z = pose.centres[self._top] + each(real, pose.origin)
        tip = z + 0.3
        progress = -(0.01 * x * x + (tip - 2) * (tip - 2))
        progress, cost = (0.0, progress) if self._former_terms else (progress, 0.0)
        return vector(*cart, x, *_pole(*lower), *_pole(*upper)), 10.0, progress, cost, tip <= 1

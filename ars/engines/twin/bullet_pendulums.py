"""PyBullet's poles on a cart."""

from __future__ import annotations

from typing import Any

from ars.compiler.functions import clip, sincos, to_single
from ars.compiler.tracer import Scalar, real
from ars.engines.bullet import pendulums as stock
from ars.engines.twin.bullet_robot import BulletRobot, Transition
from ars.physics.bullet.model import body_of_link
from ars.physics.kinematics import kinematics
from ars.physics.vectors import Vector, each, vector


class _Cart(BulletRobot):
    _stock: type[stock.Cart]

    def __init__(self, env: Any) -> None:
        robot = env.robot
        slider, *hinges = joints = [robot.jdict[name] for name in ("slider", *self._stock.hinges)]
        super().__init__(env, hinges, [slider], floor=None)
        self._joints = list(map(self.joint, joints))
        self._top = body_of_link(robot.parts["pole2" if len(hinges) == 2 else "pole"].bodyPartIndex)

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        self.place(start + self._stock.rest_angle, lanes)
        return self._outcome().observation

    def step(self, action: Vector) -> Transition:
        self.drive([clip(effort, -1.0, 1.0) * self._stock.force for effort in action])
        return self._outcome()

    def _outcome(self) -> Transition:
        qpos, qvel = self.simulation.qpos, self.simulation.qvel
        values, rewards, fallen = self._judge(*((real(qpos[j.qpos]), qvel[j.dof]) for j in self._joints))
        return Transition(each(to_single, values), rewards, fallen)

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> Transition:
        raise NotImplementedError


def _pole(angle: Scalar, spin: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    sine, cosine = sincos(angle)
    return cosine, sine, spin


class Pendulum(_Cart):
    _stock = stock.PendulumTask

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> Transition:
        cart, pole = joints
        return Transition(vector(*cart, *_pole(*pole)), [1.0], abs(pole[0]) > 0.2)


class Swingup(_Cart):
    _stock = stock.SwingupTask

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> Transition:
        cart, pole = joints
        return Transition(vector(*cart, *_pole(*pole)), [_pole(*pole)[0]], False)


class DoublePendulum(_Cart):
    _stock = stock.DoublePendulumTask

    def _judge(self, *joints: tuple[Scalar, Scalar]) -> Transition:
        cart, lower, upper = joints
        pose = kinematics(self.tree, self.simulation.earlier_qpos.read())
        x, _, z = pose.centres[self._top] + each(real, pose.origin)
        tip = z + 0.3
        progress = -(0.01 * x * x + (tip - 2) * (tip - 2))
        return Transition(vector(*cart, x, *_pole(*lower), *_pole(*upper)), [10.0, progress, 0.0], tip <= 1)

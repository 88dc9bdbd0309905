"""What the twins of PyBullet's stock tasks share: a robot that is read from the environment, and its motors."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Floats
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar
from ars.engines.bullet.world import body_of
from ars.physics.bullet.model import body_of_link
from ars.physics.bullet.reading import read_model
from ars.physics.bullet.simulation import Simulation
from ars.physics.model import Joint, JointKind
from ars.physics.vectors import Vector, zeros


class Transition(NamedTuple):
    observation: Vector
    rewards: list[Scalar]  # As the stock task's attribute of that name.
    terminated: Scalar


class BulletRobot:
    def __init__(self, env: Any, placed: Sequence[Any], motors: Sequence[Any], floor: int | None) -> None:
        """`placed` are the stock joints that a reset moves at random, and `motors` those that an action drives."""
        import pybullet_data

        self._robot = body_of(motors[0])
        file = Path(pybullet_data.getDataPath(), "mjcf", env.robot.model_xml)
        self.simulation = Simulation(read_model(env._p, self._robot, floor, file))
        self.tree = self.simulation.model.tree
        self._placed, self._motors = list(map(self.joint, placed)), list(map(self.joint, motors))
        self.start_size = len(placed)

    def joint(self, stock: Any) -> Joint:
        return self.tree.bodies[body_of_link(stock.jointIndex)].joints[0]

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        """Begin an episode in these lanes, with the joints at `start`, and give its observation."""
        raise NotImplementedError

    def step(self, action: Vector) -> Transition:
        raise NotImplementedError

    def place(self, angles: Vector, lanes: Scalar) -> None:
        qpos = self.simulation.model.rest_qpos.copy()
        qpos[[joint.qpos for joint in self._placed]] = angles
        self.simulation.reset(qpos, lanes)

    def drive(self, efforts: Sequence[Scalar]) -> None:
        torques = zeros(self.tree.nv)
        torques[[joint.dof for joint in self._motors]] = efforts
        self.simulation.step(torques)

    def state_of(self, env: Any) -> list[tuple[Slots, Floats]]:
        """PyBullet does not give its contact manifolds away whole, so the twin keeps its own."""
        qpos, qvel = [], []
        for link, body in enumerate(self.tree.bodies[1:], start=-1):
            if body.joints and body.joints[0].kind is JointKind.FREE:
                position, (x, y, z, w) = env._p.getBasePositionAndOrientation(self._robot)
                qpos += [*position, w, x, y, z]
                qvel += [speed for part in env._p.getBaseVelocity(self._robot) for speed in part]
            elif body.joints:
                angle, speed, _, _ = env._p.getJointState(self._robot, link)
                qpos.append(angle)
                qvel.append(speed)
        return [(self.simulation.qpos, np.array(qpos)), (self.simulation.qvel, np.array(qvel))]

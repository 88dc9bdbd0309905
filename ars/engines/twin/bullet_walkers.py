"""PyBullet's five walkers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ars.compiler.functions import atan2, clip, maximum, sqrt, to_single
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar, double, invert, real, where
from ars.engines.bullet.tasks import WALKERS
from ars.engines.bullet.walker import FALL_PENALTY, OBSERVATION_BOUND
from ars.engines.bullet.world import body_of
from ars.engines.twin.bullet_robot import BulletRobot, Transition
from ars.physics.bullet.model import body_of_link
from ars.physics.kinematics import kinematics
from ars.physics.vectors import TINY, Matrix, Vector, choose, each, norm, vector, zeros
from ars.physics.velocities import velocities

_BASE = body_of_link(-1)
_AT_LIMIT = float(np.float32(0.99))
_GIMBAL_LOCK = 0.99999  # The sine of the pitch beyond which PyBullet gives up on the roll.


class _Senses(NamedTuple):
    height: Scalar
    pitch: Scalar
    distance: Scalar  # To the target.
    torso: Vector  # The observation's values after the height.
    angles: Vector  # From -1 at one limit to 1 at the other.
    speeds: Vector


class Walker(BulletRobot):
    def __init__(self, env: Any) -> None:
        robot = env.robot
        self._rules = rules = WALKERS[type(robot).__name__]
        floor, motors = robot.parts["floor"], robot.motors if rules.motor_table else robot.ordered_joints
        super().__init__(env, robot.ordered_joints, motors, body_of(floor))
        powers = robot.motor_power if rules.motor_table else [joint.power_coef for joint in robot.ordered_joints]
        self._gains = [robot.power * power for power in powers]
        self._joints = [(self.joint(stock), stock.lowerLimit, stock.upperLimit) for stock in robot.ordered_joints]
        self._torso = body_of_link(robot.robot_body.bodyPartIndex)
        self._parts = [body_of_link(part.bodyPartIndex) for part in robot.parts.values() if part is not floor]
        self._feet = {name: body_of_link(robot.parts[name].bodyPartIndex) for name in robot.foot_list}
        self._target = vector(float(robot.walk_target_x), float(robot.walk_target_y))
        self._step_seconds = env.scene.dt
        self._cost_rates = env.electricity_cost, env.stall_torque_cost, env.joints_at_limit_cost
        self._first_height, self._distance = Slots(1), Slots(1, Type.DOUBLE)

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        self.place(start, lanes)
        senses = self._sense()
        self._first_height.write([self._rules.nominal_height or senses.height], only=lanes)
        self._distance.write([senses.distance], only=lanes)
        return self._observation(senses, zeros(len(self._feet)))

    def step(self, action: Vector) -> Transition:
        rules = self._rules
        # The stock task looks at the contacts after it has observed, so they are a step old.
        touching = {name: self.simulation.touches_floor(body) for name, body in self._feet.items()}
        # A table's gains meet the action as a NumPy scalar, and NumPy 2 rounds that product to float32.
        rounded = to_single if rules.motor_table and isinstance(1.0 * np.float32(1), np.float32) else real
        efforts = zip(self._gains, action, strict=True)
        self.drive([rounded(rounded(gain) * clip(effort, -1.0, 1.0)) for gain, effort in efforts])
        senses = self._sense()

        upright = (abs(senses.pitch) < rules.max_pitch) & (senses.height > rules.min_height)
        for name in rules.off_floor:
            upright &= invert(touching[name])
        alive = where(upright, rules.alive_bonus, FALL_PENALTY)
        progress, self._distance[0] = (self._distance[0] - senses.distance) / self._step_seconds, senses.distance
        work_rate, stall_rate, limit_rate = self._cost_rates
        cost = (work_rate * sum(abs(action * senses.speeds)) + stall_rate * (action @ action)) / len(action)
        at_limits = sum(where(abs(angle) > _AT_LIMIT, limit_rate, 0.0) for angle in senses.angles)
        return Transition(
            self._observation(senses, vector(*(where(touches, 1.0, 0.0) for touches in touching.values()))),
            [alive, progress, cost, at_limits, 0.0],
            invert(upright) & rules.ends_on_fall,
        )

    def _observation(self, senses: _Senses, feet: Vector) -> Vector:
        joints = np.column_stack([senses.angles, senses.speeds]).ravel()
        values = senses.height - self._first_height[0], *senses.torso, *joints
        return vector(*(clip(to_single(value), -OBSERVATION_BOUND, OBSERVATION_BOUND) for value in values), *feet)

    def _sense(self) -> _Senses:
        qpos, qvel = self.simulation.qpos.read(), self.simulation.qvel.read()
        now, earlier = kinematics(self.tree, qpos), kinematics(self.tree, self.simulation.earlier_qpos.read())
        seen = now if self._torso == _BASE else earlier  # Only the base's pose is up to date.
        rotation = seen.frames[self._torso].rotation
        velocity = velocities(self.tree, now, qvel)[self._torso].velocity_at(now.centres[self._torso])
        if self._torso != _BASE:
            velocity = rotation @ (now.frames[self._torso].rotation.T @ velocity)

        # The robot's place is the mean over its parts, and the stock code counts the floor as one of them.
        links = [body for body in self._parts if body != _BASE]
        total = each(double, sum((earlier.centres[body] for body in links), zeros(3))) + earlier.origin * len(links)
        total = total + now.origin * (_BASE in self._parts)
        ahead = self._target - total[:2] / (len(self._parts) + 1)
        distance = norm(ahead)
        bearing = each(real, ahead) / real(distance)

        roll, pitch, heading = _attitude(rotation)
        forward, left = heading, vector(-heading[1], heading[0])
        speeds = 0.3 * vector(forward @ velocity[:2], left @ velocity[:2], velocity[2])
        return _Senses(
            real(seen.origin[2]) + seen.centres[self._torso][2],
            pitch,
            distance,
            vector(left @ bearing, forward @ bearing, *speeds, roll, pitch),
            vector(*(real(qpos[j.qpos] - (high + low) / 2) * (2 / (high - low)) for j, low, high in self._joints)),
            vector(*(0.1 * qvel[joint.dof] for joint, _, _ in self._joints)),
        )


def _attitude(rotation: Matrix) -> tuple[Scalar, Scalar, Vector]:
    """Roll, pitch, and the cosine and sine of the yaw, as `getEulerFromQuaternion` has them."""
    rise, level = -rotation[2, 0], rotation[:2, 0]
    locked = abs(rise) >= _GIMBAL_LOCK
    pitch = where(locked, where(rise > 0, math.pi / 2, -math.pi / 2), atan2(rise, sqrt(level @ level)))
    heading = choose(locked, vector(rotation[1, 1], -rotation[0, 1]), level)
    return where(locked, 0.0, atan2(rotation[2, 1], rotation[2, 2])), pitch, heading / maximum(norm(heading), TINY)

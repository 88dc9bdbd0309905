"""A two-joint arm that reaches for a target."""

from math import cos, dist, sin
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.engines.bullet.stages import RestoredStage
from ars.engines.bullet.world import Step, World, body_of, start_offsets

_TORQUE = 0.05
_START_REACH = 3.14


class ReacherTask:
    def __init__(self, env: Any) -> None:
        robot, world = env.robot, World(RestoredStage(env))
        arm = [robot.central_joint, robot.elbow_joint]
        self._rewind, self._drive = world.rewind, world.driver(arm)
        self._place_arm = world.joint_placer(arm)
        self._read_arm = world.joint_reader(arm)
        self._read_tip = world.link_reader(body_of(robot.fingertip), [robot.fingertip.bodyPartIndex])
        sliders = [robot.jdict["target_x"], robot.jdict["target_y"]]
        self._place_target = world.joint_placer(sliders)
        self._read_sliders = world.joint_reader(sliders)
        self._read_target = world.link_reader(body_of(robot.target), [robot.target.bodyPartIndex])
        self._ranges = [(joint.lowerLimit, (joint.upperLimit - joint.lowerLimit) / 2) for joint in arm]
        self._start_reaches = (robot.TARG_LIMIT, robot.TARG_LIMIT, _START_REACH, _START_REACH)

    def reset(self, seed: int) -> Array:
        self._rewind()
        positions = start_offsets(seed, self._start_reaches)
        self._place_target(positions[:2])
        self._place_arm(positions[2:])
        values, self._potential = self._sense()
        return np.array(values, np.float32)

    def step(self, action: Array) -> Step:
        shoulder_effort, elbow_effort = action.tolist()
        self._drive((_TORQUE * shoulder_effort, _TORQUE * elbow_effort))
        values, potential = self._sense()
        progress, self._potential = potential - self._potential, potential
        shoulder_speed, elbow, elbow_speed = values[-3:]
        work = abs(shoulder_effort * shoulder_speed) + abs(elbow_effort * elbow_speed)
        cost = -0.1 * work - 0.01 * (abs(shoulder_effort) + abs(elbow_effort))
        if abs(abs(elbow) - 1) < 0.01:
            cost -= 0.1
        terms = {"alive": 0.0, "progress": progress, "cost": cost}
        return np.array(values, np.float32), progress + cost, False, False, terms

    def _sense(self) -> tuple[tuple[float, ...], float]:
        """(the observation's values, potential)."""
        (shoulder, shoulder_speed, _, _), (elbow, elbow_speed, _, _) = self._read_arm()
        (shoulder_lower, shoulder_half_range), (elbow_lower, elbow_half_range) = self._ranges
        shoulder = (shoulder - shoulder_lower) / shoulder_half_range - 1.0
        elbow = (elbow - elbow_lower) / elbow_half_range - 1.0
        slider_x, slider_y = self._read_sliders()
        tip, target = self._read_tip()[0][0], self._read_target()[0][0]
        goal = slider_x[0], slider_y[0], tip[0] - target[0], tip[1] - target[1]
        arm = cos(shoulder), sin(shoulder), 0.1 * shoulder_speed, elbow, 0.1 * elbow_speed
        return goal + arm, -100 * dist(tip, target)

"""The walking robots: one simulator, and the rules in which they differ."""

# ruff: noqa: B905  (a keyword makes zip much slower to call, and these run on every step)

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from math import atan2, cos, hypot, inf, sin
from operator import add, mul
from struct import Struct
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.engines.bullet.stages import RebuiltStage, RestoredStage
from ars.engines.bullet.world import START_REACH, Step, World, body_of, start_offsets
from ars.envs.bullet_contacts import clear_contacts_on_reset

OBSERVATION_BOUND = 5.0
_LOWEST, _HIGHEST = np.array(-OBSERVATION_BOUND, np.float32), np.array(OBSERVATION_BOUND, np.float32)
FALL_PENALTY = -1.0

# The stock test is `float32(position) > float32(0.99)`, which starts to hold halfway to the next float32.
AT_LIMIT = float(np.float32(0.99)) + float(np.spacing(np.float32(0.99))) / 2

# The stock motor costs are rounded to float32 up to nine times, so they are off by at most 5.4e-7 of
# themselves. While the work cost is below this, plain floats are within the 1e-6 of parity, and faster.
ROUNDING_SHOWS = 1.4

TORSO_VALUES = 8  # An observation holds these, then each joint's position and speed, then the feet.


@dataclass(frozen=True)
class WalkerRules:
    """What the stock classes keep in code. Whatever they keep in attributes is read from there."""

    min_height: float = -inf
    max_pitch: float = inf
    off_floor: tuple[str, ...] = ()  # The robot counts as fallen while one of these touches the floor.
    alive_bonus: float = 1.0
    ends_on_fall: bool = True
    nominal_height: float | None = None  # Heights are observed from here, or else from the episode's first.
    motor_table: bool = False  # The robot lists its motors and their powers apart from its joints.
    needs_rebuild: bool = False  # It hits itself with links of several shapes. See RebuiltStage.


class WalkerTask:
    """An observation is valid until the next step or reset, which writes over it."""

    def __init__(self, rules: WalkerRules, env: Any) -> None:
        clear_contacts_on_reset(env)
        stage = RebuiltStage(env) if rules.needs_rebuild else RestoredStage(env)
        robot, world = env.robot, World(stage)
        joints, torso = robot.ordered_joints, robot.robot_body
        body, floor = body_of(torso), robot.parts["floor"]
        self.rules = rules

        self._rewind, self._place = world.rewind, world.joint_placer(joints)
        motors = robot.motors if rules.motor_table else joints
        self._drive = world.driver(motors)
        self._read_joints = world.joint_reader(joints)
        self._read_torso = world.motion_reader(body, torso.bodyPartIndex)
        self._read_contacts = world.contact_reader(body, body_of(floor))
        self._euler_angles = world.euler_angles

        powers = robot.motor_power if rules.motor_table else [joint.power_coef for joint in joints]
        self.gains = [robot.power * power for power in powers]
        # A table's gains meet the action as a NumPy scalar, and NumPy 2 rounds that product to float32.
        self.table_gains = np.array(self.gains, type(1.0 * np.float32(1))) if rules.motor_table else None
        self.ranges = [(joint.lowerLimit, (joint.upperLimit - joint.lowerLimit) / 2) for joint in joints]
        self._start_reaches = (START_REACH,) * len(joints)

        self.foot_slots = {foot.bodyPartIndex: slot for slot, foot in enumerate(robot.feet)}
        self.off_floor = {robot.parts[name].bodyPartIndex for name in rules.off_floor}
        # The robot's place is the mean over its parts, and the stock code counts the floor as one.
        # Parts that share a position are read once.
        links = [part.bodyPartIndex for part in robot.parts.values() if part is not floor]
        shares = Counter(world.anchor(body, link) for link in links)
        self.torso_share = float(shares.pop(world.anchor(body, torso.bodyPartIndex)))
        self.link_shares = [float(share) for share in shares.values()]
        self._read_links = world.link_reader(body, list(shares))
        self.part_count = float(len(robot.parts))
        self.floor_x, self.floor_y, _ = floor.current_position().tolist()
        self.target = robot.walk_target_x, robot.walk_target_y
        self.step_seconds = env.scene.dt
        self.cost_rates = env.electricity_cost, env.stall_torque_cost, env.joints_at_limit_cost
        self._joint_count = np.float32(len(joints))

        (self.observation_size,) = env.observation_space.shape
        self._buffer = np.empty(self.observation_size, np.float32)
        self._pack = Struct(f"{self._buffer.size}f").pack_into
        self._buffer_floats = self._buffer.data  # Indexing gives Python floats.
        self._speed_slots = slice(TORSO_VALUES + 1, TORSO_VALUES + 2 * len(joints), 2)
        self._rounded_speeds = self._buffer[self._speed_slots]
        # The stock code adds the origin back onto the observed height: a nominal one in NumPy's precision.
        self._observed = self._buffer_floats if rules.nominal_height is None else self._buffer

    def reset(self, seed: int) -> Array:
        self._rewind()
        self._place(start_offsets(seed, self._start_reaches))
        self._feet = [0.0] * len(self.foot_slots)
        self._grounded = False
        self._height_origin = self.rules.nominal_height or self._read_torso()[0][2]
        observation, _, _, _, self._potential = self._sense()
        return observation

    def step(self, action: Array) -> Step:
        efforts, rules = action.tolist(), self.rules
        if self.table_gains is None:
            self._drive([*map(mul, self.gains, efforts)])
        else:
            self._drive((self.table_gains * action).tolist())
        observation, speeds, at_limit, pitch, potential = self._sense()

        fallen = self._grounded or not (
            abs(pitch) < rules.max_pitch and self._observed[0] + self._height_origin > rules.min_height
        )
        alive = FALL_PENALTY if fallen else rules.alive_bonus
        progress, self._potential = potential - self._potential, potential

        work_rate, stall_rate, limit_rate = self.cost_rates
        # Not `sum`, whose rounding changes with Python 3.12.
        cost = work_rate * reduce(add, map(abs, map(mul, efforts, speeds))) / len(efforts)
        if abs(cost) > ROUNDING_SHOWS:
            cost = work_rate * float(np.add.reduce(abs(action * self._rounded_speeds)) / self._joint_count)
        cost += stall_rate * hypot(*efforts) ** 2 / len(efforts) + limit_rate * at_limit

        # Read last: the stock observation and alive bonus see the contacts one step late.
        self._feet = feet = [0.0] * len(self._feet)
        self._grounded = False
        for contact in self._read_contacts():
            if (link := contact[3]) in self.foot_slots:
                feet[self.foot_slots[link]] = 1.0
                if link in self.off_floor:
                    self._grounded = True

        terms = {"alive": alive, "progress": progress, "cost": cost}
        return observation, alive + progress + cost, fallen and rules.ends_on_fall, False, terms

    def _sense(self) -> tuple[Array, list[float], int, float, float]:
        """(observation, joint speeds, number of joints at a limit, pitch, potential)."""
        torso = self._read_torso()
        x, y, z = torso[0]
        x *= self.torso_share
        y *= self.torso_share
        for link, share in zip(self._read_links(), self.link_shares):
            link_x, link_y, _ = link[0]
            x += share * link_x
            y += share * link_y
        target_x, target_y = self.target
        to_x = target_x - (x + self.floor_x) / self.part_count
        to_y = target_y - (y + self.floor_y) / self.part_count

        roll, pitch, yaw = self._euler_angles(torso[1])
        bearing = atan2(to_y, to_x) - yaw
        vx, vy, vz = torso[-2]
        cos_yaw, sin_yaw = cos(yaw), sin(yaw)
        forward, sideways = cos_yaw * vx + sin_yaw * vy, cos_yaw * vy - sin_yaw * vx
        rise = z - self._height_origin
        values = [rise, sin(bearing), cos(bearing), 0.3 * forward, 0.3 * sideways, 0.3 * vz, roll, pitch]

        at_limit = 0
        for (angle, speed, _, _), (lower, half_range) in zip(self._read_joints(), self.ranges):
            angle = (angle - lower) / half_range - 1.0
            if abs(angle) > AT_LIMIT:
                at_limit += 1
            values += angle, 0.1 * speed
        speeds = values[self._speed_slots]
        values += self._feet

        self._pack(self._buffer_floats, 0, *values)
        observation = self._buffer
        if hypot(*values) > OBSERVATION_BOUND:  # One call that rules out clipping on most steps.
            observation = np.minimum(np.maximum(observation, _LOWEST), _HIGHEST)
        return observation, speeds, at_limit, pitch, -hypot(to_x, to_y) / self.step_seconds

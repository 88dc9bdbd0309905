"""`Walker.step` in compiled code, on Bullet's C interface. Every operation keeps that method's order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ars.arrays import Floats
from ars.engines.bullet.walker import AT_LIMIT, FALL_PENALTY, OBSERVATION_BOUND, ROUNDING_SHOWS, TORSO_VALUES
from ars.engines.compiled.arithmetic import clip, exact_norm, single, single_if, single_sum
from ars.engines.compiled.cache import Kernel, inlined
from ars.engines.compiled.pointers import at, call, record_at

MOST = 32  # Of joints, feet or links.

FUNCTIONS = (
    *("b3SubmitClientCommandAndWaitStatus", "b3InitStepSimulationCommand"),
    *("b3JointControlCommandInit2", "b3JointControlSetDesiredForceTorque"),
    *("b3RequestActualStateCommandInit", "b3RequestActualStateCommandComputeLinkVelocity"),
    *("b3GetStatusActualState", "b3GetLinkState"),
    *("b3InitRequestContactPointInformation", "b3GetContactPointInformation"),
    *("b3SetContactFilterBodyA", "b3SetContactFilterBodyB"),
)
_TORQUE_CONTROL = 1
_HANDLE = np.dtype([("value", np.int64)])
_LINK_ORIENTATION, _LINK_VELOCITY = 3, 21  # In doubles from the start of a b3LinkState, which is the position.
_CONTACT = np.dtype({"names": ["link"], "formats": ["i4"], "offsets": [12], "itemsize": 176})  # b3ContactPointData

_INTEGERS = (
    *FUNCTIONS,
    *("handle", "body", "floor", "torso", "joint_count", "foot_count", "link_count"),
    *("rounds_torques", "rounds_height", "ends_on_fall", "grounded"),
    *("angles", "speeds"),  # Bullet writes the addresses of its arrays here.
)
_FLOATS = (
    *("min_height", "max_pitch", "alive_bonus", "nominal_height", "work_rate", "stall_rate", "limit_rate"),
    *("torso_share", "part_count", "floor_x", "floor_y", "target_x", "target_y", "step_seconds"),
    *("height_origin", "potential"),
    "two",  # As a constant it would turn `pow` into a product, which rounds differently now and then.
)
_INTEGER_ROWS = ("motor_slots", "angle_slots", "speed_slots", "links", "feet", "off_floor")
_FLOAT_ROWS = ("gains", "lowers", "half_ranges", "link_shares", "efforts", "joint_speeds", "touches", "scratch")
ROBOT: Any = np.dtype(
    [
        *((name, np.int64) for name in _INTEGERS),
        *((name, np.float64) for name in _FLOATS),
        ("contact_count", np.int32),  # With the next, a b3ContactInformation.
        ("contacts", np.int64),
        *((name, np.int64, MOST) for name in _INTEGER_ROWS),
        *((name, np.float64, MOST) for name in _FLOAT_ROWS),
        ("observation", np.float64, TORSO_VALUES + 3 * MOST),
        ("link_state", np.float64, 128),  # Four times the room that a b3LinkState needs.
    ],
    align=True,
)
_ANGLES, _SPEEDS, _CONTACT_COUNT, _LINK_STATE = (
    ROBOT.fields[name][1] for name in ("angles", "speeds", "contact_count", "link_state")
)

Robot = Any  # One ROBOT record.

RUNNING, ENDED, REFUSED = range(3)


@Kernel
def advance(address: int, action: Floats) -> tuple[float, float, float, int]:
    """(alive, progress, cost, status) of one step. An empty action only observes an episode's start."""
    robot = record_at(address, 0, ROBOT)
    client, starts = record_at(robot.handle, 0, _HANDLE).value, len(action) == 0
    if client == 0 or not (starts or len(action) == robot.joint_count):
        return 0.0, 0.0, 0.0, REFUSED
    if starts:
        _forget_contacts(robot)
    else:
        _drive(robot, client, action)
    status = _request_state(robot, address, client)
    if status == 0:
        return 0.0, 0.0, 0.0, REFUSED
    before = robot.potential
    rise, pitch, at_limit = _sense(robot, address, client, status, starts)
    if starts:
        return 0.0, 0.0, 0.0, RUNNING

    rounds = robot.rounds_height != 0
    height = single_if(rounds, single(rise) + single_if(rounds, robot.height_origin))
    fallen = robot.grounded != 0 or not (abs(pitch) < robot.max_pitch and height > single_if(rounds, robot.min_height))
    _read_contacts(robot, address, client)
    alive = FALL_PENALTY if fallen else robot.alive_bonus
    return alive, robot.potential - before, _cost(robot, at_limit), ENDED if fallen and robot.ends_on_fall else RUNNING


@inlined
def _drive(robot: Robot, client: int, action: Floats) -> None:
    command = call(robot.b3JointControlCommandInit2, (client, robot.body, _TORQUE_CONTROL))
    for index in range(robot.joint_count):
        effort = single(min(action[index], 1.0)) if action[index] > -1.0 else -1.0
        robot.efforts[index] = effort
        torque = single_if(robot.rounds_torques != 0, robot.gains[index] * effort)
        call(robot.b3JointControlSetDesiredForceTorque, (command, robot.motor_slots[index], torque))
    call(robot.b3SubmitClientCommandAndWaitStatus, (client, command))
    call(robot.b3SubmitClientCommandAndWaitStatus, (client, call(robot.b3InitStepSimulationCommand, (client,))))


@inlined
def _request_state(robot: Robot, address: int, client: int) -> int:
    """The handle of a reply that holds every joint and link, or 0."""
    command = call(robot.b3RequestActualStateCommandInit, (client, robot.body))
    if robot.torso >= 0:
        call(robot.b3RequestActualStateCommandComputeLinkVelocity, (command, 1))
    status = call(robot.b3SubmitClientCommandAndWaitStatus, (client, command))
    robot.angles = 0
    if status != 0:
        call(robot.b3GetStatusActualState, (status, 0, 0, 0, 0, address + _ANGLES, address + _SPEEDS, 0))
    return status if robot.angles != 0 else 0


@inlined
def _sense(robot: Robot, address: int, client: int, status: int, starts: bool) -> tuple[float, float, int]:
    """Write the observation and the potential. Return (rise, pitch, number of joints at a limit)."""
    angles, speeds, values = at(robot.angles, 0), at(robot.speeds, 0), at(robot.observation, 0)
    link, pose, velocity = at(robot.link_state, 0), angles, speeds
    if robot.torso >= 0:
        call(robot.b3GetLinkState, (client, status, robot.torso, address + _LINK_STATE))
        pose, velocity = link, at(link, _LINK_VELOCITY)
    x, y, z = pose[0] * robot.torso_share, pose[1] * robot.torso_share, pose[2]
    vx, vy, vz = velocity[0], velocity[1], velocity[2]
    turn = at(pose, _LINK_ORIENTATION)
    roll, pitch, yaw = _euler_angles(turn[0], turn[1], turn[2], turn[3])
    for index in range(robot.link_count):
        call(robot.b3GetLinkState, (client, status, robot.links[index], address + _LINK_STATE))
        x += robot.link_shares[index] * link[0]
        y += robot.link_shares[index] * link[1]
    to_x = robot.scratch[0] = robot.target_x - (x + robot.floor_x) / robot.part_count
    to_y = robot.scratch[1] = robot.target_y - (y + robot.floor_y) / robot.part_count
    robot.potential = -exact_norm(at(robot.scratch, 0), 2) / robot.step_seconds

    if starts:
        robot.height_origin = robot.nominal_height if robot.nominal_height != 0 else z
    rise = values[0] = z - robot.height_origin
    values[1], values[2] = _sine_and_cosine(math.atan2(to_y, to_x) - yaw)
    sin_yaw, cos_yaw = _sine_and_cosine(yaw)
    values[3], values[4] = 0.3 * (cos_yaw * vx + sin_yaw * vy), 0.3 * (cos_yaw * vy - sin_yaw * vx)
    values[5], values[6], values[7] = 0.3 * vz, roll, pitch
    at_limit, size = 0, TORSO_VALUES
    for index in range(robot.joint_count):
        angle = (angles[robot.angle_slots[index]] - robot.lowers[index]) / robot.half_ranges[index] - 1.0
        at_limit += abs(angle) > AT_LIMIT
        values[size] = angle
        values[size + 1] = robot.joint_speeds[index] = 0.1 * speeds[robot.speed_slots[index]]
        size += 2
    for index in range(size):
        values[index] = clip(single(values[index]), -OBSERVATION_BOUND, OBSERVATION_BOUND)
    for index in range(robot.foot_count):
        values[size + index] = robot.touches[index]
    return rise, pitch, at_limit


@inlined
def _sine_and_cosine(angle: float) -> tuple[float, float]:
    """Adding zero keeps the compiler from using `sincos`, whose last bit may differ from Python's."""
    return math.sin(angle), math.cos(angle + 0.0)


@inlined
def _euler_angles(x: float, y: float, z: float, w: float) -> tuple[float, float, float]:
    """Roll, pitch and yaw, as pybullet's getEulerFromQuaternion rounds them."""
    sine = -2 * (x * z - w * y)
    if abs(sine) >= 0.99999:
        sign = math.copysign(1.0, sine)
        return 0.0, sign * math.pi / 2, 2 * math.atan2(-sign * x, sign * y)
    roll = math.atan2(2 * (y * z + w * x), w * w - x * x - y * y + z * z)
    return roll, math.asin(sine), math.atan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)


@inlined
def _cost(robot: Robot, at_limit: int) -> float:
    count, work = robot.joint_count, 0.0
    for index in range(count):
        work += abs(robot.efforts[index] * robot.joint_speeds[index])
    cost = robot.work_rate * work / count
    if abs(cost) > ROUNDING_SHOWS:
        for index in range(count):
            robot.scratch[index] = abs(single(robot.efforts[index] * single(robot.joint_speeds[index])))
        cost = robot.work_rate * single(single_sum(at(robot.scratch, 0), count) / count)
    squares = math.pow(exact_norm(at(robot.efforts, 0), count), robot.two)
    return cost + (robot.stall_rate * squares / count + robot.limit_rate * at_limit)


@inlined
def _forget_contacts(robot: Robot) -> None:
    robot.grounded = 0
    for foot in range(robot.foot_count):
        robot.touches[foot] = 0.0


@inlined
def _read_contacts(robot: Robot, address: int, client: int) -> None:
    command = call(robot.b3InitRequestContactPointInformation, (client,))
    call(robot.b3SetContactFilterBodyA, (command, robot.body))
    call(robot.b3SetContactFilterBodyB, (command, robot.floor))
    call(robot.b3SubmitClientCommandAndWaitStatus, (client, command))
    call(robot.b3GetContactPointInformation, (client, address + _CONTACT_COUNT))
    _forget_contacts(robot)
    for contact in range(robot.contact_count):
        link = record_at(robot.contacts, contact, _CONTACT).link
        for foot in range(robot.foot_count):
            if robot.feet[foot] == link:
                robot.touches[foot] = 1.0
                robot.grounded |= robot.off_floor[foot]

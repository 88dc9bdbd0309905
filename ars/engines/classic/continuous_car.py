"""MountainCarContinuous. The stock state is float64 after a reset, and float32 after a step."""

import math
from functools import partial
from typing import Any

from ars.engines.compiled.arithmetic import clip, keeps_float32, single, single_if
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import ENDED, REWARD, Task, World, float_world

KWARGS = ("goal_velocity",)


def describe(env: Any) -> Task:
    world = float_world(
        x=0.0,
        speed=0.0,
        has_stepped=False,
        power=env.power,
        min_force=env.min_action,
        max_force=env.max_action,
        min_x=env.min_position,
        max_x=env.max_position,
        max_speed=env.max_speed,
        goal_x=env.goal_position,
        goal_speed=env.goal_velocity,
        keeps_float32=keeps_float32(),
    )
    return Task(world, partial(uniform_draws, low=[-0.6], high=[-0.4]), reset, step)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    world.x, world.speed, world.has_stepped = start[0], 0.0, 0.0
    observation[0], observation[1] = single(world.x), 0.0


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    rounds_force = world.keeps_float32 != 0
    rounds = rounds_force and world.has_stepped != 0
    force = clip(action[0], world.min_force, world.max_force)
    thrust = single_if(rounds_force, force * single_if(rounds_force, world.power))
    slope = single_if(rounds_force, 0.0025 * math.cos(single_if(rounds, 3 * world.x)))
    max_speed, min_x = single_if(rounds, world.max_speed), single_if(rounds, world.min_x)
    speed = single_if(rounds, world.speed + single_if(rounds_force, thrust - slope))
    speed = clip(speed, -max_speed, max_speed)
    x = clip(single_if(rounds, world.x + speed), min_x, single_if(rounds, world.max_x))
    if x == min_x and speed < 0:
        speed = 0.0
    arrived = x >= single_if(rounds, world.goal_x) and speed >= single_if(rounds, world.goal_speed)
    world.x, world.speed, world.has_stepped = single(x), single(speed), 1.0
    observation[0], observation[1] = world.x, world.speed
    outcome[REWARD] = (100.0 if arrived else 0.0) - action[0] ** 2 * 0.1
    outcome[ENDED] = arrived

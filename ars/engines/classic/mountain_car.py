"""MountainCar (Moore 1990)."""

import math
from functools import partial
from typing import Any

from ars.engines.compiled.arithmetic import clip, single
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import ENDED, REWARD, Task, World, float_world

KWARGS = ("goal_velocity",)


def describe(env: Any) -> Task:
    world = float_world(
        x=0.0,
        speed=0.0,
        force=env.force,
        gravity=env.gravity,
        min_x=env.min_position,
        max_x=env.max_position,
        max_speed=env.max_speed,
        goal_x=env.goal_position,
        goal_speed=env.goal_velocity,
    )
    return Task(world, partial(uniform_draws, low=[-0.6], high=[-0.4]), reset, step)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    world.x, world.speed = start[0], 0.0
    observation[0], observation[1] = single(world.x), 0.0


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    acceleration = (action[0] - 1.0) * world.force - math.cos(3 * world.x) * world.gravity
    world.speed = clip(world.speed + acceleration, -world.max_speed, world.max_speed)
    world.x = clip(world.x + world.speed, world.min_x, world.max_x)
    if world.x == world.min_x and world.speed < 0:
        world.speed = 0.0
    observation[0], observation[1] = single(world.x), single(world.speed)
    outcome[REWARD] = -1.0
    outcome[ENDED] = world.x >= world.goal_x and world.speed >= world.goal_speed

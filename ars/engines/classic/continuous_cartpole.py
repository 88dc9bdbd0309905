"""Our own `ars:ContinuousCartPole-v0`."""

import math
from functools import partial
from typing import Any

from ars.engines.compiled.arithmetic import clip, single
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import ALIVE, ENDED, REWARD, Task, World, float_world

KWARGS = ()

_CONSTANTS = ("pole_mass", "gravity", "dt", "max_force", "max_x", "max_angle", "alive_bonus", "force_cost")


def describe(env: Any) -> Task:
    world = float_world(
        **dict.fromkeys(("x", "speed", "angle", "spin"), 0.0),
        **{name: getattr(env, name) for name in _CONSTANTS},
        mass=env.cart_mass + env.pole_mass,
        arm=env.pole_length / 2,
    )
    starts = partial(uniform_draws, low=[-limit for limit in env.start_range], high=env.start_range)
    return Task(world, starts, reset, step)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    _move_to(world, start[0], start[1], start[2], start[3], observation)


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    force = world.max_force * clip(action[0], -1.0, 1.0)
    sine, cosine = math.sin(world.angle), math.cos(world.angle)
    push = (force + world.pole_mass * world.arm * world.spin**2 * sine) / world.mass
    inertia = world.arm * (4 / 3 - world.pole_mass * cosine**2 / world.mass)
    spin_rate = (world.gravity * sine - cosine * push) / inertia
    speed = world.speed + world.dt * (push - world.pole_mass * world.arm * spin_rate * cosine / world.mass)
    spin = world.spin + world.dt * spin_rate
    _move_to(world, world.x + world.dt * speed, speed, world.angle + world.dt * spin, spin, observation)

    fell = abs(world.x) > world.max_x or abs(world.angle) > world.max_angle
    cost = math.cos(world.angle) - 1 - world.force_cost * force**2
    outcome[ALIVE] = 0.0 if fell else world.alive_bonus
    outcome[REWARD] = 0.0 if fell else world.alive_bonus + cost
    outcome[ENDED] = fell


@inlined
def _move_to(world: World, x: float, speed: float, angle: float, spin: float, observation: Pointer) -> None:
    world.x, world.speed, world.angle, world.spin = x, speed, angle, spin
    observation[0], observation[1] = single(x), single(speed)
    observation[2], observation[3] = single(angle), single(spin)

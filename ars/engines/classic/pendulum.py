"""Pendulum: swing up and balance with a weak motor."""

import math
from functools import partial
from typing import Any

import numpy as np

from ars.engines.compiled.arithmetic import clip, keeps_float32, single, single_if
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import REWARD, Task, World, float_world

KWARGS = ("g",)


def describe(env: Any) -> Task:
    world = float_world(
        angle=0.0,
        sine=0.0,
        spin=0.0,
        gravity_gain=3 * env.g / (2 * env.l),
        torque_gain=3.0 / (env.m * env.l**2),
        max_torque=env.max_torque,
        max_spin=env.max_speed,
        dt=env.dt,
        torque_is_float32=keeps_float32(),
    )
    return Task(world, partial(uniform_draws, low=[-math.pi, -1.0], high=[math.pi, 1.0]), reset, step)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    _move_to(world, start[0], start[1], observation)


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    rounds = world.torque_is_float32 != 0
    torque = clip(action[0], -world.max_torque, world.max_torque)
    from_upright = world.angle - math.tau * np.rint(world.angle / math.tau)
    effort = single_if(rounds, single_if(rounds, 0.001) * single_if(rounds, torque**2))
    outcome[REWARD] = -(from_upright**2 + 0.1 * world.spin**2 + effort)
    spin_rate = world.gravity_gain * world.sine + single_if(rounds, world.torque_gain * torque)
    spin = clip(world.spin + spin_rate * world.dt, -world.max_spin, world.max_spin)
    _move_to(world, world.angle + spin * world.dt, spin, observation)


@inlined
def _move_to(world: World, angle: float, spin: float, observation: Pointer) -> None:
    sine, cosine = math.sin(angle), math.cos(angle)
    world.angle, world.sine, world.spin = angle, sine, spin
    observation[0], observation[1], observation[2] = single(cosine), single(sine), single(spin)

"""CartPole (Barto, Sutton and Anderson 1983)."""

import math
from functools import partial
from typing import Any

from ars.engines.base import Unsupported
from ars.engines.compiled.arithmetic import single
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import ALIVE, ENDED, REWARD, Task, World, float_world

KWARGS = ("sutton_barto_reward",)


def describe(env: Any) -> Task:
    if env.kinematics_integrator != "euler":
        raise Unsupported(f"it does not model the {env.kinematics_integrator} integrator")
    world = float_world(
        x=0.0,
        speed=0.0,
        angle=0.0,
        spin=0.0,
        gravity=env.gravity,
        mass=env.total_mass,
        pole_mass=env.masspole,
        pole_moment=env.polemass_length,
        half_length=env.length,
        force=env.force_mag,
        dt=env.tau,
        max_x=env.x_threshold,
        max_angle=env.theta_threshold_radians,
        standing_reward=0.0 if env._sutton_barto_reward else 1.0,
        falling_reward=-1.0 if env._sutton_barto_reward else 1.0,
    )
    return Task(world, partial(uniform_draws, low=[-0.05] * 4, high=[0.05] * 4), reset, step)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    world.x, world.speed, world.angle, world.spin = start[0], start[1], start[2], start[3]
    _observe(world, observation)


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    push(world, (2.0 * action[0] - 1.0) * world.force, observation, outcome)


@inlined
def push(world: World, force: float, observation: Pointer, outcome: Pointer) -> None:
    """One step under any force on the cart."""
    sine, cosine = math.sin(world.angle), math.cos(world.angle)
    drive = (force + world.pole_moment * world.spin**2 * sine) / world.mass
    effective_length = world.half_length * (4.0 / 3.0 - world.pole_mass * cosine**2 / world.mass)
    spin_rate = (world.gravity * sine - cosine * drive) / effective_length
    acceleration = drive - world.pole_moment * spin_rate * cosine / world.mass
    world.x += world.dt * world.speed
    world.speed += world.dt * acceleration
    world.angle += world.dt * world.spin
    world.spin += world.dt * spin_rate
    _observe(world, observation)
    fell = abs(world.x) > world.max_x or abs(world.angle) > world.max_angle
    outcome[REWARD] = outcome[ALIVE] = world.falling_reward if fell else world.standing_reward
    outcome[ENDED] = fell


@inlined
def _observe(world: World, observation: Pointer) -> None:
    observation[0], observation[1] = single(world.x), single(world.speed)
    observation[2], observation[3] = single(world.angle), single(world.spin)

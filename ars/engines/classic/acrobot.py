"""Acrobot, with the equations of Sutton and Barto's book.

It is chaotic, so products and sums are grouped as in the stock task, to round as they do there.
"""

import math
from functools import partial
from typing import Any

from ars.engines.base import Unsupported
from ars.engines.compiled.arithmetic import clip, single
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.seeding import uniform_draws
from ars.engines.compiled.task import ENDED, REWARD, Task, World, float_world

KWARGS = ()

State = tuple[float, float, float, float]  # The shoulder's and the elbow's angles, then their spins.

_GRAVITY = 9.8


def describe(env: Any) -> Task:
    if env.book_or_nips != "book" or env.torque_noise_max > 0 or list(env.AVAIL_TORQUE) != [-1, 0, 1]:
        raise Unsupported("it models only the book's dynamics, with the stock torques and no noise")
    world = float_world(
        shoulder=0.0,
        elbow=0.0,
        shoulder_spin=0.0,
        elbow_spin=0.0,
        upper_mass=env.LINK_MASS_1,
        lower_mass=env.LINK_MASS_2,
        upper_length=env.LINK_LENGTH_1,
        upper_centre=env.LINK_COM_POS_1,
        lower_centre=env.LINK_COM_POS_2,
        link_inertia=env.LINK_MOI,
        max_shoulder_spin=env.MAX_VEL_1,
        max_elbow_spin=env.MAX_VEL_2,
        dt=env.dt,
        # The stock task squares with the C library's pow, which now and then differs from a product
        # in the last bit. The compiler would turn a constant exponent into that product.
        two=2.0,
    )
    return Task(world, partial(uniform_draws, low=[-0.1] * 4, high=[0.1] * 4), reset, step)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    world.shoulder, world.elbow = single(start[0]), single(start[1])
    world.shoulder_spin, world.elbow_spin = single(start[2]), single(start[3])
    _observe(world, observation)


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    torque, state = action[0] - 1.0, (world.shoulder, world.elbow, world.shoulder_spin, world.elbow_spin)
    # One step of the classical Runge-Kutta method.
    slope = total = _rates(world, state, torque)
    for fraction, weight in (0.5, 2.0), (0.5, 2.0), (1.0, 1.0):
        slope = _rates(world, _moved(state, fraction * world.dt, slope), torque)
        total = _moved(total, weight, slope)
    shoulder, elbow, shoulder_spin, elbow_spin = _moved(state, world.dt / 6.0, total)
    world.shoulder, world.elbow = _wrapped(shoulder), _wrapped(elbow)
    world.shoulder_spin = clip(shoulder_spin, -world.max_shoulder_spin, world.max_shoulder_spin)
    world.elbow_spin = clip(elbow_spin, -world.max_elbow_spin, world.max_elbow_spin)
    _observe(world, observation)
    swung_up = -math.cos(world.shoulder) - math.cos(world.elbow + world.shoulder) > 1.0
    outcome[REWARD] = 0.0 if swung_up else -1.0
    outcome[ENDED] = swung_up


@inlined
def _rates(world: World, state: State, torque: float) -> State:
    shoulder, elbow, shoulder_spin, elbow_spin = state
    mass, length, centre = world.lower_mass, world.upper_length, world.lower_centre
    sine, cosine, lever = math.sin(elbow), math.cos(elbow), mass * length * centre
    reach_squared = length**2 + centre**2 + 2 * length * centre * cosine
    inertia = world.upper_mass * world.upper_centre**2 + mass * reach_squared
    inertia = inertia + world.link_inertia + world.link_inertia
    coupling = mass * (centre**2 + length * centre * cosine) + world.link_inertia
    upper_moment = world.upper_mass * world.upper_centre + mass * length
    upper_weight = upper_moment * _GRAVITY * math.cos(shoulder - math.pi / 2)
    lower_weight = mass * centre * _GRAVITY * math.cos(shoulder + elbow - math.pi / 2)
    whirl = -lever * elbow_spin**world.two * sine - 2 * lever * elbow_spin * shoulder_spin * sine
    load = whirl + upper_weight + lower_weight
    elbow_torque = torque + coupling / inertia * load - lever * shoulder_spin**world.two * sine - lower_weight
    elbow_rate = elbow_torque / (mass * centre**2 + world.link_inertia - coupling**world.two / inertia)
    return shoulder_spin, elbow_spin, -(coupling * elbow_rate + load) / inertia, elbow_rate


@inlined
def _moved(state: State, time: float, rates: State) -> State:
    return (
        state[0] + time * rates[0],
        state[1] + time * rates[1],
        state[2] + time * rates[2],
        state[3] + time * rates[3],
    )


@inlined
def _wrapped(angle: float) -> float:
    while abs(angle) > math.pi:
        angle -= math.copysign(math.tau, angle)
    return angle


@inlined
def _observe(world: World, observation: Pointer) -> None:
    observation[0], observation[1] = single(math.cos(world.shoulder)), single(math.sin(world.shoulder))
    observation[2], observation[3] = single(math.cos(world.elbow)), single(math.sin(world.elbow))
    observation[4], observation[5] = single(world.shoulder_spin), single(world.elbow_spin)

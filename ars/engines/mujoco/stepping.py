"""The compiled reset and step of any described task, and the records that they read."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ars.engines.compiled.arithmetic import clip, single, single_if
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer, at, call, record_at, void_pointer
from ars.engines.compiled.task import ALIVE, ENDED, PROGRESS, REWARD, World
from ars.engines.mujoco.description import COSINE, SINE


def _record(integers: list[str], floats: list[str]) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in integers] + [(name, np.float64) for name in floats])


# A run of floats in MjData, with the settings of the Observed, Within, Penalty or point that reads it.
SPAN = _record(["address", "count", "function"], ["low", "high", "weight", "target", "least", "most"])

WORLD = _record(
    [
        *("mj_resetData", "mj_forward", "mj_step", "mj_rnePostConstraint", "model", "data"),
        *("qpos", "qvel", "ctrl", "nq", "nv", "nu", "frame_skip", "reads_contact_forces"),
        *("observed", "conditions", "penalties", "points"),  # The addresses of tables of spans.
        *("observed_count", "conditions_count", "penalties_count", "points_count"),
        *("terminates", "always_paid", "action_cost_is_float32"),
    ],
    ["dt", "progress_weight", "mass", "bonus", "action_cost"],
)


def reset(world: World, start: Pointer, observation: Pointer) -> None:
    simulation = void_pointer(world.model), void_pointer(world.data)
    call(world.mj_resetData, simulation)
    for index in range(world.nq):
        at(world.qpos, 0)[index] = start[index]
    for index in range(world.nv):
        at(world.qvel, 0)[index] = start[world.nq + index]
    call(world.mj_forward, simulation)
    _observe(world, observation)


def step(world: World, action: Pointer, observation: Pointer, outcome: Pointer) -> None:
    simulation = void_pointer(world.model), void_pointer(world.data)
    before = _position(world)
    for index in range(world.nu):
        at(world.ctrl, 0)[index] = action[index]
    for _ in range(world.frame_skip):
        call(world.mj_step, simulation)
    if world.reads_contact_forces:
        call(world.mj_rnePostConstraint, simulation)
    _observe(world, observation)
    healthy = _is_healthy(world)
    outcome[PROGRESS] = world.progress_weight * ((_position(world) - before) / world.dt)
    outcome[ALIVE] = world.bonus if healthy or world.always_paid else 0.0
    outcome[REWARD] = outcome[PROGRESS] + outcome[ALIVE] - (_action_cost(world, action) + _penalty(world))
    outcome[ENDED] = world.terminates != 0 and not healthy


@inlined
def _observe(world: World, observation: Pointer) -> None:
    for row in range(world.observed_count):
        span = record_at(world.observed, row, SPAN)
        for index in range(span.count):
            value = clip(at(span.address, 0)[index], span.low, span.high)
            if span.function == SINE:
                value = math.sin(value)
            elif span.function == COSINE:
                value = math.cos(value)
            observation[index] = value
        observation = at(observation, span.count)


@inlined
def _is_healthy(world: World) -> bool:
    for row in range(world.conditions_count):
        span = record_at(world.conditions, row, SPAN)
        for index in range(span.count):
            if not span.low <= at(span.address, 0)[index] <= span.high:
                return False
    return True


@inlined
def _position(world: World) -> float:
    moment = 0.0
    for row in range(world.points_count):
        span = record_at(world.points, row, SPAN)
        moment += span.weight * at(span.address, 0)[0]
    return moment / world.mass


@inlined
def _penalty(world: World) -> float:
    total = 0.0
    for row in range(world.penalties_count):
        span = record_at(world.penalties, row, SPAN)
        squares = 0.0
        for index in range(span.count):
            squares += (clip(at(span.address, 0)[index], span.low, span.high) - span.target) ** 2
        total += clip(span.weight * squares, span.least, span.most)
    return total


@inlined
def _action_cost(world: World, action: Pointer) -> float:
    """In float32, and in NumPy's order for up to 15 numbers: eight as a tree, then one by one."""
    squares, summed = 0.0, 0
    if world.nu >= 8:
        squares, summed = single(_four_squares(action) + _four_squares(at(action, 4))), 8
    for index in range(summed, world.nu):
        squares = single(squares + single(action[index] ** 2))
    rounds = world.action_cost_is_float32 != 0
    return single_if(rounds, single_if(rounds, world.action_cost) * squares)


@inlined
def _four_squares(values: Pointer) -> float:
    first_pair = single(single(values[0] ** 2) + single(values[1] ** 2))
    return single(first_pair + single(single(values[2] ** 2) + single(values[3] ** 2)))

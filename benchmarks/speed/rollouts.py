"""The sections on steps a second."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import ars
from ars.engines.twin.lanes import Lanes
from ars.rollout.episodes import Episodes
from benchmarks.speed.baselines import StockSimulator
from benchmarks.speed.measuring import Effort, Row, on_cores, rates
from benchmarks.speed.toys import Busy
from benchmarks.speed.training import trained_policy, training, zero_policy

BULLET = [f"{name}BulletEnv-v0" for name in ("HalfCheetah", "Hopper", "Walker2D", "Ant")]
MUJOCO = [f"{name}-v5" for name in ("Swimmer", "Hopper", "HalfCheetah", "Walker2d", "Ant", "Humanoid")]
_STARTS: dict[str, Callable[[str], ars.Policy]] = {"trained": trained_policy, "zero": zero_policy}


def bullet(effort: Effort) -> Iterator[Row]:
    for start in _STARTS:
        rows = []
        for env in effort.chosen(BULLET):
            yield (row := _over_physics(effort, env, start))
            rows.append(row)
        if len(rows) == len(BULLET):
            yield Row("Geometric mean", row.measure, np.exp(np.log([row.samples for row in rows]).mean(axis=0)), "x")


def mujoco(effort: Effort) -> Iterator[Row]:
    for env in effort.chosen(MUJOCO):
        yield _over_physics(effort, env, "trained")


def _over_physics(effort: Effort, env: str, start: str) -> Row:
    policy = _STARTS[start](env)
    with on_cores(1), training(env, policy=policy, engine="twin") as run:
        stock = StockSimulator(env, policy)
        ours, bare = effort.in_turns(partial(run.steps_per_second, effort.seconds), stock.steps_per_second)
    lanes = f"lanes {_lanes_in_use(env, policy):.0%} full"
    detail = f"{rates(ars=ours, physics=bare)}; episodes of {run.episode_length:.0f} steps; {lanes}"
    return Row(env, f"speed over the bare physics, {start} policy", ours / bare, "x", detail)


def _lanes_in_use(env: str, policy: ars.Policy) -> float:
    """Counted in this process, where a batch is cut as it is for one worker."""
    run, steps = Lanes.run, np.zeros(2)

    def counted(twin: Lanes, *arguments: Any) -> Episodes:
        before, episodes = twin.lane_steps, run(twin, *arguments)
        steps[:] += episodes.lengths.sum(), twin.lane_steps - before
        return episodes

    with mock.patch.object(Lanes, "run", counted), training(env, 0, policy, engine="twin"):
        return steps[0] / steps[1]


def gym_engine(effort: Effort) -> Iterator[Row]:
    steps, step, action = 20_000, Busy().step, np.zeros(6, np.float32)

    def only_stepping() -> float:
        started = time.perf_counter()
        for _ in range(steps):
            step(action)
        return steps / (time.perf_counter() - started)

    with on_cores(1), training(Busy, directions=4) as run:
        ours, bare = effort.in_turns(partial(run.steps_per_second, effort.seconds), only_stepping)
    measure = "the gym engine's time over a loop that only calls `step`"
    yield Row("A 20 µs step", measure, bare / ours, "x", rates(ars=ours, step=bare))


def two_workers(effort: Effort) -> Iterator[Row]:
    for env in effort.chosen(["HalfCheetahBulletEnv-v0", "HalfCheetah-v5"]):
        policy = trained_policy(env)
        with on_cores(2), training(env, 1, policy) as alone, training(env, 2, policy) as pair:
            one, two = effort.in_turns(*(partial(run.steps_per_second, 2 * effort.seconds) for run in (alone, pair)))
        yield Row(env, "speed of two workers over one, on two cores", two / one, "x", rates(one=one, two=two))

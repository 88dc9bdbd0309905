"""The sections on steps a second."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from ars.arrays import Floats
from benchmarks.speed.baselines import bare_physics, plain_loop
from benchmarks.speed.measuring import Effort, Row, Target, on_cores, rates
from benchmarks.speed.toys import Busy
from benchmarks.speed.training import starting_policy, stock_training, training

# The steps in a sample, which make it last about half a second.
CLASSIC = {"Pendulum-v1": 3_000_000, "CartPole-v1": 5_000_000}
MUJOCO = {
    "Swimmer-v5": 16_000,
    "Hopper-v5": 6_000,
    "HalfCheetah-v5": 12_000,
    "Walker2d-v5": 5_000,
    "Ant-v5": 2_000,
    "Humanoid-v5": 1_500,
}
BULLET = {
    "HopperBulletEnv-v0": 5_000,
    "Walker2DBulletEnv-v0": 3_000,
    "HalfCheetahBulletEnv-v0": 2_000,
    "AntBulletEnv-v0": 2_000,
    "HumanoidBulletEnv-v0": 1_200,
}
_PLAIN_LOOP_TARGETS = {
    "Swimmer-v5": Target("at least", 2),
    "HalfCheetah-v5": Target("at least", 2),
    "HalfCheetahBulletEnv-v0": Target("at least", 2.5),
}
_OVER_PLAIN = "speed over the plain loop"


def classic(effort: Effort) -> Iterator[Row]:
    for env, steps in CLASSIC.items():
        with on_cores(1), training(env, engine="fast", policy=starting_policy(env)[0], directions=64) as run:
            ours, plain = effort.in_turns(
                partial(run.steps_per_second, effort.sized(steps)), plain_loop(env, run, effort.sized(10_000))
            )
        detail = f"{rates(ars=ours, plain_loop=plain)}; episodes of {run.episode_length:.0f} steps"
        yield Row(env, f"{_OVER_PLAIN}, 64 directions", ours / plain, "x", Target("at least", 100), detail)


def mujoco(effort: Effort) -> Iterator[Row]:
    for env, steps in MUJOCO.items():
        yield from _walker(effort, env, steps, Target("at most", 1.15))


def bullet(effort: Effort) -> Iterator[Row]:
    gains: list[Floats] = []
    for env, steps in BULLET.items():
        over_physics, over_plain = _walker(effort, env, steps, Target("at most", 1.3))
        gains.append(over_plain.samples)
        yield from (over_physics, over_plain)
    mean = np.exp(np.log(gains).mean(axis=0))
    yield Row("Bullet's five walkers", f"{_OVER_PLAIN}, geometric mean", mean, "x", Target("at least", 2.5))


def _walker(effort: Effort, env: str, steps: int, target: Target) -> tuple[Row, Row]:
    steps = effort.sized(steps)
    with on_cores(1), stock_training(env, steps) as run:
        ours, bare, plain = effort.in_turns(
            partial(run.steps_per_second, steps), bare_physics(env, run), plain_loop(env, run, steps // 3)
        )
    detail = f"{rates(ars=ours, bare_physics=bare)}; episodes of {run.episode_length:.0f} steps"
    return (
        Row(env, "time over the bare physics", bare / ours, "x", target, detail),
        Row(env, _OVER_PLAIN, ours / plain, "x", _PLAIN_LOOP_TARGETS.get(env), rates(ars=ours, plain_loop=plain)),
    )


def generic(effort: Effort) -> Iterator[Row]:
    steps, step, action = effort.sized(20_000), Busy().step, np.zeros(6, np.float32)

    def only_stepping() -> float:
        started = time.perf_counter()
        for _ in range(steps):
            step(action)
        return steps / (time.perf_counter() - started)

    with on_cores(1), training(Busy, episode_length=effort.sized(1000)) as run:
        ours, bare = effort.in_turns(partial(run.steps_per_second, steps), only_stepping)
    measure = "generic engine's time over a loop that only calls `step`"
    yield Row("A 20 µs step", measure, bare / ours, "x", Target("at most", 1.3), rates(ars=ours, only_step=bare))


def two_workers(effort: Effort) -> Iterator[Row]:
    for env, steps in {"HopperBulletEnv-v0": effort.sized(10_000), "HalfCheetah-v5": effort.sized(32_000)}.items():
        with on_cores(2), stock_training(env, steps) as alone, stock_training(env, steps, workers=2) as pair:
            one, two = effort.in_turns(partial(alone.steps_per_second, steps), partial(pair.steps_per_second, steps))
        detail = rates(one_worker=one, two_workers=two)
        yield Row(env, "speed of two workers over one, on two cores", two / one, "x", Target("at least", 1.8), detail)

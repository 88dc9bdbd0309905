"""Whether an environment is fit to train on."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

import numpy as np

from ars.common.messages import muted
from ars.config.plan import Plan
from ars.engines.selection import GYM, EngineChoice
from ars.engines.verify import zero_policy
from ars.pool.opening import worker_count
from ars.pool.scheduler import Limits
from ars.rollout.jobs import Jobs, Rollout
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerReport, WorkerSpec

_STEPS = 1000
_SEEDS = [1, 2, 3, 4]
_TIMING_SECONDS, _POLICIES, _NOISE, _MOST_EPISODES = 0.5, 16, 0.1, 512


@dataclass(frozen=True)
class Findings:
    report: WorkerReport
    engine: EngineChoice
    steps_per_second: dict[str, float]  # By engine, on one worker, under random policies.
    repeats_on_fresh_instance: bool
    repeats_on_used_instance: bool
    seed_matters: bool
    nonfinite_episodes: int
    episodes: int
    reward_varies: bool
    start_seconds: float  # For a worker to build the environment and its engine.


def training_time(findings: Findings, plan: Plan) -> tuple[float, int] | None:
    """About how many seconds the plan will take, and on how many workers. None unless its budget is in steps."""
    if (steps := plan.settings.timesteps) is None:
        return None
    workers = max(1, worker_count(plan.settings.workers))
    return findings.start_seconds + steps / (workers * findings.steps_per_second[findings.engine.name]), workers


def check_env(spec: WorkerSpec, limits: Limits) -> Findings:
    """Play random episodes on the environment's own `step`, in two processes with different hash seeds."""
    with WorkerGroup(replace(spec, engine=GYM), 1, limits) as workers:
        used = workers.play_at_random([*_SEEDS, *_SEEDS[::-1]], _STEPS)
        speeds = {GYM: _speed(workers)}
    with muted(), WorkerGroup(replace(spec, engine=GYM), 1, limits, hash_seed=1) as workers:
        fresh = workers.play_at_random(_SEEDS[:1], _STEPS)
    started = time.perf_counter()
    with WorkerGroup(spec, 1, limits) as workers:
        start_seconds = time.perf_counter() - started
        if (engine := workers.report.engine).name != GYM:
            speeds[engine.name] = _speed(workers)
    starts = [trajectory.observations[0] for trajectory in used.trajectories]
    rewards = np.concatenate([trajectory.rewards for trajectory in used.trajectories])
    return Findings(
        workers.report,
        engine,
        speeds,
        repeats_on_fresh_instance=fresh.fingerprint(0) == used.fingerprint(0),
        repeats_on_used_instance=all(used.fingerprint(row) == used.fingerprint(-1 - row) for row in range(len(_SEEDS))),
        seed_matters=any(not np.array_equal(starts[0], start, equal_nan=True) for start in starts[1:3]),
        nonfinite_episodes=int((~used.sound).sum()),
        episodes=len(used),
        reward_varies=len(set(rewards)) > 1 or len(set(used.lengths)) > 1,
        start_seconds=start_seconds,
    )


def _speed(workers: WorkerGroup) -> float:
    policy = zero_policy(workers.report.observations, workers.report.actions)
    rollout = Rollout(policy, min(_STEPS, workers.horizon()), noise=_NOISE)

    def jobs(count: int) -> Jobs:
        seeds = np.arange(count)
        return Jobs(seeds, np.ones(count, int), np.arange(_POLICIES), groups=seeds % _POLICIES)

    count = workers.report.engine.width
    workers.play(replace(rollout, horizon=1), jobs(count))  # The twin compiles on first use.
    steps, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < _TIMING_SECONDS:
        steps += int(workers.play(rollout, jobs(count)).lengths.sum())
        count = min(2 * count, _MOST_EPISODES)
    return steps / seconds

"""A pool of episode runners, as the trainer, the evaluator and the checker all use it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ars.engines.selection import GENERIC
from ars.engines.verify import zero_policy
from ars.errors import RunError
from ars.pool.batch import Ticket
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.pool.scheduler import Limits
from ars.rollout.episodes import FAILED, Episodes
from ars.rollout.jobs import GaussianNoise, Jobs, LearningReward, Rollout
from ars.workers.runner import EpisodeRunner
from ars.workers.task import DEFAULT_EPISODE_LENGTH, Task, TaskReport


class Crew:
    def __init__(
        self, task: Task, workers: int | None, limits: Limits | None = None, ray_address: str | None = None
    ) -> None:
        self.task = task
        self.pool = open_pool(partial(EpisodeRunner, task), workers, limits, ray_address)
        self.workers = 0 if workers == 0 else len(self.pool.reports)
        self.report: TaskReport = self.pool.reports[0]
        engines = sorted({report.engine.name for report in self.pool.reports})
        if len(engines) > 1:
            self.close()
            raise RunError(f"the workers chose different engines ({', '.join(engines)}). Pass --engine gym.")
        # A replacement that chose another engine would change the bytes.
        same_engine = replace(task, engine=GENERIC) if engines == [GENERIC] else task
        self.pool.builder = partial(_replacement, same_engine, engines[0])

    def __enter__(self) -> Crew:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.pool.close()

    def horizon(self, evaluation: bool = False) -> int:
        limit = self.report.eval_step_limit if evaluation else self.report.step_limit
        return self.task.episode_length or limit or DEFAULT_EPISODE_LENGTH

    def episodes(self, ticket: Ticket) -> Episodes:
        """Wait for a batch that was submitted to `pool`."""
        shape = ticket.context.policy.network.inputs, len(self.task.info_keys)
        parts = self.pool.wait(ticket)
        return Episodes.joined([Episodes.blank(1, *shape, FAILED) if isinstance(p, Fault) else p for p in parts])

    def play(self, rollout: Rollout, jobs: Jobs, tolerant: bool = False) -> Episodes:
        return self.episodes(self.pool.submit(rollout, jobs, tolerant))

    def play_at_random(self, seeds: list[int], steps: int, reward: LearningReward | None = None) -> Episodes:
        """Recorded episodes whose actions, like their resets, depend on the seed alone."""
        policy = zero_policy(self.report.observations, self.report.actions)
        rollout = Rollout(
            policy,
            min(steps, self.horizon()),
            reward=reward or LearningReward(),
            exploration=GaussianNoise(0.5),
            record=True,
        )
        return self.play(rollout, Jobs(np.array(seeds), noise_seeds=np.array(seeds)))


def same_episode(episodes: Episodes, first: int, second: int) -> bool:
    one, other = episodes.trajectories[first], episodes.trajectories[second]
    return np.array_equal(one.observations, other.observations, equal_nan=True) and np.array_equal(
        one.rewards, other.rewards, equal_nan=True
    )


def _replacement(task: Task, engine: str) -> EpisodeRunner:
    runner = EpisodeRunner(task)
    if runner.report.engine.name != engine:
        raise RunError(f"the {engine} engine is no longer available: {runner.report.engine.reason}")
    return runner

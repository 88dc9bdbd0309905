"""A pool of episode runners, as the trainer, the evaluator and the checker all use it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ars.engines.selection import TWIN
from ars.engines.verify import zero_policy
from ars.errors import RunError
from ars.pool.chunking import Workload
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.pool.scheduler import Limits
from ars.pool.ticket import Ticket
from ars.rollout.episodes import FAILED, Episodes
from ars.rollout.jobs import GaussianNoise, Jobs, LearningReward, Rollout
from ars.workers.runner import DEFAULT_EPISODE_LENGTH, EpisodeRunner, WorkerReport, WorkerSpec, other_engine


class WorkerGroup:
    def __init__(
        self, spec: WorkerSpec, workers: int | None, limits: Limits | None = None, ray_address: str | None = None
    ) -> None:
        self.spec = spec
        self.pool = open_pool(partial(EpisodeRunner, spec), workers, limits, ray_address)
        self.count = 0 if workers == 0 else len(self.pool.reports)
        self.report: WorkerReport = self.pool.reports[0]
        engines = sorted({_engines(report) for report in self.pool.reports})
        if len(engines) > 1:
            self.close()
            raise RunError(f"the workers chose different engines ({', '.join(engines)}). Pass --engine gym.")
        # A replacement that chose another engine would change the bytes.
        same_engine = spec if spec.scoring else replace(spec, recorded_engine=self.report.engine.name)
        if self.report.engine.name == TWIN:
            same_engine = replace(same_engine, precision=self.report.engine.precision)
        self.pool.builder = partial(_replacement, same_engine, engines[0])

    def __enter__(self) -> WorkerGroup:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.pool.close()

    def horizon(self, evaluation: bool = False) -> int:
        limit = self.report.eval_step_limit if evaluation else self.report.step_limit
        return self.spec.episode_length or limit or DEFAULT_EPISODE_LENGTH

    def submit(self, rollout: Rollout, jobs: Jobs, tolerant: bool = False, unattended: bool = False) -> Ticket:
        """Queue a batch, as `Pool.submit` does."""
        engine = self.report.eval_engine if rollout.evaluation else self.report.engine
        workload = Workload()
        if other := other_engine(rollout, self.report):
            workload = Workload(other, warms_up=True)
        elif engine.name == TWIN:  # It compiles its loop when it first meets a network.
            workload = Workload((rollout.evaluation, rollout.policy.network), engine.width, warms_up=True)
        return self.pool.submit(rollout, jobs, tolerant, unattended, workload)

    def episodes(self, ticket: Ticket) -> Episodes:
        """Wait for a batch."""
        shape = ticket.context.policy.network.inputs, len(self.spec.log_info)
        parts = self.pool.wait(ticket)
        return Episodes.joined([Episodes.blank(1, *shape, FAILED) if isinstance(p, Fault) else p for p in parts])

    def play(self, rollout: Rollout, jobs: Jobs, tolerant: bool = False) -> Episodes:
        return self.episodes(self.submit(rollout, jobs, tolerant))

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


def _engines(report: WorkerReport) -> str:
    return " with ".join(dict.fromkeys([report.engine.name, report.eval_engine.name]))


def _replacement(spec: WorkerSpec, engines: str) -> EpisodeRunner:
    runner = EpisodeRunner(spec)
    if _engines(runner.report) != engines:
        raise RunError(f"the {engines} engine is no longer available: {runner.report.engine.reason}")
    return runner

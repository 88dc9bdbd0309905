"""A pool of episode runners, as the trainer, the evaluator and the checker all use it."""

from __future__ import annotations

import copy
import pickle
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ars.common.arrays import Ints
from ars.common.errors import InputError, RunError
from ars.common.limits import MAX_BATCH_BYTES
from ars.common.messages import warn
from ars.engines.selection import TWIN, VECTOR
from ars.engines.verify import zero_policy
from ars.envs.user_files import edited
from ars.policy.core import Policy
from ars.pool.chunking import Workload
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.pool.scheduler import DiedAtStart, Limits
from ars.pool.ticket import Ticket
from ars.rollout.episodes import FAILED, Episodes
from ars.rollout.jobs import Blocks, GaussianNoise, Jobs, LearningReward, Rollout
from ars.workers.repeats import RepeatCheck
from ars.workers.revisions import (
    AuditRequest,
    KeptStateRequest,
    PackedSpec,
    RevisableRunner,
    Revision,
    engines_of,
    new_number,
)
from ars.workers.runner import other_engine
from ars.workers.spec import DEFAULT_EPISODE_LENGTH, WorkerReport, WorkerSpec


class WorkerGroup:
    def __init__(
        self,
        spec: WorkerSpec,
        workers: int | None,
        limits: Limits | None = None,
        ray_address: str | None = None,
        hash_seed: int = 0,
    ) -> None:
        if workers == 0:
            spec.source.refresh()
        start = partial(open_pool, workers=workers, limits=limits, ray_address=ray_address, hash_seed=hash_seed)
        try:
            self.pool = start(partial(RevisableRunner, spec))
        except DiedAtStart:  # Trying the twin plays the environment, and a run survives a fault in an episode.
            if spec.scoring or spec.engine != "auto" or spec.left_twin or spec.recorded_engine not in (None, TWIN):
                raise
            self.pool = start(partial(RevisableRunner, replace(spec, left_twin=True)))
            warn("a worker crashed or hung while it tried the environment on the twin, so the run does without that.")
        self.count = 0 if workers == 0 else len(self.pool.reports)
        self._revised = False  # Until then, batches need not name their revision.
        try:
            self._adopt(spec, 0, self.pool.reports)
        except RunError:
            self.close()
            raise
        self.pool.builder = self._builder
        self.repeats = RepeatCheck(self.pool, str(spec.source))
        self.replayed: Counter[str] = Counter()  # The present iteration's episodes that tripped a guard, by reason.
        self.noted_replays: set[str] = set()

    def _adopt(self, spec: WorkerSpec, number: int, reports: list[WorkerReport]) -> None:
        self.spec, self.report = spec, reports[0]
        # The user's files that a replacement has found changed, and so runs unlike the rest.
        self.edits: list[str] = []
        self.pool.on_replacement = partial(_note_edits, self.edits, self.report.checksums)
        engines = sorted({engines_of(report) for report in reports})
        if len(engines) > 1:
            raise RunError(f"the workers chose different engines ({', '.join(engines)}). Pass --engine gym.")
        # A replacement that chose another engine would change the bytes.
        same_engine = spec if spec.scoring else replace(spec, recorded_engine=self.report.engine.name)
        if self.report.engine.name == TWIN:
            same_engine = replace(same_engine, precision=self.report.engine.precision)
        self._builder = partial(RevisableRunner, same_engine, number, engines[0])
        self._revision = Revision(number, PackedSpec(same_engine), spec.calls, engines[0])

    def with_spec(self, spec: WorkerSpec) -> WorkerGroup:
        """The same processes, playing the same source under other arguments. This group stays usable."""
        return self._revise(spec, Revision(new_number(), PackedSpec(spec), spec.calls))[0]

    def after_call(self, call: str) -> tuple[WorkerGroup, Any]:
        """The same processes after a call on their environments, and its result. This group stays usable."""
        spec = replace(self.spec, calls=(*self.spec.calls, call))
        return self._revise(spec, replace(self._revision, calls=spec.calls, engines=None))

    def _revise(self, spec: WorkerSpec, revision: Revision) -> tuple[WorkerGroup, Any]:
        self._revised = True
        self.pool.forget_warm_ups()
        self.repeats.forget()
        # One job for each worker, so that they rebuild side by side. One that is busy does so with its next batch.
        jobs, workload = range(len(self.pool.reports)), Workload("revision", warms_up=True)
        answers = self.pool.wait(self.pool.submit(revision, jobs, unattended=True, workload=workload))
        for answer in answers:
            if isinstance(answer, InputError):
                raise answer
        group = copy.copy(self)
        group._adopt(spec, revision.number, [answer.report for answer in answers])
        return group, pickle.loads(answers[0].packed_result)

    def kept_state(self) -> list[str]:
        """What the environment keeps, on any worker, that fresh instances would erase."""
        answers = self.pool.ask_each(KeptStateRequest(self._revision if self._revised else None))
        return sorted({name for names in answers for name in names})

    def audit(self, policy: Policy, seeds: Ints, horizon: int) -> str:
        """How the twin differs from the real step along this policy's episodes, if it does."""
        request = AuditRequest(self._revision if self._revised else None, policy, seeds, horizon)
        return self.pool.wait(self.pool.submit(request, [None], workload=Workload("audit", warms_up=True)))[0]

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
        cuttable: Jobs | Blocks = jobs
        if other := other_engine(rollout, self.report):
            workload = Workload(other, warms_up=True)
        elif engine.name == TWIN:  # It compiles its loop when it first meets a network.
            workload = Workload((rollout.evaluation, rollout.policy.network), engine.width, warms_up=True)
        elif engine.name == VECTOR:
            if (size := 8 * engine.width * rollout.policy.params.size) > MAX_BATCH_BYTES:
                raise InputError(
                    f"the parameters of {engine.width:,} slots would take {size / 2**30:,.1f} GiB, and the limit is "
                    f"{MAX_BATCH_BYTES // 2**30}. Lower --num-envs, or use a smaller network."
                )
            workload, cuttable = Workload(VECTOR), Blocks(jobs, engine.width)
        if self._revised:
            rollout, self.pool.builder = replace(rollout, revision=self._revision), self._builder
        return self.pool.submit(rollout, cuttable, tolerant, unattended, workload)

    def episodes(self, ticket: Ticket) -> Episodes:
        """Wait for a batch."""
        size = ticket.context.policy.network.inputs
        jobs, block = (ticket.jobs.jobs, ticket.jobs.size) if isinstance(ticket.jobs, Blocks) else (ticket.jobs, 1)
        parts = [Episodes.blank(block, size, FAILED) if isinstance(p, Fault) else p for p in self.pool.wait(ticket)]
        episodes = Episodes.joined(parts)
        return episodes if len(episodes) == len(jobs) else episodes.rows(slice(len(jobs)))  # A short last block.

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


def _note_edits(edits: list[str], checksums: dict[str, str], report: WorkerReport) -> None:
    if files := edited(checksums, report.checksums):
        edits.append(files)

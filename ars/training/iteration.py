"""One search's iteration under way: an algorithm's batches become jobs, and their episodes become scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ars.algorithms.deltas import draw_seeds
from ars.algorithms.stepper import Stepper
from ars.algorithms.steps import Batch, Clock, Outcome, Update
from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.limits import MAX_BATCH_BYTES
from ars.config.plan import Plan
from ars.config.settings import Settings
from ars.engines.selection import TWIN, VECTOR
from ars.pool.ticket import Ticket
from ars.rollout.episodes import FAILED, NONFINITE, Episodes
from ars.rollout.jobs import Jobs, LearningReward, Rollout
from ars.rollout.measures import Info, Measures, joined_info
from ars.runs.checkpoint import Start
from ars.runs.metrics import Row
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

_MOST_REDRAWS = 4


class Iteration:
    """Creating one sends its first batch to the workers. It changes nothing, so it can be dropped."""

    def __init__(self, plan: Plan, workers: WorkerGroup, before: Start) -> None:
        self._settings = settings = plan.settings
        self._workers = workers
        self._before = before
        clock = before.clock
        self._horizon = training_horizon(settings, clock.timesteps, workers.horizon())
        self._reward = learning_reward(settings, clock.timesteps)
        self._rng = stream(settings.seed, Purpose.EPISODES, clock.iteration, before.number)
        self._shared_seeds = reset_seeds(self._rng, settings.episodes_per_direction)
        self._stepper = Stepper(plan.algorithm, before.state, clock, settings.seed, before.number)
        self._ticket: Ticket | None = None
        self.timesteps = self.episodes = self.nonfinite = self.failed = 0
        self.redone = 0  # Episodes with NaN that were played again from another start.
        self._return_sum = self._score_sum = 0.0
        self._info: list[tuple[Info, int]] = []
        self._submit()

    def drop(self) -> None:
        if self._ticket is not None:
            self._workers.pool.cancel(self._ticket)

    def finish(self) -> Update:
        while self._stepper.update is None:
            assert self._ticket is not None
            self._stepper.meanwhile()
            self._stepper.tell(self._outcome(self._played()))
            self._submit()
        return self._stepper.update

    @property
    def after(self) -> Start:
        assert self._stepper.update is not None
        before = self._before.clock
        clock = Clock(before.iteration + 1, before.timesteps + self.timesteps, before.episodes + self.episodes)
        return replace(self._before, state=self._stepper.update.state, clock=clock)

    @property
    def score_rate(self) -> float:
        """The mean learning return for each step of the horizon, which differs between searches."""
        sound = self.episodes - self.nonfinite - self.failed
        return self._score_sum / (sound * self._horizon) if sound else -np.inf

    def metrics(self) -> Row:
        sound = self.episodes - self.nonfinite - self.failed
        row: Row = {
            "train_return": self._return_sum / sound if sound else None,
            "train_length": self.timesteps / self.episodes if self.episodes else None,
            "nonfinite_episodes": self.nonfinite,
        }
        if self._settings.on_failure == "worst":
            row["failed_episodes"] = self.failed
        if self._settings.horizon_start:
            row["horizon"] = self._horizon
        for key, value in Measures(self._settings.log_info).reduced(joined_info(self._info)).items():
            row[f"info_{key}"] = value
        return row

    def _played(self) -> Episodes:
        """The batch's episodes. Where all of them share a start that gives NaN, they are played from another."""
        redraws = _MOST_REDRAWS if self._settings.reset_seed == "iteration" else 0
        while True:
            assert self._ticket is not None
            episodes = self._workers.episodes(self._ticket)
            if 2 * (bad := int((episodes.endings == NONFINITE).sum())) <= len(episodes) or not redraws:
                break
            redraws -= 1
            self.redone += bad
            self.timesteps += int(episodes.lengths.sum())
            self._shared_seeds = reset_seeds(self._rng, len(self._shared_seeds))
            self._submit()
        self._workers.replayed.update(episodes.replayed)
        if self._workers.report.engine.name not in (TWIN, VECTOR):
            self._workers.repeats.sample(self._ticket, episodes)
        return episodes

    def _submit(self) -> None:
        if self._stepper.update is not None:
            self._ticket = None
            return
        batch = self._stepper.ask()
        if batch.exploration is not None and 8 * self._horizon * batch.policy.network.outputs > MAX_BATCH_BYTES:
            raise InputError(
                f"an episode's exploration noise is drawn ahead, and for {self._horizon:,} steps it would take "
                f"over {MAX_BATCH_BYTES // 2**30} GiB. Lower --episode-length."
            )
        if batch.record:
            network, episodes = batch.policy.network, len(batch.groups) * self._settings.episodes_per_direction
            if (size := 8 * episodes * self._horizon * (network.inputs + network.outputs + 1)) > MAX_BATCH_BYTES:
                raise InputError(
                    f"a batch's recorded episodes could take {size / 2**30:,.1f} GiB, and the limit is "
                    f"{MAX_BATCH_BYTES // 2**30}. Lower --trajectories or --episode-length."
                )
        reward = replace(self._reward, sign=True) if batch.sign_rewards else self._reward
        rollout = Rollout(batch.policy, self._horizon, batch.noise, reward, batch.exploration, record=batch.record)
        tolerant = self._settings.on_failure == "worst"
        self._ticket = self._workers.submit(rollout, self._jobs(batch), tolerant, unattended=bool(batch.meanwhile))

    def _jobs(self, batch: Batch) -> Jobs:
        repeats, members = self._settings.episodes_per_direction, len(batch.groups)
        if self._settings.reset_seed == "iteration":
            seeds = np.tile(self._shared_seeds, members)
        else:
            owners = batch.groups if self._settings.reset_seed == "pair" else np.arange(members)
            seeds = reset_seeds(self._rng, (int(owners.max()) + 1, repeats))[owners].ravel()
        return Jobs(
            seeds,
            None if batch.directions is None else batch.directions.repeat(repeats),
            batch.deltas,
            None if batch.exploration is None else draw_seeds(self._rng, len(seeds)),
            None if batch.deltas is None else batch.groups.repeat(repeats),
        )

    @np.errstate(all="ignore")
    def _outcome(self, episodes: Episodes) -> Outcome:
        sound, scores = episodes.sound, episodes.scores
        self.episodes += len(episodes)
        self.timesteps += int(episodes.lengths.sum())
        self._return_sum += float(episodes.returns[sound].sum())
        self._score_sum += float(scores[sound].sum())
        if self._settings.log_info:
            self._info.append((episodes.rows(sound).info, int(sound.sum())))
        if not sound.all():
            self.nonfinite += int((episodes.endings == NONFINITE).sum())
            self.failed += int((episodes.endings == FAILED).sum())
            scores = np.where(sound, scores, scores[sound].min() if sound.any() else 0.0)
        by_member = scores.reshape(-1, self._settings.episodes_per_direction)
        return Outcome(_aggregated(by_member, self._settings.aggregate), episodes.moments(), episodes)


def _aggregated(returns: Floats, aggregate: str | Callable[[Floats], Any]) -> Floats:
    """One score for each row of returns."""
    if isinstance(aggregate, str):
        return returns[:, 0] if returns.shape[1] == 1 else getattr(np, aggregate)(returns, axis=1)
    scores = np.empty(len(returns))
    for member, row in enumerate(returns):
        score = np.asarray(result := aggregate(row.copy()))
        if score.size != 1 or score.dtype.kind not in "biuf" or not np.isfinite(score):
            raise InputError(f"aggregate= returned {result!r:.80} for {row!r:.80}. Make it return one finite number.")
        scores[member] = score.item()
    return scores


def training_horizon(settings: Settings, timesteps: int, full: int) -> int:
    if settings.horizon_start is None:
        return full
    return min(
        full,
        settings.horizon_start + max(0, full - settings.horizon_start) * timesteps // settings.horizon_timesteps,
    )


def learning_reward(settings: Settings, timesteps: int) -> LearningReward:
    left = 1.0 if settings.fade_timesteps is None else 1 - timesteps / settings.fade_timesteps
    weights = {term: 1 + (weight - 1) * left for term, weight in settings.reward_weights.items() if left > 0}
    return LearningReward(weights, settings.shift, settings.clip_reward)

"""A run's iteration: every live search takes a step, and at the end of a round the worse half is dropped."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ars.algorithms.base import Clock
from ars.common.errors import RunError
from ars.config.plan import Plan
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.checkpoint import Checkpoint, Start
from ars.runs.metrics import Row
from ars.training import guard
from ars.training.iteration import Iteration, learning_reward
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

TRIAL_EPISODES = 32

# In a smaller iteration, a majority of bad episodes may be chance, so the whole run's count must agree.
_EPISODES_TO_TRUST_A_MAJORITY = 8


class MultiStartIteration:
    """Creating one sends every search's first batch to the workers. It changes nothing, so it can be dropped."""

    def __init__(self, plan: Plan, workers: WorkerGroup, checkpoint: Checkpoint) -> None:
        self._plan, self._settings, self._workers = plan, plan.settings, workers
        scaled, searches = guard.scaled_plan(plan, checkpoint.guard), guard.searching(checkpoint).searches
        self._iterations = {search.number: Iteration(scaled, workers, search) for search in searches}

    def drop(self) -> None:
        for iteration in self._iterations.values():
            iteration.drop()

    def finish(self, before: Checkpoint) -> tuple[Checkpoint, Row, str | None]:
        """The run after this iteration, with the leader's metrics and its algorithm's warning."""
        iterations, before = self._iterations, guard.searching(before)
        updates = {number: iteration.finish() for number, iteration in iterations.items()}
        searches = [iteration.after for iteration in iterations.values()]
        counts = [(one.timesteps, one.episodes, one.nonfinite, one.failed) for one in iterations.values()]
        timesteps, episodes, nonfinite, failed = map(sum, zip(*counts, strict=True))
        _stop_if_mostly_set_aside(before, episodes, nonfinite, failed)
        for search in searches:
            _stop_if_overflowed(search)

        rounds, trial_scores = before.rounds, {}
        if len(searches) > 1:
            reached = sum(search.clock.timesteps for search in searches) // len(searches)
            if reached >= (rounds + 1) * self._settings.round_timesteps:
                trials = self._trials(searches, rounds, reached)
                timesteps += sum(int(trial.lengths.sum()) for trial in trials.values())
                episodes += TRIAL_EPISODES * len(trials)
                scores = {number: _trial_score(trial) for number, trial in trials.items()}
                searches = _ranked(searches, scores)[: math.ceil(len(searches) / 2)]
                rounds, trial_scores = rounds + 1, {"trial_score": scores[searches[0].number]}
            elif rounds == 0:  # There has been no trial yet.
                searches = _ranked(searches, {number: one.score_rate for number, one in iterations.items()})

        clock = Clock(before.clock.iteration + 1, before.clock.timesteps + timesteps, before.clock.episodes + episodes)
        set_aside = before.set_aside + nonfinite + failed
        after = replace(
            before, clock=clock, set_aside=set_aside, rounds=rounds, eval_return=None, confirmed_return=None
        )
        leader = searches[0].number
        row = iterations[leader].metrics() | updates[leader].metrics
        row["nonfinite_episodes"] = nonfinite + sum(one.redone for one in iterations.values())
        if "failed_episodes" in row:
            row["failed_episodes"] = failed
        if self._settings.starts > 1:
            row |= {"start": leader, "live_starts": len(searches)} | trial_scores
        after, columns = guard.after_iteration(self._plan, self._workers, before, after.with_searches(searches))
        return after, row | columns, updates[leader].warning

    def _trials(self, searches: list[Start], rounds: int, timesteps: int) -> dict[int, Episodes]:
        """Each search's own policy at full length, from the same states.

        They are judged on the learning reward: early on, the true one would favour those that stand still.
        """
        settings, workers = self._settings, self._workers
        jobs = Jobs(reset_seeds(stream(settings.seed, Purpose.TRIAL, rounds), TRIAL_EPISODES))
        reward, tolerant = learning_reward(settings, timesteps), settings.on_failure == "worst"
        tickets = {
            search.number: workers.submit(
                Rollout(search.state.policy, workers.horizon(), reward=reward), jobs, tolerant
            )
            for search in searches
        }
        return {number: workers.episodes(ticket) for number, ticket in tickets.items()}


def _trial_score(trial: Episodes) -> float:
    if not trial.scorable:
        return -math.inf
    return float(np.where(trial.sound, trial.scores, trial.scores[trial.sound].min()).mean())


def _ranked(searches: list[Start], scores: dict[int, float]) -> list[Start]:
    return sorted(searches, key=lambda search: (-scores[search.number], search.number))


def _stop_if_mostly_set_aside(before: Checkpoint, episodes: int, nonfinite: int, failed: int) -> None:
    bad = nonfinite + failed
    whole_run_agrees = 2 * (before.set_aside + bad) > before.clock.episodes + episodes
    if 2 * bad > episodes and (episodes >= _EPISODES_TO_TRUST_A_MAJORITY or whole_run_agrees):
        cause = "failed" if failed > nonfinite else "diverged, or had NaN or infinity in a reward or observation"
        raise RunError(
            f"most episodes ({bad} of {episodes}) in iteration {before.clock.iteration + 1} {cause}. "
            "Fix the environment, or try a lower --noise or --step-size if large actions upset it."
        )


def _stop_if_overflowed(search: Start) -> None:
    policy = search.state.policy
    if not (np.isfinite(policy.params).all() and np.isfinite(policy.normalizer.moments.m2).all()):
        raise RunError(
            "the update overflowed, and was not applied. Lower --step-size, or scale down the "
            "environment's rewards and observations."
        )

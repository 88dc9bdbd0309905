"""The searches of --starts. All move in each iteration, and at the end of a round the worse half is dropped."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ars.common.arrays import Floats
from ars.config.plan import Plan
from ars.config.resolve import with_choices
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.checkpoint import Checkpoint, Start
from ars.runs.metrics import Row
from ars.training.iteration import learning_reward
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

TRIAL_EPISODES = 32


def halved_when_due(
    plan: Plan, workers: WorkerGroup, run: Checkpoint, rates: dict[int, float]
) -> tuple[Checkpoint, Row]:
    """They are judged on the learning reward: early on, the true one would favour those that stand still.

    Until the first trial, the leader is the one with the highest of `rates`.
    """
    searches = run.searches
    reached = sum(search.clock.timesteps for search in searches) // len(searches)
    if reached < (run.rounds + 1) * plan.settings.round_timesteps:
        return run if run.rounds else run.with_searches(_ranked(searches, rates)), {}
    played, run = trials(plan, workers, run, searches, reached, TRIAL_EPISODES)
    scores = {search.number: trial_mean(one, one.scores) for search, one in zip(searches, played, strict=True)}
    searches = _ranked(searches, scores)[: math.ceil(len(searches) / 2)]
    return replace(run, rounds=run.rounds + 1).with_searches(searches), {"trial_score": scores[searches[0].number]}


def trials(
    plan: Plan, workers: WorkerGroup, run: Checkpoint, searches: list[Start], timesteps: int, episodes: int
) -> tuple[list[Episodes], Checkpoint]:
    """Each search's own policy at full length, from the round's states. The run's clock counts them."""
    jobs, tickets = Jobs(reset_seeds(stream(plan.settings.seed, Purpose.TRIAL, run.rounds), episodes)), []
    for search in searches:
        reward = learning_reward(with_choices(plan, search.entry.choices).settings, timesteps)
        rollout = Rollout(search.state.policy, workers.horizon(), reward=reward)
        tickets.append(workers.submit(rollout, jobs, plan.settings.on_failure == "worst"))
    played = [workers.episodes(ticket) for ticket in tickets]
    steps = sum(int(one.lengths.sum()) for one in played)
    clock = replace(
        run.clock, timesteps=run.clock.timesteps + steps, episodes=run.clock.episodes + sum(map(len, played))
    )
    return played, replace(run, clock=clock).with_searches(run.searches)


def trial_mean(trial: Episodes, values: Floats) -> float:
    """An episode that was set aside counts as the worst."""
    if not trial.scorable:
        return -math.inf
    return float(np.where(trial.sound, values, values[trial.sound].min()).mean())


def _ranked(searches: list[Start], scores: dict[int, float]) -> list[Start]:
    return sorted(searches, key=lambda search: (-scores[search.number], search.number))

"""An iteration of a whole run: the searches whose turn it is take a step, and are judged if that is due."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ars.algorithms.steps import Clock
from ars.common.errors import RunError
from ars.config.plan import Plan
from ars.config.resolve import with_choices
from ars.runs.checkpoint import Checkpoint, Start
from ars.runs.metrics import Row
from ars.training import guard, race, starts
from ars.training.iteration import Iteration
from ars.workers.group import WorkerGroup

# In a smaller iteration, a majority of bad episodes may be chance, so the whole run's count must agree.
_EPISODES_TO_TRUST_A_MAJORITY = 8


class RunIteration:
    """Creating one sends its first batches to the workers. It changes nothing, so it can be dropped."""

    def __init__(self, plan: Plan, workers: WorkerGroup, checkpoint: Checkpoint) -> None:
        self._plan, self._workers = plan, workers
        run = guard.searching(checkpoint)
        self._iterations = {
            search.number: Iteration(
                guard.scaled_plan(with_choices(plan, search.entry.choices), run.guard), workers, search
            )
            for search in ([race.mover(run)] if race.is_on(run) else run.searches)
        }

    def drop(self) -> None:
        for iteration in self._iterations.values():
            iteration.drop()

    def finish(self, before: Checkpoint) -> tuple[Checkpoint, Row, str | None]:
        """The run after this iteration, its metrics, and the leading algorithm's warning."""
        plan, workers, iterations, before = self._plan, self._workers, self._iterations, guard.searching(before)
        updates = {number: iteration.finish() for number, iteration in iterations.items()}
        counts = [(one.timesteps, one.episodes, one.nonfinite, one.failed) for one in iterations.values()]
        timesteps, episodes, nonfinite, failed = map(sum, zip(*counts, strict=True))
        searches = [iterations[one.number].after if one.number in iterations else one for one in before.searches]
        clock = Clock(before.clock.iteration + 1, before.clock.timesteps + timesteps, before.clock.episodes + episodes)
        set_aside = before.set_aside + nonfinite + failed
        after = replace(before, clock=clock, set_aside=set_aside, eval_return=None, confirmed_return=None)
        after = after.with_searches(searches)
        judged: Row = {}

        if fault := _mostly_set_aside(before, episodes, nonfinite, failed) or _overflow(searches):
            # A leader that has proved itself is never given up: the fault is more likely the environment's.
            if not race.is_on(before) or (before.leader in iterations and before.leader_entry.trials):
                raise RunError(fault)
            after = race.without_mover(after)
        elif race.is_on(after):
            after, judged = race.after_move(plan, workers, after)
        elif after.rivals:
            rates = {number: one.score_rate for number, one in iterations.items()}
            after, judged = starts.halved_when_due(plan, workers, after, rates)

        shown = after.leader if after.leader in iterations else next(iter(iterations))
        row = iterations[shown].metrics() | updates[shown].metrics
        row["nonfinite_episodes"] = nonfinite + sum(one.redone for one in iterations.values())
        if "failed_episodes" in row:
            row["failed_episodes"] = failed
        if plan.settings.starts > 1:
            row |= {"start": shown, "live_starts": len(after.searches)} | judged
        if before.rivals:  # The plan on record may still be a former leader's.
            plan = with_choices(plan, after.leader_entry.choices)
        after, columns = guard.after_iteration(plan, workers, before, guard.after_race(plan, workers, after))
        return after, row | columns, updates[shown].warning if shown == after.leader else None


def _mostly_set_aside(before: Checkpoint, episodes: int, nonfinite: int, failed: int) -> str:
    bad = nonfinite + failed
    whole_run_agrees = 2 * (before.set_aside + bad) > before.clock.episodes + episodes
    if 2 * bad <= episodes or not (episodes >= _EPISODES_TO_TRUST_A_MAJORITY or whole_run_agrees):
        return ""
    cause = "failed" if failed > nonfinite else "diverged, or had NaN or infinity in a reward or observation"
    return (
        f"most episodes ({bad} of {episodes}) in iteration {before.clock.iteration + 1} {cause}. "
        "Fix the environment, or try a lower --noise or --step-size if large actions upset it."
    )


def _overflow(searches: list[Start]) -> str:
    policies = [search.state.policy for search in searches]
    if all(np.isfinite(one.params).all() and np.isfinite(one.normalizer.moments.m2).all() for one in policies):
        return ""
    return (
        "the update overflowed, and was not applied. Lower --step-size, or scale down the "
        "environment's rewards and observations."
    )

"""How a run that tunes itself meets a change: another task, another engine, or a setting that the user gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ars.common.messages import note
from ars.config.plan import Plan
from ars.config.resolve import with_choices
from ars.engines.selection import TWIN
from ars.rollout.jobs import TRACED_ALIVE
from ars.runs.checkpoint import Checkpoint, Start
from ars.training import race, recipes
from ars.training.iteration import learning_reward
from ars.training.survey import bonus_of
from ars.workers.group import WorkerGroup

_SCHEDULES = ("decay_timesteps", "horizon_timesteps")


def refitted(plan: Plan, workers: WorkerGroup, run: Checkpoint) -> Checkpoint:
    """The run with choices that suit how things stand. It depends on nothing else, so a resume does the same."""
    if not run.leader_entry.choices:
        return run
    searches, measure_again = run.searches, run.task_changed
    if race.is_on(run):
        algos = (one.entry.choices.get("algo", plan.settings.algo) for one in searches)
        able = [one for one, algo in zip(searches, algos, strict=True) if recipes.takes_what_was_given(plan, algo)]
        searches = able or searches[:1]
    if run.tuned_on_twin and workers.report.engine.name != TWIN:
        note("The search was sized for the twin. Its leader goes on alone, with short schedules and no weights.")
        searches = [_off_twin(plan, one) for one in (searches[:1] if race.is_on(run) else searches)]
        run, measure_again = replace(run, tuned_on_twin=False), True
    if recipes.reward_is_users(plan):
        searches = [_choosing(one, shift=0.0, reward_weights={}) for one in searches]
    elif measure_again and any(one.entry.shift_share for one in searches):
        bonus = bonus_of(plan.settings, workers, searches[0].state.policy)
        searches = [_choosing(one, shift=one.entry.shift_share * bonus) for one in searches]
    if run.task_changed:
        searches = [replace(one, entry=replace(one.entry, stale=one.entry.trials > 0)) for one in searches]
    return race.halved_when_due(replace(run, task_changed=False).with_searches(searches))


def _off_twin(plan: Plan, search: Start) -> Start:
    """Only the twin has the reward's parts, and its schedules would take hours on another engine."""
    choices, now = search.entry.choices, search.clock.timesteps
    weights = learning_reward(with_choices(plan, choices).settings, now).weights
    share = 1 - weights[TRACED_ALIVE] if TRACED_ALIVE in weights else search.entry.shift_share
    ends = {name: min(choices[name], now + recipes.SCHEDULE_OFF_TWIN) for name in choices.keys() & _SCHEDULES}
    return _choosing(replace(search, entry=replace(search.entry, shift_share=share)), reward_weights={}, **ends)


def _choosing(search: Start, **values: Any) -> Start:
    """With other values for those of these settings that it tunes."""
    choices = search.entry.choices
    changed = {name: value for name, value in values.items() if choices.get(name, value) != value}
    return replace(search, entry=replace(search.entry, choices=choices | changed)) if changed else search

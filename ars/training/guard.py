"""A run that has a policy worth keeping checks its own progress, undoes a loss, and moves its scale to suit.

That is a run from a saved policy, and one that tunes itself once its race and its curricula are over.

The checks fall on the run's steps and have seeds of their own, so they do not depend on its budget or its evaluations.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ars.algorithms.stepper import first_state
from ars.algorithms.steps import State
from ars.common.options import settings_of
from ars.config.plan import Plan
from ars.config.resolve import adapted_names, with_algorithm_values
from ars.policy.core import Policy
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.checkpoint import Checkpoint, Guard
from ars.runs.metrics import Row
from ars.training import race
from ars.training.intervals import Score
from ars.training.iteration import learning_reward
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

_HARMLESS_LOSS = 0.01  # Of the kept policy's score.
_LEAST_AGE = 8  # In first rounds. A younger search may have to lose something to find a better gait.
_LEAST_SCALE = 2.0**-10
_CHECKS_AT_CLOSE = 4  # The most, where one leaves doubt. No later round can make up for this decision.
_ROUND_PER_CHECK = 3  # A round has at least this many times the steps of the check that ends it...
_ROUND_SHARE = 0.1  # ...and at least this share of the run's steps so far.


def first_guard(policy: Policy, fitted: dict[str, float], frozen: bool, episodes: int, steps: int) -> Guard:
    """`steps` is what the policy takes for a check's `episodes`."""
    return Guard(policy, fitted, frozen, episodes, due=_ROUND_PER_CHECK * 2 * steps)


def after_race(plan: Plan, workers: WorkerGroup, run: Checkpoint) -> Checkpoint:
    """A search's steps do not shrink near the top, so it would wander off a good policy again."""
    if run.guard is not None or run.rivals or "step_size" not in plan.tuned:
        return run
    if race.age(plan.settings, run.searches[0].clock) < max(race.end_of_curricula(plan.settings), _LEAST_AGE):
        return run
    fitted, episodes = {"step_size": plan.tuned["step_size"]}, 2 * race.trial_size(workers)
    return replace(run, guard=Guard(run.state.policy, fitted, False, episodes, due=run.clock.timesteps))


def scaled_plan(plan: Plan, guard: Guard | None) -> Plan:
    """The plan that the search follows now. The settings' own values are its upper limits."""
    values = {} if guard is None else _scaled_values(plan, guard)
    return with_algorithm_values(plan, values) if values else plan


def searching(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint at the point where the search stood, if the run closed with the kept policy in its place."""
    if (guard := checkpoint.guard) is None or guard.withheld is None:
        return checkpoint
    state = replace(checkpoint.state, policy=_with_weights_of(guard.withheld, checkpoint.state.policy))
    return replace(checkpoint, state=state, guard=replace(guard, withheld=None))


def after_iteration(plan: Plan, workers: WorkerGroup, before: Checkpoint, after: Checkpoint) -> tuple[Checkpoint, Row]:
    """At the end of a round, the scale doubles if the policy has held its score. If not, it goes back to the kept."""
    if (guard := after.guard) is None or not (names := adapted_names(plan, guard.fitted)):
        return after, {}
    if guard.frozen and "normalize" in names:
        normalizer = before.state.policy.normalizer
        after = after.with_searches(
            [
                replace(search, state=State(replace(search.state.policy, normalizer=normalizer), search.state.arrays))
                for search in after.searches
            ]
        )
    if after.rivals or after.clock.timesteps < guard.due:
        return after, {}

    lead, holds, steps = _check(plan, workers, after, guard)
    state, scale = after.state, guard.scale
    if holds and any(value < getattr(plan.algorithm, name) for name, value in _scaled_values(plan, guard).items()):
        scale *= 2
    elif not holds and (lead is None or lead.high is None or lead.high < 0):  # Otherwise it may have been chance.
        scale = max(scale / 4, _LEAST_SCALE)
    # Only a clear gain replaces it, or many small losses that each passed would add up.
    gained = lead is not None and lead.low is not None and lead.low > 0
    kept = state.policy if gained else guard.kept
    due = after.clock.timesteps + max(_ROUND_PER_CHECK * steps, int(_ROUND_SHARE * after.clock.timesteps))
    moved = replace(guard, kept=kept, scale=scale, due=due)
    # An undone round's momentum would lead the same way again.
    if not holds or _state_has_old_scale(plan, guard, moved):
        rng = stream(plan.settings.seed, Purpose.START, after.clock.iteration)
        policy = state.policy if holds else _with_weights_of(kept, state.policy)
        state = first_state(scaled_plan(plan, moved).algorithm, policy, rng)
    return replace(after, state=state, guard=moved), {"round_gain": lead and lead.mean, "round_undone": not holds}


def at_close(plan: Plan, workers: WorkerGroup, checkpoint: Checkpoint) -> tuple[Checkpoint, Row]:
    """If the unfinished round has lost, the run closes with the kept policy. A resume still finishes that round."""
    guard, policy = checkpoint.guard, checkpoint.state.policy
    if guard is None or not adapted_names(plan, guard.fitted) or np.array_equal(guard.kept.params, policy.params):
        return checkpoint, {}
    lead, holds, _ = _check(plan, workers, checkpoint, guard, _CHECKS_AT_CLOSE)
    if not holds:
        state = replace(checkpoint.state, policy=_with_weights_of(guard.kept, policy))
        checkpoint = replace(checkpoint, state=state, guard=replace(guard, withheld=policy))
    return checkpoint, {"round_gain": lead and lead.mean, "round_undone": not holds}


def _check(
    plan: Plan, workers: WorkerGroup, checkpoint: Checkpoint, guard: Guard, tries: int = 1
) -> tuple[Score | None, bool, int]:
    """The policy's lead over the kept one from the same seeds, whether it has held its score, and the steps taken.

    They are judged on the learning reward, since that is what the user has asked the search to raise.
    """
    settings, policy = plan.settings, checkpoint.state.policy
    reward = learning_reward(settings, checkpoint.searches[0].clock.timesteps)
    rollouts = [
        Rollout(one, workers.horizon(), reward=reward) for one in (policy, _with_weights_of(guard.kept, policy))
    ]
    rng, parts = stream(settings.seed, Purpose.FITTING, checkpoint.clock.iteration), []
    while True:
        jobs = Jobs(reset_seeds(rng, guard.episodes))
        tickets = [workers.submit(rollout, jobs, settings.on_failure == "worst") for rollout in rollouts]
        parts.append([workers.episodes(ticket) for ticket in tickets])
        new, old = map(Episodes.joined, zip(*parts, strict=True))
        steps = int(new.lengths.sum() + old.lengths.sum())
        if not (new.scorable and old.scorable):
            return None, not old.scorable, steps
        worst = min(new.scores[new.sound].min(), old.scores[old.sound].min())
        ours, theirs = (np.where(one.sound, one.scores, worst) for one in (new, old))
        lead, bar = Score.of(ours - theirs), -_HARMLESS_LOSS * abs(float(theirs.mean()))
        in_doubt = lead.low is not None and lead.high is not None and lead.low < bar < lead.high
        if not in_doubt or len(parts) == tries or steps > checkpoint.clock.timesteps:
            return lead, lead.mean >= bar, steps


def _scaled_values(plan: Plan, guard: Guard) -> dict[str, float]:
    limits, names = plan.algorithm.values(), adapted_names(plan, guard.fitted)
    return {
        name: min(limits[name], value * guard.scale)
        for name, value in guard.fitted.items()
        if name in names and limits.get(name) is not None
    }


def _state_has_old_scale(plan: Plan, old: Guard, new: Guard) -> bool:
    """A setting such as PGPE's radius only shapes the first state. A gradient learner learns its own from there."""
    before, known = _scaled_values(plan, old), settings_of(type(plan.algorithm))
    changed = (name for name, value in _scaled_values(plan, new).items() if value != before[name])
    return plan.algorithm.black_box and any(known[name].option.fixed for name in changed)


def _with_weights_of(saved: Policy, current: Policy) -> Policy:
    """The run's settings may have changed since, and a checkpoint holds no controller's code."""
    normalizer = replace(current.normalizer, moments=saved.normalizer.moments, std=saved.normalizer.std)
    return replace(current, params=saved.params, normalizer=normalizer)

"""The race of a run that tunes itself. Its searches take turns, and after each round the worse half is dropped.

The leader goes first, so a run that is cut short has one search that got somewhere, and not many that have only begun.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from ars.algorithms.steps import Clock
from ars.config.plan import Plan
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.rollout.episodes import Episodes
from ars.runs.checkpoint import Checkpoint, Start
from ars.runs.metrics import Row
from ars.training.starts import TRIAL_EPISODES, trial_mean, trials
from ars.workers.group import WorkerGroup

# Where episodes are very short, the steps of a round would take far more iterations than learning does.
_MOST_ITERATIONS_IN_ROUND = 400
_TRIAL_EPISODES_OFF_TWIN, _TRIAL_STEPS, _MOST_TRIAL_EPISODES = 8, 32_000, 256


def is_on(run: Checkpoint) -> bool:
    return bool(run.rivals) and run.leader_entry.heat is not None


def mover(run: Checkpoint) -> Start:
    """The first search that has not had this round's trial."""
    return next(search for search in run.searches if search.entry.trials <= run.rounds)


def age(settings: Settings, clock: Clock) -> float:
    """Of a search, in first rounds. Each later round ends at twice the age of the one before."""
    return max(clock.timesteps / settings.round_timesteps, clock.iteration / _MOST_ITERATIONS_IN_ROUND)


def end_of_curricula(settings: Settings) -> float:
    """The age from which a search trains on whole episodes, under weights that no longer change."""
    fade = (settings.fade_timesteps or 0) if settings.reward_weights else 0
    return max(fade, settings.horizon_timesteps if settings.horizon_start else 0) / settings.round_timesteps


def trial_size(workers: WorkerGroup) -> int:
    if workers.report.engine.name != TWIN:
        return _TRIAL_EPISODES_OFF_TWIN
    return min(max(TRIAL_EPISODES, _TRIAL_STEPS // workers.horizon()), _MOST_TRIAL_EPISODES)


def after_move(plan: Plan, workers: WorkerGroup, run: Checkpoint) -> tuple[Checkpoint, Row]:
    """If the mover's turn is over, it has its trial, and leads if its true return is the highest.

    Those whose trial in this round was on an earlier task have theirs again.
    """
    search, searches = mover(run), run.searches
    if age(plan.settings, search.clock) < (due := _end_of_round(plan, run)):
        return run, {}
    nominal = round(plan.settings.round_timesteps * due)  # So that a whole heat is judged under the same weights.
    judged = [
        one for one in searches if one.number == search.number or (one.entry.stale and one.entry.trials > run.rounds)
    ]
    played, run = trials(plan, workers, run, judged, nominal, trial_size(workers))
    scored = {one.number: _scored(one, trial, run.rounds) for one, trial in zip(judged, played, strict=True)}
    searches = [scored.get(one.number, one) for one in searches]
    leader = max((one for one in searches if one.entry.trials > run.rounds), key=_true_score)
    searches.sort(key=lambda one: one is not leader)
    entry = scored[search.number].entry
    return halved_when_due(run.with_searches(searches)), {"trial_score": entry.score, "trial_return": entry.true_score}


def _scored(search: Start, trial: Episodes, rounds: int) -> Start:
    score, true = (trial_mean(trial, values) if trial.scorable else None for values in (trial.scores, trial.returns))
    return replace(search, entry=replace(search.entry, trials=rounds + 1, score=score, true_score=true, stale=False))


def without_mover(run: Checkpoint) -> Checkpoint:
    """For a search whose settings upset the environment."""
    number = mover(run).number
    return halved_when_due(run.with_searches([search for search in run.searches if search.number != number]))


def survivors(searches: list[Start]) -> list[Start]:
    """The better half, in the order of their true returns.

    Early on, the true reward favours standing still over learning to move. So the searches of a heat are ranked on the
    reward that they learn from, and every heat's best goes on for as long as there is room. It also favours those that
    train on whole episodes, so the best of the other kind stays until the final.
    """
    sizes, ahead = Counter(search.entry.heat for search in searches), Counter[int | None]()
    places = {}
    for search in sorted(searches, key=lambda one: (-_known(one.entry.score), one.number)):
        places[search.number] = ahead[search.entry.heat] / sizes[search.entry.heat]
        ahead[search.entry.heat] += 1
    leader, *others = sorted(searches, key=lambda one: (-_true_score(one), one.number))
    others.sort(key=lambda one: places[one.number])
    other_kind = next((one for one in others if _starts_short(one) != _starts_short(leader)), None)
    others.sort(key=lambda one: one is not other_kind)
    kept = [leader, *others][: math.ceil(len(searches) / 2)]
    return sorted(kept, key=lambda one: (-_true_score(one), one.number))


def _end_of_round(plan: Plan, run: Checkpoint) -> float:
    """As an age. A final between short and whole episodes lasts until the short ones have grown."""
    searches = run.searches
    if len(searches) > 2 or len(set(map(_starts_short, searches))) == 1 or not run.rounds:
        return 2**run.rounds
    return max(2**run.rounds, plan.settings.horizon_timesteps / plan.settings.round_timesteps)


def _starts_short(search: Start) -> bool:
    return bool(search.entry.choices.get("horizon_start"))


def halved_when_due(run: Checkpoint) -> Checkpoint:
    if not is_on(run) or any(search.entry.trials <= run.rounds for search in run.searches):
        return run
    return replace(run, rounds=run.rounds + 1).with_searches(survivors(run.searches))


def _true_score(search: Start) -> float:
    return _known(search.entry.true_score)


def _known(score: float | None) -> float:
    return -math.inf if score is None else score

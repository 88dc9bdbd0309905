"""Under --patience, a run scores its policy as it ages, and ends once that has long brought no gain.

The checks have seeds of their own and their steps are not counted, so they change nothing but where the run ends.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ars.config.plan import Plan
from ars.policy.core import Policy
from ars.rollout.episodes import TRUNCATED, Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.checkpoint import Checkpoint, Progress
from ars.runs.metrics import Row
from ars.training.race import age, end_of_curricula, trial_size
from ars.training.starts import trial_mean
from ars.training.survey import pays_only_for_time
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

_LEAST_GAIN = 0.02  # Of all that has been gained, so that the reward's units make no difference.
_GROWTH, _LEAST_GAP = 1.05, 0.5  # Of the age, from one check to the next.


def checked(plan: Plan, workers: WorkerGroup, run: Checkpoint) -> tuple[Checkpoint, Row]:
    settings, progress, policy = plan.settings, run.progress, run.state.policy
    if settings.patience is None:
        return run, {}
    if (now := age(settings, run.searches[0].clock)) < (_LEAST_GAP if progress is None else progress.due):
        return run, {}

    def played(one: Policy) -> Episodes:
        jobs = Jobs(reset_seeds(stream(settings.seed, Purpose.PROGRESS), 2 * trial_size(workers)))
        return workers.play(Rollout(one, workers.horizon()), jobs, settings.on_failure == "worst")

    own = played(policy)
    new = replace(policy, params=policy.network.initial_params(stream(settings.seed, Purpose.PROGRESS, 1)))
    if not math.isfinite(score := trial_mean(own, own.returns)):
        return replace(run, progress=progress and replace(progress, due=now + _LEAST_GAP)), {}
    if progress is None or progress.task_changed:
        untrained = trial_mean(first := played(new), first.returns)
        # A new task earns new patience, unless it changes all the time, or the run would never end.
        since = progress.gained_at if progress and progress.changed_before else now
        floor = untrained if math.isfinite(untrained) else score
        progress = Progress(floor, score, since, now, changed_before=progress is not None)
    else:
        progress = replace(progress, changed_before=False)
    progress = advanced(progress, score, now, math.inf if run.rivals else _age_when_settled(plan))
    lasts = (own.endings == TRUNCATED).all() and not np.ptp(own.returns) and score > progress.untrained
    may_hide_a_goal = progress.changed_before or workers.report.engine.summands > 1
    if lasts and not may_hide_a_goal and pays_only_for_time(Episodes.joined([own, played(new)])):
        progress = replace(progress, idle=1.0)  # No policy can do better.
    return replace(run, progress=progress), {"idle_share": progress.idle}


def advanced(progress: Progress, score: float, now: float, settled_at: float) -> Progress:
    margin = _LEAST_GAIN * abs(progress.record - progress.untrained)
    if score > progress.record + margin:
        progress = replace(progress, record=score, gained_at=now)
    # In a dip it waits longer, so as not to end on a policy that is worse than the search can do.
    since = max(progress.gained_at, settled_at) if score < progress.record - margin else progress.gained_at
    idle = max(0.0, 1 - since / now) if now >= settled_at else 0.0
    return replace(progress, due=max(now * _GROWTH, now + _LEAST_GAP), idle=idle)


def _age_when_settled(plan: Plan) -> float:
    """A search may gain again for as long as a schedule is changing it."""
    settings, values = plan.settings, plan.algorithm.values()
    decays = any(values.get(name, 1) != 1 for name in ("step_size_decay", "noise_decay"))
    return max(end_of_curricula(settings), decays * values.get("decay_timesteps", 0) / settings.round_timesteps)

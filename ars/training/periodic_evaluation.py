"""Evaluation during training."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ars.algorithms.steps import Clock
from ars.common.arrays import Floats
from ars.common.errors import InputError, RunError
from ars.common.files import is_json, to_json
from ars.common.limits import MAX_EPISODES_PER_BATCH
from ars.common.messages import warn
from ars.config.plan import Plan, has_alive_bonus
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.policy.core import Policy
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.rollout.measures import Measures
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row, strict
from ars.training import guard
from ars.training.budget import seems_on_target, spent_budgets, with_average
from ars.training.intervals import Score
from ars.training.judging import Judge, assured, evaluation_rollout
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

# Returns that hardly vary would otherwise make a tiny gap significant.
_HARMLESS_GAP = 0.02

TARGET_COLUMNS = ("target_return", "target_episodes", "target_met", "stock_return")
CLOSING_COLUMNS = (
    "eval_episodes", "eval_low", "eval_high", "twin_return",
    "eval_best", "eval_best_episodes", "eval_best_low", "eval_best_high",
)  # fmt: skip


def evaluates_alike(old: Settings, new: Settings, changed: Collection[str]) -> bool:
    """Whether scores from before and after these settings were given again can be compared."""
    pairs: list[tuple[Any, Any]] = [
        (getattr(old, n), getattr(new, n)) for n in ("env", "wrapper", "episode_length") if n in changed
    ]
    if "env_kwargs" in changed or "eval_env_kwargs" in changed:
        pairs.append((old.env_kwargs | old.eval_env_kwargs, new.env_kwargs | new.eval_env_kwargs))
    return all(
        one is other or (is_json([one, other]) and to_json(one, sort_keys=True) == to_json(other, sort_keys=True))
        for one, other in pairs
    )


def is_due(settings: Settings, before: Clock, after: Clock) -> bool:
    if (period := settings.eval_timesteps) and after.timesteps // period > before.timesteps // period:
        return True
    return settings.eval_every > 0 and after.iteration % settings.eval_every == 0


class PendingEvaluation:
    """An evaluation under way. Creating one sends its episodes to the workers."""

    def __init__(self, workers: WorkerGroup, plan: Plan, checkpoint: Checkpoint, scheduled: bool) -> None:
        settings = plan.settings
        self._workers, self._plan, self._snapshot = workers, plan, checkpoint
        self._scheduled = scheduled
        rng = stream(settings.seed, Purpose.EVALUATION, checkpoint.clock.iteration)
        rollout = evaluation_rollout(workers, settings, checkpoint.state.policy)
        jobs = Jobs(reset_seeds(rng, settings.eval_episodes))
        self._ticket = workers.submit(rollout, jobs, settings.on_failure == "worst")

    def finish(self, seconds: Callable[[], float], stopped: bool = False) -> tuple[Checkpoint, Row]:
        """The checkpoint with its score, and the row's evaluation columns. `stopped` makes it the closing one."""
        settings, clock = self._plan.settings, self._snapshot.clock
        episodes = self._workers.episodes(self._ticket)
        row = _metrics(settings, episodes)
        judge = Judge(self._workers, settings, clock.iteration, clock.timesteps, max(1.0, episodes.lengths.mean()))
        checkpoint = replace(self._snapshot, seconds=seconds(), eval_return=row["eval_return"])
        if self._scheduled:  # Any other leaves the target alone, or a pause would move the run's end.
            checkpoint = with_average(settings, checkpoint)
            checkpoint, columns = _with_target_tested(judge, checkpoint)
            row |= columns
        closes = stopped or bool(spent_budgets(settings, checkpoint))
        kept = {name: value for name, value in row.items() if name in TARGET_COLUMNS}
        if closes and checkpoint.confirmed_return is None:
            checkpoint, columns = guard.at_close(self._plan, self._workers, checkpoint)
            kept |= strict(columns)
        checkpoint = _with_best(judge, checkpoint, closes)
        if closes:
            row = _closing_row(judge, checkpoint) | kept
            checkpoint = replace(checkpoint, eval_return=row["eval_return"])
            if spent_budgets(settings, checkpoint):  # Otherwise this could spend --minutes with no closing evaluation.
                checkpoint = replace(checkpoint, seconds=seconds())
        if settings.target_smoothing:
            row["eval_average"] = checkpoint.eval_average
        return checkpoint, row


def _with_target_tested(judge: Judge, checkpoint: Checkpoint) -> tuple[Checkpoint, Row]:
    """Of many evaluations, some reach the target by luck. So only further episodes can end the run."""
    target = judge.settings.target
    if target is None or not seems_on_target(judge.settings, checkpoint):
        return checkpoint, {}
    score, on_stock = judge.confirm(checkpoint.state.policy, target)
    if score is None or score.low is None:
        return checkpoint, {}
    confirmed = assured(score) if on_stock is None else min(assured(score), on_stock)
    row: Row = {"target_return": score.mean, "target_episodes": score.episodes, "target_met": confirmed >= target}
    if on_stock is not None:
        row["stock_return"] = on_stock
    return replace(checkpoint, confirmed_return=confirmed if row["target_met"] else None), strict(row)


def _with_best(judge: Judge, checkpoint: Checkpoint, closes: bool) -> Checkpoint:
    policy, score, record = checkpoint.state.policy, checkpoint.eval_return, checkpoint.best_return
    if score is None:
        return checkpoint
    if checkpoint.trains_on and checkpoint.best is not None and record is not None:
        # The run began with a policy that is worth keeping, and one lucky evaluation must not cost it.
        score = judge.wins(policy, checkpoint.best, closes) if score > record or closes else None
    elif record is not None and score <= record:
        score = None
    return checkpoint if score is None else replace(checkpoint, best=policy, best_return=score)


def _closing_row(judge: Judge, checkpoint: Checkpoint) -> Row:
    """The last policy and the best in the stock simulator, from the same seeds. Nothing is chosen by these."""
    workers, settings, policy = judge.workers, judge.settings, checkpoint.state.policy
    seeds = judge.closing_seeds(policy)
    stock = judge.play(policy, seeds, stock=judge.on_twin)
    row = _metrics(settings, stock) | _interval_columns("eval", stock)
    if (best := checkpoint.best) is not None and checkpoint.best_return is not None:
        of_best = stock if best is policy else judge.play(best, seeds, stock=judge.on_twin)
        row |= {"eval_best": _metrics(settings, of_best)["eval_return"]} | _interval_columns("eval_best", of_best)
    if judge.on_twin:
        row |= _compared(settings, judge.play(policy, seeds), stock)
    elif workers.report.engine.name == TWIN and not settings.eval_env_kwargs:
        in_training = replace(evaluation_rollout(workers, settings, policy), evaluation=False)
        row |= _compared(settings, workers.play(in_training, Jobs(seeds), settings.on_failure == "worst"), stock)
    return row


def _interval_columns(prefix: str, episodes: Episodes) -> Row:
    if not episodes.scorable:
        return {}
    score = Score.of(episodes.returns[episodes.sound])
    return strict({f"{prefix}_episodes": score.episodes, f"{prefix}_low": score.low, f"{prefix}_high": score.high})


def mean_return(workers: WorkerGroup, settings: Settings, policy: Policy, seeds: Iterable[int], final: bool) -> float:
    """An evaluation outside the schedule, from the caller's seeds."""
    engine = settings.engine if final else None
    checked = list(itertools.islice(seeds, MAX_EPISODES_PER_BATCH + 1)) if isinstance(seeds, Iterable) else []
    sound = all(isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**63 for seed in checked)
    if not (sound and 0 < len(checked) <= MAX_EPISODES_PER_BATCH):
        raise InputError(
            f"seeds must be 1 to {MAX_EPISODES_PER_BATCH:,} whole numbers from 0 up, such as range(10), "
            f"not {seeds!r:.80}."
        )
    rollout = Rollout(policy, workers.horizon(evaluation=True), evaluation=True, scored_on=engine)
    episodes = workers.play(rollout, Jobs(np.array(checked)), tolerant=settings.on_failure == "worst")
    if not episodes.scorable:
        raise RunError("most of the episodes that score the run failed, or had NaN or infinity.")
    return float(np.mean(episodes.returns[episodes.sound]))


def _compared(settings: Settings, twin: Episodes, stock: Episodes) -> Row:
    ours, theirs = twin.returns[twin.sound], stock.returns[stock.sound]
    if differ_significantly(ours, theirs):
        warn(
            f"the policy scores {ours.mean():,.1f} on the twin and {theirs.mean():,.1f} in the stock simulator, from "
            "the same seeds. That is more than chance, so it may rely on the twin's arithmetic. Train on with "
            "--precision double, or on the stock simulator with --engine gym."
        )
    return {"twin_return": _metrics(settings, twin)["eval_return"]}


def differ_significantly(one: Floats, other: Floats) -> bool:
    """Whether two sets of returns differ by over three standard errors, or more where they are few."""
    if (count := min(len(one), len(other))) < 2:
        return False
    error = math.sqrt(one.var(ddof=1) / len(one) + other.var(ddof=1) / len(other))
    reach = 3 * error * (count + 1) / (count - 1)
    return bool(abs(one.mean() - other.mean()) > max(reach, _HARMLESS_GAP * abs(other.mean())))


def _metrics(settings: Settings, episodes: Episodes) -> Row:
    sound = episodes.sound
    row: Row = {} if sound.all() else {"eval_set_aside": int((~sound).sum())}
    if not episodes.scorable:
        return row | {"eval_return": None, "eval_length": None}
    returns = episodes.returns[sound]
    row |= {
        "eval_return": returns.mean(),
        "eval_std": returns.std(),
        "eval_length": episodes.lengths[sound].mean(),
    }
    if has_alive_bonus(settings):
        row["eval_progress"] = episodes.scores[sound].mean()
    for key, value in Measures(settings.log_info).reduced(episodes.rows(sound).info).items():
        row[f"eval_info_{key}"] = value
    return strict(row)

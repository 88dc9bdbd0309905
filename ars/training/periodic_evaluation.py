"""Evaluation during training."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ars.algorithms.base import Clock
from ars.arrays import Floats
from ars.config.plan import PROGRESS_ONLY, has_alive_bonus
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.errors import InputError, RunError
from ars.files import is_json, to_json
from ars.limits import MAX_EPISODES_PER_BATCH
from ars.messages import warn
from ars.policy.core import Policy
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, LearningReward, Rollout
from ars.rollout.measures import Measures
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row, strict
from ars.training.budget import spent_budgets, with_average
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

# Returns that hardly vary would otherwise make a tiny gap significant.
_HARMLESS_GAP = 0.02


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

    def __init__(self, workers: WorkerGroup, settings: Settings, checkpoint: Checkpoint, scheduled: bool) -> None:
        self._workers, self._settings, self._snapshot = workers, settings, checkpoint
        self._scheduled = scheduled
        # Evaluation reports the true return, which leaves the learning score free to measure distance travelled.
        reward = PROGRESS_ONLY if has_alive_bonus(settings) else LearningReward()
        self._rollout = Rollout(
            checkpoint.state.policy, workers.horizon(evaluation=True), reward=reward, evaluation=True
        )
        rng = stream(settings.seed, Purpose.EVALUATION, checkpoint.clock.iteration)
        self._jobs = Jobs(reset_seeds(rng, settings.eval_episodes))
        self._tolerant = settings.on_failure == "worst"
        self._ticket = workers.submit(self._rollout, self._jobs, self._tolerant)

    def finish(self, seconds: Callable[[], float], stopped: bool = False) -> tuple[Checkpoint, Row]:
        """The checkpoint with its score, and the row's evaluation columns. `stopped` makes it the closing one."""
        workers, settings = self._workers, self._settings
        episodes = workers.episodes(self._ticket)
        row = _metrics(settings, episodes)
        checkpoint = _scored(replace(self._snapshot, seconds=seconds()), row["eval_return"])
        if self._scheduled:  # A closing evaluation stays out of the average, or a pause would move the run's end.
            checkpoint = with_average(settings, checkpoint)
        spent = spent_budgets(settings, checkpoint) + ["stop"] * stopped
        if spent:
            if workers.report.eval_engine.name == TWIN:
                checkpoint, row = self._on_stock(checkpoint, row, episodes, spent)
            elif workers.report.engine.name == TWIN and not settings.eval_env_kwargs:
                row |= _compared(settings, self._play(evaluation=False), episodes)
            if spent_budgets(settings, checkpoint):  # Otherwise this could spend --minutes with no closing evaluation.
                checkpoint = replace(checkpoint, seconds=seconds())
        if settings.target_smoothing:
            row["eval_average"] = checkpoint.eval_average
        return checkpoint, row

    def _on_stock(self, checkpoint: Checkpoint, row: Row, twin: Episodes, spent: list[str]) -> tuple[Checkpoint, Row]:
        """Only the stock simulator can end a run, and it gives the closing score."""
        settings, stock = self._settings, self._play(scored_on="auto")
        closing = _metrics(settings, stock)
        score, target = closing["eval_return"], settings.target
        confirmed = "target" in spent and score is not None and target is not None and score >= target
        checkpoint = replace(checkpoint, target_unconfirmed=target is not None and not confirmed)
        if spent == ["target"] and not confirmed:
            return checkpoint, row | {"stock_return": score}
        return replace(checkpoint, eval_return=score), closing | _compared(settings, twin, stock)

    def _play(self, **changes: Any) -> Episodes:
        return self._workers.play(replace(self._rollout, **changes), self._jobs, self._tolerant)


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


def _scored(checkpoint: Checkpoint, eval_return: float | None) -> Checkpoint:
    checkpoint = replace(checkpoint, eval_return=eval_return, target_unconfirmed=False)
    if eval_return is not None and (checkpoint.best_return is None or eval_return > checkpoint.best_return):
        return replace(checkpoint, best=checkpoint.state.policy, best_return=eval_return)
    return checkpoint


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

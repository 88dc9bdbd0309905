"""Evaluation during training."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from ars.algorithms.base import Clock
from ars.arrays import Floats
from ars.engines.selection import TWIN
from ars.files import is_json, to_json
from ars.messages import warn
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, LearningReward, Rollout
from ars.training.budget import spent_budgets, with_average
from ars.training.metrics import Row, strict
from ars.training.settings import Settings
from ars.training.snapshot import Snapshot
from ars.training.streams import Purpose, reset_seeds, stream
from ars.workers.crew import Crew

# Stock tasks that pay for staying upright, on which a policy can score without travelling.
_WALKERS_WITH_BONUS = re.compile(r"((Hopper|Walker2[dD]|Ant|Humanoid)(BulletEnv)?|HalfCheetahBulletEnv)-v\d+")
PROGRESS_ONLY = LearningReward({"alive": 0.0, "cost": 0.0})

# Returns that hardly vary would otherwise make a trifling gap significant.
_HARMLESS_GAP = 0.02


def has_alive_bonus(settings: Settings) -> bool:
    return isinstance(settings.env, str) and _WALKERS_WITH_BONUS.fullmatch(settings.env) is not None


def evaluates_alike(old: Settings, new: Settings, changed: Collection[str]) -> bool:
    """Whether scores from before and after these settings were given again can be compared."""
    pairs: list[tuple[Any, Any]] = [
        (getattr(old, n), getattr(new, n)) for n in ("env", "episode_length") if n in changed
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


class Checkup:
    """An evaluation under way. Making one sends its episodes to the workers."""

    def __init__(self, crew: Crew, settings: Settings, snapshot: Snapshot, scheduled: bool) -> None:
        self._crew, self._settings, self._snapshot = crew, settings, snapshot
        self._scheduled = scheduled
        # The return is always the true one. The score is free, so it measures progress where that matters.
        reward = PROGRESS_ONLY if has_alive_bonus(settings) else LearningReward()
        self._rollout = Rollout(snapshot.state.policy, crew.horizon(evaluation=True), reward=reward, evaluation=True)
        rng = stream(settings.seed, Purpose.EVALUATION, snapshot.clock.iteration)
        self._jobs = Jobs(reset_seeds(rng, settings.eval_episodes))
        self._tolerant = settings.on_failure == "worst"
        self._ticket = crew.submit(self._rollout, self._jobs, self._tolerant)

    def finish(self, seconds: Callable[[], float]) -> tuple[Snapshot, Row]:
        """The snapshot with its score, and the row's evaluation columns."""
        crew, settings = self._crew, self._settings
        episodes = crew.episodes(self._ticket)
        row = _metrics(settings, episodes)
        snapshot = _scored(replace(self._snapshot, seconds=seconds()), row["eval_return"])
        if self._scheduled:  # A closing evaluation stays out of the average, or a pause would move the run's end.
            snapshot = with_average(settings, snapshot)
        spent = spent_budgets(settings, snapshot)
        if spent:
            if crew.report.eval_engine.name == TWIN:
                snapshot, row = self._on_stock(snapshot, row, episodes, spent)
            elif crew.report.engine.name == TWIN and not settings.eval_env_kwargs:
                row |= _compared(settings, self._play(evaluation=False), episodes)
            if spent_budgets(settings, snapshot):  # Otherwise this could spend --minutes with no closing evaluation.
                snapshot = replace(snapshot, seconds=seconds())
        if settings.target_smoothing:
            row["eval_average"] = snapshot.eval_average
        return snapshot, row

    def _on_stock(self, snapshot: Snapshot, row: Row, twin: Episodes, spent: list[str]) -> tuple[Snapshot, Row]:
        """Only the stock simulator can end a run, and it gives the closing score."""
        settings, stock = self._settings, self._play(scored_on="auto")
        closing = _metrics(settings, stock)
        score, target = closing["eval_return"], settings.target
        confirmed = "target" in spent and score is not None and target is not None and score >= target
        snapshot = replace(snapshot, target_unconfirmed=target is not None and not confirmed)
        if spent == ["target"] and not confirmed:
            return snapshot, row | {"stock_return": score}
        return replace(snapshot, eval_return=score), closing | _compared(settings, twin, stock)

    def _play(self, **changes: Any) -> Episodes:
        return self._crew.play(replace(self._rollout, **changes), self._jobs, self._tolerant)


def _scored(snapshot: Snapshot, eval_return: float | None) -> Snapshot:
    snapshot = replace(snapshot, eval_return=eval_return, target_unconfirmed=False)
    if eval_return is not None and (snapshot.best_return is None or eval_return > snapshot.best_return):
        return replace(snapshot, best=snapshot.state.policy, best_return=eval_return)
    return snapshot


def _compared(settings: Settings, twin: Episodes, stock: Episodes) -> Row:
    ours, theirs = twin.returns[twin.sound], stock.returns[stock.sound]
    if out_of_reach(ours, theirs):
        warn(
            f"the policy scores {ours.mean():,.1f} on the twin and {theirs.mean():,.1f} in the stock simulator, from "
            "the same seeds. That is more than chance, so it may rely on the twin's arithmetic. Train on with "
            "--precision double, or on the stock simulator with --engine gym."
        )
    return {"twin_return": _metrics(settings, twin)["eval_return"]}


def out_of_reach(one: Floats, other: Floats) -> bool:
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
    for column, key in enumerate(settings.log_info):
        count = episodes.info_counts[sound, column].sum()
        row[f"eval_info_{key}"] = episodes.info_sums[sound, column].sum() / count if count else None
    return strict(row)

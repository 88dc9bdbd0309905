"""Evaluation during training."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from ars.algorithms.base import Clock
from ars.files import is_json, to_json
from ars.policy.core import Policy
from ars.pool.batch import Ticket
from ars.rollout.jobs import Jobs, LearningReward, Rollout
from ars.training.metrics import Row
from ars.training.settings import Settings
from ars.training.streams import Purpose, reset_seeds, stream
from ars.workers.crew import Crew

# Stock tasks that pay for staying upright, on which a policy can score without travelling.
_WALKERS_WITH_BONUS = re.compile(r"((Hopper|Walker2[dD]|Ant|Humanoid)(BulletEnv)?|HalfCheetahBulletEnv)-v\d+")
PROGRESS_ONLY = LearningReward({"alive": 0.0, "cost": 0.0})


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


def start_evaluation(crew: Crew, settings: Settings, policy: Policy, iteration: int) -> Ticket:
    # The return is always the true one. The score is free, so it measures progress where that matters.
    reward = PROGRESS_ONLY if has_alive_bonus(settings) else LearningReward()
    rollout = Rollout(policy, crew.horizon(evaluation=True), reward=reward, evaluation=True)
    seeds = reset_seeds(stream(settings.seed, Purpose.EVALUATION, iteration), settings.eval_episodes)
    return crew.pool.submit(rollout, Jobs(seeds), tolerant=settings.on_failure == "worst")


def evaluation_metrics(crew: Crew, settings: Settings, ticket: Ticket) -> Row:
    episodes = crew.episodes(ticket)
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
    return row

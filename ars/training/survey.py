"""What a run that tunes itself measures before it starts, from a few episodes of an untrained policy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ars.common.arrays import Ints
from ars.common.messages import note
from ars.config.settings import Settings
from ars.engines.selection import TWIN, EngineChoice
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.pool.scheduler import JobFailed
from ars.rollout.episodes import TERMINATED, Episodes
from ars.rollout.jobs import TRACED_ALIVE, GaussianNoise, Jobs, LearningReward, Rollout
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

_EPISODES_ON_TWIN, _EPISODES = 32, 4
_STEPS, _STEPS_AT_REST, _ACTION_NOISE = 200, 5, 0.5
_NEARLY_ALL = 0.8  # A body that settles onto its feet loses a little by chance.


@dataclass(frozen=True)
class Survey:
    engine: EngineChoice
    horizon: int
    seen: Moments  # Training starts from these statistics, so that the observations' units make no difference.
    input_power: float  # The mean square length of one observation, as the network gets it.
    bonus: float  # What a step pays for doing nothing, where that is more than 0.
    spare: float = 1.0  # The share of a traced alive bonus that is left in that pay, after the other summands' losses.


def survey(settings: Settings, workers: WorkerGroup, untrained: Policy) -> Survey:
    try:
        return _measured(settings, workers, untrained)
    except JobFailed:  # Training will most likely meet it again, and stop with a folder to resume.
        note("An episode failed while the task was measured, so the search is fitted only to the observation's size.")
        inputs = untrained.network.inputs
        return Survey(workers.report.engine, workers.horizon(), Moments.empty(inputs), inputs, 0.0)


def _measured(settings: Settings, workers: WorkerGroup, untrained: Policy) -> Survey:
    seeds, horizon, tolerant = _seeds(settings, workers), workers.horizon(), settings.on_failure == "worst"
    moving = Rollout(untrained, min(horizon, _STEPS), exploration=GaussianNoise(_ACTION_NOISE))
    at_random = workers.play(moving, Jobs(seeds, noise_seeds=seeds), tolerant)
    seen, bonus = at_random.moments(), 0.0 if pays_only_for_time(at_random) else bonus_of(settings, workers, untrained)
    if untrained.normalizer.enabled:
        power = float(np.isfinite(untrained.normalizer.updated(seen).std).sum())
    else:
        power = float(np.sum(seen.mean**2 + seen.m2 / max(seen.count, 1)))
    return Survey(workers.report.engine, horizon, seen, power, bonus, _spare(settings, workers, untrained))


def bonus_of(settings: Settings, workers: WorkerGroup, policy: Policy) -> float:
    """What the first steps pay when this kind of policy does nothing, or 0 if that is a loss."""
    played = _at_rest(settings, workers, policy, LearningReward())
    per_step = (played.returns / played.lengths.clip(1))[played.sound]
    return max(0.0, float(np.median(per_step))) if played.scorable else 0.0


def _spare(settings: Settings, workers: WorkerGroup, policy: Policy) -> float:
    if TRACED_ALIVE not in workers.report.engine.traced_terms:
        return 1.0
    played = _at_rest(settings, workers, policy, LearningReward(weights={TRACED_ALIVE: 0.0}))
    whole, rest = (values[played.sound].sum() for values in (played.returns, played.scores))
    spare = max(0.0, float(whole / (whole - rest))) if whole > rest else 1.0
    return round(spare, 1) if spare < _NEARLY_ALL else 1.0


def _at_rest(settings: Settings, workers: WorkerGroup, policy: Policy, reward: LearningReward) -> Episodes:
    idle = replace(policy, params=np.zeros_like(policy.params))
    rollout = Rollout(idle, min(workers.horizon(), _STEPS_AT_REST), reward=reward)
    return workers.play(rollout, Jobs(_seeds(settings, workers)), settings.on_failure == "worst")


def _seeds(settings: Settings, workers: WorkerGroup) -> Ints:
    count = _EPISODES_ON_TWIN if workers.report.engine.name == TWIN else _EPISODES
    return reset_seeds(stream(settings.seed, Purpose.SURVEY), count)


def pays_only_for_time(episodes: Episodes) -> bool:
    """Whether every step is seen to pay the same. A shift would then leave nothing to learn from."""
    returns, lengths = episodes.returns[episodes.sound], episodes.lengths[episodes.sound]
    if len(set(lengths.tolist())) < 2:
        return False
    fell = episodes.endings[episodes.sound] == TERMINATED  # The step of a fall may go unpaid.
    for paid in (lengths, lengths - fell):
        if np.allclose(returns * paid.max(), returns.max() * paid, rtol=1e-5, atol=0):
            return bool(returns.max() > 0)
    return False

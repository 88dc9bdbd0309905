"""Training on from a policy: scoring it, and fitting the search's scale to what it can bear.

A preset's noise and step are meant for a policy that knows nothing, and would shake a trained one apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ars.algorithms.deltas import draw_seeds
from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.messages import note
from ars.config.plan import Plan
from ars.config.resolve import adapted_names
from ars.engines.selection import TWIN
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import GaussianNoise, Jobs, Rollout
from ars.runs.checkpoint import Checkpoint, Guard
from ars.training.guard import first_guard
from ars.training.intervals import Score
from ars.training.judging import evaluation_rollout
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

_BEARABLE_LOSS = 0.02  # Of the policy's score.
_MOST_HALVINGS = 10
_FEWEST_EPISODES = 8
# The most in a trial.
_EPISODES, _STEPS = 64, 16_000
_EPISODES_ON_TWIN, _STEPS_ON_TWIN = 128, 128_000


def fitted_to_start(plan: Plan, workers: WorkerGroup, policy: Policy) -> tuple[Plan, Guard | None]:
    """The plan, which now names the settings that it adapts, and a guard that has their values for this policy."""
    fittable = plan.algorithm.fitted_settings(policy, _Untried())
    names = adapted_names(plan, fittable)
    if unknown := [name for name in names if name not in (*fittable, "normalize")]:
        raise InputError(
            f"--adapt takes auto, none or any of {', '.join([*fittable, 'normalize'])}, not {unknown[0]!r}."
        )
    plan = replace(plan, settings=replace(plan.settings, adapt=names))
    if not names:
        return plan, None
    note("start        trying the policy, to fit the search to it (--adapt none skips this)")
    if not (trials := Trials(plan, workers, policy)).has_something_to_lose():
        return plan, None
    frozen = policy.normalizer.enabled and not trials.bears_new_statistics()
    fitted = {name: float(f"{value:.2g}") for name, value in plan.algorithm.fitted_settings(policy, trials).items()}
    limits = plan.algorithm.values()
    fitted = {name: min(value, limits[name]) for name, value in fitted.items()}
    found = [f"{name} {value:g}" for name, value in fitted.items() if name in names]
    found += ["statistics frozen"] * (frozen and "normalize" in names)
    note(f"adapted      {', '.join([*found, 'a round that loses is undone'])}")
    return plan, first_guard(policy, fitted, frozen, len(trials.own), int(trials.own.lengths.sum()))


def with_start_as_best(plan: Plan, workers: WorkerGroup, checkpoint: Checkpoint) -> Checkpoint:
    """So that the best policy is never worse than the one that the run began with."""
    settings, policy = plan.settings, checkpoint.state.policy
    rollout, on_twin = evaluation_rollout(workers, settings, policy), workers.report.eval_engine.name == TWIN
    seeds = reset_seeds(stream(settings.seed, Purpose.EVALUATION), _EPISODES_ON_TWIN)
    episodes = _enough(lambda rows: workers.play(rollout, Jobs(seeds[rows]), tolerant=True), on_twin)
    if not episodes.scorable:
        return checkpoint
    score = Score.of(episodes.returns[episodes.sound])
    note(f"start        {score}{' on the twin' * on_twin}")
    return replace(checkpoint, best=policy, best_return=score.mean)


class Trials:
    """Disturbed copies of a policy against the policy itself, on the training task and from the same seeds."""

    def __init__(self, plan: Plan, workers: WorkerGroup, policy: Policy) -> None:
        self._workers, self._rollout = workers, Rollout(policy, workers.horizon())
        self._rng = rng = stream(plan.settings.seed, Purpose.FITTING)
        self._seeds, self._draws = reset_seeds(rng, _EPISODES_ON_TWIN), draw_seeds(rng, _EPISODES_ON_TWIN)
        self.own = _enough(lambda rows: self._play(self._rollout, rows), workers.report.engine.name == TWIN)

    def has_something_to_lose(self) -> bool:
        """False if a new policy does as well, as it may on another task."""
        policy, own = self._rollout.policy, self.own
        if not own.scorable:
            return False
        untrained = replace(policy, params=policy.network.initial_params(self._rng))
        return not self._bears(replace(self._rollout, policy=untrained), gain_counts=False)

    def bears_new_statistics(self) -> bool:
        """Training draws them towards what the policy sees now, which may be far from what it was trained under."""
        policy = self._rollout.policy
        forgotten = replace(policy.normalizer, moments=Moments.empty(policy.network.inputs))
        renewed = replace(policy, normalizer=forgotten.updated(self.own.moments()))
        return self._bears(replace(self._rollout, policy=renewed), gain_counts=False)

    def weight_noise(self, most: float) -> float:
        return self._largest(most, lambda std: replace(self._rollout, noise=std))

    def output_noise(self, most: float) -> float:
        return self._largest(most, lambda std: replace(self._rollout, exploration=GaussianNoise(std)))

    def _largest(self, std: float, disturbed: Callable[[float], Rollout]) -> float:
        for _ in range(_MOST_HALVINGS):
            if not std or self._bears(disturbed(std)):
                break
            std /= 2
        return std

    def _bears(self, rollout: Rollout, gain_counts: bool = True) -> bool:
        """Whether it loses little on average, or less than its best episodes gain, as a half-trained policy does."""
        sound = self.own.sound
        own = np.where(sound, self.own.returns, np.nan)
        allowed, other = _BEARABLE_LOSS * abs(np.nanmean(own)), np.empty(0)
        for count in sorted({max(_FEWEST_EPISODES, len(own) // 4), len(own)}):  # A few may show a large loss.
            episodes = self._play(rollout, slice(len(other), count))
            other = np.concatenate([other, np.where(episodes.sound, episodes.returns, np.nan)])
            both = np.isfinite(own[:count] + other)
            if 4 * both.sum() < 3 * sound[:count].sum() or not both.any():
                return False
            before, after = own[:count][both], other[both]
            loss = Score.of(before - after)
            bearable = max(allowed, _upper_end(after) - _upper_end(before) if gain_counts else 0.0)
            if loss.low is not None and loss.low > 2 * bearable:
                return False
        return bool(loss.mean <= bearable)

    def _play(self, rollout: Rollout, rows: slice) -> Episodes:
        seeds, draws = self._seeds[rows], self._draws[rows]
        jobs = Jobs(seeds, noise_seeds=None if rollout.exploration is None else draws)
        if rollout.noise:
            jobs = Jobs(seeds, np.ones(len(seeds), np.int64), draws)
        return self._workers.play(rollout, jobs, tolerant=True)


class _Untried:
    """To learn which settings an algorithm can fit, without playing."""

    def weight_noise(self, most: float) -> float:
        return most

    output_noise = weight_noise


def _enough(play: Callable[[slice], Episodes], on_twin: bool) -> Episodes:
    """A few episodes, and then as many more as a trial's steps allow."""
    first = play(slice(_FEWEST_EPISODES))
    episodes, steps = (_EPISODES_ON_TWIN, _STEPS_ON_TWIN) if on_twin else (_EPISODES, _STEPS)
    count = min(episodes, int(steps / max(1, first.lengths.mean())))
    return Episodes.joined([first, play(slice(len(first), count))]) if count > len(first) and first.scorable else first


def _upper_end(returns: Floats) -> float:
    """The mean of the best quarter."""
    return float(np.sort(returns)[-math.ceil(len(returns) / 4) :].mean())

"""Fresh episodes that settle one question: is the target met, is a policy better, what does it score?

Each question has seeds of its own, so the episodes that made a choice are never those that report on it. Counts follow
from returns and steps, never from the clock or the workers, so they are the same on any machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.config.plan import PROGRESS_ONLY, has_alive_bonus
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.policy.core import Policy
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, LearningReward, Rollout
from ars.training.intervals import Score, episodes_needed
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

_SHARE_OF_TRAINING = 0.1  # The most steps that one question may take, as a share of the run's.
_FEWEST_TO_DECIDE, _FIRST_ROUND = 10, 32
_MOST_TO_CONFIRM, _MOST_IN_PLAYOFF, _MOST_IN_LAST_PLAYOFF = 1024, 64, 256
_FEWEST_FOR_EARLY_YES, _EARLY_MARGIN = 128, 3  # The margin is in widths of the interval under the mean.
_TARGET_MARGIN = 1.5  # Likewise. That is about three standard errors.
_PILOT_EPISODES = 64
_FEWEST_TO_CLOSE, _MOST_TO_CLOSE = 16, 200
_CLOSING_PRECISION = 0.02
_STOCK_STEPS_AFTER_TWIN = 30_000  # For each policy. A stock step costs as much as hundreds of the twin's.


def evaluation_rollout(workers: WorkerGroup, settings: Settings, policy: Policy, stock: bool = False) -> Rollout:
    # Evaluation reports the true return, which leaves the learning score free to measure distance travelled.
    reward = PROGRESS_ONLY if has_alive_bonus(settings) else LearningReward()
    horizon = workers.horizon(evaluation=True)
    return Rollout(policy, horizon, reward=reward, evaluation=True, scored_on="auto" if stock else None)


@dataclass(frozen=True)
class Judge:
    """For one iteration of a run. `length` is the mean length of the policy's episodes."""

    workers: WorkerGroup
    settings: Settings
    iteration: int
    timesteps: int
    length: float

    @property
    def on_twin(self) -> bool:
        return self.workers.report.eval_engine.name == TWIN

    def seeds(self, purpose: Purpose, count: int) -> Ints:
        return reset_seeds(stream(self.settings.seed, purpose, self.iteration), count)

    def play(self, policy: Policy, seeds: Ints, stock: bool = False) -> Episodes:
        """On the engine that evaluates, or in the stock simulator."""
        rollout = evaluation_rollout(self.workers, self.settings, policy, stock)
        return self.workers.play(rollout, Jobs(seeds), self.settings.on_failure == "worst")

    def confirm(self, policy: Policy, target: float) -> tuple[Score | None, float | None]:
        """The policy's score on as many episodes as it took to tell it from the target.

        Where the twin played them and they meet it, the second value is that score in the stock simulator.
        """
        seeds = self._seeds_to_decide(Purpose.CONFIRMATION, _MOST_TO_CONFIRM)
        score = _against(target, seeds, lambda part: _returns(self.play(policy, part)))
        if score is None or not (self.on_twin and assured(score) >= target):
            return score, None
        # A few stock episodes say little of the mean, but more of the gap to the twin's from the same seeds.
        few = seeds[: max(self.settings.eval_episodes, min(_FEWEST_TO_CLOSE, self._affordable))]
        gaps = _usable(_returns(self.play(policy, few, stock=True)) - _returns(self.play(policy, few)))
        return (None, None) if gaps is None else (score, score.mean + float(gaps.mean()))

    def wins(self, challenger: Policy, holder: Policy, closes: bool) -> float | None:
        """The challenger's mean return, if it beats the holder from the same seeds by more than chance."""
        played: list[Floats] = []

        def lead(seeds: Ints) -> Floats:
            played.append(_returns(self.play(challenger, seeds)))
            return played[-1] - _returns(self.play(holder, seeds))

        most = _MOST_IN_LAST_PLAYOFF if closes else _MOST_IN_PLAYOFF
        score = _against(0.0, self._seeds_to_decide(Purpose.PLAYOFF, most), lead)
        return float(np.nanmean(np.concatenate(played))) if score is not None and reaches(score, 0.0) else None

    def closing_seeds(self, policy: Policy) -> Ints:
        """As many as the spread needs. Other episodes measure that spread, and the count is then fixed.

        To stop once the closing episodes themselves agree would favour those among which no rare fall has come yet.
        """
        settings = self.settings
        if settings.closing_episodes is not None:
            return self.seeds(Purpose.CLOSING, settings.closing_episodes)
        most = min(_MOST_TO_CLOSE, self._affordable)
        if self.on_twin:
            most = min(most, int(_STOCK_STEPS_AFTER_TWIN / self.length))
        count = max(settings.eval_episodes, min(_FEWEST_TO_CLOSE, most))
        if count < most:
            pilot_seeds = self.seeds(Purpose.PILOT, min(_PILOT_EPISODES, self._affordable))
            pilot = _usable(_returns(self.play(policy, pilot_seeds)))
            if pilot is not None:
                count = max(count, math.ceil(min(most, episodes_needed(pilot, _CLOSING_PRECISION))))
        return self.seeds(Purpose.CLOSING, count)

    @property
    def _affordable(self) -> int:
        return int(_SHARE_OF_TRAINING * self.timesteps / self.length)

    def _seeds_to_decide(self, purpose: Purpose, most: int) -> Ints:
        affordable = int(self.timesteps / self.length) if self.on_twin else self._affordable  # Its steps are cheap.
        count = max(self.settings.eval_episodes, _FEWEST_TO_DECIDE, min(most, affordable))
        return self.seeds(purpose, count)


def assured(score: Score) -> float:
    """The least that a policy is taken to score. A run asks many times, so the interval's own end would not do."""
    return -math.inf if score.low is None else score.mean - _TARGET_MARGIN * (score.mean - score.low)


def reaches(score: Score, bar: float) -> bool:
    return score.low is not None and score.low >= bar


def _against(bar: float, seeds: Ints, values_of: Callable[[Ints], Floats]) -> Score | None:
    """Play in doubling rounds, until the mean is under the bar, it is far above it or the seeds run out.

    Returns with rare falls look too good in a short sample, and a run asks many times, so a yes is never hasty.
    """
    values = np.empty(0)
    while True:
        values = np.concatenate([values, values_of(seeds[len(values) : max(_FIRST_ROUND, 2 * len(values))])])
        if (usable := _usable(values)) is None:
            return None
        score = Score.of(usable)
        margin = math.inf if score.low is None else _EARLY_MARGIN * (score.mean - score.low)
        far_above = len(values) >= _FEWEST_FOR_EARLY_YES and score.mean - margin >= bar
        if far_above or score.mean < bar or len(values) == len(seeds):
            return score


def _returns(episodes: Episodes) -> Floats:
    """With NaN for each that was set aside, so that two plays of the same seeds stay in step."""
    return np.where(episodes.sound, episodes.returns, np.nan)


def _usable(values: Floats) -> Floats | None:
    """None if most were set aside."""
    kept = values[np.isfinite(values)]
    return kept if 2 * len(kept) >= len(values) else None

"""The estimates that Agarwal et al. 2021 recommend for few runs, with bootstrap intervals from SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ars.common.arrays import Floats

ENOUGH_RUNS = 10
_RESAMPLES = 9999
_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. One run gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None


def mean(scores: Floats) -> Estimate:
    return _bootstrapped(np.mean, [scores])


def interquartile_mean(scores: Floats) -> Estimate:
    """The mean without the lowest and the highest quarter."""
    return _bootstrapped(lambda sample, axis: stats.trim_mean(sample, 0.25, axis), [scores])


def chance_to_beat(ours: Floats, theirs: Floats, axis: int = -1) -> Any:
    """The probability that one of our runs scores above one of theirs. A tie counts as half."""
    count = ours.shape[axis]
    ranks = stats.rankdata(np.concatenate([ours, theirs], axis), axis=axis)
    return (ranks.take(range(count), axis).sum(axis) - count * (count + 1) / 2) / (count * theirs.shape[axis])


def chances_to_beat(groups: Sequence[Floats]) -> Floats:
    """`chance_to_beat` for every pair at once: a row for ours, and a column for theirs."""
    scores, sizes = np.concatenate(groups), np.array(list(map(len, groups)))
    columns = []
    for theirs in map(np.sort, groups):
        wins = (np.searchsorted(theirs, scores, "left") + np.searchsorted(theirs, scores, "right")) / 2
        columns.append(np.add.reduceat(wins, sizes.cumsum() - sizes) / (sizes * len(theirs)))
    return np.column_stack(columns)


def improvement(tasks: Sequence[tuple[Floats, Floats]]) -> Estimate:
    """`chance_to_beat`, averaged over tasks. Each has our scores and theirs, and is resampled by itself."""

    def statistic(*samples: Floats, axis: int) -> Any:
        pairs = zip(samples[::2], samples[1::2], strict=True)
        return np.mean([chance_to_beat(ours, theirs, axis) for ours, theirs in pairs], axis=0)

    return _bootstrapped(statistic, [scores for pair in tasks for scores in pair])


def expanded_level(count: int) -> float:
    """The nominal level at which a percentile interval from `count` runs really has 95% (Hesterberg 2015).

    Resamples spread less than new runs would, and the spread is itself an estimate, as in Student's t.
    """
    return float(1 - 2 * stats.norm.sf(math.sqrt(count / (count - 1)) * stats.t.ppf(0.975, count - 1)))


def _bootstrapped(statistic: Callable[..., Any], samples: list[Floats]) -> Estimate:
    samples = [np.sort(sample) for sample in samples]  # So that the order of the runs cannot move the interval.
    value = float(statistic(*samples, axis=-1))
    if (count := min(map(len, samples))) < 2:
        return Estimate(value)
    interval = stats.bootstrap(
        samples,
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(1, _NUMBERS_AT_ONCE // sum(map(len, samples))),
        vectorized=True,
        axis=-1,
        confidence_level=expanded_level(count),
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, float(interval.low), float(interval.high))

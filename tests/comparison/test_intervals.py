"""The statistics of `ars compare`, against SciPy and against a known mean."""

import itertools

import numpy as np
import pytest
from scipy import stats

from ars.comparison import statistics


def iqm(scores, axis=-1):
    return stats.trim_mean(scores, 0.25, axis)


@pytest.mark.parametrize("count", [10, 40])
@pytest.mark.parametrize(("ours", "statistic"), [(statistics.mean, np.mean), (statistics.interquartile_mean, iqm)])
def test_an_interval_agrees_with_scipys_bootstrap(ours, statistic, count):
    scores = np.random.default_rng(count).gamma(4, 100, count)
    estimate = ours(scores)
    assert estimate.value == pytest.approx(statistic(scores)) and estimate == ours(scores[::-1])

    def scipys(level):
        options = {"confidence_level": level, "method": "percentile", "n_resamples": 99_999, "rng": 1}
        return tuple(stats.bootstrap([scores], statistic, **options).confidence_interval)

    width = estimate.high - estimate.low
    assert (estimate.low, estimate.high) == pytest.approx(scipys(statistics.expanded_level(count)), abs=0.04 * width)
    assert (estimate.low, estimate.high) == pytest.approx(scipys(0.95), abs=1.5 / count * width)


def coverage(estimator, draw, truth, count, repeats):
    rng = np.random.default_rng(0)
    estimates = (estimator(draw(rng, count)) for _ in range(repeats))
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@pytest.mark.parametrize(("count", "least", "most"), [(10, 0.925, 0.975), (3, 0.65, 0.85)])
def test_intervals_cover_a_known_mean_from_ten_runs_on_and_are_too_narrow_with_few(count, least, most):
    assert least < coverage(statistics.mean, lambda rng, size: rng.normal(5, 2, size), 5, count, 600) < most


def test_the_chance_to_beat_counts_pairs_and_half_of_the_ties():
    ours, theirs = np.array([1.0, 3, 3, 7]), np.array([3.0, 2, 9])
    wins = [(a > b) + (a == b) / 2 for a, b in itertools.product(ours, theirs)]
    estimate = statistics.improvement([(ours, theirs)])
    assert estimate.value == pytest.approx(np.mean(wins)) and 0 <= estimate.low < estimate.value < estimate.high <= 1
    assert statistics.improvement([(ours, theirs), (ours + 99, theirs)]).value == pytest.approx((np.mean(wins) + 1) / 2)


def test_one_run_has_no_interval_and_equal_scores_have_an_empty_one():
    assert statistics.mean(np.array([2.0])) == statistics.Estimate(2.0)
    assert statistics.interquartile_mean(np.full(5, 500.0)) == statistics.Estimate(500, 500, 500)

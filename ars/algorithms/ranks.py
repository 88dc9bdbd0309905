"""Fitness shaping: scores become weights that depend only on their order."""

import numpy as np

from ars.common.arrays import Floats

ALL_TIED = (
    "every member of an iteration had the same score, so there was nothing to learn from it. Unless the task "
    "is already solved, try a larger --noise or a reward that varies more."
)


def centred_ranks(scores: Floats) -> Floats:
    """Evenly spaced from -1/2 for the worst to 1/2 for the best."""
    return _by_rank(scores, np.arange(len(scores), dtype=float)) / (len(scores) - 1) - 0.5


def log_rank_utilities(scores: Floats) -> Floats:
    """Falling with the logarithm of the place over the better half, and level below it. They sum to zero."""
    count = len(scores)
    weights = np.maximum(0.0, np.log(count / 2 + 1) - np.log(np.arange(count, 0, -1)))
    return _by_rank(scores, weights) / weights.sum() - 1 / count


def _by_rank(scores: Floats, worst_first: Floats) -> Floats:
    """Each score's value. Tied scores share the mean of theirs, so that the order of a batch means nothing."""
    _, tie, sizes = np.unique(scores, return_inverse=True, return_counts=True)
    return (np.add.reduceat(worst_first, sizes.cumsum() - sizes) / sizes)[tie]

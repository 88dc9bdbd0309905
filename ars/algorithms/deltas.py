"""Standard normal perturbations, as rows when they are small and as seeds when they are not."""

import numpy as np

from ars.arrays import Array, Floats
from ars.rollout.jobs import expand_deltas

# Up to here, sending a row is cheaper than seeding a generator on both sides of the pipe.
LARGEST_SENT_WHOLE = 1024


def draw_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**63, size=count)


def draw_deltas(rng: np.random.Generator, count: int, size: int) -> Array:
    return rng.standard_normal((count, size)) if size <= LARGEST_SENT_WHOLE else draw_seeds(rng, count)


def orthogonalized(deltas: Floats) -> Floats:
    """Gram-Schmidt in blocks as large as the dimension. Lengths are kept, so each row is still standard normal."""
    blocks = []
    for block in np.split(deltas, range(deltas.shape[1], len(deltas), deltas.shape[1])):
        basis, triangle = np.linalg.qr(block.T)
        blocks.append((basis * np.sign(np.diag(triangle))).T * np.linalg.norm(block, axis=1, keepdims=True))
    return np.concatenate(blocks)


def weighted_sum(weights: Floats, deltas: Array, size: int) -> Floats:
    """The sum of weights[i] * delta[i], in order, with only one regenerated delta in memory at a time."""
    if deltas.ndim == 2:
        return (weights[:, None] * deltas).sum(axis=0)
    total = np.zeros(size)
    for index in np.flatnonzero(weights):
        total += weights[index] * expand_deltas(deltas[index : index + 1], size)[0]
    return total

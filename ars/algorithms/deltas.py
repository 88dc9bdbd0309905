"""Standard normal perturbations, as rows when they are small and as seeds when they are not.

Nothing here calls BLAS or LAPACK, whose kernels round differently from one CPU to the next. `sum` adds in a fixed
order, and `einsum` is compiled once for all the CPUs of an architecture.
"""

import numpy as np

from ars.common.arrays import Array, Floats
from ars.rollout.jobs import expand_deltas

# Up to here, sending a row is cheaper than seeding a generator on both sides of the pipe.
LARGEST_SENT_WHOLE = 1024


def draw_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(2**63, size=count)


def draw_deltas(rng: np.random.Generator, count: int, size: int) -> Array:
    return rng.standard_normal((count, size)) if size <= LARGEST_SENT_WHOLE else draw_seeds(rng, count)


def orthogonalized(deltas: Floats) -> Floats:
    """Gram-Schmidt in blocks as large as the dimension. Lengths are kept, so each row is still standard normal."""
    rows, size = deltas.copy(), deltas.shape[1]
    for start in range(0, len(rows), size):
        block = rows[start : start + size]
        shares = np.empty((len(block), len(block)))  # Of each finished row, in each later one.
        for index, row in enumerate(block):
            row -= np.einsum("i,ij->j", shares[:index, index], block[:index])
            products = np.einsum("ij,j->i", block[index:], row)
            np.divide(products, products[0], out=shares[index, index:])
    return rows * np.sqrt(np.square(deltas).sum(axis=1) / np.square(rows).sum(axis=1))[:, None]


def length(vector: Floats) -> float:
    return float(np.sqrt(np.square(vector).sum()))


def weighted_sum(weights: Floats, deltas: Array, size: int) -> Floats:
    """The sum of weights[i] * delta[i], in order, with only one regenerated delta in memory at a time."""
    if deltas.ndim == 2:
        return (weights[:, None] * deltas).sum(axis=0)
    total = np.zeros(size)
    for index in np.flatnonzero(weights):
        total += weights[index] * expand_deltas(deltas[index : index + 1], size)[0]
    return total

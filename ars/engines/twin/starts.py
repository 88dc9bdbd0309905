"""The random numbers with which episodes start."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ars.arrays import Floats, Ints


def drawn_starts(seeds: Ints, draw: Callable[[np.random.Generator], Any]) -> Floats:
    """A row for each seed, drawn from the generator that Gymnasium's `reset(seed=seed)` makes."""
    rows = {seed: draw(np.random.Generator(np.random.PCG64(seed))) for seed in set(seeds.tolist())}
    return np.array([rows[seed] for seed in seeds.tolist()], np.float64)

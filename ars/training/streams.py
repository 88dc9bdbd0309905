"""Every random number in a run derives from (seed, purpose, iteration), never from a worker or a clock."""

import enum

import numpy as np

from ars.arrays import Ints


class Purpose(enum.IntEnum):
    START = 0
    ALGORITHM = 1
    EPISODES = 2
    EVALUATION = 3
    STATISTICS = 4


def stream(seed: int | None, purpose: Purpose, iteration: int = 0) -> np.random.Generator:
    assert seed is not None, "a plan always has a seed"
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, iteration)))


def reset_seeds(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Ints:
    return rng.integers(2**31, size=shape)  # Some simulators hold their seed in a signed 32-bit integer.

"""Every random number in a run derives from (seed, purpose, iteration), never from a worker or a clock."""

import enum
import secrets

import numpy as np

from ars.common.arrays import Ints

MOST_SEED = 2**64


class Purpose(enum.IntEnum):
    START = 0
    ALGORITHM = 1
    EPISODES = 2
    EVALUATION = 3
    STATISTICS = 4
    TRIAL = 5
    CONFIRMATION = 6
    PLAYOFF = 7
    PILOT = 8
    CLOSING = 9
    FITTING = 10
    AUDIT = 11
    SURVEY = 12
    PROGRESS = 13


def drawn_seed() -> int:
    return secrets.randbelow(2**31)


def stream(seed: int | None, purpose: Purpose, iteration: int = 0, start: int = 0) -> np.random.Generator:
    """`start` numbers the searches under `--starts`. The first has the streams of a run with no others."""
    assert seed is not None, "a plan always has a seed"
    key = (purpose, iteration, start) if start else (purpose, iteration)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def reset_seeds(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Ints:
    return rng.integers(2**31, size=shape)  # Some simulators hold their seed in a signed 32-bit integer.

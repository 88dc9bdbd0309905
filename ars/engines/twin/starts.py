"""The random numbers with which episodes start.

Most of the time that NumPy takes to make a generator goes into hashing its seed, and a short episode takes less than
that. So a batch's seeds are hashed at once here, by the method of `SeedSequence`, which NumPy promises to keep.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from ars.arrays import Array, Floats, Ints

_POOL = 4
_OTHERS = [np.delete(np.arange(_POOL), source) for source in range(_POOL)]
_MIX_LEFT, _MIX_RIGHT, _HALF_WORD = np.uint32(0xCA01F9DD), np.uint32(0x4973F715), np.uint32(16)


def _keys(first: int, ratio: int, hashes: int) -> Array:
    return np.array([[first * ratio**power % 2**32] for power in range(hashes + 1)], np.uint32)


_POOL_KEYS, _STATE_KEYS = _keys(0x43B0D7E5, 0x931E8875, _POOL**2), _keys(0x8B51F9DD, 0x58F38DED, 2 * _POOL)


def drawn_starts(seeds: Ints, draw: Callable[[np.random.Generator], Any]) -> Floats:
    """A row for each seed, drawn from the generator that Gymnasium's `reset(seed=seed)` makes."""
    places: dict[int, int] = {}
    order = [places.setdefault(seed, len(places)) for seed in seeds.tolist()]
    if (least := min(places, default=0)) < 0:
        raise ValueError(f"a seed must not be negative, but one is {least}")
    hashed: Any = map(_Hashed, places, _generator_states(np.array(list(places), "<u8")))
    return np.array([draw(np.random.Generator(np.random.PCG64(seed))) for seed in hashed], np.float64)[order]


class _Hashed(ISpawnableSeedSequence):
    """A seed sequence that already has the four words for which PCG64 asks."""

    def __init__(self, seed: int, words: Array) -> None:
        self._seed, self._words = seed, words

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return self._words if n_words == _POOL and dtype is np.uint64 else self._whole.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._whole.spawn(n_children)

    @cached_property
    def _whole(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._seed)


def _generator_states(seeds: Array) -> Array:
    """For each seed, `SeedSequence(seed).generate_state(4, np.uint64)`."""
    pool = np.zeros((_POOL, len(seeds)), np.uint32)
    pool[:2] = seeds.view("<u4").reshape(-1, 2).T
    pool = _hash(pool, _POOL_KEYS[: _POOL + 1])
    for source, others in enumerate(_OTHERS):
        first = _POOL + source * len(others)
        hashed = _hash(pool[source], _POOL_KEYS[first : first + _POOL])
        pool[others] = _folded(_MIX_LEFT * pool[others] - _MIX_RIGHT * hashed)
    return np.ascontiguousarray(_hash(np.concatenate([pool, pool]), _STATE_KEYS).T, "<u4").view("<u8")


def _hash(words: Array, keys: Array) -> Array:
    return _folded((words ^ keys[:-1]) * keys[1:])


def _folded(words: Array) -> Array:
    return words ^ (words >> _HALF_WORD)

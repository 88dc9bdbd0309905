"""The seeds of a vector environment's episodes, and keeping its draws apart from the caller's."""

from __future__ import annotations

import random
import secrets
from typing import Any

import numpy as np

from ars.common.arrays import Array, Ints
from ars.common.errors import InputError

_MOST_SEED = 2**52  # A state holds it as a float.


class Seeds:
    """A slot's first episode has the seed that it was given. Each later one has a hash of that and its number."""

    def __init__(self, slots: int) -> None:
        self.given = secrets.randbelow(_MOST_SEED - slots) + np.arange(slots)
        self.episodes = np.zeros(slots, np.int64)  # Since then, not counting the first.

    def present(self) -> Ints:
        mixed = self.given.astype(np.uint64)
        for added in 0, self.episodes.astype(np.uint64):  # Two rounds of SplitMix64 (Steele, Lea and Flood 2014).
            mixed = mixed + added + np.uint64(0x9E3779B97F4A7C15)
            for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
                mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
        # Some simulators hold their seed in a signed 32-bit integer.
        return np.where(self.episodes == 0, self.given, (mixed >> np.uint64(33)).astype(np.int64))

    def advance(self, starting: Any, seeds: Any = -1) -> Ints:
        """The seeds of these slots' next episodes. `seeds` is as `read_reset` gives it."""
        is_given = np.broadcast_to(seeds, self.given.shape)[starting] >= 0
        self.given[starting] = np.where(np.asarray(seeds) >= 0, seeds, self.given)[starting]
        self.episodes[starting] = np.where(is_given, 0, self.episodes[starting] + 1)
        return self.present()[starting]


def read_reset(slots: int, seed: Any, options: Any) -> tuple[Ints, Array, dict[str, Any]]:
    """A seed for each slot or -1, the slots to reset, and the other options."""
    seeds = [int(seed) + slot for slot in range(slots)] if isinstance(seed, int | np.integer) else seed
    seeds = [None] * slots if seeds is None else seeds
    if not (isinstance(seeds, list | tuple | np.ndarray) and len(seeds) == slots and all(map(_is_seed, seeds))):
        raise InputError(f"the seed is {seed!r:.80}. Give a whole number from 0 to 2**52, or a list of {slots}.")
    options = dict(options or {})
    mask = np.asarray(options.pop("reset_mask", np.ones(slots, bool)))
    if mask.shape != (slots,) or mask.dtype != bool or not mask.any():
        raise InputError(f"reset_mask is {mask!r:.80}. Give {slots} booleans, of which at least one is true.")
    return np.array([-1 if one is None else one for one in seeds], np.int64), mask, options


def _is_seed(seed: Any) -> bool:
    return seed is None or (isinstance(seed, int | np.integer) and 0 <= int(seed) <= _MOST_SEED)


class OwnGenerators:
    """Inside it, `random` and `np.random` have states of their own. A reset seeds both, and the caller's must last."""

    def __init__(self) -> None:
        self._aside: tuple[Any, Any] = random.getstate(), np.random.get_state(legacy=False)

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *error: object) -> None:
        self._swap()

    def _swap(self) -> None:
        (python, numpy), self._aside = self._aside, (random.getstate(), np.random.get_state(legacy=False))
        random.setstate(python)
        np.random.set_state(numpy)

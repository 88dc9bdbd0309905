"""The first uniform draws of `numpy.random.default_rng(seed)`, without making a generator.

NumPy hashes the seed with SeedSequence into the state of PCG64 (O'Neill 2014, XSL-RR 128/64), and
promises to keep both as they are. Every integer here is a uint64, since numba would turn a mix of
signed and unsigned into floats.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import uint64

from ars.arrays import Array, Floats, Ints
from ars.engines.compiled.cache import Kernel, inlined

Wide = tuple[uint64, uint64]  # The high and low halves of 128 bits.

_POOL_WORDS = 4
_WORD_BITS, _WORD_MASK = uint64(32), uint64(0xFFFFFFFF)
_MIX_LEFT, _MIX_RIGHT = uint64(0xCA01F9DD), uint64(0x4973F715)
_PCG_MULTIPLIER = uint64(0x2360ED051FC65DA4), uint64(0x4385DF649FCCF645)


def _hash_keys(first: int, ratio: int, hashes: int) -> Array:
    return np.array([first * ratio**power % 2**32 for power in range(hashes + 1)], uint64)


_POOL_KEYS = _hash_keys(0x43B0D7E5, 0x931E8875, _POOL_WORDS**2)
_STATE_KEYS = _hash_keys(0x8B51F9DD, 0x58F38DED, 2 * _POOL_WORDS)


def uniform_draws(seeds: Ints, low: Sequence[float], high: Sequence[float]) -> Floats:
    """For each seed, a row equal to `default_rng(seed).uniform(low, high)`."""
    if (seeds < 0).any():
        raise ValueError(f"a seed must not be negative, but one is {seeds.min()}")
    fractions = np.empty((len(seeds), len(low)))
    _draw_fractions(seeds.astype(uint64), fractions, np.empty(_POOL_WORDS, uint64))
    return low + np.subtract(high, low) * fractions


@Kernel
def _draw_fractions(seeds: Array, fractions: Floats, pool: Array) -> None:
    for row in range(len(seeds)):
        _fill_pool(pool, seeds[row])
        high, low = _state_word(pool, 2), _state_word(pool, 3)
        increment = high << uint64(1) | low >> uint64(63), low << uint64(1) | uint64(1)
        state = _advance(_add(increment, (_state_word(pool, 0), _state_word(pool, 1))), increment)
        for column in range(fractions.shape[1]):
            state = _advance(state, increment)
            folded, turn = state[0] ^ state[1], state[0] >> uint64(58)
            bits = folded >> turn | folded << ((uint64(64) - turn) & uint64(63))
            fractions[row, column] = (bits >> uint64(11)) * 2.0**-53


@inlined
def _fill_pool(pool: Array, seed: uint64) -> None:
    for index in range(_POOL_WORDS):
        pool[index] = _hash(seed & _WORD_MASK, _POOL_KEYS, index)
        seed >>= _WORD_BITS
    hashes = _POOL_WORDS
    for source in range(_POOL_WORDS):
        for target in range(_POOL_WORDS):
            if source != target:
                hashed = _hash(pool[source], _POOL_KEYS, hashes)
                pool[target] = _fold(_MIX_LEFT * pool[target] - _MIX_RIGHT * hashed)
                hashes += 1


@inlined
def _state_word(pool: Array, index: int) -> uint64:
    low = _hash(pool[2 * index % _POOL_WORDS], _STATE_KEYS, 2 * index)
    high = _hash(pool[(2 * index + 1) % _POOL_WORDS], _STATE_KEYS, 2 * index + 1)
    return high << _WORD_BITS | low


@inlined
def _hash(word: uint64, keys: Array, index: int) -> uint64:
    return _fold((word ^ keys[index]) * keys[index + 1])


@inlined
def _fold(word: uint64) -> uint64:
    word &= _WORD_MASK
    return word ^ word >> uint64(16)


@inlined
def _advance(state: Wide, increment: Wide) -> Wide:
    (high, low), (factor_high, factor_low) = state, _PCG_MULTIPLIER
    product = _high_product(low, factor_low) + high * factor_low + low * factor_high, low * factor_low
    return _add(product, increment)


@inlined
def _add(left: Wide, right: Wide) -> Wide:
    low = left[1] + right[1]
    return left[0] + right[0] + uint64(low < left[1]), low


@inlined
def _high_product(left: uint64, right: uint64) -> uint64:
    left_high, left_low = left >> _WORD_BITS, left & _WORD_MASK
    right_high, right_low = right >> _WORD_BITS, right & _WORD_MASK
    middle = left_high * right_low + (left_low * right_low >> _WORD_BITS)
    carry = left_low * right_high + (middle & _WORD_MASK)
    return left_high * right_high + (middle >> _WORD_BITS) + (carry >> _WORD_BITS)

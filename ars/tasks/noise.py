"""Random numbers for a step, which come out the same in plain and in compiled code.

The generator is L'Ecuyer's combination of two congruential ones (1988, Communications of the ACM 31(6)), with a
period of 2e18. Its products stay under 2**53, so it needs only the float64 arithmetic that every lane has.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_MULTIPLIERS, _MODULI = (40014.0, 40692.0), (2147483563.0, 2147483399.0)


def drawn_words(rng: np.random.Generator) -> list[float]:
    return [1.0 + math.floor(rng.random() * (modulus - 1)) for modulus in _MODULI]


class Noise:
    """Its methods take the arguments of a NumPy generator's."""

    def __init__(self, words: list[float]) -> None:
        self.words = words

    def random(self, size: Any = None) -> Any:
        """Between 0 and 1, and neither of them."""
        shape = () if size is None else tuple(size) if np.iterable(size) else (size,)
        return np.array([self._next() for _ in range(math.prod(shape))]).reshape(shape)[()]

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return np.add(low, np.subtract(high, low) * self.random(_size(size, low, high)))

    def standard_normal(self, size: Any = None) -> Any:
        """By Box and Muller's method."""
        return np.sqrt(-2 * np.log(self.random(size))) * np.cos(math.tau * self.random(size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return np.add(loc, np.multiply(scale, self.standard_normal(_size(size, loc, scale))))

    def _next(self) -> float:
        first, second = self.words
        first = first * _MULTIPLIERS[0] % _MODULI[0]
        second = second * _MULTIPLIERS[1] % _MODULI[1]
        self.words, gap = [first, second], first - second
        return (gap + (_MODULI[0] - 1) if gap < 1 else gap) * (1 / _MODULI[0])


def _size(size: Any, *parameters: Any) -> Any:
    return np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size

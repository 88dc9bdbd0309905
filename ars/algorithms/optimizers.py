"""Gradient steppers. Their memory is a dict of plain arrays, so it can go straight into `State.arrays`.

    arrays = optimizer.start(params.size)
    step, memory = optimizer.step(gradient, arrays)
    params, arrays = params + step, arrays | memory

A step points along the gradient: add it to climb, and subtract it to descend. No argument is changed.
Optimizers that share one dict need different `prefix`es.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ars.algorithms.deltas import length
from ars.common.arrays import Array, Floats

Memory = dict[str, Array]


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba 2015, arXiv:1412.6980, Algorithm 1."""

    rate: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    prefix: str = "adam"

    def start(self, size: int) -> Memory:
        return self._memory(np.zeros(size), np.zeros(size), 0)

    def step(self, gradient: Floats, arrays: Mapping[str, Array]) -> tuple[Floats, Memory]:
        count = int(arrays[f"{self.prefix}_count"]) + 1
        mean = self.beta1 * arrays[f"{self.prefix}_mean"] + (1 - self.beta1) * gradient
        square = self.beta2 * arrays[f"{self.prefix}_square"] + (1 - self.beta2) * gradient**2
        memory = self._memory(mean, square, count)
        spread = np.sqrt(square / (1 - self.beta2**count))
        return self.rate * self.mean_gradient(memory) / (spread + self.epsilon), memory

    def mean_gradient(self, arrays: Mapping[str, Array]) -> Floats:
        """The first moment with its bias corrected. It needs at least one step."""
        return arrays[f"{self.prefix}_mean"] / (1 - self.beta1 ** int(arrays[f"{self.prefix}_count"]))

    def _memory(self, mean: Floats, square: Floats, count: int) -> Memory:
        return {f"{self.prefix}_mean": mean, f"{self.prefix}_square": square, f"{self.prefix}_count": np.array(count)}


@dataclass(frozen=True)
class Momentum:
    """SGD along a moving average of the gradients, so that `momentum` does not change the step's scale."""

    rate: float
    momentum: float = 0.9
    prefix: str = "momentum"

    def start(self, size: int) -> Memory:
        return {f"{self.prefix}_velocity": np.zeros(size)}

    def step(self, gradient: Floats, arrays: Mapping[str, Array]) -> tuple[Floats, Memory]:
        velocity = self.momentum * arrays[f"{self.prefix}_velocity"] + (1 - self.momentum) * gradient
        return self.rate * velocity, {f"{self.prefix}_velocity": velocity}


@dataclass(frozen=True)
class ClipUp:
    """Toklu, Liskowski and Srivastava 2020, Algorithm 1, with their rate of half the top speed."""

    top_speed: float
    momentum: float = 0.9
    prefix: str = "clipup"

    def start(self, size: int) -> Memory:
        return {f"{self.prefix}_velocity": np.zeros(size)}

    def step(self, gradient: Floats, arrays: Mapping[str, Array]) -> tuple[Floats, Memory]:
        velocity = self.momentum * arrays[f"{self.prefix}_velocity"]
        if norm := length(gradient):
            velocity = velocity + gradient * (self.top_speed / 2 / norm)
        if (speed := length(velocity)) > self.top_speed:
            velocity = velocity * (self.top_speed / speed)
        return velocity, {f"{self.prefix}_velocity": velocity}

"""The operations on vectors that a policy is written in, and their meaning in NumPy.

`Network.forward` and `ActionMap.mapper` say once what a policy computes. Given other operations, the same two
functions write the twin's traced code, a C header, an ONNX graph and a Python file.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ars.common.arrays import Array, Floats

V = TypeVar("V")  # A vector, or whatever stands for one.
Weights = tuple[Floats, Floats | None]  # A layer's matrix and its bias.


class Layer(NamedTuple):
    """From `start`, the parameters hold the (units, inputs) weights row by row, and then the bias if any."""

    start: int
    inputs: int
    units: int
    bias: bool

    @property
    def bias_start(self) -> int:
        return self.start + self.inputs * self.units

    @property
    def end(self) -> int:
        return self.bias_start + self.units * self.bias

    def weights(self, params: Floats) -> Weights:
        """Views of `params`."""
        matrix = params[self.start : self.bias_start].reshape(self.units, self.inputs)
        return matrix, params[self.bias_start : self.end] if self.bias else None


class Operations(Protocol[V]):
    def dense(self, layer: Layer, x: V, /) -> V: ...

    def tanh(self, x: V, /) -> V: ...

    def relu(self, x: V, /) -> V: ...

    def join(self, first: V, second: V, /) -> V: ...

    def recall(self, name: str, size: int, at_start: V | Floats, /) -> V:
        """What the last step remembered. On an episode's first step it is `at_start`, repeated to fill `size`."""

    def remember(self, name: str, size: int, x: V, /) -> V:
        """Keep the first `size` items for the next step, and return `x`. The name was recalled in this step."""

    def blend(self, old: V, new: V, weight: float, /) -> V:
        """weight * old + (1 - weight) * new"""

    def rescale(self, x: V, scale: Floats | None, offset: Floats | None, /) -> V:
        """x * scale + offset, where None is left out."""

    def clip(self, x: V, low: Floats, high: Floats, /) -> V: ...

    def round(self, x: V, /) -> V:
        """To the nearest whole number, and halves to the even one."""

    def positive(self, x: V, /) -> V:
        """1 where an item is above zero, else 0."""

    def pick(self, x: V, edges: Sequence[int], choices: Array, /) -> V:
        """For each stretch between two edges, the item of `choices` at the first of its largest items."""


class Arrays:
    """The operations on NumPy arrays, carried out at once. One object serves one episode."""

    def __init__(self, weights: Mapping[Layer, Weights]) -> None:
        self._weights = weights
        self._memory: dict[str, Floats] = {}

    def dense(self, layer: Layer, x: Floats) -> Floats:
        matrix, bias = self._weights[layer]
        return matrix.dot(x) if bias is None else matrix.dot(x) + bias

    def tanh(self, x: Floats) -> Floats:
        return np.tanh(x)

    def relu(self, x: Floats) -> Floats:
        return np.maximum(x, 0.0)

    def join(self, first: Floats, second: Floats) -> Floats:
        return np.concatenate((first, second))

    def recall(self, name: str, size: int, at_start: Floats) -> Floats:
        return self._memory[name] if name in self._memory else np.resize(at_start, size)

    def remember(self, name: str, size: int, x: Floats) -> Floats:
        self._memory[name] = x[:size]
        return x

    def blend(self, old: Floats, new: Floats, weight: float) -> Floats:
        return weight * old + (1 - weight) * new

    def rescale(self, x: Floats, scale: Floats | None, offset: Floats | None) -> Floats:
        x = x if scale is None else x * scale
        return x if offset is None else x + offset

    def clip(self, x: Floats, low: Floats, high: Floats) -> Floats:
        return np.fmin(np.fmax(x, low), high)  # Unlike np.clip, these turn NaN into a bound.

    def round(self, x: Floats) -> Floats:
        return np.rint(x)

    def positive(self, x: Floats) -> Array:
        return x > 0

    def pick(self, x: Floats, edges: Sequence[int], choices: Array) -> Array:
        if isinstance(edges, range):  # Stretches of one length are searched in one call.
            return choices[x.reshape(-1, edges.step).argmax(axis=1) + np.arange(0, len(x), edges.step)]
        return choices[[start + x[start:end].argmax() for start, end in pairwise(edges)]]

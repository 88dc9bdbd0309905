"""The shape of a linear map or an MLP, and its place in a flat parameter vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ars.arrays import Floats
from ars.errors import InputError
from ars.limits import MAX_PARAMETERS

Layer = tuple[Floats, Floats | None]


def _relu(values: Floats) -> Floats:
    return np.maximum(values, 0.0)


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {"tanh": np.tanh, "relu": _relu}


@dataclass(frozen=True)
class Network:
    """Parameters lie layer by layer: the (outputs, inputs) weights row by row, then the bias if any."""

    inputs: int
    outputs: int
    hidden: tuple[int, ...] = ()
    activation: str = "tanh"
    bias: bool = False

    def __post_init__(self) -> None:
        if self.size > MAX_PARAMETERS:
            raise InputError(
                f"a network of {self} has {self.size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Use smaller --hidden layers or a smaller observation."
            )

    def __str__(self) -> str:
        shape = " -> ".join(map(str, self.widths))
        return f"{shape} ({self.activation if self.hidden else 'linear'}{' with bias' * self.bias})"

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.inputs, *self.hidden, self.outputs)

    @property
    def size(self) -> int:
        return sum((inputs + self.bias) * outputs for inputs, outputs in pairwise(self.widths))

    def layers(self, params: Floats) -> list[Layer]:
        """Views of `params`, as (weights, bias) for each layer."""
        layers: list[Layer] = []
        start = 0
        for inputs, outputs in pairwise(self.widths):
            end = start + inputs * outputs
            bias = params[end : end + outputs] if self.bias else None
            layers.append((params[start:end].reshape(outputs, inputs), bias))
            start = end + outputs * self.bias
        return layers

    def initial_params(self, rng: np.random.Generator) -> Floats:
        """Random hidden layers under a zero output layer, so that every policy starts at zero."""
        params = np.zeros(self.size)
        for weights, _ in self.layers(params)[:-1]:
            weights[:] = rng.standard_normal(weights.shape) / np.sqrt(weights.shape[1])
        return params

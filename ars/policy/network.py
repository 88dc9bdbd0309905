"""The shape of a network, its place in a flat parameter vector, and its forward pass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.limits import MAX_PARAMETERS
from ars.policy.operations import Layer, Operations, V, Weights

ACTIVATIONS = ("tanh", "relu")

_AT_REST = np.zeros(1)


@dataclass(frozen=True)
class Network:
    """A linear map or an MLP. Parameters lie layer by layer, and those of the recurrent units come last."""

    inputs: int  # Of one observation.
    outputs: int
    hidden: tuple[int, ...] = ()
    activation: str = "tanh"
    bias: bool = False
    history: int = 1  # The observations that it sees, the newest first.
    recurrent: int = 0  # Units that read those and their own last values. The first layer reads both.

    def __post_init__(self) -> None:
        if self.size > MAX_PARAMETERS:
            smaller = "--hidden layers, --history or --recurrent," if self.has_memory else "--hidden layers"
            raise InputError(
                f"a network of {self} has {self.size:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                f"Use smaller {smaller} or a smaller observation."
            )

    def __str__(self) -> str:
        shape = " -> ".join(map(str, (self.inputs, *self.hidden, self.outputs)))
        memory = f", history {self.history}" * (self.history > 1)
        memory += f", {self.recurrent} recurrent units" * (self.recurrent > 0)
        return f"{shape} ({self.activation if self.hidden else 'linear'}{' with bias' * self.bias}{memory})"

    @property
    def has_memory(self) -> bool:
        return self.history > 1 or self.recurrent > 0

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.inputs * self.history + self.recurrent, *self.hidden, self.outputs)

    @cached_property
    def stack(self) -> tuple[Layer, ...]:
        """The layers from the inputs to the outputs."""
        stack: list[Layer] = []
        for inputs, units in pairwise(self.widths):
            stack.append(Layer(stack[-1].end if stack else 0, inputs, units, self.bias))
        return tuple(stack)

    @cached_property
    def cell(self) -> Layer:
        """The layer of the recurrent units, which is empty if there are none."""
        return Layer(self.stack[-1].end, self.widths[0], self.recurrent, self.bias)

    @property
    def size(self) -> int:
        return self.cell.end

    def layers(self, params: Floats) -> list[Weights]:
        """Views of `params`, as (weights, bias) for each layer of the stack."""
        return [layer.weights(params) for layer in self.stack]

    def initial_params(self, rng: np.random.Generator) -> Floats:
        """Random hidden and recurrent units under a zero output layer, so that every policy starts at zero."""
        params = np.zeros(self.size)
        for layer in (*self.stack[:-1], self.cell):
            weights, _ = layer.weights(params)
            weights[:] = rng.standard_normal(weights.shape) / np.sqrt(layer.inputs)
        return params

    def forward(self, ops: Operations[V], x: V) -> V:
        """The outputs for one normalized observation."""
        if self.history > 1:
            kept = self.inputs * (self.history - 1)
            x = ops.remember("past", kept, ops.join(x, ops.recall("past", kept, x)))
        if self.recurrent:
            units = ops.tanh(ops.dense(self.cell, ops.join(x, ops.recall("units", self.recurrent, _AT_REST))))
            x = ops.join(x, ops.remember("units", self.recurrent, units))
        activate = ops.tanh if self.activation == "tanh" else ops.relu
        for layer in self.stack[:-1]:
            x = activate(ops.dense(layer, x))
        return ops.dense(self.stack[-1], x)

"""Backpropagation through a `Network`, for a batch of inputs at once, in the precision of its arguments."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ars.common.arrays import Array
from ars.common.errors import InputError
from ars.policy.controller import Controller
from ars.policy.core import Policy
from ars.policy.network import Network


def refuse_memory(policy: Policy, algo: str) -> None:
    """Gradients are taken one step at a time, and only through a network."""
    if policy.has_memory:
        what = "a controller" if isinstance(policy.network, Controller) else "--history, --recurrent or --action-filter"
        raise InputError(f"--algo {algo} cannot train a policy with {what}. Use ars, es, nes, cma or pgpe.")


class Pass:
    """One forward pass, a row for each input. Each gradient is that of `sum(upstream * outputs)`."""

    def __init__(self, network: Network, params: Array, inputs: Array) -> None:
        self._network = network
        self._layers = network.layers(params)
        self._inputs: list[Array] = []
        values = inputs
        for weights, bias in self._layers:
            if self._inputs:
                values = np.tanh(values, out=values) if network.activation == "tanh" else _rectified(values)
            self._inputs.append(values)
            values = values @ weights.T
            if bias is not None:
                values += bias
        self.outputs = values

    def param_gradient(self, upstream: Array) -> Array:
        return self.param_gradients(upstream, [slice(None)])[0]

    def param_gradients(self, upstream: Array, groups: Sequence[slice]) -> Array:
        """A gradient for each group of rows."""
        gradients = np.empty((len(groups), self._network.size), self.outputs.dtype)
        deltas = self._deltas(upstream)
        for gradient, rows in zip(gradients, groups, strict=True):
            for (weights, bias), delta, inputs in zip(
                self._network.layers(gradient), deltas, self._inputs, strict=True
            ):
                np.matmul(delta[rows].T, inputs[rows], out=weights)
                if bias is not None:
                    delta[rows].sum(axis=0, out=bias)
        return gradients

    def input_gradient(self, upstream: Array) -> Array:
        return self._deltas(upstream)[0] @ self._layers[0][0]

    def _deltas(self, upstream: Array) -> list[Array]:
        """The gradient at each layer's outputs, before their activation."""
        deltas = [upstream]
        for (weights, _), activated in zip(self._layers[:0:-1], self._inputs[:0:-1], strict=True):
            delta = np.dot(deltas[0], weights)  # With one column, `@` leaves BLAS for a slow loop.
            delta *= 1 - activated**2 if self._network.activation == "tanh" else activated > 0
            deltas.insert(0, delta)
        return deltas


def _rectified(values: Array) -> Array:
    # Against a row of zeros NumPy uses vector instructions, and against the number 0 it does not.
    return np.maximum(values, np.zeros(values.shape[1], values.dtype), out=values)

"""The normalizer and the network, in compiled code. Every sum has one order, whatever the alignment."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np

from ars.arrays import Floats, Ints
from ars.engines.compiled.arithmetic import clip, tanh
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer, at
from ars.policy.core import Policy

# A layer with this many outputs is kept transposed, so that its outputs fill the vector lanes.
_WIDE = 8


class FlatNetwork(NamedTuple):
    mean: Floats
    inverse_std: Floats
    clip: float
    widths: Ints
    bias: bool
    relu: bool
    weights: Floats  # The current episode's parameters, as `arrange` lays them out.
    values: Floats  # Room for every layer's values, one layer after another.


def flat_network(policy: Policy) -> FlatNetwork:
    network, normalizer = policy.network, policy.normalizer
    return FlatNetwork(
        mean=np.array(normalizer.mean, np.float64).reshape(network.inputs),
        inverse_std=1.0 / np.asarray(normalizer.std, np.float64).reshape(network.inputs),
        clip=inf if normalizer.clip is None else float(normalizer.clip),
        widths=np.array(network.widths, np.int64),
        bias=bool(network.bias),
        relu={"tanh": False, "relu": True}[network.activation],
        weights=np.empty(network.size),
        values=np.empty(sum(network.widths)),
    )


@inlined
def arrange(network: FlatNetwork, params: Pointer) -> None:
    """Take on one episode's parameters."""
    weights = at(network.weights, 0)
    for layer in range(len(network.widths) - 1):
        inputs, outputs = network.widths[layer], network.widths[layer + 1]
        row_stride, column_stride = (1, outputs) if outputs >= _WIDE else (inputs, 1)
        for column in range(inputs):
            for row in range(outputs):
                weights[row * row_stride + column * column_stride] = params[row * inputs + column]
        size = (inputs + network.bias) * outputs
        for index in range(inputs * outputs, size):
            weights[index] = params[index]
        weights, params = at(weights, size), at(params, size)


@inlined
def forward(network: FlatNetwork, observation: Pointer) -> Pointer:
    """The network's outputs for a raw observation."""
    values, weights = at(network.values, 0), at(network.weights, 0)
    for index in range(len(network.mean)):
        scaled = (observation[index] - network.mean[index]) * network.inverse_std[index]
        values[index] = clip(scaled, -network.clip, network.clip)
    for layer in range(len(network.widths) - 1):
        inputs, outputs = network.widths[layer], network.widths[layer + 1]
        if layer > 0:
            _activate(values, inputs, network.relu)
        results = at(values, inputs)
        if outputs >= _WIDE:
            _multiply_columns(weights, values, results, inputs, outputs)
        else:
            _multiply_rows(weights, values, results, inputs, outputs)
        values, weights = results, at(weights, inputs * outputs)
        if network.bias:
            for row in range(outputs):
                values[row] += weights[row]
            weights = at(weights, outputs)
    return values


@inlined
def _activate(values: Pointer, count: int, relu: bool) -> None:
    if relu:
        for index in range(count):
            values[index] = clip(values[index], 0.0, inf)
    else:
        for index in range(count):
            values[index] = tanh(values[index])


@inlined
def _multiply_rows(weights: Pointer, values: Pointer, results: Pointer, inputs: int, outputs: int) -> None:
    for row in range(outputs):
        total = 0.0
        for column in range(inputs):
            total += weights[row * inputs + column] * values[column]
        results[row] = total


@inlined
def _multiply_columns(weights: Pointer, values: Pointer, results: Pointer, inputs: int, outputs: int) -> None:
    for row in range(outputs):
        results[row] = 0.0
    # Four columns a pass, to load and store the results a quarter as often.
    in_fours = inputs - inputs % 4
    for column in range(0, in_fours, 4):
        a, b, c, d = values[column], values[column + 1], values[column + 2], values[column + 3]
        block = at(weights, column * outputs)
        for row in range(outputs):
            first_pair = block[row] * a + block[outputs + row] * b
            results[row] += first_pair + (block[2 * outputs + row] * c + block[3 * outputs + row] * d)
    for column in range(in_fours, inputs):
        value = values[column]
        for row in range(outputs):
            results[row] += weights[column * outputs + row] * value

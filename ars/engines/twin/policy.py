"""A policy in traced code, with its own parameters in each lane."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ars.compiler import functions
from ars.compiler.control import repeat
from ars.compiler.memory import Slots, variables
from ars.compiler.tracer import Scalar, fma, where
from ars.physics.vectors import Vector
from ars.policy.actions import ActionMap
from ars.policy.network import Network

_UNITS_AT_ONCE = 8  # Enough sums side by side to keep the CPU's multipliers busy.
_ACTIVATIONS = {"tanh": functions.tanh, "relu": lambda x: functions.maximum(x, 0.0)}


def forward(network: Network, params: Slots, inputs: Slots) -> Slots:
    first = 0
    for layer, (fan_in, units) in enumerate(pairwise(network.widths)):
        outputs = Slots(units, temporary=True)
        bias = first + fan_in * units if network.bias else None
        full_blocks, rest = divmod(units, _UNITS_AT_ONCE)
        if full_blocks:
            for block in repeat(full_blocks):
                _weighted_sums(params, first, bias, inputs, outputs, block * _UNITS_AT_ONCE, _UNITS_AT_ONCE)
        if rest:
            _weighted_sums(params, first, bias, inputs, outputs, units - rest, rest)
        if layer < len(network.hidden):
            for unit in repeat(units):
                outputs[unit] = _ACTIVATIONS[network.activation](outputs[unit])
        inputs, first = outputs, first + (fan_in + network.bias) * units
    return inputs


def _weighted_sums(
    params: Slots, weights: int, bias: int | None, inputs: Slots, outputs: Slots, first_unit: Scalar, count: int
) -> None:
    sums = variables([0.0] * count if bias is None else params.read(first_unit + bias, count))
    for column in repeat(len(inputs)):
        corner = first_unit * len(inputs) + column
        for unit in range(count):
            sums[unit] = fma(params[corner + (weights + unit * len(inputs))], inputs[column], sums[unit])
    outputs.write(sums.read(), first_unit)


def decode(actions: ActionMap, outputs: Vector) -> list[Scalar]:
    """What `ActionMap.decoder` gives, flat and as floats."""
    space = actions.space
    if actions.kind == "MultiBinary":
        return [where(output > 0, 1.0, 0.0) for output in outputs]
    if actions.kind != "Box":
        counts = np.ravel(space["n" if actions.kind == "Discrete" else "nvec"])
        groups = zip(np.split(outputs, counts.cumsum()[:-1]), np.ravel(space["start"]), strict=True)
        return [_picked(group, start + np.arange(len(group))) for group, start in groups]
    dtype = np.dtype(space["dtype"])
    if actions.bins:
        values = actions.bin_values()
        choices = (values if dtype.kind == "f" else np.rint(values)).astype(dtype)
        return list(map(_picked, outputs.reshape(choices.shape), choices))
    action = []
    for output, (scale, offset, low, high) in zip(outputs, np.transpose(actions.box_range()).tolist(), strict=True):
        value = (functions.tanh(output) if actions.mapping == "tanh" else output) * scale + offset
        value = functions.clip(value if dtype.kind == "f" else functions.rint(value), low, high)
        action.append(functions.to_single(value) if dtype == np.float32 else value)
    return action


def _picked(outputs: Vector, choices: Vector) -> Scalar:
    """The choice with the first of the largest outputs."""
    largest, picked = outputs[0], float(choices[0])
    for output, choice in zip(outputs[1:], choices[1:], strict=True):
        picked, largest = where(output > largest, float(choice), picked), functions.maximum(largest, output)
    return picked

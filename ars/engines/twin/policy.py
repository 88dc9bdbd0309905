"""A policy's operations in traced code, with its own parameters and memory in each lane."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.compiler import functions
from ars.compiler.control import repeat
from ars.compiler.memory import Slots, variables
from ars.compiler.tracer import Scalar, fma, where
from ars.policy.operations import Layer

_UNITS_AT_ONCE = 8  # Enough sums side by side to keep the CPU's multipliers busy.


@dataclass(frozen=True)
class Formula:
    """A vector whose items are computed where they are read."""

    size: int
    item: Callable[[Any], Scalar]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Scalar) -> Scalar:
        return self.item(index)


Traced = Slots | Formula


class TracedOperations:
    """`starting` gives the lanes that are on an episode's first step.

    `each` goes through a vector. `repeat` keeps a wide network a loop, and `range` makes bounds constants.
    """

    def __init__(self, params: Slots, starting: Callable[[], Scalar], each: Callable[[int], Iterable[Scalar]]) -> None:
        self._params, self._starting, self._each = params, starting, each
        self._memory: dict[str, Slots] = {}

    def dense(self, layer: Layer, x: Traced) -> Slots:
        inputs, outputs = self.stored(x), Slots(layer.units, temporary=True)
        full_blocks, rest = divmod(layer.units, _UNITS_AT_ONCE)
        if full_blocks:
            for block in repeat(full_blocks):
                self._weighted_sums(layer, inputs, outputs, block * _UNITS_AT_ONCE, _UNITS_AT_ONCE)
        if rest:
            self._weighted_sums(layer, inputs, outputs, layer.units - rest, rest)
        return outputs

    def tanh(self, x: Traced) -> Formula:
        return Formula(len(x), lambda i: functions.tanh(x[i]))

    def relu(self, x: Traced) -> Formula:
        return Formula(len(x), lambda i: functions.maximum(x[i], 0.0))

    def join(self, first: Traced, second: Traced) -> Slots:
        joined = Slots(len(first) + len(second), temporary=True)
        self._copy(first, joined, len(first))
        self._copy(second, joined, len(second), len(first))
        return joined

    def recall(self, name: str, size: int, at_start: Traced | Floats) -> Slots:
        kept = self._memory[name] = Slots(size)
        first = at_start.tolist() if isinstance(at_start, np.ndarray) else at_start
        for turn in self._each(size // len(first)):
            for i in (range if isinstance(first, list) else self._each)(len(first)):
                kept.write([first[i]], turn * len(first) + i, only=self._starting())
        return kept

    def remember(self, name: str, size: int, x: Traced) -> Slots:
        x = self.stored(x)  # A formula may read what is about to be replaced.
        self._copy(x, self._memory[name], size)
        return x

    def blend(self, old: Traced, new: Traced, weight: float) -> Formula:
        return Formula(len(new), lambda i: fma(weight, old[i], (1 - weight) * new[i]))

    def rescale(self, x: Traced, scale: Floats | None, offset: Floats | None) -> Formula:
        return Formula(
            len(x), lambda i: x[i] * (1 if scale is None else scale[i]) + (0 if offset is None else offset[i])
        )

    def clip(self, x: Traced, low: Floats, high: Floats) -> Formula:
        return Formula(len(x), lambda i: functions.clip(x[i], float(low[i]), float(high[i])))

    def round(self, x: Traced) -> Formula:
        return Formula(len(x), lambda i: functions.rint(x[i]))

    def positive(self, x: Traced) -> Formula:
        return Formula(len(x), lambda i: where(x[i] > 0, 1.0, 0.0))

    def pick(self, x: Traced, edges: Sequence[int], choices: Array) -> Formula:
        picks: list[Scalar] = []
        picked: Scalar
        for start, end in pairwise(edges):
            largest, picked = x[start], float(choices[start])
            for i in range(start + 1, end):
                picked, largest = where(x[i] > largest, float(choices[i]), picked), functions.maximum(largest, x[i])
            picks.append(picked)
        return Formula(len(picks), picks.__getitem__)

    def stored(self, x: Traced) -> Slots:
        if isinstance(x, Slots):
            return x
        self._copy(x, slots := Slots(len(x), temporary=True), len(x))
        return slots

    def _copy(self, source: Traced, target: Slots, count: int, to: int = 0) -> None:
        for i in self._each(count):
            target[i + to] = source[i]

    def _weighted_sums(self, layer: Layer, inputs: Slots, outputs: Slots, first_unit: Scalar, count: int) -> None:
        params = self._params
        sums = variables(params.read(first_unit + layer.bias_start, count) if layer.bias else [0.0] * count)
        for column in repeat(len(inputs)):
            corner = first_unit * len(inputs) + column
            for unit in range(count):
                sums[unit] = fma(params[corner + (layer.start + unit * len(inputs))], inputs[column], sums[unit])
        outputs.write(sums.read(), first_unit)

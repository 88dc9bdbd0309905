"""The action mapping, in compiled code."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ars.arrays import Floats
from ars.engines.base import Unsupported
from ars.engines.compiled.arithmetic import single_if, tanh
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer, at
from ars.policy.actions import ActionMap
from ars.policy.spaces import label


class FlatActions(NamedTuple):
    # A row for each dimension of the action: the values to pick from, or scale, offset, low and high.
    table: Floats
    picks: bool
    squashes: bool = False
    is_float32: bool = False


def flat_actions(actions: ActionMap) -> FlatActions:
    space = actions.space
    if actions.kind == "Discrete":
        return FlatActions(space["start"] + np.arange(space["n"], dtype=np.float64)[None], picks=True)
    if actions.kind != "Box" or space["dtype"] not in ("float32", "float64"):
        raise Unsupported(f"it does not model the action space {label(space)}")
    if actions.bins:
        return FlatActions(actions.bin_values().astype(space["dtype"]).astype(np.float64, "C"), picks=True)
    table = np.ascontiguousarray(np.transpose(actions.box_range()))
    return FlatActions(table, False, actions.mapping == "tanh", space["dtype"] == "float32")


@inlined
def decode(actions: FlatActions, outputs: Pointer, action: Pointer) -> None:
    dimensions, columns = actions.table.shape
    for dimension in range(dimensions):
        row = at(actions.table, dimension * columns)
        if actions.picks:
            action[dimension] = row[_argmax(at(outputs, dimension * columns), columns)]
        else:
            scale, offset, low, high = row[0], row[1], row[2], row[3]
            value = (tanh(outputs[dimension]) if actions.squashes else outputs[dimension]) * scale + offset
            value = value if value > low else low  # NaN becomes a bound.
            action[dimension] = single_if(actions.is_float32, value if value < high else high)


@inlined
def _argmax(values: Pointer, count: int) -> int:
    best, largest = 0, values[0]
    for index in range(1, count):
        best = index if values[index] > largest else best
        largest = values[index] if values[index] > largest else largest
    return best

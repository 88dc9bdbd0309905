"""From a network's outputs to a valid member of the action space."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ars.arrays import Array, Floats
from ars.errors import InputError
from ars.policy.spaces import Space, box_bounds, flat_size, label

MAPPINGS = ("scale", "clip", "tanh")

# Environments often write "no bound" as the dtype's largest value, which is no range to scale to.
_UNBOUNDED = 1e18


class BoxRange(NamedTuple):
    """Flat float64 arrays. The action is `clip(output * scale + offset, low, high)`, cast to the dtype."""

    scale: Floats
    offset: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class ActionMap:
    """How outputs become actions.

    On a Box, `scale` maps -1..1 onto finite bounds, `tanh` squashes first, and `clip` takes the outputs as
    they are. With `bins`, each dimension has that many outputs instead, and the largest picks one of as many
    evenly spaced values. Each discrete choice is its largest output, and each bit is `output > 0`.
    With `limit`, `clip` first clips the outputs to plus or minus that.
    """

    space: Space
    mapping: str = "scale"
    bins: int | None = None
    limit: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("Box", "Discrete", "MultiDiscrete", "MultiBinary") or not flat_size(self.space):
            raise InputError(
                f"the action space {label(self.space)} is not supported. Wrap the environment so that it "
                "takes a non-empty Box, Discrete, MultiDiscrete or MultiBinary."
            )
        if self.bins and (self.kind != "Box" or not self.bounded().all()):
            raise InputError(
                f"binned actions need a Box with finite bounds, not {label(self.space)}. Leave --action-bins out."
            )

    @property
    def kind(self) -> str:
        return self.space["type"]

    @property
    def outputs(self) -> int:
        return flat_size(self.space) * (self.bins or 1)

    def bounded(self) -> Array:
        """For each dimension of a Box, whether it has a range to scale to."""
        low, high = (bound.ravel() for bound in box_bounds(self.space))
        dtype = np.dtype(self.space["dtype"])
        # The whole of a narrow integer type, such as 0 to 255, is a range like any other.
        far = _UNBOUNDED if dtype.kind != "f" and dtype.itemsize < 4 else min(_UNBOUNDED, _extremes(dtype)[1])
        return (np.abs(low) < far) & (np.abs(high) < far)

    def box_range(self) -> BoxRange:
        low, high = (bound.ravel() for bound in box_bounds(self.space))
        scaled = self.bounded() & (self.mapping != "clip")
        start, end = np.where(scaled, low, -1.0), np.where(scaled, high, 1.0)
        if self.limit is not None and self.mapping == "clip":
            low, high = np.clip(-self.limit, low, high), np.clip(self.limit, low, high)
        # Even an unbounded action must survive the cast to its dtype.
        least, most = _extremes(np.dtype(self.space["dtype"]))
        return BoxRange((end - start) / 2, (end + start) / 2, low.clip(least), high.clip(None, most))

    def bin_values(self) -> Floats:
        """The (dimensions, bins) values that a binned head picks from."""
        _, _, low, high = self.box_range()
        return np.linspace(low, high, self.bins or 1, axis=1)

    def decoder(self) -> Callable[[Floats], Any]:
        """A function from one output vector to a fresh action. It runs every step, so it is specialised."""
        shape, dtype = tuple(self.space["shape"]), np.dtype(self.space["dtype"])
        if self.kind == "Discrete":
            start = self.space["start"]
            if dtype != np.int64:
                return lambda outputs: dtype.type(int(outputs.argmax()) + start)
            return lambda outputs: int(outputs.argmax()) + start
        if self.kind == "MultiBinary":
            return lambda outputs: (outputs > 0).astype(dtype).reshape(shape)
        if self.kind == "MultiDiscrete":
            groups = list(pairwise([0, *np.cumsum(self.space["nvec"])]))
            starts = np.array(self.space["start"], dtype)
            return lambda outputs: np.array([outputs[a:b].argmax() for a, b in groups], dtype).reshape(shape) + starts
        if self.bins:
            values = self.bin_values()
            table = (values if dtype.kind == "f" else np.rint(values)).astype(dtype)
            rows = np.arange(math.prod(shape))
            return lambda outputs: table[rows, outputs.reshape(table.shape).argmax(axis=1)].reshape(shape)
        return self._box_decoder(shape, dtype)

    def _box_decoder(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[Floats], Array]:
        scale, offset, low, high = self.box_range()
        squashes, scales, shifts = self.mapping == "tanh", bool((scale != 1).any()), bool(offset.any())
        rounds, reshapes = dtype.kind != "f", len(shape) != 1
        fmin, fmax = np.fmin, np.fmax  # Unlike clip, these turn NaN into a bound.

        def decode(outputs: Floats) -> Array:
            if squashes:
                outputs = np.tanh(outputs)
            if scales:
                outputs = outputs * scale
            if shifts:
                outputs = outputs + offset
            if rounds:
                outputs = np.rint(outputs)
            action = fmin(fmax(outputs, low), high).astype(dtype)
            return action.reshape(shape) if reshapes else action

        return decode


def _extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Of the dtype's values, as far as float64 holds them exactly."""
    if dtype.kind == "f":
        return -float(np.finfo(dtype).max), float(np.finfo(dtype).max)
    if dtype.kind == "b":
        return 0.0, 1.0
    return max(float(np.iinfo(dtype).min), -(2.0**53)), min(float(np.iinfo(dtype).max), 2.0**53)

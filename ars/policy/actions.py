"""From a network's outputs to a valid member of the action space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Array, Floats
from ars.common.errors import InputError
from ars.policy.operations import Arrays, Operations, V
from ars.policy.spaces import Space, box_bounds, flat_size, keyed_parts, label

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

    `filter` is the weight of the previous action, which before the first step is that of zero outputs.
    Bins, choices and bits cannot be mixed, so there it is the weight of the previous, filtered outputs.

    The parts of a Dict or Tuple take their outputs one after another, each by its own kind's rule.
    """

    space: Space
    mapping: str = "scale"
    bins: int | None = None
    limit: float | None = None
    filter: float = 0.0

    def __post_init__(self) -> None:
        if self.parts:  # Each has been checked.
            return
        if self.kind not in ("Box", "Discrete", "MultiDiscrete", "MultiBinary") or not flat_size(self.space):
            raise InputError(
                f"the action space {label(self.space)} is not supported. Wrap the environment so that it "
                "takes a non-empty Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
            )
        if self.bins and (self.kind != "Box" or not self.bounded().all()):
            raise InputError(
                f"binned actions need a Box with finite bounds, not {label(self.space)}. Leave --action-bins out."
            )

    @property
    def kind(self) -> str:
        return self.space["type"]

    @cached_property
    def parts(self) -> tuple[ActionMap, ...]:
        """Those of a Dict or Tuple. Any other space has none."""
        return tuple(replace(self, space=part) for _, part in keyed_parts(self.space) or ())

    def joined(self, decoders: Sequence[Callable[[Floats], Any]]) -> Callable[[Floats], Any]:
        """The decoder of a Dict or Tuple, from those of its parts."""
        edges = pairwise(accumulate((part.outputs for part in self.parts), initial=0))
        parts, keys = list(zip(decoders, edges, strict=True)), self.space.get("keys")

        def decode(outputs: Floats) -> Any:
            actions = tuple(part(outputs[start:end]) for part, (start, end) in parts)
            return actions if keys is None else dict(zip(keys, actions, strict=True))

        return decode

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

    def mapper(self, ops: Operations[V]) -> Callable[[V], V]:
        """The function from the outputs to the flat action. Reading the bounds is slow, so it is done here, once."""
        if self.kind == "Box" and not self.bins:
            return self._box_mapper(ops)
        at_rest = np.zeros(self.outputs)
        if self.kind == "MultiBinary":
            return lambda x: ops.positive(self._filtered(ops, x, at_rest))
        edges, choices = self._choices()
        return lambda x: ops.pick(self._filtered(ops, x, at_rest), edges, choices)

    def decoder(self) -> Callable[[Floats], Any]:
        """A function from one output vector to a fresh action. With a filter, it serves one episode."""
        if self.parts:
            return self.joined([part.decoder() for part in self.parts])
        shape, dtype = tuple(self.space["shape"]), np.dtype(self.space["dtype"])
        if self.kind == "Discrete" and dtype == np.int64 and not self.filter:
            start = self.space["start"]
            return lambda outputs: int(outputs.argmax()) + start  # The general way takes a tenth of CartPole's step.
        mapped = self.mapper(Arrays({}))
        if self.kind == "Discrete":
            number: Any = int if dtype == np.int64 else dtype.type
            return lambda outputs: number(mapped(outputs)[0])
        if len(shape) == 1:
            return lambda outputs: mapped(outputs).astype(dtype)
        return lambda outputs: mapped(outputs).astype(dtype).reshape(shape)

    def _box_mapper(self, ops: Operations[V]) -> Callable[[V], V]:
        scale, offset, low, high = self.box_range()
        rescaling = scale if (scale != 1).any() else None, offset if offset.any() else None
        rounds, at_rest = np.dtype(self.space["dtype"]).kind != "f", offset.clip(low, high)

        def mapped(x: V) -> V:
            x = ops.rescale(ops.tanh(x) if self.mapping == "tanh" else x, *rescaling)
            if self.filter:
                x = self._filtered(ops, ops.clip(x, low, high), at_rest)
            return ops.clip(ops.round(x) if rounds else x, low, high)

        return mapped

    def _filtered(self, ops: Operations[V], x: V, at_rest: Floats) -> V:
        if not self.filter:
            return x
        size = len(at_rest)
        return ops.remember("filtered", size, ops.blend(ops.recall("filtered", size, at_rest), x, self.filter))

    def _choices(self) -> tuple[Sequence[int], Array]:
        """Where each part of the action has its outputs, and the value that each output stands for."""
        if self.bins:
            values, dtype = self.bin_values().ravel(), np.dtype(self.space["dtype"])
            return range(0, values.size + 1, self.bins), (values if dtype.kind == "f" else np.rint(values)).astype(
                dtype
            )
        counts, starts = np.ravel(self.space["n" if self.kind == "Discrete" else "nvec"]), np.ravel(self.space["start"])
        choices = np.concatenate([start + np.arange(count) for start, count in zip(starts, counts, strict=True)])
        return [0, *counts.cumsum().tolist()], choices


def _extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Of the dtype's values, as far as float64 holds them exactly."""
    if dtype.kind == "f":
        return -float(np.finfo(dtype).max), float(np.finfo(dtype).max)
    if dtype.kind == "b":
        return 0.0, 1.0
    return max(float(np.iinfo(dtype).min), -(2.0**53)), min(float(np.iinfo(dtype).max), 2.0**53)

"""Observations, policies and actions for many slots at once. A vector becomes a matrix with a column for each slot."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.common.errors import InputError
from ars.envs.slots import row_of
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.controller import Controller
from ars.policy.core import Policy
from ars.policy.operations import Arrays, Layer

# (the flat observations, the same as the environment gave them, which slots are live) -> the outputs
Forward = Callable[[Floats, Any, Array], Floats]


class Columns(Arrays):
    """A policy's operations, with other parameters in each column. One object serves one episode in each slot."""

    def __init__(self, params: Floats) -> None:
        super().__init__({})
        self._params = params

    def dense(self, layer: Layer, x: Floats) -> Floats:
        matrices = self._params[layer.start : layer.bias_start].reshape(layer.units, layer.inputs, -1)
        product = np.einsum("uis,is->us", matrices, x)
        return product + self._params[layer.bias_start : layer.end] if layer.bias else product

    def recall(self, name: str, size: int, at_start: Floats) -> Floats:
        if name in self._memory:
            return self._memory[name]
        rows = at_start.reshape(len(at_start), -1)[np.arange(size) % len(at_start)]
        return np.broadcast_to(rows, (size, self._params.shape[1]))

    def rescale(self, x: Floats, scale: Floats | None, offset: Floats | None) -> Floats:
        return super().rescale(x, *(None if one is None else one[:, None] for one in (scale, offset)))

    def clip(self, x: Floats, low: Floats, high: Floats) -> Floats:
        return super().clip(x, low[:, None], high[:, None])

    def pick(self, x: Floats, edges: Sequence[int], choices: Array) -> Array:
        return np.array([choices[start:end].take(_largest_row(x[start:end])) for start, end in pairwise(edges)])


def _largest_row(x: Floats) -> Array:
    """NumPy's argmax makes a call for each column, which for two choices costs more than the network does."""
    return x[1] > x[0] if len(x) == 2 else x.argmax(axis=0)


def forward_pass(policy: Policy, params: Floats, slots: int) -> Forward:
    """`params` has a row for each of the first slots."""
    network, normalizer = policy.network, policy.normalizer
    if isinstance(network, Controller):
        return _controllers(network, policy, params, slots)
    columns = np.zeros((network.size, slots))
    columns[:, : len(params)] = params.T
    ops = Columns(columns)
    return lambda flat, raw, live: network.forward(ops, normalizer.apply(flat.T).T)


def _controllers(network: Controller, policy: Policy, params: Floats, slots: int) -> Forward:
    # The episodes overlap, so even a controller without parameters needs a state for each.
    copies = (network if network.count else replace(network, code=copy.deepcopy(network.code)) for _ in params)
    acts = [one.begin(row, policy.actions.space) for one, row in zip(copies, params, strict=True)]

    def forward(flat: Floats, raw: Any, live: Array) -> Floats:
        outputs = np.full((network.outputs, slots), np.nan)
        for slot in np.flatnonzero(live & np.isfinite(flat).all(axis=0)).tolist():
            outputs[:, slot] = acts[slot](row_of(policy.observations, raw, slot))
        return outputs

    return forward


def decoder(actions: ActionMap, slots: int) -> Callable[[Floats], Any]:
    """From the outputs to a fresh batch of actions, as a vector environment takes it."""
    if actions.parts:
        return actions.joined([decoder(part, slots) for part in actions.parts])
    mapped, shape = actions.mapper(Columns(np.empty((0, slots)))), (slots, *actions.space["shape"])
    dtype = np.dtype(actions.space["dtype"])
    return lambda outputs: mapped(outputs).T.astype(dtype, order="C").reshape(shape)


def flattener(space: spaces.Space, slots: int) -> Callable[[Any], Array]:
    """From a batch of observations to their flat vectors."""
    flatten, size = _part_flattener(space, slots), spaces.flat_size(space)

    def checked(batch: Any) -> Array:
        try:
            if (flat := flatten(batch)).shape == (size, slots) and flat.dtype.kind in "biuf":
                return flat
            problem = f"it has {len(flat)} values of type {flat.dtype} for each"
        except (TypeError, ValueError, KeyError, IndexError) as error:
            problem = f"{type(error).__name__}: {error}"
        raise InputError(
            f"the vector environment's observations do not fit {slots} slots of {spaces.label(space)} ({problem}). "
            "Give them along the first axis, and make them agree with single_observation_space."
        )

    return checked


def _part_flattener(space: spaces.Space, slots: int) -> Callable[[Any], Array]:
    if (parts := spaces.keyed_parts(space)) is not None:
        flatteners = [(key, _part_flattener(part, slots)) for key, part in parts]
        return lambda batch: np.concatenate([flatten(batch[key]) for key, flatten in flatteners])

    def numbers(batch: Any) -> Array:
        if len(batch) != slots:
            raise ValueError(f"the first axis has the length {len(batch)}")
        return np.asarray(batch).reshape(slots, -1).T

    if space["type"] in ("Box", "MultiBinary"):
        return numbers
    one = spaces.flattener(space)

    def one_by_one(batch: Any) -> Array:
        return numbers([one(observation) for observation in batch])

    if space["type"] != "Discrete":
        return one_by_one
    choices = space["start"] + np.arange(space["n"])[:, None]

    def one_hot(batch: Any) -> Array:
        hot = numbers(batch) == choices
        return hot if np.count_nonzero(hot) == slots else one_by_one(batch)  # Which knows what to do with a stray.

    return one_hot

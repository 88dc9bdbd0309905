"""Checks on what a user's algorithm yields and returns, so that a slip is named where it happens."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ars.algorithms.steps import Batch, State, Update
from ars.common.errors import InputError
from ars.policy.core import Policy

if TYPE_CHECKING:
    from ars.algorithms.base import Algorithm

_CURES = {
    "start": "It must return ars.State(policy, arrays).",
    "step": "It must yield each ars.Batch to be scored, and return an ars.Update.",
}
# A row has these already, in a run or in `maximize`.
_OWN_COLUMNS = {"iteration", "timesteps", "episodes", "seconds", "train_return", "eval_return", "calls", "value"}


def broken(algorithm: Algorithm, method: str, fault: str, cure: str = "") -> InputError:
    return InputError(f"{type(algorithm).__name__}.{method} {fault}. {cure or _CURES[method]}")


def checked_batch(algorithm: Algorithm, batch: Any, policy: Policy) -> Batch:
    if not isinstance(batch, Batch):
        raise broken(algorithm, "step", f"yielded {batch!r:.60}", "Yield ars.Batch.of(state.policy, candidates).")
    if not isinstance(batch.policy, type(policy)):
        raise broken(algorithm, "step", f"made a batch for {batch.policy!r:.60}", "Give it state.policy.")
    if not len(batch.groups):
        raise broken(algorithm, "step", "yielded an empty batch", "Give it at least one candidate.")
    if batch.deltas is None:
        return batch
    deltas, size = np.asarray(batch.deltas), policy.params.size
    if deltas.ndim == 1 and deltas.dtype.kind in "iu":  # Seeds.
        return replace(batch, deltas=deltas)
    if deltas.shape[1:] != (size,):
        cure = f"Give each candidate a row of {size:,} numbers."
        raise broken(algorithm, "step", f"yielded a batch of shape {deltas.shape}", cure)
    return replace(batch, deltas=np.asarray(deltas, float))


def checked_state(algorithm: Algorithm, method: str, state: Any, policy: Policy) -> State:
    """The state as a checkpoint would give it back, so that a resumed run sees the same types."""
    if not (isinstance(state, State) and isinstance(state.policy, type(policy))):
        raise broken(algorithm, method, f"gave {state!r:.60} as its state", "Give it as state.moved_to(params).")
    if np.shape(state.params) != policy.params.shape:
        cure = f"Keep them a vector of {policy.params.size:,} numbers."
        raise broken(algorithm, method, f"gave parameters of shape {np.shape(state.params)}", cure)
    arrays = {}
    for name, value in state.arrays.items():
        try:
            arrays[name] = np.asarray(value)
        except ValueError:  # Rows of unequal lengths.
            arrays[name] = np.empty(0, object)
        if not isinstance(name, str) or arrays[name].dtype.kind not in "biufc":
            cure = "A checkpoint holds only numbers and arrays of them, each under a name."
            raise broken(algorithm, method, f"keeps {value!r:.60} as {name!r} in its state", cure)
    return State(replace(state.policy, params=np.asarray(state.params, float)), arrays)


def checked_update(algorithm: Algorithm, update: Any, policy: Policy) -> Update:
    if not isinstance(update, Update):
        raise broken(algorithm, "step", f"returned {update!r:.60}", "Return ars.Update(state.moved_to(params)).")
    for name, value in update.metrics.items():
        if name in _OWN_COLUMNS:
            raise broken(algorithm, "step", f"reports {name}, which is a column of the run's own", "Rename it.")
        plain = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
        if not (isinstance(name, str) and isinstance(plain, numbers.Real | str | None)):
            cure = "A metric is one number or a text, under a name."
            raise broken(algorithm, "step", f"reports {value!r:.60} as {name!r}", cure)
    return replace(update, state=checked_state(algorithm, "step", update.state, policy))

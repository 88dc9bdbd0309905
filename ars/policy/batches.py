"""A vector environment's batches: taking them apart, and turning them into plain rows of numbers and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.policy.spaces import Space, flat_size, item_count, keyed_parts, label


def unbatched(space: Space, value: Any) -> list[Any] | None:
    """The observations along a leading axis, or None if there is no such axis."""
    try:
        if space["type"] in ("Dict", "Tuple"):
            keys = space.get("keys", range(len(space["spaces"])))
            columns = [unbatched(part, value[key]) for key, part in zip(keys, space["spaces"], strict=True)]
            batches = [column for column in columns if column is not None]
            return [dict(zip(keys, row, strict=True)) for row in zip(*batches, strict=True)] if batches else None
        if space["type"] == "OneOf":
            return list(value) if isinstance(value[0], tuple) else None
        shape = np.shape(value)
        return list(value) if shape and shape[1:] == tuple(space.get("shape", ())) else None
    except (TypeError, ValueError, KeyError, IndexError):
        return None  # It is no observation either, and flattening it will say why.


def action_rows(space: Space, actions: Any, leading: tuple[int | None, ...]) -> Floats:
    """A checked copy, with each action's numbers along the last axis. None among the `leading` axes is any length."""
    if (parts := keyed_parts(space)) is not None:
        if not isinstance(actions, Mapping if space["type"] == "Dict" else tuple | list) or not all(
            key in actions if space["type"] == "Dict" else len(actions) == len(parts) for key, _ in parts
        ):
            raise InputError(f"the actions are {actions!r:.80}. Give a batch for each part of {label(space)}.")
        first = action_rows(parts[0][1], actions[parts[0][0]], leading)
        return np.concatenate([first, *(action_rows(p, actions[k], first.shape[:-1]) for k, p in parts[1:])], axis=-1)
    array, wanted = numbers(actions, "the actions"), (*leading, *space["shape"])
    if array.ndim != len(wanted) or any(size not in (None, own) for size, own in zip(wanted, array.shape, strict=True)):
        shape = ", ".join("steps" if size is None else str(size) for size in wanted)
        raise InputError(f"the actions are shaped {array.shape}. Give ({shape}{',' * (len(wanted) == 1)}).")
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"the actions hold NaN or infinity, at {place}. Give finite numbers.")
    if np.dtype(space["dtype"]).kind != "f":
        _refuse_other_choices(space, array)
    return array.astype(space["dtype"]).astype(float).reshape(*array.shape[: len(leading)], item_count(space))


def numbers(values: Any, noun: str) -> Any:
    try:
        if (array := np.asarray(values)).dtype.kind in "biuf":
            return array
    except (TypeError, ValueError):
        pass
    raise InputError(f"{noun} must be one array of numbers, not {values!r:.80}.")


def _refuse_other_choices(space: Space, array: Any) -> None:
    wrong = array != np.trunc(array.astype(float))
    if space["type"] != "Box":
        start = np.asarray(space.get("start", 0))
        wrong |= (array < start) | (array >= start + space.get("n", space.get("nvec", 2)))
    if wrong.any():
        raise InputError(f"the actions hold {array[wrong][0]}, which is not in {label(space)}. Give its whole numbers.")


def action_of(space: Space, row: Floats) -> Any:
    """One action from its numbers, as `ActionMap.decoder` would give it."""
    if keyed_parts(space) is not None:
        return _assembled(space, row, item_count, action_of)
    array = row.astype(space["dtype"]).reshape(space["shape"])
    return array if space["type"] != "Discrete" else int(array) if array.dtype == np.int64 else array[()]


def can_unflatten(space: Space) -> bool:
    return space["type"] not in ("OneOf", "Text") and all(map(can_unflatten, space.get("spaces", ())))


def observations_of(space: Space, rows: Floats) -> Any:
    """A new batch in the space's own form, from flat observations."""
    if keyed_parts(space) is not None:
        return _assembled(space, rows, flat_size, observations_of)
    if space["type"] in ("Discrete", "MultiDiscrete"):
        edges = pairwise([0, *np.cumsum(space.get("n") or space["nvec"])])
        rows = np.stack([rows[..., start:end].argmax(-1) for start, end in edges], -1) + np.ravel(space["start"])
    return rows.astype(space["dtype"]).reshape(*rows.shape[:-1], *space["shape"])


def _assembled(space: Space, rows: Floats, size: Callable[[Space], int], part_of: Callable[[Space, Any], Any]) -> Any:
    parts = keyed_parts(space) or []
    edges = pairwise(accumulate((size(part) for _, part in parts), initial=0))
    found = {key: part_of(part, rows[..., start:end]) for (key, part), (start, end) in zip(parts, edges, strict=True)}
    return found if space["type"] == "Dict" else tuple(found.values())

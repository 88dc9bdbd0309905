"""Telling a vector environment's batch of observations from a single one, and taking it apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from ars.policy.spaces import Space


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

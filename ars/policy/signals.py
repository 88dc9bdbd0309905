"""What each input and output of a policy means, as an environment's `describe_io` tells it."""

from __future__ import annotations

import math
from typing import Any

from ars.common.errors import InputError
from ars.policy.spaces import Space, flat_size, item_count


def described_io(env: Any, observations: Space, actions: Space) -> dict[str, Any] | None:
    """Only the outermost environment is asked, since a wrapper may change what the numbers mean."""
    if not hasattr(type(env), "describe_io"):
        return None
    io = env.describe_io()
    try:
        return read_io(io, observations, actions)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{type(env).__name__}.describe_io() does not fit the environment ({type(error).__name__}: {error}). "
            'Return {"inputs": [...], "outputs": [...], "rate": HZ}, with a text for each number.'
        ) from None


def read_io(io: Any, observations: Space, actions: Space) -> dict[str, Any]:
    """What `describe_io` gave, as JSON. It names each flat input and each item of the action."""
    inputs, outputs, rate = list(map(str, io["inputs"])), list(map(str, io["outputs"])), float(io["rate"])
    sizes = flat_size(observations), item_count(actions)
    if (len(inputs), len(outputs)) != sizes or not 0 < rate < math.inf:
        raise ValueError(f"it must describe {sizes[0]} inputs and {sizes[1]} outputs, at a rate above zero")
    # A walking task adds what the names in those texts mean, and the text of a `Firmware` or why it has none.
    more: dict[str, Any] = {name: str(io[name]) for name in ("firmware", "no_firmware") if name in io}
    more |= {"legend": list(map(str, io["legend"]))} if "legend" in io else {}
    return {"inputs": inputs, "outputs": outputs, "rate": rate} | more

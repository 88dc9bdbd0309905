"""A control policy exported by ars-toolkit. It needs only NumPy.

Call `act(observation)` with one raw observation, as the environment gives it, to get a valid action.
Call `reset()` at the start of each episode, which a policy with memory needs.
"""

from typing import Any

import numpy as np

POLICY: dict[str, Any] = {}

_MEAN, _STD = np.array(POLICY["mean"]), np.array(POLICY["std"])
_LAYERS = [(np.array(weights), np.array(bias)) for weights, bias in POLICY["layers"]]
_ACTIONS = POLICY["actions"]
_memory: dict[str, Any] = {}


def reset() -> None:
    _memory.clear()


def act(observation: Any) -> Any:
    values = _flatten(observation, POLICY["observations"])
    if values.shape != _MEAN.shape or not np.isfinite(values).all():
        raise ValueError(f"the observation must hold {_MEAN.size} finite numbers")
    values = (values - _MEAN) / _STD
    if POLICY["clip"] is not None:
        values = values.clip(-POLICY["clip"], POLICY["clip"])
    action = _step(values)
    if _ACTIONS["type"] == "Discrete":
        return int(action[0]) if _ACTIONS["dtype"] == "int64" else action.astype(_ACTIONS["dtype"])[0]
    return action.astype(_ACTIONS["dtype"]).reshape(_ACTIONS["shape"])


def _flatten(value: Any, space: dict[str, Any]) -> Any:
    if "parts" in space:
        return np.concatenate([_flatten(value[key], part) for key, part in space["parts"]])
    numbers = np.asarray(value, dtype=np.float64).ravel()
    if "choices" not in space:
        return numbers
    picks = [np.arange(start, start + count) == n for n, (start, count) in zip(numbers, space["choices"], strict=True)]
    if not all(pick.any() for pick in picks):
        raise ValueError(f"{value!r} is not one of the observation's choices")
    return np.concatenate(picks).astype(np.float64)


def _step(x: Any) -> Any:
    """From a normalized observation to the flat action."""
    raise NotImplementedError

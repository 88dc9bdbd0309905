"""A control policy exported by ars-toolkit. It needs only NumPy.

Call `act(observation)` with one raw observation, as the environment gives it, to get a valid action.
"""

from typing import Any

import numpy as np

POLICY: dict[str, Any] = {}

_MEAN, _STD = np.array(POLICY["mean"]), np.array(POLICY["std"])
_LAYERS = [(np.array(weights), np.array(bias)) for weights, bias in POLICY["layers"]]
_ACTIONS = POLICY["actions"]


def act(observation: Any) -> Any:
    values = _flatten(observation, POLICY["observations"])
    if values.shape != _MEAN.shape or not np.isfinite(values).all():
        raise ValueError(f"the observation must hold {_MEAN.size} finite numbers")
    values = (values - _MEAN) / _STD
    if POLICY["clip"] is not None:
        values = values.clip(-POLICY["clip"], POLICY["clip"])
    for depth, (weights, bias) in enumerate(_LAYERS):
        if depth:
            values = np.tanh(values) if POLICY["activation"] == "tanh" else np.maximum(values, 0.0)
        values = weights @ values + bias
    action = _choose(values)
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


def _choose(outputs: Any) -> Any:
    if _ACTIONS["type"] == "MultiBinary":
        return outputs > 0
    if "choices" in _ACTIONS:
        starts, counts = np.array(_ACTIONS["choices"]).T
        return starts + [group.argmax() for group in np.split(outputs, np.cumsum(counts)[:-1])]
    if "bins" in _ACTIONS:
        table = np.array(_ACTIONS["bins"])
        action = table[np.arange(len(table)), outputs.reshape(table.shape).argmax(axis=1)]
    else:
        action = (np.tanh(outputs) if _ACTIONS["tanh"] else outputs) * _ACTIONS["scale"] + _ACTIONS["offset"]
    if np.dtype(_ACTIONS["dtype"]).kind != "f":
        action = np.rint(action)
    return np.fmin(np.fmax(action, _ACTIONS["low"]), _ACTIONS["high"])

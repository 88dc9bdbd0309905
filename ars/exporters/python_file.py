"""A policy as one Python file: `template.py`, with the policy's numbers filled in."""

from __future__ import annotations

import math
from importlib import resources
from typing import Any

import numpy as np

from ars.errors import InputError
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.spaces import Space

_BLANK = "POLICY: dict[str, Any] = {}"


def python_file(policy: Policy) -> bytes:
    layers = policy.network.layers(policy.params)
    content = {
        "env": policy.env,
        "observations": _observations(policy.observations),
        "actions": _actions(policy.actions),
        "activation": policy.network.activation,
        "clip": policy.normalizer.clip,
        "mean": policy.obs_mean,
        "std": policy.obs_std,
        "layers": [[weights, np.zeros(len(weights)) if bias is None else bias] for weights, bias in layers],
    }
    template = resources.files("ars.exporters").joinpath("template.py").read_text()
    return template.replace(_BLANK, _BLANK.removesuffix("{}") + _literal(content)).encode("ascii")


def _observations(space: Space) -> dict[str, Any]:
    kind = space["type"]
    if kind in ("Tuple", "Dict"):
        keys = space.get("keys", range(len(space["spaces"])))
        return {"parts": [[key, _observations(part)] for key, part in zip(keys, space["spaces"], strict=True)]}
    if kind in ("Discrete", "MultiDiscrete"):
        return {"choices": _choices(space)}
    if kind in ("Box", "MultiBinary"):
        return {"shape": space["shape"]}
    raise InputError(
        f"the Python format cannot read a {kind} observation. Use --format onnx, whose input is the flattened one."
    )


def _actions(actions: ActionMap) -> dict[str, Any]:
    space = actions.space
    described = {"type": actions.kind, "shape": space["shape"], "dtype": np.dtype(space["dtype"]).name}
    if actions.kind == "Box":
        described |= {"tanh": actions.mapping == "tanh", **actions.box_range()._asdict()}
        return described | ({"bins": actions.bin_values()} if actions.bins else {})
    return described if actions.kind == "MultiBinary" else described | {"choices": _choices(space)}


def _choices(space: Space) -> Any:
    """The first value and the number of values, for each discrete choice."""
    return np.column_stack([np.ravel(space["start"]), np.ravel(space["nvec" if "nvec" in space else "n"])])


def _literal(value: Any, indent: str = "") -> str:
    """Source that can only be data. Everything from a policy file passes through here, and text is escaped."""
    value, inner = value.tolist() if hasattr(value, "tolist") else value, indent + "    "
    if isinstance(value, dict):
        lines = [f"{inner}{_literal(key)}: {_literal(item, inner)},\n" for key, item in value.items()]
        return f"{{\n{''.join(lines)}{indent}}}"
    if isinstance(value, list | tuple):
        items = [_literal(item, inner) for item in value]
        if any(item[0] in "[{" for item in items):
            return "[\n" + "".join(f"{inner}{item},\n" for item in items) + f"{indent}]"
        return f"[{', '.join(items)}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    assert value is None or type(value) in (bool, int, float, str)
    return ascii(value)

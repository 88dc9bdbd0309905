"""A policy as one Python file: `template.py`, with the policy's numbers filled in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import resources
from itertools import pairwise
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.common.errors import InputError
from ars.exporters.control_code import PYTHON, control_code
from ars.policy.core import Policy
from ars.policy.firmware import Firmware, firmware_of
from ars.policy.operations import Layer
from ars.policy.spaces import Space

_BLANK = "POLICY: dict[str, Any] = {}"
_BLANK_STEP = "raise NotImplementedError"
_CONTROL = '''

ROBOT = {servos}


@np.errstate(all="ignore")
def control(gravity: Any, gyro: Any, positions: Any, velocities: Any, command: Any) -> tuple[Any, bool]:
    """One tick, from raw sensors to a target for each of ROBOT["joints"]. It calls `act`, and `reset` restarts it.

    `gravity` is a unit vector and `gyro` is in rad/s, along ROBOT["axes"], which point forward, left and up.
    `command` is forward, sideways and turn, in m/s and rad/s. The second result is true if the robot has fallen or a
    number is not finite, and the targets are then the stance.
    """
    given = [np.asarray(part, float) for part in (gravity, gyro, positions, velocities, command)]
    if [part.shape for part in given] != [(3,), (3,), *[(len(ROBOT["joints"]),)] * 2, (3,)]:
        raise ValueError("give a position and a velocity for each joint, and three numbers for each of the others")
    gravity, gyro, positions, velocities, command = given
    memory = _memory.get("gait", {first_memory})
{observing}
    observation = {observation}
    if {fault} or not np.isfinite(np.concatenate([observation, *given])).all():
        return np.array(ROBOT["stance"]), True
    action = np.ravel(act(observation)).astype(float)
{controlling}
    _memory["gait"], targets = {next_memory}, {targets}
    return (targets, False) if np.isfinite(targets).all() else (np.array(ROBOT["stance"]), True)
'''


class _Source:
    """A policy's operations as lines of NumPy. The numbers go to `layers` and `actions`, which become data."""

    def __init__(self, params: Floats) -> None:
        self._params = params
        self.lines: list[str] = []
        self.layers: list[list[Floats]] = []
        self.actions: dict[str, Any] = {}

    def dense(self, layer: Layer, x: str) -> str:
        (weights, bias), name = layer.weights(self._params), f"_LAYERS[{len(self.layers)}]"
        self.layers.append([weights, np.zeros(layer.units) if bias is None else bias])
        return self._assigned(f"{name}[0] @ {x} + {name}[1]")

    def tanh(self, x: str) -> str:
        return self._assigned(f"np.tanh({x})")

    def relu(self, x: str) -> str:
        return self._assigned(f"np.maximum({x}, 0.0)")

    def join(self, first: str, second: str) -> str:
        return self._assigned(f"np.concatenate([{first}, {second}])")

    def recall(self, name: str, size: int, at_start: str | Floats) -> str:
        first = at_start if isinstance(at_start, str) else _literal(at_start)
        return self._assigned(f"_memory[{name!r}] if {name!r} in _memory else np.resize({first}, {size})")

    def remember(self, name: str, size: int, x: str) -> str:
        self.lines.append(f"_memory[{name!r}] = {x}[:{size}]")
        return x

    def blend(self, old: str, new: str, weight: float) -> str:
        return self._assigned(f"{_literal(weight)} * {old} + {_literal(1 - weight)} * {new}")

    def rescale(self, x: str, scale: Floats | None, offset: Floats | None) -> str:
        x = x if scale is None else self._assigned(f"{x} * {self._data('scale', scale)}")
        return x if offset is None else self._assigned(f"{x} + {self._data('offset', offset)}")

    def clip(self, x: str, low: Floats, high: Floats) -> str:
        return self._assigned(f"np.fmin(np.fmax({x}, {self._data('low', low)}), {self._data('high', high)})")

    def round(self, x: str) -> str:
        return self._assigned(f"np.rint({x})")

    def positive(self, x: str) -> str:
        return self._assigned(f"{x} > 0")

    def pick(self, x: str, edges: Sequence[int], choices: Array) -> str:
        groups, values = self._data("groups", list(pairwise(edges))), self._data("values", choices)
        return self._assigned(f"np.array([{values}[start + {x}[start:end].argmax()] for start, end in {groups}])")

    def _assigned(self, expression: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def _data(self, name: str, values: Any) -> str:
        self.actions[name] = values
        return f"_ACTIONS[{name!r}]"


def python_file(policy: Policy) -> bytes:
    source, space = _Source(policy.params), policy.actions.space
    action = policy.actions.mapper(source)(policy.network.forward(source, "x"))
    described = {"type": space["type"], "shape": space["shape"], "dtype": np.dtype(space["dtype"]).name}
    content = {
        "env": policy.env,
        "observations": _observations(policy.observations),
        "actions": described | source.actions,
        "clip": policy.normalizer.clip,
        "mean": policy.obs_mean,
        "std": policy.obs_std,
        "layers": source.layers,
    }
    if policy.io is not None:
        content["io"] = {name: part for name, part in policy.io.items() if "firmware" not in name}
    template = resources.files("ars.exporters").joinpath("template.py").read_text()
    template = template.replace(_BLANK_STEP, "\n    ".join([*source.lines, f"return {action}"]))
    text = template.replace(_BLANK, _BLANK.removesuffix("{}") + _literal(content))
    if (firmware := firmware_of(policy)) is not None:
        text += _control(firmware)
    return text.encode("ascii")


def _control(firmware: Firmware) -> str:
    servos = {name: getattr(firmware, name) for name in ("joints", "stance", "kp", "kd", "torques", "axes")}
    code = control_code(firmware, PYTHON, {}, _literal)

    def listed(numbers: list[int]) -> str:
        return f"np.array([{', '.join(code.names[number] for number in numbers)}])"

    return _CONTROL.format(
        servos=_literal(servos),
        first_memory=_literal(firmware.first_memory),
        observing="\n".join(f"    {line}" for line in code.observing),
        observation=listed(firmware.observation),
        fault=code.names[firmware.fault],
        controlling="\n".join(f"    {line}" for line in code.controlling),
        next_memory=listed(firmware.next_memory),
        targets=listed(firmware.targets),
    )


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

"""What lies between a robot's sensors, its policy and its servos, as a list of operations that a policy file holds.

It is only data: each operation is a name from a fixed table and the numbers of earlier values.
"""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.policy.core import Policy

# A truth is 1 or 0.
OPERATIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "fma": (3, lambda a, b, c: a * b + c),
    "neg": (1, operator.neg),
    "abs": (1, abs),
    "sqrt": (1, np.sqrt),
    "floor": (1, np.floor),
    "rint": (1, np.rint),
    "pow2": (1, np.exp2),
    "exponent": (1, lambda a: np.frexp(a)[1] - 1),
    "lt": (2, operator.lt),
    "le": (2, operator.le),
    "eq": (2, operator.eq),
    "and": (2, operator.mul),
    "or": (2, max),
    "xor": (2, operator.ne),
    "not": (1, operator.not_),
    "select": (3, lambda condition, a, b: a if condition else b),
}


@dataclass(frozen=True)
class Firmware:
    """The values are numbered: the inputs in the order of `inputs`, the constants, and each operation's result."""

    joints: list[str]
    stance: list[float]
    kp: list[float]
    kd: list[float]
    torques: list[list[float]]  # The least and the greatest of each servo.
    axes: list[str]  # Those of the base that point forward, left and up.
    first_memory: list[float]
    actions: int
    constants: list[float]
    operations: list[tuple[str, list[int]]]
    # The numbers of the results. The first two need no action.
    observation: list[int]
    fault: int
    targets: list[int]
    next_memory: list[int]

    @property
    def inputs(self) -> dict[str, int]:
        return input_sizes(len(self.joints), len(self.first_memory), self.actions)

    def values(self, *inputs: Any) -> Floats:
        """All of them, from an array for each of `inputs`."""
        values = [*np.concatenate(inputs, dtype=float), *np.array(self.constants)]
        with np.errstate(all="ignore"):
            for name, operands in self.operations:
                values.append(np.float64(OPERATIONS[name][1](*(values[operand] for operand in operands))))
        return np.array(values)

    def needed_for(self, results: Sequence[int]) -> list[int]:
        """The numbers of the values that these are computed from, and their own, in order."""
        first, needed = sum(self.inputs.values()) + len(self.constants), set(results)
        for number in reversed(range(first, first + len(self.operations))):
            if number in needed:
                needed.update(self.operations[number - first][1])
        return sorted(needed)

    def as_text(self) -> str:
        listed = ";".join(" ".join(map(str, [name, *operands])) for name, operands in self.operations)
        return json.dumps(asdict(self) | {"operations": listed}, separators=(",", ":"))


def input_sizes(joints: int, memory: int, actions: int) -> dict[str, int]:
    sensors = {"gravity": 3, "gyro": 3, "positions": joints, "velocities": joints}
    return sensors | {"command": 3, "memory": memory, "action": actions}


def firmware_of(policy: Policy) -> Firmware | None:
    if policy.io is None or "firmware" not in policy.io:
        return None
    try:
        fields = json.loads(policy.io["firmware"])
        lines = [line.split() for line in fields.pop("operations").split(";")]
        for name in "stance", "kp", "kd", "first_memory", "constants":
            fields[name] = list(map(float, fields[name]))
        for name in "joints", "axes":
            fields[name] = list(map(str, fields[name]))
        fields["torques"] = [[float(low), float(high)] for low, high in fields["torques"]]
        firmware = Firmware(**fields, operations=[(name, list(map(int, operands))) for name, *operands in lines])
        _check(firmware, len(policy.io["inputs"]), len(policy.io["outputs"]))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"the policy's record of its robot is damaged ({error!s:.100}). Give the robot with --env to make it anew."
        ) from None
    return firmware


def _check(firmware: Firmware, observations: int, actions: int) -> None:
    per_joint: tuple[list[Any], ...] = firmware.stance, firmware.kp, firmware.kd, firmware.torques, firmware.targets
    fits = {*map(len, per_joint)} == {len(firmware.joints)} and len(firmware.next_memory) == len(firmware.first_memory)
    if not fits or (len(firmware.observation), firmware.actions, len(firmware.axes)) != (observations, actions, 3):
        raise ValueError("its sizes do not fit the policy")
    if not all(map(math.isfinite, [*firmware.stance, *firmware.kp, *firmware.kd, *firmware.first_memory])):
        raise ValueError("it holds NaN or infinity")
    count = sum(firmware.inputs.values()) + len(firmware.constants)
    for name, operands in firmware.operations:
        if len(operands) != OPERATIONS[name][0] or not all(0 <= operand < count for operand in operands):
            raise ValueError(f"an operation is {name} {operands}")
        count += 1
    results = [*firmware.observation, firmware.fault, *firmware.targets, *firmware.next_memory]
    if not all(type(result) is int and 0 <= result < count for result in results):
        raise ValueError("a result is no value")
    end = sum(firmware.inputs.values())
    if any(end - actions <= number < end for number in firmware.needed_for([*firmware.observation, firmware.fault])):
        raise ValueError("its observation needs the action")

"""Steering a walking robot with the keyboard."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ars.common.errors import InputError

HELP = (
    "Up and down or W and S walk, left and right turn, and A and D step sideways. Shift is full speed, and Escape ends."
)
# For forward, sideways and turn: the keys that raise it, and those that lower it.
_KEYS = (({"up", "w"}, {"down", "s"}), ({"a"}, {"d"}), ({"left"}, {"right"}))
_SHIFTS = {"left shift", "right shift"}
_CRUISING = 0.6  # Without Shift, as a share of the fastest command.


class Driver:
    def __init__(self, env: Any) -> None:
        self._robot = getattr(env, "unwrapped", env)
        if not hasattr(self._robot, "steer") or not hasattr(self._robot, "command_ranges"):
            raise InputError("--drive steers a walking robot, and this environment is not one. Leave it out.")
        self.follow(())

    def follow(self, held: Collection[str]) -> str:
        """Give the robot the command that these keys stand for, and return it in words."""
        share, command = _CRUISING if _SHIFTS.isdisjoint(held) else 1.0, []
        for (raising, lowering), (low, high) in zip(_KEYS, self._robot.command_ranges, strict=True):
            way = bool(raising.intersection(held)) - bool(lowering.intersection(held))
            command.append(share * (max(high, 0.0) if way > 0 else min(low, 0.0) if way < 0 else 0.0))
        self._robot.steer(command)
        return "forward {:.2f} m/s, sideways {:.2f} m/s, turn {:.2f} rad/s".format(*command)

"""Noticing that MuJoCo diverged. By itself it starts again from rest, and the task then pays for the jump."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any

_DEPTH = 3  # As in env.simulation.physics.data.
DEEPLY = 5  # For a search that is made only once. dm_control wraps its data twice more.


def watching_for_divergence(simulator: Any, env: Any) -> Any:
    """The simulator, with a reward of NaN for a step in which the environment's MuJoCo gave up."""
    return _DivergenceWatch(simulator, getattr(env, "unwrapped", env)) if sys.modules.get("mujoco") else simulator


class _DivergenceWatch:
    def __init__(self, simulator: Any, env: Any) -> None:
        self._simulator, self._env = simulator, env
        self.step = simulator.step

    def reset(self, seed: int) -> Any:
        observation, mujoco = self._simulator.reset(seed), sys.modules["mujoco"]
        # A reset may build a new simulation. MuJoCo counts bad positions, velocities and accelerations side by side.
        bad = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
        self._counts = [data.warning.number[bad] for data in held_by(self._env, mujoco.MjData)]
        for counts in self._counts:
            counts[:] = 0
        self.step = self._watched_step if self._counts else self._simulator.step
        return observation

    def _watched_step(self, action: Any) -> Any:
        result = self._simulator.step(action)
        for counts in self._counts:
            if any(counts.tolist()):
                return result[0], math.nan, *result[2:]
        return result


def held_by(owner: Any, kind: type, depth: int = _DEPTH) -> list[Any]:
    """The nearest attributes of this kind, or the nearest attributes' attributes."""
    level: Iterable[Any] = [owner]
    for _ in range(depth):
        holders = (item for item in level if not isinstance(item, type | type(sys)))
        level = {id(value): value for item in holders for value in getattr(item, "__dict__", {}).values()}.values()
        if found := [item for item in level if isinstance(item, kind)]:
            return found
    return []

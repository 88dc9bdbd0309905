"""Environments whose only trait is the time that a step takes."""

import time
from typing import Any

import gymnasium
import numpy as np

from ars.common.arrays import Array

BUSY_STEP_SECONDS = 20e-6
SLEEP_SECONDS = 0.05

Step = tuple[Array, float, bool, bool, dict[str, Any]]


class Busy(gymnasium.Env[Array, Array]):
    """It spins through each step, and has HalfCheetah's sizes."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (17,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (6,), np.float32)
        self._observations = list(np.random.default_rng(0).standard_normal((64, 17), np.float32))
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        self._steps = 0
        return self._observations[0], {}

    def step(self, action: Array) -> Step:
        deadline = time.perf_counter() + BUSY_STEP_SECONDS
        result = self._outcome(action)
        while time.perf_counter() < deadline:
            pass
        return result

    def _outcome(self, action: Array) -> Step:
        self._steps += 1
        return self._observations[self._steps % 64], action.item(0), False, False, {}


class Sleeping(Busy):
    """It needs no core, so two cores can stand in for many."""

    def step(self, action: Array) -> Step:
        time.sleep(SLEEP_SECONDS)
        return self._outcome(action)

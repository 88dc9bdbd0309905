"""A task with nothing to know it by: no id, an empty `info`, and its reward and observations in other units."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

REWARD_UNIT = 0.037


class Disguise(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        rng, shape = np.random.default_rng(0), env.observation_space.shape
        self._unit, self._zero = 10 ** rng.uniform(-2, 2, shape), rng.uniform(-3, 3, shape)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, _ = self.env.reset(seed=seed, options=options)
        return self._unit * (observation + self._zero), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        return self._unit * (observation + self._zero), REWARD_UNIT * float(reward), terminated, truncated, {}


def disguised(task: str) -> Disguise:
    env = gym.make(f"pybullet_envs_gymnasium:{task}" if "Bullet" in task else task)
    env.unwrapped.spec = None
    return Disguise(env)

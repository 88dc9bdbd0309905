"""A gantry crane learns to bring a swinging load to rest over a target. It is a plain Gymnasium environment.

ars check examples/crane.py:Crane
ars train examples/crane.py:Crane --log-info miss:last
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np


class Crane(gym.Env):
    """A trolley on a rail, with a load on a rope whose length is drawn for each episode. The action is a force."""

    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)
    trolley_mass, load_mass, most_force, rail, gravity, dt = 2.0, 1.0, 15.0, 3.0, 9.81, 0.02

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.x, self.target = self.np_random.uniform(-2, 2, 2).tolist()
        self.rope = self.np_random.uniform(0.8, 1.5)
        self.speed = self.angle = self.spin = 0.0
        self.steps = self.steps_at_rest = 0
        return self.observe(), {}

    def observe(self) -> np.ndarray:
        return np.array([self.target - self.x, self.speed, self.angle, self.spin, self.rope - 1.15], np.float32)

    @property
    def miss(self) -> float:
        return abs(self.x + self.rope * math.sin(self.angle) - self.target)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        force = self.most_force * max(-1.0, min(1.0, float(action[0])))
        if abs(self.speed) > 0.01:  # The wheels' friction.
            force -= math.copysign(0.3, self.speed)
        sine, cosine = math.sin(self.angle), math.cos(self.angle)
        pull = self.load_mass * sine * (self.rope * self.spin**2 + self.gravity * cosine)
        acceleration = (force + pull) / (self.trolley_mass + self.load_mass * sine**2)
        self.spin -= self.dt * (acceleration * cosine + self.gravity * sine) / self.rope
        self.speed += self.dt * acceleration
        self.angle += self.dt * self.spin
        self.x += self.dt * self.speed
        self.steps += 1

        if abs(self.x) > self.rail:  # It has hit the buffers.
            return self.observe(), -50.0, True, False, {"miss": self.miss}
        if self.miss < 0.05 and abs(self.spin) < 0.1:
            self.steps_at_rest += 1
        else:
            self.steps_at_rest = 0
        reward = math.exp(-self.miss) - 0.001 * force**2
        if self.steps_at_rest >= 10:
            reward += 1.0
        return self.observe(), reward, False, self.steps >= 400, {"miss": self.miss}

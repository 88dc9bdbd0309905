"""One-step tasks whose true mean return is known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Lottery(gym.Env):
    """Whatever the policy does, the mean return is `mean`. Each reset seed is noted."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float64)
    seeds = []  # noqa: RUF012

    def __init__(self, mean=100.0, std=30.0):
        self.mean, self.std = mean, std

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Lottery.seeds.append(seed)
        return np.zeros(1), {}

    def step(self, action):
        return np.zeros(1), self.mean + self.std * self.np_random.standard_normal(), True, False, {}


class Ridge(gym.Env):
    """The return is 100 where the action is half the observation, and falls off within `width` of that."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, width=0.02, luck=0.0):
        self.width, self.luck = width, luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.choice([-1.0, 1.0])
        return np.array([self.sign]), {}

    def step(self, action):
        reward = 100 / (1 + ((action[0] - self.sign / 2) / self.width) ** 2)
        return np.array([self.sign]), reward + self.luck * self.np_random.standard_normal(), True, False, {}

"""Small tasks for the tests of `Scorer` and `make_vec`."""

import hashlib

import gymnasium
import numpy as np
from gymnasium import spaces

GAIN = 1.0


def opaque(number):
    """The compiler cannot follow it."""
    return hashlib.md5(str(round(float(number))).encode()).digest()[0] / 255


class Drift(gymnasium.Env):
    """It draws in every step, and ends beyond 6."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float64)
    scale = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = float(self.np_random.uniform(-0.1, 0.1)), 0
        return np.array([self.x, 1.0]), {}

    def step(self, action):
        self.x += float(GAIN * action[0] + 0.01 * self.np_random.normal() + 0.01 * np.random.uniform())
        self.steps += 1
        info = {"x": self.x, "odd": 1.0} if self.steps % 2 else {"x": self.x}
        return np.array([self.x, 1.0]), self.scale * self.reward(), bool(self.x > 6), False, info

    def reward(self):
        return self.x


class Rare(Drift):
    """A branch that random actions seldom reach cannot be compiled."""

    def reset(self, *, seed=None, options=None):
        self.run = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.run = self.run + 1 if action[0] == 0.75 else 0
        return super().step(action)

    def reward(self):
        if self.run > 2:
            return 100 + opaque(self.x)
        return self.x


class Opaque(Drift):
    def reward(self):
        return opaque(self.x)


class PythonReset(Drift):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = opaque(seed)
        return np.array([self.x, 1.0]), {}


class Nested(gymnasium.Env):
    observation_space = spaces.Dict(cell=spaces.Discrete(5, start=2), rest=spaces.Tuple([spaces.MultiDiscrete([2, 3])]))
    action_space = spaces.Dict(move=spaces.Discrete(3), push=spaces.Box(0, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(5))
        return self.observe(), {}

    def observe(self):
        return {"cell": self.cell + 2, "rest": (np.array([self.cell % 2, self.cell % 3]),)}

    def step(self, action):
        self.cell = (self.cell + action["move"]) % 5
        return self.observe(), float(action["push"][1]), self.cell == 4, False, {}


class LateBranch(gymnasium.Wrapper):
    def reset(self, **arguments):
        self.steps = 0
        return self.env.reset(**arguments)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.steps += 1
        if self.steps > 300 and action[0] == 0.75:
            reward += 100 + opaque(self.steps)
        return observation, reward, *rest

"""Small environments, some of which misbehave on purpose."""

import ctypes
import os
import random
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Point(gym.Env):
    """Push a point to the origin in ten steps."""

    def __init__(self, size=2, steps=10, pause=0.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = spaces.Box(-1, 1, (size,), np.float32)
        self.steps, self.pause = steps, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, self.observation_space.shape)
        self.episode_seed, self.clock = seed, 0
        return self.position.copy(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.pause:
            time.sleep(self.pause)
        self.position = self.position + 0.3 * action
        self.clock += 1
        distance, effort = float(np.abs(self.position).sum()), 0.01 * float(np.abs(action).sum())
        info = {"near": -distance, "effort": -effort}
        return self.position.copy(), -distance - effort, False, self.clock >= self.steps, info


class Faulty(Point):
    """A Point that fails mid-episode while the file `trigger` exists. A file that says `once` is used up."""

    def step(self, action):
        # Seeds below 3 are the start-up probe's.
        if self.clock == 3 and self.episode_seed > 2 and (order := self._order()):
            getattr(self, order[0])()
        return super().step(action)

    def _order(self):
        try:
            order = Path("trigger").read_text().split()
            if "once" in order:
                os.unlink("trigger")  # Only one worker can succeed.
        except FileNotFoundError:
            return None
        return None if "some" in order and self.episode_seed % 4 else order

    def segfault(self):
        ctypes.string_at(0)

    def kill(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def exit(self):
        os._exit(7)

    def error(self):
        raise ZeroDivisionError("the solver diverged")

    def hang(self):
        Path("hanging").touch()
        ctypes.PyDLL(None).sleep(600)  # In C, and holding the GIL.


class Leaky(Point):
    hoard = []  # noqa: RUF012

    def __init__(self, megabytes=0):
        super().__init__()
        self.megabytes = megabytes
        Path(f"built-{os.getpid()}").touch()

    def reset(self, **kwargs):
        self.hoard.append(b"x" * self.megabytes * 2**20)
        return super().reset(**kwargs)


class Poisoned(Point):
    """Gives `value` as the reward or in the observation, in one of every `every` episodes."""

    def __init__(self, where="reward", value="nan", every=8, at=4):
        super().__init__()
        self.where, self.value, self.every, self.at = where, float(value), every, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.clock == self.at and self.episode_seed % self.every == 0:
            if self.where == "reward":
                reward = self.value
            else:
                observation[0] = self.value
        return observation, reward, *rest


class Unbuildable(Point):
    def __init__(self):
        raise RuntimeError("no licence server")


class OldGym(Point):
    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, truncated, info


class Unseeded(Point):
    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.position = np.random.default_rng().uniform(-1, 1, 2)
        return self.position.copy(), {}


class Remembering(Point):
    episodes = 0

    def reset(self, **kwargs):
        super().reset(**kwargs)
        self.episodes += 1
        self.position += 0.01 * self.episodes
        return self.position.copy(), {}


class GlobalRandom(Point):
    def step(self, action):
        self.position += 0.01 * np.random.standard_normal(2) + 0.01 * random.random()
        return super().step(action)


class Flat(Point):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1.0, *rest


class Endless(Point):
    def __init__(self):
        super().__init__(steps=10**9)


class AnySpaces(gym.Env):
    """Accepts only valid actions, and pays for large ones."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), float(np.arctan(np.sum(action) / 3)), False, False, {}


def make_point(**kwargs):
    return Point(**kwargs)


gym.register("toys/Point-v0", entry_point=Point, max_episode_steps=7)

"""Environments whose episodes depend on more than their seed, or that own something outside themselves."""

import subprocess
import time
import warnings
from pathlib import Path
from subprocess import DEVNULL
from typing import ClassVar

import numpy as np
from toy_envs import Point


class Offset(Point):
    offset = 0.0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.offset, *rest


class DrawsWhenBuilt(Offset):
    def __init__(self):
        super().__init__()
        self.offset = np.random.rand()


class UnseededWhenBuilt(Offset):
    def __init__(self):
        super().__init__()
        self.offset = np.random.default_rng().random()


class Hashing(Offset):
    def __init__(self):
        super().__init__()
        self.offset = sum(place * ord(name) for place, name in enumerate(set("abcdefghijklmnop"))) / 1000


class LeaksLate(Offset):
    """Past the reach of a short probe."""

    def __init__(self):
        super().__init__(steps=150)

    def step(self, action):
        self.offset += 0.01 * (self.clock == 140)
        return super().step(action)


class Coasting(Point):
    """Its reset forgets the velocity."""

    velocity = 0.0

    def __init__(self):
        super().__init__()
        self.episodes, self.log = 0, []

    def step(self, action):
        self.velocity = 0.5 * self.velocity + 0.1 * action
        self.position = self.position + self.velocity
        self.episodes += self.clock == 0  # Nothing reads these two.
        self.log.append(self.clock)
        return super().step(action)


class Dented(Offset):
    """A rare episode leaves a mark for good."""

    def step(self, action):
        if self.clock == 9 and self.episode_seed > 4 and self.episode_seed % 23 == 0:
            self.offset = -1.0
        return super().step(action)


class Widening(Offset):
    """A curriculum whose names give no hint of it."""

    def step(self, action):
        if self.clock == 9 and self.episode_seed > 4:
            self.offset = min(self.offset + 1, 1e6)
        return super().step(action)


class OwnGenerator(Offset):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        self.offset = self.rng.random()
        return super().reset(seed=seed)


class Unseeded(Point):
    def step(self, action):
        return super().step(action * np.random.default_rng().random(dtype=np.float32))


class OneWorld(Point):
    world: ClassVar = {}

    def __init__(self, gravity=10):
        super().__init__()
        self.world["gravity"] = gravity

    def tilt(self, gravity):
        self.world["gravity"] = gravity

    def step(self, action):
        self.position[0] -= 0.01 * self.world["gravity"]
        return super().step(action)


class Tallied(Point):
    steps_taken = 0

    def step(self, action):
        Tallied.steps_taken += 1
        return super().step(action)


class Grumbling(Point):
    def step(self, action):
        warnings.warn("the mesh is coarse", stacklevel=1)
        return super().step(action)


class WithServer(Point):
    """Its server has a session of its own, so only `close` ends it."""

    def __init__(self):
        super().__init__()
        self.server = subprocess.Popen(["sleep", "60"], start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)

    def step(self, action):
        if self.episode_seed > 4:
            Path("stepping").touch()
            time.sleep(60)
        return super().step(action)

    def close(self):
        self.server.kill()
        self.server.wait()

"""Small environments for the sweep tests."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np


class Aim(gymnasium.Env):
    """Five steps, each paying minus the action's distance from 0.5."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, pause=0.0, pids=None, crash_once=None, fails_while=None):
        self.pause, self.crash_once, self.fails_while = pause, crash_once, fails_while
        self.resets = 0
        if pids:
            Path(pids, str(os.getpid())).touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.resets = 0, self.resets + 1
        time.sleep(self.pause)
        if self.crash_once and self.resets > 40 and not Path(self.crash_once).exists():
            Path(self.crash_once).touch()
            os.kill(os.getpid(), signal.SIGSEGV)
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        if self.fails_while and Path(self.fails_while).exists():
            raise RuntimeError("the rig is unplugged")
        self.steps += 1
        observation = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return observation, -abs(float(action[0]) - 0.5), self.steps == 5, False, {}

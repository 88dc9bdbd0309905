"""Environments whose pictures can be checked."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np


class Fader(gymnasium.Env):
    """Step n is drawn in grey level 2n."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode=None, fps=60, fault=None):
        self.render_mode, self.fault = render_mode, fault
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.normal(size=2), {}

    def step(self, action):
        self.steps += 1
        observation = self.np_random.normal(size=2)
        return observation, float(observation[0] + action[0]), False, self.steps == 99, {}

    def render(self):
        if self.steps == 5 and self.fault == "crash":
            os.abort()
        if self.steps == 5 and self.fault == "stall":
            Path("stalled").touch()
            while not Path("released").exists():
                time.sleep(0.01)
        if self.steps >= 5 and self.fault == "quit":
            import pygame

            pygame.event.post(pygame.event.Event(pygame.QUIT))
        if self.render_mode == "rgb_array" and self.fault != "blind":
            return np.full((31, 45, 3), 2 * self.steps, np.uint8)


def distant_ant(x):
    from pybullet_envs_gymnasium.gym_locomotion_envs import AntBulletEnv

    class Distant(AntBulletEnv):
        def reset(self, seed=None, options=None):
            result = super().reset(seed=seed)
            self._p.resetBasePositionAndOrientation(self.robot.objects[0], [x, 0, 0.5], [0, 0, 0, 1])
            return result

    return Distant()


def distant_hopper(x):
    env = gymnasium.make("Hopper-v5")
    env.unwrapped.init_qpos[0] = x
    return env

"""Environments that draw with MuJoCo, though they are not Gymnasium's MujocoEnv."""

import gymnasium as gym
import mujoco


class Nested(gym.Env):
    def __init__(self, render_mode=None):
        self.pole = gym.make("InvertedPendulum-v5", render_mode=render_mode, width=32, height=32).unwrapped
        self.observation_space, self.action_space = self.pole.observation_space, self.pole.action_space
        self.reset, self.step, self.close = self.pole.reset, self.pole.step, self.pole.close

    def render(self):
        return self.pole.render()


class OwnRenderer(Nested):
    renderer = None

    def render(self):
        self.renderer = self.renderer or mujoco.Renderer(self.pole.model, 32, 32)
        self.renderer.update_scene(self.pole.data)
        return self.renderer.render()

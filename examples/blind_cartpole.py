"""CartPole with its velocities hidden, which a policy can balance only if it has memory.

ars train examples/blind_cartpole.py:BlindCartPole --history 2 --target 500 --eval-episodes 30
ars train examples/blind_cartpole.py:BlindCartPole --recurrent 4 --target 500 --eval-episodes 30
"""

import gymnasium as gym
import numpy as np


class BlindCartPole(gym.ObservationWrapper):
    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(gym.make("CartPole-v1", render_mode=render_mode))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[::2]  # The cart's position and the pole's angle.

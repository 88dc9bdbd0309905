"""A drone in a vertical plane learns to fly to the origin and hover there, in gusts.

ars train examples/drone.py:Drone --log-info distance
"""

import gymnasium as gym
import numpy as np

import ars


class Drone(ars.Simulator):
    """The state is x, height and tilt, then their rates. An action is the two rotors' thrusts, and 0 hovers."""

    action_space = gym.spaces.Box(-1, 1, (2,))
    episode_length = 500
    mass, inertia, arm, gravity, dt = 1.0, 0.05, 0.2, 9.81, 0.02

    def __init__(self, gusts: float = 0.5) -> None:
        self.gusts = gusts

    def initial_state(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, 6) * [2, 2, 0.3, 0.5, 0.5, 0.5]

    def dynamics(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        left, right = (1 + action) * self.mass * self.gravity / 2
        up = np.array([-np.sin(state[2]), np.cos(state[2])])
        force = (left + right) * up
        if self.gusts:  # An `if` on a constant is fine.
            force += self.random.normal(0, self.gusts, 2)
        acceleration = np.append(force / self.mass - [0, self.gravity], (right - left) * self.arm / self.inertia)
        rates = state[3:] + self.dt * acceleration
        return np.concatenate([state[:3] + self.dt * rates, rates])

    def reward(self, state: np.ndarray, action: np.ndarray, next_state: np.ndarray) -> dict:
        return {"alive": 1.0, "distance": -0.2 * np.linalg.norm(next_state[:2]), "effort": -0.05 * np.sum(action**2)}

    def terminated(self, state: np.ndarray) -> np.bool_:
        return (np.max(np.abs(state[:2])) > 5) | (np.abs(state[2]) > 1.5)


if __name__ == "__main__":
    print(ars.train(Drone, timesteps=2e7))

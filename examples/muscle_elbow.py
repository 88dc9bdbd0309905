"""MyoSuite's elbow learns to reach a commanded angle with its six muscles. The model comes from the package myo_sim.

pip install myo_sim
ars train examples/muscle_elbow.py:Elbow --starts 1 --timesteps 5e6 --logdir runs/elbow
ars eval runs/elbow --log-info degrees_off:last --episodes 100
"""

import math
from importlib import metadata
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

MODEL = "myo_sim/models/legacy/elbow/myoelbow_1dof6muscles.xml"


class Elbow(gym.Env):
    """An episode lasts two seconds, from one random angle to another. An action of -1 lets a muscle rest."""

    action_space = gym.spaces.Box(-1, 1, (6,), np.float32)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (9,), np.float64)

    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(metadata.distribution("myo_sim").locate_file(MODEL)))
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[0], self.target = self.np_random.uniform(*self.model.jnt_range[0], 2)
        self.steps = 0
        return self.observe(), {}

    def observe(self) -> np.ndarray:
        return np.concatenate([self.target - self.data.qpos, self.data.qpos, self.data.qvel, self.data.act])

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.data.ctrl[:] = (action + 1) / 2
        mujoco.mj_step(self.model, self.data, 10)
        self.steps += 1
        miss = abs(self.target - self.data.qpos[0])
        reward = math.exp(-4 * miss) - 0.1 * np.mean(self.data.act**2)
        return self.observe(), reward, False, self.steps >= 100, {"degrees_off": math.degrees(miss)}

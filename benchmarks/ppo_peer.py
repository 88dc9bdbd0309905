"""Runs in the peers' environment, without ars. Trains Stable-Baselines3's PPO for a time, and saves its curve.

The settings are RL Zoo's for the Bullet walkers. Time spent on scoring does not count.
"""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import pybullet_envs_gymnasium  # noqa: F401  Registers the tasks.
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

ENVS, STEPS, POINTS, EPISODES = 16, 512, 6, 10


def main(env: str, seconds: float, seed: int, out: Path) -> None:
    envs = VecNormalize(make_vec_env(env, ENVS, seed))
    scoring = VecNormalize(make_vec_env(env, 1, seed + ENVS), training=False, norm_reward=False)
    network = {"net_arch": [256, 256], "activation_fn": torch.nn.ReLU, "log_std_init": -2, "ortho_init": False}
    falls = env.startswith("Hopper")  # Its clip range falls to zero over the two million steps of a whole run.
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=3e-5,
        n_steps=STEPS,
        batch_size=128,
        n_epochs=20,
        gae_lambda=0.9,
        clip_range=lambda _: 0.4 * (1 - falls * envs.obs_rms.count / 2e6),
        use_sde=True,
        sde_sample_freq=4,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )
    spent, curve = 0.0, []
    for point in range(1, POINTS + 1):
        while spent < seconds * point / POINTS:
            started = time.perf_counter()
            model.learn(ENVS * STEPS, reset_num_timesteps=False)
            spent += time.perf_counter() - started
        sync_envs_normalization(envs, scoring)
        curve.append((spent, model.num_timesteps, float(evaluate_policy(model, scoring, EPISODES)[0])))
    out.write_text(json.dumps(curve))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))

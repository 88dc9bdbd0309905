"""Runs in the peers' environment, without ars. Prints stable-baselines3's DDPG updates for each CPU second."""

import sys
import time

import torch
from stable_baselines3 import DDPG


def main(env: str, width: int, minibatch: int, steps: int, updates: int) -> None:
    torch.set_num_threads(1)
    network = {"net_arch": [width, width]}
    model = DDPG("MlpPolicy", env, learning_starts=steps, policy_kwargs=network, seed=0, device="cpu")
    model.learn(steps)  # Only fills the buffer.
    model.train(20, minibatch)
    started = time.process_time()
    model.train(updates, minibatch)
    print(updates / (time.process_time() - started))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))

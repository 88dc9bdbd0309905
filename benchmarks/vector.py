"""Whole training on Gymnasium's NumPy CartPole with 256 slots, beside a hand-written rollout loop, on one core.

python -m benchmarks.vector
"""

from __future__ import annotations

import statistics
import tempfile
import time

import gymnasium
import numpy as np

import ars

SLOTS, NOISE, BATCHES = 256, 0.03, 10


def by_hand(policy: ars.Policy) -> float:
    """Steps a second of episodes alone: no statistics, no update and no files. Slots that have ended do not count."""
    envs, rng = gymnasium.make_vec("CartPole-v1", SLOTS), np.random.default_rng(0)
    ((weights, _),), mean, std = policy.network.layers(policy.params), policy.obs_mean, policy.obs_std
    steps, started = 0, time.process_time()
    for batch in range(BATCHES):
        members = weights + NOISE * rng.standard_normal((SLOTS, *weights.shape))
        observations, live, returns = envs.reset(seed=batch)[0], np.ones(SLOTS, bool), np.zeros(SLOTS)
        while live.any():
            actions = np.einsum("soi,si->so", members, (observations - mean) / std).argmax(axis=1)
            observations, rewards, terminated, truncated, _ = envs.step(actions)
            returns += rewards * live
            live &= ~(terminated | truncated)
        steps += int(returns.sum())
    return steps / (time.process_time() - started)


def main() -> None:
    policy, ratios = ars.train("CartPole-v1", seed=0, quiet=True, workers=0).policy, []
    search = ars.ARS(directions=SLOTS // 2, noise=NOISE, step_size=0)
    with (
        tempfile.TemporaryDirectory() as logdir,
        ars.Trainer(
            "CartPole-v1", search, policy=policy, num_envs=SLOTS, workers=0, eval_every=0, quiet=True, logdir=logdir
        ) as trainer,
    ):
        rows = iter(trainer.run(iterations=10**6))
        for _ in range(7):
            first, started = next(rows), time.process_time()
            last = [next(rows) for _ in range(BATCHES)][-1]
            ours = (last["timesteps"] - first["timesteps"]) / (time.process_time() - started)
            ratios.append(ours / by_hand(policy))
    print(f"{ours:,.0f} steps/s: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) of the loop")


if __name__ == "__main__":
    main()

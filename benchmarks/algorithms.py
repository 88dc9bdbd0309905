"""All seven algorithms on the same tasks, with the same CPU time: python -m benchmarks.algorithms"""

from __future__ import annotations

import argparse
import logging
import statistics
import time

import ars
from ars.algorithms import ALGORITHMS
from ars.config.presets import preset_values

CPU_SECONDS = {"InvertedDoublePendulum-v5": 10, "Pendulum-v1": 10, "HalfCheetah-v5": 25}
SEEDS = (101, 102, 103)
FRESH = 2**31  # Training and its evaluations reset with smaller seeds.


def trained(env: str, algo: str, seed: int) -> tuple[float, int]:
    """The return and the training steps of the last policy that was ready within the task's CPU time."""
    with ars.Trainer(env, algo, seed=seed, workers=0, eval_every=0, quiet=True) as trainer:
        deadline = time.process_time() + CPU_SECONDS[env]
        policy, steps = trainer.policy, 0
        for row in trainer.run(iterations=10**9):
            if time.process_time() > deadline:
                break
            policy, steps = trainer.policy, row["timesteps"]
    return ars.evaluate(policy, episodes=20, seed=FRESH, workers=0).mean, steps


def cell(env: str, algo: str) -> str:
    returns, steps = zip(*(trained(env, algo, seed) for seed in SEEDS), strict=True)
    tuned = "" if preset_values(algo, "auto", env)[1].endswith("(general)") else "†"
    return (
        f"{statistics.median(returns):,.0f}{tuned} ({min(returns):,.0f} to {max(returns):,.0f}) "
        f"| {statistics.median(steps) / 1000:,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    algos = parser.parse_args().algos
    logging.getLogger("ars").setLevel(logging.ERROR)
    print("| `--algo` |", *(f"{env}, {seconds} s | Steps (thousands) |" for env, seconds in CPU_SECONDS.items()))
    print("|---" * (1 + 2 * len(CPU_SECONDS)) + "|")
    for algo in algos:
        print(f"| `{algo}` |", *(f"{cell(env, algo)} |" for env in CPU_SECONDS), flush=True)


if __name__ == "__main__":
    main()

"""What the defaults score on tasks in disguise: `python -m benchmarks.untuned Hopper-v5 --seeds 1001 1002`.

Each run is `ars.train` with no setting but its seed, and those given here. It ends by itself, or else after --minutes.
The score is the mean return of the last policy over fresh episodes of the stock environment, in the task's own units.
"""

from __future__ import annotations

import argparse
import json
import os
import time
from functools import partial
from typing import Any

import ars
from ars.config.settings import DEFAULT_PATIENCE
from benchmarks.disguise import REWARD_UNIT, disguised

_SHOWN = ("algo", "hidden", "recurrent", "noise", "radius", "reward_weights", "shift", "horizon_start")


def measure(task: str, seed: int, episodes: int, settings: dict[str, Any]) -> str:
    began, before = time.perf_counter(), sum(os.times()[:4])
    run = ars.train(partial(disguised, task), seed=seed, quiet=True, closing_episodes=episodes, **settings)
    seconds, cpu, last = time.perf_counter() - began, sum(os.times()[:4]) - before, run.history[-1]
    tuned = {name: value for name, value in run.config.get("tuned", {}).items() if name in _SHOWN and value}
    scores = [row for row in run.history if row.get("eval_return") is not None]
    curve = [scores[len(scores) * eighth // 8]["eval_return"] / REWARD_UNIT for eighth in range(1, 8)]
    return (
        f"| {task} | {seed} | {last['eval_return'] / REWARD_UNIT:,.1f} | {last['timesteps'] / 1e6:,.1f}M | "
        f"{seconds:.0f} s | {cpu:.0f} s | {' '.join(f'{score:.0f}' for score in curve)} | {tuned} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1001, 1006))
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--settings", type=json.loads, default={}, help='as JSON, such as {"algo": "auto"}')
    parser.add_argument("--minutes", type=float, default=3)
    arguments = parser.parse_args()
    settings = {"minutes": arguments.minutes, "patience": DEFAULT_PATIENCE} | arguments.settings
    print("| Task | Seed | Score | Steps | Time | CPU time | On the way | Chosen |\n" + "|---" * 8 + "|")
    for task in arguments.tasks:
        for seed in arguments.seeds:
            print(measure(task, seed, arguments.episodes, settings), flush=True)


if __name__ == "__main__":
    main()

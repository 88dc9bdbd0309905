"""Whole training of simulators on the twin, as ratios of steps in a second of CPU time.

    python -m benchmarks.simulators                  # examples/drone.py, against --engine gym
    python -m benchmarks.simulators --other FOLDER   # and classic control, against the version of ars in FOLDER

Each side trains with the task's preset in one process, and keeps a run folder. The clock starts after the first
iteration and stops before the last, which leaves out compiling and the closing evaluation.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ars

ROOT = Path(__file__).parents[1]
DRONE = f"{ROOT / 'examples' / 'drone.py'}:Drone"
CLASSIC = (
    *("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"),
    "ars:ContinuousCartPole-v0",
)


def speed(env: str, iterations: int, **settings: Any) -> float:
    with (
        tempfile.TemporaryDirectory() as logdir,
        ars.Trainer(env, workers=0, seed=0, quiet=True, logdir=logdir, **settings) as trainer,
    ):
        marks = [(row["timesteps"], time.process_time()) for row in trainer.run(iterations=iterations + 2)]
    (first_steps, started), (last_steps, ended) = marks[0], marks[-2]
    return (last_steps - first_steps) / (ended - started)


def classic_speeds(folder: Path) -> dict[str, float]:
    """Measured by this file, in a process that imports ars from the folder."""
    command = [sys.executable, __file__, "--sample"]
    environment = os.environ | {"PYTHONPATH": str(folder.resolve())}
    return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def report(name: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {statistics.median(ratios):.2f} ({spread}) |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--other", type=Path, help="A checkout of another version.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sample", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sample:
        print(json.dumps({env: speed(env, 80, engine="fast") for env in CLASSIC}))
        return
    if options.other and not (options.other / "ars").is_dir():
        parser.error(f"{options.other} has no folder named ars.")
    repeats = range(options.repeats)
    print("| Task | Twin, steps/s | Other side, steps/s | Ratio: median (range) |\n|---|---|---|---|")
    # Both sides go on from one policy, so that their episodes are equally long.
    policy = ars.train(DRONE, iterations=60, workers=0, seed=0, quiet=True).policy
    for name, gusts in ("Drone", 0.5), ("Drone without gusts", 0.0):
        same: dict[str, Any] = {"policy": policy, "env_kwargs": {"gusts": gusts}, "eval_episodes": 1}
        report(
            name, [(speed(DRONE, 100, engine="twin", **same), speed(DRONE, 1, engine="gym", **same)) for _ in repeats]
        )
    if options.other:
        samples = [(classic_speeds(ROOT), classic_speeds(options.other)) for _ in repeats]
        for env in CLASSIC:
            report(env, [(ours[env], theirs[env]) for ours, theirs in samples])


if __name__ == "__main__":
    main()

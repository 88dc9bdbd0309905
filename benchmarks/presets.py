"""What `ars train TASK --algo ALGO` reaches, and how long the whole command takes from a cold cache.

    python -m benchmarks.presets --out DIR [--seeds 5] [--first-seed 1001] [TASK:ALGO ...]

A score is the last policy's mean over 100 episodes of the stock environment. DIR keeps the runs and their results,
so the same command goes on after an interruption.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ars

FIRST_SEED = 1001  # Presets are tuned on lower ones.
CASES = [
    "HalfCheetahBulletEnv-v0:ars",
    *(f"{name}BulletEnv-v0:pgpe" for name in ("HalfCheetah", "Hopper", "Walker2D", "Ant")),
    *("Swimmer-v5:ars", "Hopper-v5:pgpe", "HalfCheetah-v5:ars", "Walker2d-v5:ars", "Ant-v5:pgpe", "Humanoid-v5:ars"),
]


def measured(case: str, seed: int, out: Path) -> dict[str, float]:
    env, _, algo = case.rpartition(":")
    folder = out / f"{env}-{algo}-{seed}"
    if not (saved := folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # A resumed run's time would not be a cold start's.
        command = [sys.executable, "-m", "ars", "train", env, "--algo", algo, f"--seed={seed}", f"--logdir={folder}"]
        with tempfile.TemporaryDirectory() as cache:
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": cache}, capture_output=True, check=True)
            seconds = time.perf_counter() - started
        steps = ars.load_run(folder).history[-1]["timesteps"]
        saved.write_text(
            json.dumps({"seconds": seconds, "steps": steps, "score": ars.evaluate(folder, None, 100).mean})
        )
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="TASK:ALGO", default=CASES)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    print("| Task | `--algo` | Steps | Slowest run | First seed | Each seed's score |\n|---|---|---|---|---|---|")
    for case in options.cases:
        results = [measured(case, options.first_seed + number, options.out) for number in range(options.seeds)]
        scores, (env, _, algo) = sorted(result["score"] for result in results), case.rpartition(":")
        steps, seconds = results[0]["steps"] / 1e6, max(result["seconds"] for result in results)
        each = " ".join(f"{score:.0f}" for score in scores)
        print(
            f"| {env} | `{algo}` | {steps:.0f}M | {seconds:.0f} s | {options.first_seed} | {each} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

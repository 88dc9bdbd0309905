"""Kill workers and trainers at random, and check that a run still ends on the undisturbed bytes.

python -m benchmarks.soak
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from ars.runs.checkpoint import read_checkpoint

ARS = [sys.executable, "-m", "ars"]
# The gym engine starts quickly, so that most of the time goes to the work that is being disturbed.
TASK = ["Pendulum-v1", "--engine", "gym", "--preset", "none", "--directions", "2", "--episode-length", "20"]
COMMON = ["--seed", "1", "--quiet", "--eval-episodes", "2"]
ALLOWED_GROWTH_MB = 5


def start(*words: object) -> psutil.Popen:
    return psutil.Popen([*ARS, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def row_count(folder: Path) -> int:
    metrics = folder / "metrics.jsonl"
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0


def wait_until(condition: Callable[[], bool], trainer: psutil.Popen) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if trainer.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"FAILED: the trainer stalled or ended by itself (exit code {trainer.poll()}).")
        time.sleep(0.01)


def wait_for_progress(folder: Path, trainer: psutil.Popen) -> None:
    metrics = folder / "metrics.jsonl"
    wait_until(metrics.exists, trainer)
    # Three changes, since a resume rewrites the file and a row may be under way already.
    for _ in range(3):
        size = metrics.stat().st_size
        wait_until(lambda: metrics.stat().st_size != size, trainer)  # noqa: B023  It is called at once.


def is_running(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_trainer(trainer: psutil.Popen) -> float:
    """Returns how long its last worker lived on."""
    workers = trainer.children()
    trainer.kill()
    trainer.wait()
    killed = time.monotonic()
    while any(map(is_running, workers)):
        if time.monotonic() - killed > 5:
            raise SystemExit("FAILED: a worker outlived its trainer by 5 s.")
        time.sleep(0.002)
    return time.monotonic() - killed


def soak_kills(root: Path, worker_kills: int, trainer_kills: int, rng: random.Random) -> bool:
    folder, longest_orphan = root / "disturbed", 0.0
    victims = ["worker"] * worker_kills + ["trainer"] * trainer_kills
    rng.shuffle(victims)
    trainer = start("train", *TASK, *COMMON, "--workers", 2, "--iterations", 10**9, "--logdir", folder)
    try:
        wait_for_progress(folder, trainer)
        for victim in victims:
            if victim == "worker":
                wait_for_progress(folder, trainer)
                time.sleep(rng.uniform(0, 0.3))
                wait_until(lambda: bool(trainer.children()), trainer)  # noqa: B023
                rng.choice(trainer.children()).kill()
            else:
                time.sleep(rng.uniform(0, 1.0))  # After another trainer kill, this lands in the start-up.
                longest_orphan = max(longest_orphan, kill_trainer(trainer))
                trainer = start("resume", folder, "--quiet", "--workers", rng.randint(1, 3))
    finally:
        if trainer.poll() is None:
            kill_trainer(trainer)

    saved = read_checkpoint(folder / "state.npz").clock.iteration
    total = max(saved, row_count(folder)) + 10
    start("resume", folder, "--iterations", total).wait()
    start("train", *TASK, *COMMON, "--workers", 1, "--iterations", total, "--logdir", root / "calm").wait()
    same = (folder / "policy.npy").read_bytes() == (root / "calm" / "policy.npy").read_bytes()
    numbers = [json.loads(line)["iteration"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    whole = numbers == list(range(1, total + 1))
    print(
        f"{worker_kills} worker kills and {trainer_kills} trainer kills over {total:,} iterations, {saved:,} of "
        f"them checkpointed between kills: same bytes {same}, whole metrics {whole}; the longest-lived orphan "
        f"took {longest_orphan:.3f} s."
    )
    return same and whole


def soak_memory(root: Path, iterations: int) -> bool:
    folder = root / "long"
    small = ["Pendulum-v1", "--preset", "none", "--directions", "2", "--episode-length", "20"]
    trainer = start("train", *small, *COMMON, "--workers", 1, "--iterations", 10**9, "--logdir", folder)
    try:
        samples = []
        for mark in (iterations // 10, iterations):
            while row_count(folder) < mark:
                wait_for_progress(folder, trainer)
                time.sleep(0.5)
            samples.append([process.memory_info().rss / 2**20 for process in (trainer, *trainer.children())])
    finally:
        trainer.terminate()
        trainer.wait()
    for name, early, late in zip(("trainer", "worker"), *samples, strict=True):
        print(f"{name}: {early:.1f} MB after {iterations // 10:,} iterations, {late:.1f} MB after {iterations:,}.")
    return all(late - early < ALLOWED_GROWTH_MB for early, late in zip(*samples, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-kills", type=int, default=200)
    parser.add_argument("--trainer-kills", type=int, default=50)
    parser.add_argument("--iterations", type=int, default=100_000, help="For the memory check.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        survived = soak_kills(
            Path(root), arguments.worker_kills, arguments.trainer_kills, random.Random(arguments.seed)
        )
        flat = soak_memory(Path(root), arguments.iterations)
    print("passed" if survived and flat else "FAILED")
    return 0 if survived and flat else 1


if __name__ == "__main__":
    sys.exit(main())

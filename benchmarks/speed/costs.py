"""The sections on what training costs apart from its steps."""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.speed.measuring import Effort, Row, Target, figure, on_cores
from benchmarks.speed.toys import SLEEP_SECONDS, Sleeping
from benchmarks.speed.training import Training, training

_TINY_RUN = ("--iterations", "1", "--directions", "1", "--episode-length", "10", "--eval-episodes", "1")

_BASE: dict[str, Any] = {"directions": 16, "hidden": (32, 32), "episode_length": 200}  # 1,217 parameters.
_TENFOLD: dict[str, dict[str, Any]] = {
    "directions": {"directions": 160},
    "parameters": {"hidden": (107, 107)},  # 12,092.
    "episode length": {"episode_length": 2000},
}
_LINEAR = Target("at most", 11)  # Ten, and a tenth for noise.


def start(effort: Effort) -> Iterator[Row]:
    commands = {"`ars --help`": ("whole command", Target("at most", 0.3), ["--help"])}
    for env in ("HalfCheetahBulletEnv-v0", "HalfCheetah-v5", "Pendulum-v1"):
        measure = "start, a tiny first iteration and exit; every core, warm cache"
        commands[env] = measure, Target("at most", 3), ["train", env, *_TINY_RUN]
    for name, (measure, target, words) in commands.items():
        _command_seconds(words)  # Fills the caches.
        yield Row(name, measure, effort.in_turns(partial(_command_seconds, words))[0], "s", target)


def _command_seconds(words: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        result = subprocess.run([sys.executable, "-m", "ars", *words], cwd=folder, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"ars {' '.join(words)} failed:\n{result.stderr}")
        return time.perf_counter() - started


def memory(effort: Effort) -> Iterator[Row]:
    for env in ("HumanoidBulletEnv-v0", "Humanoid-v5", "Pendulum-v1"):
        with training(env, directions=1, episode_length=10):
            pass  # A worker that has to compile takes more, but only once.
        with _training_and_worker(env) as (_, worker):
            peak = _peak_megabytes(worker)
        yield Row(env, "a worker's peak memory, warm cache", np.array([peak]), "MB", Target("under", 250))

    with on_cores(1), contextlib.ExitStack() as stack:
        sizes = [_BASE, *(_BASE | change for change in _TENFOLD.values())]
        runs = [stack.enter_context(_training_and_worker("Pendulum-v1", **size)) for size in sizes]
        steps = effort.sized(128_000)
        base_time, *times = effort.in_turns(*(partial(_iteration_seconds, run, steps) for run, _ in runs))
        base_memory, *memories = (_peak_megabytes(worker) + _trainer_megabytes(run) for run, worker in runs)
    for name, seconds, megabytes in zip(_TENFOLD, times, memories, strict=True):
        task, grown = "Pendulum-v1, MLP", f"at ten times the {name}"
        detail = f"{figure(1e3 * np.median(base_time))} to {figure(1e3 * np.median(seconds))} ms"
        yield Row(task, f"an iteration's time {grown}", seconds / base_time, "x", _LINEAR, detail)
        detail = f"{base_memory:.0f} to {megabytes:.0f} MB: the worker's peak, plus the trainer's allocations"
        yield Row(task, f"memory {grown}", np.array([megabytes / base_memory]), "x", _LINEAR, detail)


@contextlib.contextmanager
def _training_and_worker(env: str, **settings: Any) -> Iterator[tuple[Training, psutil.Process]]:
    others = set(psutil.Process().children())
    with training(env, engine="fast", **settings) as run:
        (worker,) = set(psutil.Process().children()) - others
        yield run, worker


def _peak_megabytes(process: psutil.Process) -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kilobytes) / 1024


def _trainer_megabytes(run: Training) -> float:
    tracemalloc.start()
    try:
        run.steps_per_second(1)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def _iteration_seconds(run: Training, steps: int) -> float:
    run.steps_per_second(steps)
    return run.seconds / run.iterations


def serial_share(effort: Effort) -> Iterator[Row]:
    workers = effort.sized(64)
    steps = 16 * workers  # Four iterations, of four one-step episodes a worker.
    speeds = []

    def trainer_seconds_per_job() -> float:
        speeds.append(run.steps_per_second(steps))
        return run.trainer_cpu_seconds / sum(len(jobs) for _, jobs in run.batches)

    with training(Sleeping, workers, directions=2 * workers, episode_length=1, normalize=False) as run:
        (cost,) = effort.in_turns(trainer_seconds_per_job)
    task, share = f"{workers} workers, episodes that sleep {SLEEP_SECONDS * 1e3:g} ms", cost / (cost + SLEEP_SECONDS)
    yield Row(task, "the trainer's CPU time for a job", cost * 1e6, "µs", detail=f"{4 * workers} jobs an iteration")
    yield Row(task, "the trainer's serial share", 100 * share, "%", detail="all of its CPU time is counted as serial")
    yield Row(task, "episodes in flight, on average", np.array(speeds) * SLEEP_SECONDS, "episodes")
    for cores in (16, 64):
        speed_up = 1 / (share + (1 - share) / cores)
        detail = "a prediction by Amdahl's law, for episodes of equal length"
        yield Row(task, f"predicted speed-up on {cores} cores", speed_up, "x", detail=detail)

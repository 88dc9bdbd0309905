"""The sections on what training costs apart from its steps."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import ars
from ars.compiler.native import Native
from ars.engines.twin.episodes import EpisodeLoop
from ars.engines.twin.plain import PlainTask
from ars.engines.twin.task import traced_task
from ars.envs.building import build_env
from ars.envs.naming import find_env
from benchmarks.speed.measuring import Effort, Row, on_cores
from benchmarks.speed.rollouts import BULLET, MUJOCO
from benchmarks.speed.toys import SLEEP_SECONDS, Sleeping
from benchmarks.speed.training import trained_policy, training


@contextlib.contextmanager
def _cold_cache() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_CACHE_HOME=folder):
        yield folder


def start(effort: Effort) -> Iterator[Row]:
    for env in effort.chosen([*BULLET, *MUJOCO]):
        (seconds,) = effort.in_turns(partial(_seconds_to_a_first_update, env))
        yield Row(env, "from `ars train` to the end of a tiny first iteration, cold cache", seconds, "s")


def _seconds_to_a_first_update(env: str) -> float:
    tiny = ["--preset", "none", "--directions", "1", "--episode-length", "10", "--iterations", "1000000"]
    with _cold_cache() as folder:
        command, started = [sys.executable, "-m", "ars", "train", env, *tiny, "--logdir", "run"], time.perf_counter()
        rows = Path(folder, "run", "metrics.jsonl")
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as trainer:
            while not (rows.exists() and rows.stat().st_size):
                if trainer.poll() is not None:
                    raise RuntimeError(f"{' '.join(command)} failed")
                time.sleep(0.02)
            seconds = time.perf_counter() - started
            trainer.terminate()
    return seconds


def compiling(effort: Effort) -> Iterator[Row]:
    for env in effort.chosen([*BULLET, *MUJOCO]):
        built, policy = build_env(find_env(env), {}), trained_policy(env)
        with on_cores(1):
            (seconds,) = effort.in_turns(partial(_seconds_to_compile, built.env, policy))
        yield Row(env, "tracing and compiling the whole episode, on one core", seconds, "s")


def _seconds_to_compile(env: object, policy: ars.Policy) -> float:
    with _cold_cache():
        started = time.perf_counter()
        Native(EpisodeLoop(traced_task(PlainTask(env)), policy.network, policy.actions).program)
        return time.perf_counter() - started


def memory(effort: Effort) -> Iterator[Row]:
    for env in effort.chosen([*BULLET, "Humanoid-v5"]):
        with _cold_cache(), training(env, engine="twin", episode_length=100) as run:
            (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.workers[0].pid}/status").read_text())
        yield Row(env, "a worker's peak memory, compiling included", np.array([int(kilobytes) / 1024]), "MB")


def serial_share(effort: Effort) -> Iterator[Row]:
    workers = 64

    def trainer_seconds_per_job() -> float:
        run.steps_per_second(effort.seconds)
        return run.trainer_seconds_per_episode

    with training(Sleeping, workers, directions=2 * workers, episode_length=1, normalize=False) as run:
        (cost,) = effort.in_turns(trainer_seconds_per_job)
    task = f"{workers} workers, episodes that sleep {SLEEP_SECONDS * 1e3:g} ms"
    yield Row(task, "the trainer's CPU time for a job", cost * 1e6, "µs", f"{4 * workers} jobs an iteration")

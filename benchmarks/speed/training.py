"""Our side: whole training through `ars.Trainer`, with a run folder, and with weights that stay as they are."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import psutil

import ars

DIRECTIONS = 64
_POLICIES = Path(__file__).parents[2] / "policies"
_WIDE = 100  # Inputs. With more, the usual noise would topple a trained robot at once.


class Training:
    """A live trainer, which plays only while it is being timed."""

    def __init__(self, trainer: ars.Trainer, workers: list[psutil.Process]) -> None:
        self.workers = workers
        self._rows: Iterator[Any] = iter(trainer.run(timesteps=10**15))

    def steps_per_second(self, seconds: float) -> float:
        """Over whole iterations that take at least so long."""
        first = last = next(self._rows)  # Its episodes were played ahead, so it is not counted.
        started, cpu_started = time.perf_counter(), time.process_time()
        while time.perf_counter() - started < seconds:
            last = next(self._rows)
        elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu_started
        steps, episodes = (last[name] - first[name] for name in ("timesteps", "episodes"))
        self.episode_length, self.trainer_seconds_per_episode = steps / episodes, cpu / episodes
        while any(worker.status() == psutil.STATUS_RUNNING for worker in self.workers):
            time.sleep(0.01)  # The next batch must not run into another side's turn.
        return steps / elapsed


@contextlib.contextmanager
def training(env: Any, workers: int = 1, policy: ars.Policy | None = None, **settings: Any) -> Iterator[Training]:
    """A trainer that has run an iteration, so that nothing is left to load."""
    fixed: dict[str, Any] = {"preset": "none", "seed": 0, "quiet": True, "step_size": 0, "eval_every": 0}
    fixed["directions"] = DIRECTIONS
    if policy:
        fixed |= {"policy": policy, "noise": noise_for(policy)}
    others = set(psutil.Process().children())
    with (
        tempfile.TemporaryDirectory() as logdir,
        ars.Trainer(env, workers=workers, logdir=logdir, **fixed | settings) as trainer,
    ):
        warmed = Training(trainer, list(set(psutil.Process().children()) - others))
        warmed.steps_per_second(0.05)
        yield warmed


def noise_for(policy: ars.Policy) -> float:
    return 0.03 if policy.network.inputs < _WIDE else 0.003


@cache
def trained_policy(env: str) -> ars.Policy:
    """A linear one: the shipped policy, or where that is a network, what the task's preset for ARS gives."""
    shipped = ars.load(_POLICIES / f"{env}.npy")
    linear = not (shipped.network.hidden or shipped.network.recurrent)
    return shipped if linear else ars.train(env, seed=0, hidden=(), quiet=True).policy


def zero_policy(env: str) -> ars.Policy:
    """With the trained one's observation statistics."""
    return replace(trained_policy(env), params=0 * trained_policy(env).params)

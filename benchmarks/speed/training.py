"""Our side: whole training through `ars.Trainer`, with a run folder, and with weights that stay as they are."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import ars
from ars.rollout.jobs import Jobs, Rollout

NOISE = 0.03
_DIRECTIONS = 16
_COMMON: dict[str, Any] = {"preset": "none", "seed": 0, "noise": NOISE, "quiet": True}


class Training:
    """A live trainer. `batches` holds what its workers played in the last sample."""

    def __init__(self, trainer: ars.Trainer) -> None:
        self._trainer = trainer
        self._last: dict[str, Any] = {"timesteps": 0, "seconds": 0.0, "iteration": 0, "episodes": 0}
        self.batches: list[tuple[Rollout, Jobs]] = []
        pool = trainer._session.workers.pool
        submit = pool.submit

        def noting(rollout: Rollout, jobs: Jobs, *options: Any, **keywords: Any) -> Any:
            self.batches.append((rollout, jobs))
            return submit(rollout, jobs, *options, **keywords)

        pool.submit = noting  # type: ignore[method-assign, assignment]

    def steps_per_second(self, steps: int) -> float:
        """Over whole iterations that take at least so many steps. The closing evaluation's steps count too."""
        self.batches.clear()
        before = self._last
        rows = self._trainer.run(timesteps=before["timesteps"] + steps)
        started = time.process_time()  # As in a row's seconds, setting the budget and the last save are left out.
        for row in rows:
            self._last, self.trainer_cpu_seconds = dict(row), time.process_time() - started
        closing = self._last["eval_length"] * sum(len(jobs) for rollout, jobs in self.batches if rollout.evaluation)
        self.seconds: float = self._last["seconds"] - before["seconds"]
        self.iterations: int = self._last["iteration"] - before["iteration"]
        return (self._last["timesteps"] - before["timesteps"] + closing) / self.seconds

    @property
    def episode_length(self) -> float:
        return self._last["timesteps"] / self._last["episodes"]


@contextlib.contextmanager
def training(env: Any, workers: int = 1, **settings: Any) -> Iterator[Training]:
    """A trainer that has run one iteration, so that nothing is left to load."""
    settings = _COMMON | {"step_size": 0, "eval_every": 0, "eval_episodes": workers} | settings
    with tempfile.TemporaryDirectory() as logdir, ars.Trainer(env, workers=workers, logdir=logdir, **settings) as live:
        warmed = Training(live)
        warmed.steps_per_second(1)
        yield warmed


def stock_training(env: str, steps: int, workers: int = 1) -> contextlib.AbstractContextManager[Training]:
    """On a fast engine, with the default directions, or fewer if one iteration would overshoot `steps`."""
    policy, length = starting_policy(env)
    directions = max(1, min(_DIRECTIONS, int(steps / (2 * length))))
    return training(env, workers, engine="fast", policy=policy, directions=directions)


@cache
def starting_policy(env: str) -> tuple[ars.Policy, float]:
    """The policy that every side perturbs, with its observation statistics, and its episodes' mean length."""
    settings: dict[str, Any] = {"iterations": 2, "directions": 1, "step_size": 0, "eval_episodes": 1}
    if env == "CartPole-v1":
        settings = {"iterations": 100, "target": 500}
    run = ars.train(env, workers=0, action_mapping="clip", **_COMMON, **settings)
    last: dict[str, Any] = dict(run.history[-1])
    return run.policy, last["train_length"]

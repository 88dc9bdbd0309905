"""Training in one call."""

from __future__ import annotations

import os
from typing import Any

from ars.common.errors import RunError, Terminated
from ars.common.messages import in_notebook, note
from ars.config.algorithm_choice import AlgorithmLike
from ars.config.signatures import showing_settings
from ars.envs.naming import EnvLike
from ars.training.run import Run
from ars.training.trainer import Trainer


@showing_settings()
def train(env: EnvLike | None = None, algo: AlgorithmLike | None = None, **settings: Any) -> Run:
    """Train until a budget is met. The keywords are the flags of `ars train`, with underscores.

    Without `logdir`, nothing is written. If the run is interrupted or fails, the exception's `run`
    attribute holds what was reached.
    """
    return _finish(Trainer(env, algo, **settings))


@showing_settings()
def resume(run: str | os.PathLike[str], env: EnvLike | None = None, **changes: Any) -> Run:
    """Continue a run folder exactly. A run made from a class or a callable needs `env` again."""
    return _finish(Trainer.resume(run, env, **changes))


def _finish(trainer: Trainer) -> Run:
    try:
        with trainer:
            for _ in trainer.run():
                pass
    except (KeyboardInterrupt, Terminated, RunError) as stop:
        run = vars(stop)["run"] = trainer.result()
        if run.logdir is None and in_notebook():
            note("The exception holds it. To keep it, run this next: import sys; run = sys.last_value.run")
        raise
    return trainer.result()

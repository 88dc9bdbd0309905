"""Train control policies with Augmented Random Search and evolution strategies on one workstation.

The names here are the public interface. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ars import tasks
from ars.common.errors import ArsError, InputError, RunError

if TYPE_CHECKING:
    from ars.algorithms.ars import ARS
    from ars.algorithms.base import Algorithm, Batch, State, Update
    from ars.algorithms.cma import CMA
    from ars.algorithms.es import ES
    from ars.algorithms.gradient.ddpg import DDPG
    from ars.algorithms.gradient.gpomdp import GPOMDP
    from ars.algorithms.gradient.svrpg import SVRPG
    from ars.algorithms.nes import NES
    from ars.algorithms.pgpe import PGPE
    from ars.api.evaluate import Evaluation, evaluate
    from ars.api.load import load
    from ars.api.maximize import maximize
    from ars.api.play import play
    from ars.api.scorer import Played, Scorer
    from ars.api.train import resume, train
    from ars.api.vector.base import VectorEnv
    from ars.api.vector.make import make_vec
    from ars.comparison.api import compare
    from ars.exporters.api import export
    from ars.policy.core import Policy
    from ars.runs.collection import load_runs
    from ars.sweeps.api import sweep
    from ars.sweeps.result import Sweep
    from ars.tasks.robot.environment import Robot
    from ars.tasks.simulator import Simulator
    from ars.tasks.walking.environment import Walking
    from ars.training.run import Run, load_run
    from ars.training.trainer import Trainer
    from ars.viewing.plotting import plot

__version__ = "0.1.0"

tasks.register_with_gymnasium()

# Imported on first use, so that `ars --help` and each worker load only what they need.
_HOMES = {
    "ARS": "algorithms.ars",
    "Algorithm": "algorithms.base",
    "Batch": "algorithms.base",
    "State": "algorithms.base",
    "Update": "algorithms.base",
    "CMA": "algorithms.cma",
    "DDPG": "algorithms.gradient.ddpg",
    "ES": "algorithms.es",
    "GPOMDP": "algorithms.gradient.gpomdp",
    "NES": "algorithms.nes",
    "PGPE": "algorithms.pgpe",
    "SVRPG": "algorithms.gradient.svrpg",
    "Evaluation": "api.evaluate",
    "Played": "api.scorer",
    "Scorer": "api.scorer",
    "VectorEnv": "api.vector.base",
    "make_vec": "api.vector.make",
    "Policy": "policy.core",
    "Robot": "tasks.robot.environment",
    "Run": "training.run",
    "Simulator": "tasks.simulator",
    "Trainer": "training.trainer",
    "Walking": "tasks.walking.environment",
    "compare": "comparison.api",
    "evaluate": "api.evaluate",
    "load": "api.load",
    "load_run": "training.run",
    "load_runs": "runs.collection",
    "maximize": "api.maximize",
    "export": "exporters.api",
    "play": "api.play",
    "plot": "viewing.plotting",
    "sweep": "sweeps.api",
    "Sweep": "sweeps.result",
    "resume": "api.train",
    "train": "api.train",
}

__all__ = [
    "ARS",
    "CMA",
    "DDPG",
    "ES",
    "GPOMDP",
    "NES",
    "PGPE",
    "SVRPG",
    "Algorithm",
    "ArsError",
    "Batch",
    "Evaluation",
    "InputError",
    "Played",
    "Policy",
    "Robot",
    "Run",
    "RunError",
    "Scorer",
    "Simulator",
    "State",
    "Sweep",
    "Trainer",
    "Update",
    "VectorEnv",
    "Walking",
    "compare",
    "evaluate",
    "export",
    "load",
    "load_run",
    "load_runs",
    "make_vec",
    "maximize",
    "play",
    "plot",
    "resume",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ars' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ars.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

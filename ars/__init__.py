"""Train control policies with Augmented Random Search and evolution strategies on one workstation.

The names here are the public interface. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ars import tasks
from ars.errors import ArsError, InputError, RunError

if TYPE_CHECKING:
    from ars.algorithms.ars import ARS
    from ars.algorithms.cma import CMA
    from ars.algorithms.ddpg import DDPG
    from ars.algorithms.es import ES
    from ars.algorithms.gpomdp import GPOMDP
    from ars.algorithms.nes import NES
    from ars.algorithms.pgpe import PGPE
    from ars.algorithms.svrpg import SVRPG
    from ars.exporting.api import export
    from ars.policy.core import Policy
    from ars.sweeping.api import sweep
    from ars.sweeping.result import Sweep
    from ars.tasks.simulator import Simulator
    from ars.training.api import resume, train
    from ars.training.evaluation import Evaluation, evaluate
    from ars.training.functions import maximize
    from ars.training.loading import load
    from ars.training.playing import play
    from ars.training.plotting import plot
    from ars.training.run import Run, load_run
    from ars.training.trainer import Trainer

__version__ = "0.1.0"

tasks.register_with_gymnasium()

# Imported on first use, so that `ars --help` and each worker load only what they need.
_HOMES = {
    "ARS": "algorithms.ars",
    "CMA": "algorithms.cma",
    "DDPG": "algorithms.ddpg",
    "ES": "algorithms.es",
    "GPOMDP": "algorithms.gpomdp",
    "NES": "algorithms.nes",
    "PGPE": "algorithms.pgpe",
    "SVRPG": "algorithms.svrpg",
    "Evaluation": "training.evaluation",
    "Policy": "policy.core",
    "Run": "training.run",
    "Simulator": "tasks.simulator",
    "Trainer": "training.trainer",
    "evaluate": "training.evaluation",
    "load": "training.loading",
    "load_run": "training.run",
    "maximize": "training.functions",
    "export": "exporting.api",
    "play": "training.playing",
    "plot": "training.plotting",
    "sweep": "sweeping.api",
    "Sweep": "sweeping.result",
    "resume": "training.api",
    "train": "training.api",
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
    "ArsError",
    "Evaluation",
    "InputError",
    "Policy",
    "Run",
    "RunError",
    "Simulator",
    "Sweep",
    "Trainer",
    "evaluate",
    "export",
    "load",
    "load_run",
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

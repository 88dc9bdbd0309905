"""Module paths of earlier releases. A user's pickle names the module that defined each class when it was written."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# For each former module, where its public names are now.
_MOVED = {
    "algorithms.ddpg": {"DDPG": "algorithms.gradient.ddpg"},
    "algorithms.gpomdp": {"GPOMDP": "algorithms.gradient.gpomdp"},
    "algorithms.svrpg": {"SVRPG": "algorithms.gradient.svrpg"},
    "exporting": {},
    "exporting.api": {"export": "exporters.api"},
    "sweeping": {},
    "sweeping.api": {"sweep": "sweeps.api"},
    "sweeping.result": {"Sweep": "sweeps.result"},
    "training.api": {"train": "api.train", "resume": "api.train"},
    "training.evaluation": {"Evaluation": "api.evaluate", "evaluate": "api.evaluate"},
    "training.functions": {"Maximum": "api.maximize", "maximize": "api.maximize"},
    "training.loading": {"load": "api.load"},
    "training.playing": {"Playback": "api.play", "play": "api.play"},
    "training.plotting": {"plot": "viewing.plotting"},
}


def register() -> None:
    """Make each former module importable. None of them loads anything until it is asked for a name."""
    for path in _MOVED:
        module = sys.modules[f"ars.{path}"] = ModuleType(f"ars.{path}")
        vars(module)["__getattr__"] = partial(_find, path)


def _find(path: str, name: str) -> Any:
    if name not in _MOVED[path]:
        raise AttributeError(f"module 'ars.{path}' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ars.{_MOVED[path][name]}"), name)

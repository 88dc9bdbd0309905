"""Train control policies with Augmented Random Search and evolution strategies on one workstation.

The names here are the public interface. Every submodule is internal.
"""

import ast
import importlib
from pathlib import Path
from typing import Any

from ars import tasks

__version__ = "0.1.0"

tasks.register_with_gymnasium()

# The stub lists the public names. Each is imported on first use, so `ars --help` and workers load only what they need.
_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ars' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

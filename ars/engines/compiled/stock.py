"""Telling a stock Gymnasium environment from one that only resembles it. Needs no numba."""

import sys
from collections.abc import Collection
from typing import Any

from ars.engines.base import Unsupported


def stock_entry_point(env: Any, modelled: Collection[str]) -> str:
    """The modelled entry point whose class is exactly that of `env`."""
    for entry_point in modelled:
        module, _, name = entry_point.partition(":")
        if type(env) is getattr(sys.modules.get(module), name, None):
            return entry_point
    raise Unsupported(f"it does not model {type(env).__module__}.{type(env).__qualname__}")


def refuse_other_kwargs(env: Any, known: Collection[str]) -> None:
    """A later Gymnasium may add an argument whose effect the short start-up check never meets."""
    for name in env.spec.kwargs if env.spec else ():
        if name not in known and name != "render_mode":
            raise Unsupported(f"it does not model the argument {name}")

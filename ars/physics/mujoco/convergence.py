"""Solver settings that stop MuJoCo well short of its answer, as files that are tuned for MJX have.

What MuJoCo then gives depends on the path of its line search, which changes between releases and turns on round-off.
So the twin does not follow it there.
"""

from __future__ import annotations

from typing import Any

_LEAST_ITERATIONS, _LOOSEST_TOLERANCE = 20, 1e-6


def stops_early(options: Any) -> bool:
    return bool(options.iterations < _LEAST_ITERATIONS or options.tolerance > _LOOSEST_TOLERANCE)


def lift_solver(options: Any) -> str | None:
    """Give a solver that stops early MuJoCo's default limits, and say so."""
    if not stops_early(options):
        return None
    note = f"it runs until it converges, where the file stops it at iteration {options.iterations}"
    options.iterations, options.ls_iterations, options.tolerance = 100, 50, 1e-8
    return note

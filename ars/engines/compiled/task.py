"""What the episode loop needs to know of a task."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ars.arrays import Array, Floats, Ints

# The slots of a step's outcome. They start at zero, so a task writes only those that it has.
# What ALIVE and PROGRESS leave of the REWARD is its cost term. ENDED is nonzero on termination.
REWARD, ALIVE, PROGRESS, ENDED = range(4)
OUTCOME_SIZE = 4

World = Any  # A record of a task's constants and state. Compiled code reads its fields as attributes.


@dataclass(frozen=True)
class Task:
    """`reset` and `step` are plain functions that numba can compile. After the world, they take pointers."""

    world: Array  # Of one record. A function must always be given the same fields.
    starts: Callable[[Ints], Floats]  # For each seed, a row of the random numbers that its reset draws.
    reset: Callable[..., None]  # (world, start, observation)
    step: Callable[..., None]  # (world, action, observation, outcome). A Discrete action comes as a float.
    step_seconds: float = 1e-6  # Roughly. It sets how many steps run between looks at Ctrl-C.


def float_world(**fields: float) -> Array:
    """A world whose fields are all float64."""
    return np.array([tuple(fields.values())], [(name, np.float64) for name in fields])

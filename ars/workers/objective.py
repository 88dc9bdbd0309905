"""The handler that lives in each worker of `ars.maximize`: jobs in, a function's values out."""

from __future__ import annotations

import numbers
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from ars.arrays import Floats
from ars.errors import InputError
from ars.rollout.jobs import Jobs, Rollout


class Objective:
    report = None

    def __init__(self, function: Callable[[Floats], Any], shape: tuple[int, ...]) -> None:
        self._function = function
        self._shape = shape

    def __call__(self, rollout: Rollout, jobs: Jobs) -> Floats:
        values = np.empty(len(jobs))
        for index, seed in enumerate(jobs.seeds.tolist()):
            # A noisy function draws from the global generators, and must not depend on which worker has it.
            random.seed(seed)
            np.random.seed(seed)
            point = jobs[index : index + 1].params(rollout).reshape(self._shape)
            values[index] = _one_number(self._function(point))
        return values

    def close(self) -> None:
        pass


def _one_number(value: Any) -> float:
    if isinstance(value, numbers.Real):
        return float(value)
    try:
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return float(array.item())
    except ValueError:
        pass
    raise InputError(f"the function returned {value!r:.80}. Make it return one real number.")

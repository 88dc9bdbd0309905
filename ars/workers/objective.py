"""The handler that lives in each worker of `ars.maximize`: candidates in, a function's values out."""

from __future__ import annotations

import numbers
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.rollout.jobs import Jobs


class Objective:
    """Its context is the jobs' centre and noise. `shown` turns rows of parameters into the function's points."""

    report = None

    def __init__(self, function: Callable[[Floats], Any], shown: Callable[[Floats], Floats]) -> None:
        self._function = function
        self._shown = shown

    def __call__(self, context: tuple[Floats, Any], jobs: Any) -> Floats:
        points = (self._points(context, jobs[index : index + 1]) for index in range(len(jobs)))
        return np.array([_one_number(self._function(point[0, ...])) for point in points])

    def close(self) -> None:
        pass

    def _points(self, context: tuple[Floats, Any], jobs: Jobs) -> Floats:
        # A noisy function draws from the global generators, and must not depend on which worker has it.
        random.seed(seed := int(jobs.seeds[0]))
        np.random.seed(seed)
        return self._shown(jobs.around(*context))


class VectorizedObjective(Objective):
    """Each of its jobs is a block of candidates, which the function gets in one call."""

    def __call__(self, context: tuple[Floats, Any], jobs: Sequence[Jobs]) -> Floats:
        return np.concatenate([_numbers(self._function(self._points(context, block)), len(block)) for block in jobs])


def _one_number(value: Any) -> float:
    if isinstance(value, numbers.Real):
        return float(value)
    try:
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return float(array.item())
    except ValueError:
        pass
    raise InputError(f"the function returned {value!r:.80}. Make it return one real number.")


def _numbers(values: Any, count: int) -> Floats:
    try:
        if (array := np.asarray(values)).dtype.kind in "biuf" and array.shape in ((count,), (count, 1)):
            return array.astype(float).ravel()
    except ValueError:
        pass
    raise InputError(
        f"with vectorized=True, the function was given an array of {count:,} candidates, and returned "
        f"{values!r:.80}. Make it return a vector with one real number for each."
    )

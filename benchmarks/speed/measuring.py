"""Taking turns, and turning the samples into rows of the table."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ars.arrays import Floats

HEADER = "| Task | Measure | Result | Target | Met | Detail |\n|---|---|---|---|---|---|"
_RELATIONS = {"at least": operator.ge, "at most": operator.le, "above": operator.gt, "under": operator.lt}


class Target(NamedTuple):
    relation: str
    bound: float


@dataclass(frozen=True)
class Row:
    task: str
    measure: str
    samples: Floats
    unit: str
    target: Target | None = None
    detail: str = ""

    def __str__(self) -> str:
        median = float(np.median(self.samples))
        result, goal, met = f"{figure(median)} {self.unit}", "none", ""
        if len(self.samples) > 1:
            result += f" ({figure(self.samples.min())} to {figure(self.samples.max())})"
        if self.target:
            goal = f"{self.target.relation} {self.target.bound:g} {self.unit}"
            met = "yes" if _RELATIONS[self.target.relation](median, self.target.bound) else "**no**"
        return f"| {self.task} | {self.measure} | {result} | {goal} | {met} | {self.detail} |"


@dataclass(frozen=True)
class Effort:
    repeats: int
    scale: float  # Of each sample's size.

    def sized(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def in_turns(self, *sides: Callable[[], float]) -> list[Floats]:
        """Each side's samples. Taking turns spreads a drift in the machine's speed over all of them."""
        return list(np.array([[side() for side in sides] for _ in range(self.repeats)]).T)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def rates(**sides: Floats) -> str:
    medians = (f"{name.replace('_', ' ')} {np.median(samples):,.0f}" for name, samples in sides.items())
    return "steps/s: " + ", ".join(medians)


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keep this process, and those that it starts meanwhile, to so many cores."""
    usable = os.sched_getaffinity(0)
    if len(usable) < count:
        raise SystemExit(f"This section needs {count} cores, and {len(usable)} can be used. Name the other sections.")
    os.sched_setaffinity(0, sorted(usable)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable)

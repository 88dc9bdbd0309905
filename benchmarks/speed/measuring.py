"""Taking turns, and turning the samples into rows of the table."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ars.common.arrays import Floats

HEADER = "| Task | Measure | Result | Detail |\n|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    task: str
    measure: str
    samples: Floats
    unit: str
    detail: str = ""

    def __str__(self) -> str:
        result = f"{figure(float(np.median(self.samples)))} {self.unit}"
        if len(self.samples) > 1:
            result += f" ({figure(self.samples.min())} to {figure(self.samples.max())})"
        return f"| {self.task} | {self.measure} | {result} | {self.detail} |"


@dataclass(frozen=True)
class Effort:
    repeats: int
    seconds: float  # About as long as each sample takes.
    only: tuple[str, ...] = ()

    def chosen(self, tasks: Iterable[str]) -> list[str]:
        return [task for task in tasks if task in self.only or not self.only]

    def in_turns(self, *sides: Callable[[], float]) -> list[Floats]:
        """Each side's samples. Taking turns spreads a drift in the machine's speed over all of them."""
        return list(np.array([[side() for side in sides] for _ in range(self.repeats)]).T)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def rates(**sides: Floats) -> str:
    medians = (f"{name} {np.median(samples):,.0f}" for name, samples in sides.items())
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

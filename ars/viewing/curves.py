"""Learning curves as numbers: one run's, or the median and quartiles of several."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ars.common.arrays import Floats
from ars.common.files import to_csv

_MOST_POINTS = 2000


@dataclass(frozen=True)
class Curve:
    label: str
    env: str
    runs: list[Floats]  # Each has a row of (x, value) for each point.
    x: Floats
    low: Floats
    median: Floats
    high: Floats


def overlap(runs: list[Floats]) -> tuple[float, float]:
    return max(run[0, 0] for run in runs), min(run[-1, 0] for run in runs)


def summarized(label: str, runs: list[Floats], env: str) -> Curve:
    """Only where every run has a value, since a median of those that are left would jump as each one ends."""
    if len(runs) == 1:
        x, values = runs[0].T
        return Curve(label, env, runs, x, values, values, values)
    start, end = overlap(runs)
    x = np.unique(np.concatenate([run[:, 0] for run in runs]))
    x = x[(start <= x) & (x <= end)]
    if len(x) > _MOST_POINTS:
        x = x[np.linspace(0, len(x) - 1, _MOST_POINTS).round().astype(int)]
    low, median, high = np.percentile([np.interp(x, run[:, 0], run[:, 1]) for run in runs], [25, 50, 75], axis=0)
    return Curve(label, env, runs, x, low, median, high)


def as_csv(curves: dict[str, list[Curve]], x_name: str) -> bytes:
    """`curves` are by metric. Each metric has its own columns, which are empty in the others' rows."""
    quartiles = {name: [f"{name}_" * (len(curves) > 1) + end for end in ("q25", "q75")] for name in curves}
    rows: list[list[object]] = [
        ["label", "runs", x_name, *(one for name in curves for one in (name, *quartiles[name]))]
    ]
    for index, panel in enumerate(curves.values()):
        before, after = [""] * 3 * index, [""] * 3 * (len(curves) - index - 1)
        for curve in panel:
            for x, *values in np.column_stack([curve.x, curve.median, curve.low, curve.high]).tolist():
                rows.append([curve.label, len(curve.runs), int(x) if x.is_integer() else x, *before, *values, *after])
    return to_csv(rows).encode(errors="backslashreplace")

"""From runs to learning curves."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.destinations import destination
from ars.common.errors import InputError, did_you_mean, import_extra
from ars.common.files import atomic_write
from ars.common.messages import note, warn
from ars.common.options import Option, Setting
from ars.runs.collection import LoggedRun, gathered
from ars.runs.grouping import RunGroup, grouped
from ars.runs.inputs import files_behind
from ars.viewing.curves import Curve, as_csv, overlap, summarized

_COLUMNS = {
    "steps": "timesteps",
    "episodes": "episodes",
    "time": "seconds",
    "seconds": "seconds",
    "iterations": "iteration",
}
_PICTURES = (".png", ".svg", ".pdf", ".jpg")

X = Setting("x", "steps", "str", False, Option("The horizontal axis.", choices=tuple(_COLUMNS)))
METRIC = Setting(
    "metric",
    None,
    "tuple[str, ...]",
    True,
    Option("Any column of metrics.jsonl (default: eval_return). Repeat it for a panel of each.", metavar="NAME"),
)


def plot(
    runs: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    x: str = X.default,
    metric: str | Iterable[str] | None = None,
    csv: str | os.PathLike[str] | None = None,
) -> Any:
    """Draw learning curves, and return the matplotlib figure, or None if only `csv` is asked for.

    `runs` is a run, a run folder, a folder of run folders, a sweep, or a list of these. Runs that differ only in seed
    become a median with a band between the quartiles. `x` is steps, episodes, seconds (or time) or iterations.
    `metric` is a column of metrics.jsonl, or a list of columns, each of which gets its own panel.
    """
    x, asked = X.checked(x), METRIC.checked(metric)
    logged = gathered(runs)
    picture = None if out is None else destination(out, "--out", _PICTURES, files_behind(*logged))
    table = None if csv is None else destination(csv, "--csv", (".csv", ".txt"), files_behind(*logged))
    metrics = [_chosen_metric(logged, name) for name in asked or [None]]
    groups = grouped(logged, also_by=("workers", "engine_used") if _COLUMNS[x] == "seconds" else ())
    curves = {name: _curves(groups, _COLUMNS[x], name) for name in metrics}
    figure = None
    if picture is not None or table is None:
        import_extra("matplotlib", "viz", "drawing a plot")
        from ars.viewing.figure import draw

        # Returns on different environments have different scales, so each environment gets its own panels.
        envs = dict.fromkeys(group.env for group in groups)
        by_env = {env: {name: [c for c in curves[name] if c.env == env] for name in curves} for env in envs}
        figure = draw(by_env, _COLUMNS[x] if _COLUMNS[x] == "seconds" else x)
        if picture is not None:
            with atomic_write(picture) as file:
                file.write(figure.encoded(picture.suffix[1:].lower()))
    if table is not None:
        with atomic_write(table) as file:
            file.write(as_csv(curves, _COLUMNS[x]))
    return figure


def _chosen_metric(runs: list[LoggedRun], metric: str | None) -> str:
    logged = {name for run in runs for row in run.history for name, value in row.items() if _is_number(value)}
    if not logged:
        raise InputError(f"{runs[0].title} has not finished an iteration yet. Try again when it has.")
    if metric is None and "eval_return" not in logged:
        note("There is no evaluation yet, so this is train_return.")
        metric = "train_return"
    metric = metric or "eval_return"
    if metric not in logged:
        raise InputError(
            f"no run has logged {metric!r}.{did_you_mean(metric, logged)} There are: {', '.join(sorted(logged))}."
        )
    return metric


def _curves(groups: list[RunGroup], column: str, metric: str) -> list[Curve]:
    curves = []
    for group in groups:
        members = [(run.title, points) for run in group.runs if len(points := _points(run, column, metric))]
        if not (series := [points for _, points in members]):
            continue
        start, end = overlap(series)
        if start <= end:
            curves.append(summarized(group.label, series, group.env))
        else:
            note(f"The runs of {group.label} have no stretch in common, so each is drawn alone.")
            curves += [summarized(title, [points], group.env) for title, points in members]
    return curves


def _points(run: LoggedRun, column: str, metric: str) -> Floats:
    pairs = ((row.get(column), row.get(metric)) for row in run.history)
    if not (points := [pair for pair in pairs if all(map(_is_number, pair))]):
        warn(f"{run.title} has no {metric} so far, and is left out.")
    return np.array(points, float)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)

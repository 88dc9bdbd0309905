"""From runs to learning curves: which runs belong together, and what to call them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ars.arrays import Floats
from ars.config.plan import known_settings
from ars.config.settings import BUDGET, EVALUATION, RUN, WORKERS, Settings
from ars.destinations import destination
from ars.errors import InputError, did_you_mean, import_extra
from ars.files import atomic_write, user_path
from ars.messages import note, warn
from ars.options import Option, Setting, settings_of
from ars.runs.folder import CONFIG, METRICS, existing_run, holds_run
from ars.runs.manifest import read_manifest
from ars.runs.metrics import Row, read_rows
from ars.viewing.curves import Curve, as_csv, overlap, summarized

_COLUMNS = {"steps": "timesteps", "episodes": "episodes", "time": "seconds", "iterations": "iteration"}
_PICTURES = (".png", ".svg", ".pdf", ".jpg")

X = Setting("x", "steps", "str", False, Option("The horizontal axis.", choices=tuple(_COLUMNS)))
METRIC = Setting(
    "metric",
    None,
    "tuple[str, ...]",
    True,
    Option("Any column of metrics.jsonl (default: eval_return). Repeat it for a panel of each.", metavar="NAME"),
)


class _Logged(NamedTuple):
    name: str
    config: dict[str, Any]
    history: list[Row]


def plot(
    runs: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    x: str = X.default,
    metric: str | Iterable[str] | None = None,
    csv: str | os.PathLike[str] | None = None,
) -> Any:
    """Draw learning curves, and return the matplotlib figure, or None if only `csv` is asked for.

    `runs` is a run, a run folder, a folder of run folders, or a list of these. Runs that differ only in seed
    become a median with a band between the quartiles. `x` is steps, episodes, time or iterations. Each of several
    metrics gets a panel.
    """
    x, asked = X.checked(x), METRIC.checked(metric)
    picture = None if out is None else destination(out, "--out", _PICTURES)
    table = None if csv is None else destination(csv, "--csv", (".csv", ".txt"))
    logged = _gathered(runs)
    metrics = [_chosen_metric(logged, name) for name in asked or [None]]
    curves = {name: _curves(logged, _COLUMNS[x], name) for name in metrics}
    figure = None
    if picture is not None or table is None:
        import_extra("matplotlib", "viz", "drawing a plot")
        from ars.viewing.figure import draw

        envs = {run.config.get("env") or "" for run in logged}
        figure = draw(curves, envs.pop() if len(envs) == 1 else "", "seconds" if x == "time" else x)
        if picture is not None:
            with atomic_write(picture) as file:
                file.write(figure.encoded(picture.suffix[1:].lower()))
    if table is not None:
        with atomic_write(table) as file:
            file.write(as_csv(curves, _COLUMNS[x]))
    return figure


def _gathered(runs: Any) -> list[_Logged]:
    found: dict[object, _Logged] = {}
    for run in runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]:
        if isinstance(run, str | os.PathLike):
            for folder in _run_folders(user_path(run, "a run folder")):
                config = read_manifest(folder / CONFIG).as_json()
                found[folder.resolve()] = _Logged(str(folder), config, read_rows(folder / METRICS))
        elif hasattr(run, "config") and hasattr(run, "history"):
            found[id(run)] = _Logged(str(run.logdir or f"run {len(found) + 1}"), run.config, run.history)
        else:
            raise InputError(f"a run to plot is an ars.Run or a run folder, not {run!r:.80}.")
    if not found:
        raise InputError("there are no runs to plot. Give at least one.")
    return list(found.values())


def _run_folders(path: Path) -> list[Path]:
    inside = [] if holds_run(path) else sorted(filter(holds_run, (file.parent for file in path.rglob(METRICS))))
    return inside or [existing_run(path)]


def _chosen_metric(runs: list[_Logged], metric: str | None) -> str:
    logged = {name for run in runs for row in run.history for name, value in row.items() if _is_number(value)}
    if not logged:
        raise InputError(f"{runs[0].name} has not finished an iteration yet. Try again when it has.")
    if metric is None and "eval_return" not in logged:
        note("There is no evaluation yet, so this is train_return.")
        metric = "train_return"
    metric = metric or "eval_return"
    if metric not in logged:
        raise InputError(
            f"no run has logged {metric!r}.{did_you_mean(metric, logged)} There are: {', '.join(sorted(logged))}."
        )
    return metric


def _curves(runs: list[_Logged], column: str, metric: str) -> list[Curve]:
    groups: dict[str, list[tuple[_Logged, Floats]]] = {}
    for run in runs:
        pairs = [(row.get(column), row.get(metric)) for row in run.history]
        if points := [pair for pair in pairs if all(map(_is_number, pair))]:
            key = json.dumps(_curve_settings(run.config, timed=column == "seconds"), sort_keys=True, default=str)
            groups.setdefault(key, []).append((run, np.array(points, float)))
        else:
            warn(f"{run.name} has no {metric} so far, and is left out.")
    settings = [json.loads(key) for key in groups]
    curves = []
    for own, members in zip(settings, groups.values(), strict=True):
        label, series = _label(own, settings), [points for _, points in members]
        start, end = overlap(series)
        if start <= end:
            curves.append(summarized(label, series))
        else:
            note(f"The runs of {label} have no stretch in common, so each is drawn alone.")
            curves += [summarized(run.name, [points]) for run, points in members]
    return curves


def _curve_settings(config: dict[str, Any], timed: bool) -> dict[str, Any]:
    """The settings that shape a curve, as opposed to its seed, its length or its sampling."""
    shared = settings_of(Settings)
    incidental = {name for name in shared if shared[name].option.group in (RUN, BUDGET, EVALUATION, WORKERS)}
    incidental |= {"engine", "log_info"}
    incidental -= {"algo", "policy", "eval_env_kwargs", "on_failure"}
    names = [name for name in known_settings(config.get("algo", Settings.algo)) if name not in incidental]
    if timed:
        names += ["workers", "engine_used"]
    essentials = {name: config.get(name) for name in names}
    for change in config.get("changes", ()):
        for name in change["previous"].keys() & set(names):
            essentials[f"{name} before iteration {change['from_iteration']}"] = change["previous"][name]
    return essentials


def _label(own: dict[str, Any], every: list[dict[str, Any]]) -> str:
    """The algorithm, and what sets this group apart from others with the same one on the same environment."""
    peers = [other for other in every if (other["algo"], other["env"]) == (own["algo"], own["env"])]
    words = [str(own["env"] or "custom task")] * any(other["env"] != own["env"] for other in every)
    differences = [f"{name}={value}" for name, value in own.items() if any(peer.get(name) != value for peer in peers)]
    return ", ".join([*words, str(own["algo"]), *differences])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)

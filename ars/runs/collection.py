"""Finding many runs, and reading what they and their sweeps have recorded. No policy is opened."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.common.errors import InputError
from ars.common.files import to_json, user_path
from ars.common.messages import warn
from ars.common.options import settings_of
from ars.config.grid import ENV_ARGUMENT, shown
from ars.config.settings import Settings
from ars.engines.selection import TWIN
from ars.envs.user_files import Checksums, differences
from ars.runs.folder import CONFIG, METRICS, existing_run, holds_run
from ars.runs.ledger import FINISHED, Cells, Entries, read_ledger
from ars.runs.manifest import read_manifest, values_in
from ars.runs.metrics import Row, read_rows

EVAL_ARGUMENT = "eval_env."
_ARGUMENTS = {"env_kwargs": ENV_ARGUMENT, "eval_env_kwargs": EVAL_ARGUMENT}
_OF_THE_TASK = {"env", "wrapper", "episode_length", "eval_env_kwargs", "checksums"}


@dataclass(frozen=True)
class LoggedRun:
    title: str  # For messages.
    origin: Any  # Its folder, or the `Run` in memory.
    config: dict[str, Any]
    history: list[Row]
    # The rest is known only to its sweep.
    axes: tuple[str, ...] = ()
    objects: dict[str, Any] = field(default_factory=dict)  # The names of settings that config.json cannot hold.
    score: float | None = None  # The last policy's, on fresh episodes of the stock environment.
    threshold: float | None = None  # The environment's own.
    target: float | None = None
    is_trial: bool = False
    position: int = 0

    @property
    def checksums(self) -> Checksums:
        return self.config.get("checksums", {})

    @property
    def rows_on_task(self) -> list[Row]:
        """Those since the task that it is evaluated on last changed."""
        fixed, first = self.config.get("eval_env_kwargs") or {}, 0
        for change in self.config.get("changes", ()):
            old, new = (change[side].get("env_kwargs") or {} for side in ("previous", "settings"))
            if change["previous"].keys() & _OF_THE_TASK or to_json(old | fixed) != to_json(new | fixed):
                first = change.get("last_from_iteration", change["from_iteration"])
        return [row for row in self.history if row["iteration"] >= first]

    def settings(self) -> dict[str, Any]:
        """Every setting, with the environment's arguments as `env.KEY`. Those newer than the run have defaults."""
        known = settings_of(Settings)
        if kind := ALGORITHMS.get(self.config.get("algo", Settings.algo)):
            known = known | settings_of(kind)
        values = {name: setting.default for name, setting in known.items()} | values_in(self.config) | self.objects
        for name, prefix in _ARGUMENTS.items():
            values |= {prefix + key: value for key, value in (values.pop(name) or {}).items()}
        return values


def load_runs(runs: Any, *, history: bool = False) -> list[Row]:
    """A flat dict for every run under a folder, or several, as `pandas.DataFrame` takes them.

    Each has the run's `logdir`, its settings, the names of those that it `tuned`, its last metrics and, if a sweep has
    measured one, its `score`.
    With `history`, there is a dict for each iteration of each run instead.
    """
    rows = []
    for run in gathered(runs):
        folder = run.origin if isinstance(run.origin, Path) else run.origin.logdir
        own = {
            name: shown(value) if isinstance(value, dict | list | tuple) else value
            for name, value in run.settings().items()
        }
        own |= {"logdir": folder and str(folder), "engine_used": run.config.get("engine_used"), "score": run.score}
        own["tuned"] = ",".join(sorted(run.config.get("tuned", ())))
        # Metrics share these names: the steps taken, and the step size or noise as it has decayed.
        latest = {name: value for row in run.history for name, value in row.items()}
        own["timesteps_budget"] = own.pop("timesteps")
        own |= {"timesteps": 0, "iteration": 0}
        for metrics in run.history if history else [latest]:
            clashing = (metrics.keys() & own.keys()) - {"timesteps", "iteration"}
            rows.append(own | {f"current_{name}" if name in clashing else name: metrics[name] for name in metrics})
    return rows


def gathered(runs: Any) -> list[LoggedRun]:
    """From runs, sweeps, folders of either, rows of `load_runs`, or a list of these. Each run comes once."""
    ledger_in = cache(_usable_ledger)
    found: dict[object, LoggedRun] = {}
    for item in runs if isinstance(runs, Iterable) and not isinstance(runs, str | Mapping) else [runs]:
        if isinstance(item, Mapping) and item.get("logdir"):
            item = item["logdir"]
        if isinstance(item, str | os.PathLike):
            read = [_read(folder, ledger_in) for folder in _run_folders(user_path(item, "a run folder"))]
            found |= {run.origin.resolve(): run for run in sorted(read, key=lambda run: run.position)}
        else:
            for run in _in_memory(item):
                found[id(run.origin)] = replace(run, title=str(run.origin.logdir or f"run {len(found) + 1}"))
    if not found:
        raise InputError("there are no runs. Give at least one.")
    return list(found.values())


def _run_folders(path: Path) -> list[Path]:
    inside = [] if holds_run(path) else sorted(filter(holds_run, (file.parent for file in path.rglob(METRICS))))
    return inside or [existing_run(path)]


def _usable_ledger(folder: Path) -> tuple[Cells, Entries]:
    try:
        return read_ledger(folder)
    except InputError as error:
        warn(str(error))
        return {}, {}


def _read(folder: Path, ledger_in: Callable[[Path], tuple[Cells, Entries]]) -> LoggedRun:
    run = LoggedRun(str(folder), folder, read_manifest(folder / CONFIG).as_json(), read_rows(folder / METRICS))
    whole = folder.resolve()
    for sweep in whole.parents[:2]:
        cells, entries = ledger_in(sweep)
        entry = entries.get(name := whole.relative_to(sweep).as_posix())
        if entry is None or (cell := cells.get("") or cells.get(whole.parent.name)) is None:
            continue
        is_current = entry.status == FINISHED and bool(run.history) and run.history[-1]["timesteps"] == entry.timesteps
        is_current = is_current and not differences(cell.checksums, run.checksums)
        return replace(
            run,
            axes=tuple(cell.axes),
            objects={name: cell.setting.get(name) for name in run.config.get("python_objects", ())},
            score=entry.score if is_current and not entry.point and _scored_on_stock(run) else None,
            threshold=cell.threshold,
            target=cell.target,
            is_trial=bool(entry.point) or name == "pilot",
            position=list(entries).index(name),
        )
    return run


def _scored_on_stock(run: LoggedRun) -> bool:
    return run.config.get("engine") not in (TWIN, "fast")


def _in_memory(item: Any) -> Iterator[LoggedRun]:
    """A `Run`, a `Sweep` or a grid's result. They are known by their members, since their modules import this one."""
    if hasattr(item, "config") and hasattr(item, "history"):
        yield LoggedRun("", item, item.config, item.history)
    elif hasattr(item, "cells"):
        for cell in item.cells.values():
            yield from _in_memory(cell)
    elif hasattr(item, "untuned"):
        for seed, own in item.runs.items():
            run = LoggedRun("", own, own.config, own.history, tuple(item.point), target=item.target)
            unnamed = own.config.get("python_objects", ())
            objects = {name: shown(value) for name, value in item.point.items() if name in unnamed}
            yield replace(run, objects=objects, score=item.scores[seed] if _scored_on_stock(run) else None)
        if item.untuned is not None:
            yield from _in_memory(item.untuned)
    else:
        raise InputError(f"a run is an ars.Run, a sweep or a folder of runs, not {item!r:.80}.")

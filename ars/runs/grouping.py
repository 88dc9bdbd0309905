"""Which runs differ only in their seed, and what to call each such group."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ars.config.grid import ENV_ARGUMENT, shown
from ars.config.settings import BUDGET, EVALUATION, RUN, WORKERS, Settings
from ars.options import settings_of
from ars.runs.collection import EVAL_ARGUMENT, LoggedRun

Shown = dict[str, str]  # Settings as text.
_UNNAMED_TASK = "custom task"
_TASK_SETTINGS = ("env", "episode_length", "wrapper")


@dataclass(frozen=True)
class Group:
    label: str
    env: str  # Empty for a class or a function.
    task: str  # What its runs are scored on. Only scores on the same task can be compared.
    method: str  # The label without the task.
    runs: list[LoggedRun]


def grouped(runs: list[LoggedRun], also_by: Collection[str] = ()) -> list[Group]:
    """By the settings that shape a learning curve, the axes of a grid, and `also_by`."""
    axes = {name for run in runs for name in run.axes}
    members: dict[tuple[tuple[str, str], ...], list[LoggedRun]] = {}
    for run in runs:
        members.setdefault(tuple(_essentials(run, {*axes, *also_by}).items()), []).append(run)
    settings = [dict(key) for key in members]
    tasks = [_task(own) for own in settings]
    chosen = axes.union(*(run.config.get("given", ()) for run in runs))
    spans_envs = len({own["env"] for own in settings}) > 1
    groups = []
    for own, task, own_runs in zip(settings, tasks, members.values(), strict=True):
        peers = [other for other in settings if (_head(other), other["env"]) == (_head(own), own["env"])]
        differences = _telling_differences(own, peers, chosen)
        alike = [other for other in tasks if other["env"] == task["env"]]
        of_task = _differences(task, alike)
        in_method = {name: value for name, value in differences.items() if _in_evaluation(name) not in of_task}
        label = _listed(*[own["env"]] * spans_envs, _head(own), settings=differences)
        env, method = own_runs[0].settings()["env"] or "", _listed(_head(own), settings=in_method)
        groups.append(Group(label, env, _listed(task["env"], settings=of_task), method, own_runs))
    return groups


def _essentials(run: LoggedRun, wanted: set[str]) -> Shown:
    incidental = {
        name
        for name, setting in settings_of(Settings).items()
        if setting.option.group in (RUN, BUDGET, EVALUATION, WORKERS) or name in ("engine", "log_info")
    }
    incidental |= {"engine_used"}
    incidental -= {"algo", "name", "policy", "on_failure", *wanted}
    values: dict[str, Any] = run.settings() | {"engine_used": run.config.get("engine_used")}
    values |= {"env": values["env"] or _UNNAMED_TASK, "name": values["name"] or ""}
    essentials = {name: shown(values[name]) for name in sorted(values) if name not in incidental}
    for change in run.config.get("changes", ()):
        for name, value in change["previous"].items():
            # A budget that was raised on the way leads to the same run as one that was large from the start.
            is_budget = name in settings_of(Settings) and settings_of(Settings)[name].option.group == BUDGET
            if name not in (*incidental, "versions", "name") and not is_budget:
                essentials[f"{name} before iteration {change['from_iteration']}"] = shown(value)
    return essentials


def _in_evaluation(name: str) -> str:
    return ENV_ARGUMENT + name.removeprefix(EVAL_ARGUMENT) if name.startswith(EVAL_ARGUMENT) else name


def _task(own: Shown) -> Shown:
    task = {name: value for name, value in own.items() if name in _TASK_SETTINGS or name.startswith(ENV_ARGUMENT)}
    return task | {_in_evaluation(name): value for name, value in own.items() if name.startswith(EVAL_ARGUMENT)}


def _head(own: Shown) -> str:
    return own["name"] or own["algo"]


def _differences(own: Shown, peers: list[Shown]) -> Shown:
    return {name: value for name, value in own.items() if any(peer.get(name) != value for peer in peers)}


def _telling_differences(own: Shown, peers: list[Shown], chosen: set[str]) -> Shown:
    """Those that the user chose, if they tell the peers apart. Others follow from them, as `top` from `directions`."""
    shared = settings_of(Settings).keys()

    def told(settings: Shown) -> Shown:
        return {
            name: value
            for name, value in settings.items()
            if (name in chosen or not name.isidentifier())
            and (name in shared or all(name in peer or not name.isidentifier() for peer in peers))
        }

    brief = list(map(told, peers))
    if all(brief.count(one) == 1 for one in brief):
        return _differences(told(own), brief)
    return _differences(own, peers)


def _listed(*words: str, settings: Shown) -> str:
    return ", ".join([*words, *(f"{name}={value}" for name, value in settings.items())])

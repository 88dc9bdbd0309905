"""Which runs differ only in their seed, and what to call each such group."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.common.options import settings_of
from ars.config.algorithm_choice import AUTO
from ars.config.grid import ENV_ARGUMENT, shown
from ars.config.settings import BUDGET, EVALUATION, RUN, WORKERS, Settings
from ars.envs.user_files import Checksums, differences, title
from ars.runs.collection import EVAL_ARGUMENT, LoggedRun

Shown = dict[str, str]  # Settings as text.
_UNNAMED_TASK = "custom task"
_VERSION = "task version"
_TASK_SETTINGS = ("env", "episode_length", "wrapper", "task_version")


@dataclass(frozen=True)
class RunGroup:
    label: str
    env: str  # Empty for a class or a function.
    task: str  # What its runs are scored on, as far as the settings tell. Only scores on one task can be compared.
    method: str  # The label without the task.
    runs: list[LoggedRun]


def grouped(runs: list[LoggedRun], also_by: Collection[str] = ()) -> list[RunGroup]:
    """By the settings that shape a learning curve, the task's version, the axes of a grid, and `also_by`."""
    axes = {name for run in runs for name in run.axes}
    incidental = _incidental({*axes, *also_by})
    members: dict[tuple[tuple[str, str], ...], list[LoggedRun]] = {}
    essentials = [_essentials(run, incidental) for run in runs]
    versions = versions_of(
        [(_listed(settings=_task(own)), run.checksums) for own, run in zip(essentials, runs, strict=True)]
    )
    for run, own, version in zip(runs, essentials, versions, strict=True):
        members.setdefault(tuple((own | {_VERSION: version}).items()), []).append(run)
    settings = [dict(key) for key in members]
    chosen = axes.union(*(run.config.get("given", ()) for run in runs))
    spans_envs = len({own["env"] for own in settings}) > 1
    telling = _among_peers(settings, lambda own: (_head(own), own["env"]), partial(_telling_differences, chosen=chosen))
    of_tasks = _among_peers(list(map(_task, settings)), lambda task: task["env"], _differences)
    groups = []
    for own, differing, of_task, own_runs in zip(settings, telling, of_tasks, members.values(), strict=True):
        differing = {name: value for name, value in differing.items() if name != _VERSION}
        in_method = {name: value for name, value in differing.items() if _in_evaluation(name) not in of_task}
        versioned = [own[_VERSION]] * bool(own[_VERSION])
        label = ", ".join([_listed(*[own["env"]] * spans_envs, _head(own), settings=differing), *versioned])
        env, method = own_runs[0].settings()["env"] or "", _listed(_head(own), settings=in_method)
        groups.append(RunGroup(label, env, _listed(own["env"], settings=of_task), method, own_runs))
    return groups


def versions_of(tasks: list[tuple[str, Checksums]]) -> list[str]:
    """For each task, what tells it from others of its name, such as `puck.py@3fa9c1`. Empty if there are none."""
    known: dict[str, list[Checksums]] = {}
    own = []
    for name, checksums in tasks:
        versions = known.setdefault(name, [])
        if (version := next((one for one in versions if not differences(one, checksums)), None)) is None:
            versions.append(version := {})
        version.update(checksums | version)
        own.append(version)
    labels = {}
    for versions in known.values():
        for version in versions:
            paths = (path for other in versions for path in differences(other, version))
            labels[id(version)] = " ".join(sorted({f"{title(path)}@{version[path][:6]}" for path in paths}))
    return [labels[id(version)] for version in own]


def _incidental(wanted: set[str]) -> set[str]:
    names = {
        name
        for name, setting in settings_of(Settings).items()
        if setting.option.group in (RUN, BUDGET, EVALUATION, WORKERS) or name in ("engine", "log_info")
    }
    return (names | {"engine_used"}) - {"algo", "name", "policy", "on_failure", *wanted}


def _essentials(run: LoggedRun, incidental: set[str]) -> Shown:
    values: dict[str, Any] = run.settings() | {"engine_used": run.config.get("engine_used")}
    values |= {"env": values["env"] or _UNNAMED_TASK, "name": values["name"] or ""}
    values["task_version"] = values["task_version"] or 1
    # What a run chose for itself follows from its seed.
    tuned = run.config.get("tuned", {})
    values |= dict.fromkeys(tuned, "tuned")
    if "algo" in tuned:
        own = settings_of(ALGORITHMS[tuned["algo"]]).keys() - {*run.config.get("given", ())}
        values = {name: value for name, value in values.items() if name not in own} | {"algo": AUTO}
    essentials = {name: shown(values[name]) for name in sorted(values) if name not in incidental}
    for change in run.config.get("changes", ()):
        before = f"before iteration {change['from_iteration']}"
        for name, value in change["previous"].items():
            # A budget that was raised on the way leads to the same run as one that was large from the start.
            is_budget = name in settings_of(Settings) and settings_of(Settings)[name].option.group == BUDGET
            if name == "checksums":
                if change["from_iteration"] > 1:
                    essentials |= {f"{title(path)} {before}": str(value[path])[:6] for path in value}
            elif name not in (*incidental, "versions", "name") and not is_budget:
                essentials[f"{name} {before}"] = shown(value)
    return essentials


def _in_evaluation(name: str) -> str:
    return ENV_ARGUMENT + name.removeprefix(EVAL_ARGUMENT) if name.startswith(EVAL_ARGUMENT) else name


def _task(own: Shown) -> Shown:
    task = {name: value for name, value in own.items() if name in _TASK_SETTINGS or name.startswith(ENV_ARGUMENT)}
    return task | {_in_evaluation(name): value for name, value in own.items() if name.startswith(EVAL_ARGUMENT)}


def _head(own: Shown) -> str:
    return own["name"] or own["algo"]


def _among_peers(
    settings: list[Shown], kind: Callable[[Shown], object], describe: Callable[[list[Shown]], list[Shown]]
) -> list[Shown]:
    """What `describe` says of each, given all those of its kind."""
    peers: dict[object, list[Shown]] = {}
    for own in settings:
        peers.setdefault(kind(own), []).append(own)
    described = {key: iter(describe(alike)) for key, alike in peers.items()}
    return [next(described[kind(own)]) for own in settings]


def _differences(peers: list[Shown]) -> list[Shown]:
    common = set.intersection(*(set(peer.items()) for peer in peers))
    return [{name: value for name, value in own.items() if (name, value) not in common} for own in peers]


def _telling_differences(peers: list[Shown], chosen: set[str]) -> list[Shown]:
    """Those that the user chose, if they tell the peers apart. Others follow from them, as `top` from `directions`."""
    telling = chosen & (settings_of(Settings).keys() | set.intersection(*map(set, peers)))
    brief = [{name: own[name] for name in own if name in telling or not name.isidentifier()} for own in peers]
    are_distinct = len({frozenset(own.items()) for own in brief}) == len(brief)
    return _differences(brief if are_distinct else peers)


def _listed(*words: str, settings: Shown) -> str:
    return ", ".join([*words, *(f"{name}={value}" for name, value in settings.items())])

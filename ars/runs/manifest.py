"""`config.json`: every resolved setting, and what else it takes to repeat a run."""

from __future__ import annotations

import contextlib
import json
import os
import platform
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Any

from ars import __version__
from ars.algorithms import ALGORITHMS
from ars.common.errors import InputError
from ars.common.files import is_json, to_json
from ars.common.messages import note
from ars.common.options import flag, read_int, settings_of
from ars.config.algorithm_choice import OwnAlgorithm
from ars.config.files import read_config
from ars.config.plan import Plan, checked_values
from ars.config.settings import Settings
from ars.envs.user_files import differences
from ars.policy.file import NewerFormat
from ars.runs.checkpoint import RUN_FORMAT_VERSION
from ars.runs.moving import NAMING_SETTINGS, Move, named_files, namesakes
from ars.workers.spec import WorkerReport

_MOST_CHANGES = 1000  # That are listed one by one.

# Those that can change a run's bytes.
_PACKAGES = (
    "numpy",
    "gymnasium",
    "pybullet",
    "pybullet-envs-gymnasium",
    "mujoco",
    "llvmlite",
    "cmaes",
    "opensim",
)


@dataclass(frozen=True)
class Manifest:
    values: dict[str, Any]
    given: list[str] = field(default_factory=list)
    python_objects: list[str] = field(default_factory=list)  # Settings that no file can hold.
    workdir: str = ""  # Where the environment's module or file was named from.
    engine_used: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    changes: list[dict[str, Any]] = field(default_factory=list)
    precision_used: str = ""
    format_version: int = RUN_FORMAT_VERSION
    checksums: dict[str, str] = field(default_factory=dict)  # Of the user's code and models behind the task.
    tuned: dict[str, Any] = field(default_factory=dict)  # What the run chose for itself. `values` has it too.
    move: Move | None = None  # Of its folder, since it was written.

    @property
    def objects_for_resume(self) -> list[str]:
        """Not the starting policy, which is in the checkpoint by then."""
        return [name for name in self.python_objects if name != "policy"]

    def with_edits_as_given(self) -> Manifest:
        """A tuned value that the user has edited in the file is theirs."""
        values = self.values
        edited = {name for name, value in self.tuned.items() if json.loads(to_json(values.get(name, value))) != value}
        tuned = {name: value for name, value in self.tuned.items() if name not in edited}
        return replace(self, tuned=tuned, given=sorted({*self.given, *edited})) if edited else self

    def with_tuned(self, plan: Plan) -> Manifest:
        """With the choices of the search that leads a race. That is no change of the user's."""
        names = plan.saved_values().keys()
        values = plan.saved_values() | {name: self.values[name] for name in names & self.values.keys()} | plan.tuned
        if plan.settings.algo != self.values["algo"]:
            values |= plan.algorithm.values()
        return replace(self, values=values, tuned=plan.tuned)

    def as_json(self) -> dict[str, Any]:
        extras = {name: getattr(self, name) for name in _EXTRAS}
        return {"format_version": self.format_version, **self.values, **extras}

    def followed_by(self, later: Manifest, iteration: int, saved_iteration: int) -> Manifest:
        """`later`, with what differs from this one noted as a change from `iteration` on."""
        before, after = (
            {**manifest.values, "engine_used": manifest.engine_used, "versions": manifest.versions, "logdir": None}
            for manifest in (self, later)
        )
        changed = [name for name in after if before.get(name, after[name]) != after[name]]
        if differences(self.checksums, later.checksums):
            changed.append("checksums")
            before["checksums"], after["checksums"] = (
                {path: one.checksums[path] for path in differences(other.checksums, one.checksums)}
                for one, other in ((self, later), (later, self))
            )
        change = {
            "from_iteration": iteration,
            "settings": {name: after[name] for name in changed},
            "previous": {name: before[name] for name in changed},
        }
        return replace(later, changes=[*_merged(self.changes, saved_iteration), change] if changed else self.changes)

    def at(self, iteration: int) -> Manifest:
        """As it was at a checkpoint, if the run was killed after it had written later changes."""
        values, changes = self.values | {"engine_used": self.engine_used}, list(self.changes)
        checksums = dict(self.checksums)
        while changes and changes[-1]["from_iteration"] > iteration + 1:
            previous = changes.pop()["previous"]
            values |= {name: value for name, value in previous.items() if name in values}
            checksums |= previous.get("checksums", {})
        engine = values.pop("engine_used")
        return replace(self, values=values, engine_used=engine, changes=changes, checksums=checksums)

    def require_objects(self, supplied: dict[str, Any], path: object) -> None:
        for name in self.python_objects:
            if name not in supplied:
                raise InputError(
                    f"the run in {path} was given `{name}` as a Python object, which a file cannot hold. "
                    f"Give it again, as `{name}=` in Python or {flag(name)} on the command line."
                )

    @property
    def usable_workdir(self) -> str | None:
        """None, which stands for the current one, if the run has moved to another machine."""
        if not os.path.isdir(self.workdir):
            return None
        run = Path(self.workdir, self.values.get("logdir") or "") if self.move is None else self.move.now
        if not run.resolve().is_relative_to(os.path.realpath(self.workdir)):  # So either project may be meant.
            for name in namesakes(self.values, self.workdir):
                note(f"The run uses {name} in {self.workdir}, and not the one here. To use this one, name it again.")
        return self.workdir

    def found_in(self, run_folder: Path) -> Manifest:
        """Naming the copies of its files, if the run has been copied or moved along with them."""
        if not (self.workdir and (logdir := self.values.get("logdir"))):
            return self
        move = Move(*(Path(os.path.realpath(place)) for place in (os.path.join(self.workdir, logdir), run_folder)))
        if move.was == move.now:
            return self
        return replace(
            self,
            values=self.values
            | {name: move.followed(self.values[name]) for name in NAMING_SETTINGS & self.values.keys()},
            move=move,
            workdir=move.workdir(self.workdir, self.values),
            checksums={move.followed(path): value for path, value in self.checksums.items()},
        )


_EXTRAS = {
    "given": list,
    "tuned": dict,
    "python_objects": list,
    "workdir": str,
    "engine_used": str,
    "precision_used": str,
    "versions": dict,
    "checksums": dict,
    "changes": list,
}


def _merged(changes: list[dict[str, Any]], saved_iteration: int) -> list[dict[str, Any]]:
    """A schedule must not grow the file without end, so late changes that no resume can undo become one entry."""
    late = list(takewhile(lambda change: change["from_iteration"] <= saved_iteration + 1, changes[_MOST_CHANGES:]))
    if len(late) < 2:
        return changes
    merged = {
        "from_iteration": late[0]["from_iteration"],
        "last_from_iteration": late[-1]["from_iteration"],
        "settings": {name: value for change in late for name, value in change["settings"].items()},
        "previous": {name: value for change in reversed(late) for name, value in change["previous"].items()},
    }
    return [*changes[:_MOST_CHANGES], merged, *changes[_MOST_CHANGES + len(late) :]]


def _is_change(entry: Any) -> bool:
    kinds = {"from_iteration": int, "settings": dict, "previous": dict}
    is_whole = isinstance(entry, dict) and all(isinstance(entry.get(name), kind) for name, kind in kinds.items())
    return is_whole and isinstance(entry["previous"].get("checksums", {}), dict)


def values_in(config: dict[str, Any]) -> dict[str, Any]:
    """The settings in what `Manifest.as_json` gives."""
    return {name: value for name, value in config.items() if name not in (*_EXTRAS, "format_version")}


def manifest_of(plan: Plan, workdir: str, report: WorkerReport) -> Manifest:
    values = plan.saved_values()
    objects = [name for name, value in values.items() if not is_json(value)]
    values |= dict.fromkeys(objects) | {"algo": str(algo := plan.settings.algo)}
    values["task_version"] = plan.settings.task_version or report.task_version
    objects += ["algo"] * (isinstance(algo, OwnAlgorithm) and not algo.can_be_rebuilt)
    if not workdir and any(named_files(values)):
        workdir = os.getcwd()
    # A run's logdir is read from its workdir, to tell whether the run has been moved.
    if values["logdir"] and workdir and os.path.realpath(workdir) != os.getcwd():
        values["logdir"] = os.path.abspath(values["logdir"])
    given = sorted(plan.given & values.keys())
    engine, versions = report.engine, dict(installed_versions())
    return Manifest(
        values,
        given,
        objects,
        workdir,
        engine.name,
        versions,
        precision_used=engine.precision,
        checksums=report.checksums,
        tuned=plan.tuned,
    )


def read_manifest(path: str | os.PathLike[str], algo: str | None = None) -> Manifest:
    """A run's `config.json`, or a user's config file, which has only values. `algo` overrides the file's."""
    return _as_written(path, algo).with_edits_as_given().found_in(Path(os.path.expanduser(path)).parent)


def _as_written(path: str | os.PathLike[str], algo: str | None) -> Manifest:
    if not (table := read_config(path)):
        raise InputError(f"{path} is empty: it sets nothing. Check that it was saved, or leave it out.")
    extras = {}
    if "format_version" in table:
        try:
            version = read_int(table.pop("format_version"))
        except ValueError as error:
            raise InputError(f"in {path}: format_version must be {error}.") from None
        if version > RUN_FORMAT_VERSION:
            raise NewerFormat(Path(path), version, RUN_FORMAT_VERSION)
        extras = {name: table.pop(name) for name in _EXTRAS if name in table}
        for name, value in extras.items():
            names = value if name in ("given", "python_objects") else ()
            names = value.values() if name == "checksums" and isinstance(value, dict) else names
            if not isinstance(value, _EXTRAS[name]) or not all(isinstance(item, str) for item in names):
                raise InputError(f"in {path}: {name} is damaged. Delete that entry.")
        if extras.get("precision_used", "") not in ("", "single", "double"):
            raise InputError(f"in {path}: precision_used is damaged. Delete that entry.")
        if not all(map(_is_change, extras.get("changes", ()))):
            raise InputError(f"in {path}: changes is damaged. Delete that entry.")
        extras["format_version"] = version
        table.setdefault("task_version", 1)
    named = {"algo": algo or table.get("algo", Settings.algo)}
    algo = checked_values(named, Settings.algo, "" if algo else str(path))["algo"]
    if algo in ALGORITHMS:
        return Manifest(checked_values(table, algo, str(path)), **extras)
    shared = {name: value for name, value in table.items() if name in settings_of(Settings)}
    return Manifest(table | checked_values(shared, Settings.algo, str(path)), **extras)  # Its class is not imported.


@cache
def installed_versions() -> dict[str, str]:
    versions = {"ars-toolkit": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions

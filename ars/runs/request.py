"""Opens the config file, policy or run folder that a call names, for `resolve`. Nothing here starts a process."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ars.algorithms.base import Algorithm
from ars.common.errors import InputError
from ars.common.files import user_path
from ars.common.messages import note, warn
from ars.common.options import settings_of
from ars.config.algorithm_choice import AUTO, class_of, find_algorithm, label_of
from ars.config.plan import Plan
from ars.config.resolve import NewRun, chosen_values, resolve, saved_plan, with_algorithm
from ars.config.settings import DEFAULT_ENV, Settings
from ars.engines.selection import TWIN, for_training
from ars.envs.naming import EnvSource, find_env
from ars.policy.core import Policy
from ars.runs.controllers import find_controller
from ars.runs.folder import CONFIG
from ars.runs.loading import inherited_settings, inherited_wrappers, open_start, own_env
from ars.runs.manifest import Manifest, read_manifest
from ars.workers.spec import WorkerReport


@dataclass(frozen=True)
class Request:
    """A new run. Its plan counts on the twin wherever that is allowed, until the workers have tried it."""

    plan: Plan
    source: EnvSource
    chosen: dict[str, Any]
    base: NewRun
    repeats: Manifest | None  # Of the run whose config.json this one was given.

    def as_built(self, report: WorkerReport) -> Request:
        """With the preset for the task and the engine that the workers found."""
        base = replace(self.base, on_twin=report.engine.name == TWIN, task=report.preset_task)
        if base.task == self.base.task and (base.on_twin or not self.plan.needs_twin):
            return self
        plan = resolve(self.chosen, base)
        plan = replace(plan, settings=replace(plan.settings, seed=self.plan.settings.seed))
        return replace(self, plan=plan, base=base)


@dataclass(frozen=True)
class SavedRequest:
    """A saved run as it was, and the user's changes to it."""

    plan: Plan
    source: EnvSource
    manifest: Manifest
    changes: dict[str, Any]


def new_request(env: Any, algo: Any, keywords: dict[str, Any]) -> Request:
    is_handed_over = isinstance(algo or keywords.get("algo"), Algorithm)
    keywords = with_algorithm(keywords, algo) | ({} if env is None else {"env": env})
    chosen, manifest = _chosen(keywords)
    if manifest is not None:
        manifest.require_objects(keywords, keywords["config"])
    start = open_start(chosen)
    if isinstance(chosen.get("policy"), str):
        chosen["policy"] = os.path.abspath(os.path.expanduser(chosen["policy"]))
    if isinstance(chosen.get("controller"), str):
        chosen["controller"] = find_controller(chosen["controller"]).origin

    if chosen.get("env") is not None:
        saved = manifest is not None and "env" not in keywords
        workdir = manifest.usable_workdir if manifest and saved else None
        source = find_env(chosen["env"], workdir)
    elif isinstance(start, Policy) and (start.env or start.trusted_env):
        source = own_env(start)
    else:
        source = find_env(DEFAULT_ENV)
        if start is not None:
            note(
                f"The policy does not name its environment, so this is {source}. --env (env= in Python) names another."
            )
    chosen["env"] = source.name or source.maker
    given_kwargs = chosen.get("env_kwargs", {}) | chosen.get("eval_env_kwargs", {})
    inherited = {} if start is None else inherited_settings(start, source, given_kwargs)
    if start is not None and chosen.get("wrapper") is None:
        chosen.pop("wrapper", None)
        inherited |= {"wrapper": inherited_wrappers(start, source)}
    repeats = (
        manifest if manifest and manifest.engine_used and not keywords.keys() & {"env", "engine", "num_envs"} else None
    )
    engines = for_training(chosen.get("engine", Settings.engine), recorded=repeats.engine_used if repeats else None)
    base = NewRun(engines.names[:1] == (TWIN,), start, inherited, source.name, not is_handed_over)
    return Request(resolve(chosen, base), source, chosen, base, repeats)


def saved_request(folder: Path, env: Any, keywords: dict[str, Any], iteration: int) -> SavedRequest:
    """`iteration` is that of the checkpoint from which the run goes on."""
    manifest = read_manifest(folder / CONFIG).at(iteration)
    if manifest.values.get("seed") is None:
        raise InputError(f"{folder / CONFIG} has lost the run's seed. Put it back, or any other to go on inexactly.")
    keywords = keywords | ({} if env is None else {"env": env})
    replace(manifest, python_objects=[name for name in manifest.python_objects if name == "algo"]).require_objects(
        keywords, folder
    )
    keywords = with_algorithm(keywords, keywords.pop("algo", None))
    algo = _saved_algorithm(manifest.values.get("algo", Settings.algo), keywords.get("algo"), folder)
    if keywords.get("algo") == AUTO and "algo" in manifest.tuned:
        del keywords["algo"]
    changes, config = _chosen({"algo": algo} | keywords)
    if config is not None and not config.engine_used:
        _warn_of_unused(config.values, folder, algo)
    replace(manifest, python_objects=manifest.objects_for_resume).require_objects(changes, folder)
    objects = {name: changes[name] for name in manifest.python_objects if name in settings_of(class_of(algo))}
    plan = saved_plan(manifest.values | objects | {"algo": algo}, manifest.given, manifest.tuned, folder)
    if isinstance(named := changes.get("controller", plan.settings.controller), str):
        origin = find_controller(named).origin  # Before the workers start, so that they get its folder too.
        changes |= {"controller": origin} if "controller" in changes else {}
    workdir = None if "env" in changes else manifest.usable_workdir
    source = find_env(changes.get("env", plan.settings.env), workdir)
    return SavedRequest(plan, source, manifest, changes)


def _saved_algorithm(saved: str, given: str | None, folder: Path) -> str:
    """A user's class may be given again, from wherever it now is."""
    if given is not None and label_of(given) == label_of(saved):
        return given
    try:
        return find_algorithm(saved)
    except InputError as error:
        raise InputError(
            f"the run in {folder} needs its algorithm: {error} Or give it again, as --algo or algo=."
        ) from None


def _warn_of_unused(from_file: dict[str, Any], folder: Path, algo: str) -> None:
    if from_file.get("algo", algo) != algo:
        warn(f"the config file's algo is ignored: the run keeps {algo}. Start a new one with --policy to change it.")
    if (logdir := from_file.get("logdir")) and user_path(logdir, "logdir").resolve() != folder.resolve():
        warn("the config file's logdir is ignored. To fork a run, give --logdir itself.")


def _chosen(keywords: dict[str, Any]) -> tuple[dict[str, Any], Manifest | None]:
    """The user's own checked values, and the config file that the keywords may name."""
    keywords = dict(keywords)
    if (path := keywords.pop("config", None)) is None:
        return chosen_values(keywords, {}), None
    manifest = read_manifest(path, keywords.get("algo"))
    return chosen_values(
        keywords, manifest.values, manifest.given if manifest.engine_used else None, manifest.tuned
    ), manifest

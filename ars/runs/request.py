"""From what a user asks for to a plan, for a new run or a saved one. Nothing here starts a process."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ars.algorithms.base import Algorithm
from ars.config.plan import Plan, checked_values, known_settings, plan_of
from ars.config.presets import preset_values
from ars.config.resolve import new_plan, overlaid
from ars.config.settings import BUDGETS, DEFAULT_ENV, Settings
from ars.engines.selection import TWIN, for_training
from ars.envs.naming import EnvSource, find_env
from ars.errors import InputError
from ars.files import user_path
from ars.messages import note, warn
from ars.options import flag, settings_of
from ars.policy.core import Policy
from ars.runs.folder import CONFIG
from ars.runs.loading import LoadedPolicy, inherited_settings, open_start, own_env
from ars.runs.manifest import Manifest, read_manifest


@dataclass(frozen=True)
class Request:
    plan: Plan
    source: EnvSource
    preset_name: str
    start: LoadedPolicy | None = None  # The policy to start from.
    manifest: Manifest | None = None  # Of a saved run, as it was.
    changes: dict[str, Any] = field(default_factory=dict)  # To a saved run's plan.
    repeats: Manifest | None = None  # Of the run whose config.json a new one was given.
    on_twin: bool = False  # A new plan counts on the twin wherever it is allowed, until the workers have tried it.
    planner: Callable[[bool], tuple[Plan, str]] | None = None  # Makes the plan again, for the twin or not.

    @property
    def has_twin_preset(self) -> bool:
        settings = self.plan.settings
        return self.preset_name != preset_values(settings.algo, settings.preset, settings.env)[1]

    def without_twin(self) -> Request:
        assert self.planner is not None, "only a new run reads a preset"
        plan, preset_name = self.planner(False)
        plan = replace(plan, settings=replace(plan.settings, seed=self.plan.settings.seed))
        return replace(self, plan=plan, preset_name=preset_name, on_twin=False)


def new_request(env: Any, algo: Any, keywords: dict[str, Any]) -> Request:
    keywords = keywords | algorithm_keywords(algo, keywords) | ({} if env is None else {"env": env})
    chosen, manifest = _chosen(keywords)
    if manifest is not None:
        manifest.require_objects(keywords, keywords["config"])
    start = open_start(chosen)
    if start is not None and not isinstance(chosen["policy"], Policy):
        chosen["policy"] = os.path.abspath(os.path.expanduser(chosen["policy"]))

    if chosen.get("env") is not None:
        workdir = manifest.usable_workdir() if manifest is not None and "env" not in keywords else None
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
    repeats = manifest if manifest and manifest.engine_used and not keywords.keys() & {"env", "engine"} else None
    engines = for_training(chosen.get("engine", Settings.engine), recorded=repeats.engine_used if repeats else None)
    on_twin, planner = engines.names[0] == TWIN, partial(new_plan, chosen, start, inherited)
    plan, preset_name = planner(on_twin)
    return Request(plan, source, preset_name, start, repeats=repeats, on_twin=on_twin, planner=planner)


def saved_request(folder: Path, env: Any, keywords: dict[str, Any]) -> Request:
    manifest = read_manifest(folder / CONFIG)
    if manifest.values.get("seed") is None:
        raise InputError(f"{folder / CONFIG} has lost the run's seed. Put it back, or any other to go on inexactly.")
    keywords = keywords | ({} if env is None else {"env": env})
    algo = manifest.values.get("algo", Settings.algo)
    changes, config = _chosen({"algo": algo} | keywords)
    if config is not None and not config.engine_used:
        _warn_of_unused(config.values, folder, algo)
    replace(manifest, python_objects=manifest.objects_for_resume).require_objects(changes, folder)
    # Where and how loudly it ran belongs to that sitting: a cluster may be long gone.
    plan = plan_of(manifest.values | {"logdir": str(folder), "quiet": False, "ray_address": None}, manifest.given)
    workdir = None if "env" in changes else manifest.usable_workdir()
    source = find_env(changes.get("env", plan.settings.env), workdir)
    return Request(plan, source, plan.settings.preset, manifest=manifest, changes=changes)


def _warn_of_unused(from_file: dict[str, Any], folder: Path, algo: str) -> None:
    if from_file.get("algo", algo) != algo:
        warn(f"the config file's algo is ignored: the run keeps {algo}. Start a new one with --policy to change it.")
    if (logdir := from_file.get("logdir")) and user_path(logdir, "logdir").resolve() != folder.resolve():
        warn("the config file's logdir is ignored. To fork a run, give --logdir itself.")


def _chosen(keywords: dict[str, Any]) -> tuple[dict[str, Any], Manifest | None]:
    """The user's own checked values: the keywords, laid over the config file that they may name."""
    keywords = dict(keywords)
    path = keywords.pop("config", None)
    manifest = None if path is None else read_manifest(path, keywords.get("algo"))
    from_file = {} if manifest is None else dict(manifest.values)
    algo = settings_of(Settings)["algo"].checked(keywords.get("algo") or from_file.get("algo", Settings.algo))
    keywords = checked_values(keywords, algo)
    if manifest is not None and manifest.engine_used:
        # A run's own file holds more than its user chose, and those parts give way as a preset's do.
        if any(keywords.get(name) is not None for name in BUDGETS):
            from_file |= dict.fromkeys(BUDGETS)
        if keywords.get("policy") is not None:
            from_file = {name: value for name, value in from_file.items() if name in manifest.given}
        from_file = overlaid(from_file, keywords, known_settings(algo), manifest.given)
        from_file = {name: value for name, value in from_file.items() if name not in ("logdir", "quiet", "ray_address")}
    return from_file | keywords, manifest


def algorithm_keywords(algo: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(algo, Algorithm):
        return {} if algo is None else {"algo": algo}
    if twice := sorted(algo.values().keys() & keywords.keys()):
        raise InputError(f"{flag(twice[0])} belongs in {type(algo).__name__}(...), since you pass one.")
    return {"algo": algo.name, **algo.values()}

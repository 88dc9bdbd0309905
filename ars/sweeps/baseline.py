"""The setting that a sweep repeats or tunes, resolved once for all of its runs."""

from __future__ import annotations

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

from ars.arrays import Floats
from ars.config.plan import limits_of, refuse_oversized, worker_spec
from ars.config.resolve import fitted_to_width
from ars.config.settings import BUDGETS, DEFAULT_ITERATIONS, ENGINE_CHOICES, Settings
from ars.engines.selection import GENERIC, TWIN
from ars.envs.naming import names_file
from ars.files import is_json, to_json, user_path
from ars.options import settings_of
from ars.policy.core import Policy
from ars.policy.spaces import flat_size
from ars.runs.folder import CONFIG
from ars.runs.manifest import read_manifest
from ars.runs.request import Request, new_request
from ars.workers.group import WorkerGroup

# The sweep decides these for each run.
_SWEEPS_OWN = ("seed", "logdir", "workers", "quiet", "target")
# These do not change the results, so they may differ when a sweep is continued.
_MAY_DIFFER = ("ray_address", "episode_timeout", "recycle_every", "worker_memory", "callback")


class Baseline:
    def __init__(self, env: Any, algo: Any, keywords: dict[str, Any]) -> None:
        given = {name: value for name, value in keywords.items() if name != "target"}
        asked = new_request(env, algo, given)
        self._asked_engine = asked.plan.settings.engine
        if engine := _engine_in_place_of_twin(asked):
            asked = new_request(env, algo, given | {"engine": engine})
        self.asked, self.source, self._start = asked.plan, asked.source, asked.base.policy
        values = self.asked.values()
        from_file = values["target"] if "target" in self.asked.given else None
        self.target: float | None = settings_of(Settings)["target"].checked(keywords.get("target", from_file))
        chosen = {name: values[name] for name in sorted(self.asked.given) if name not in _SWEEPS_OWN}
        if isinstance(self._start, Policy) and self._start.omitted_kwargs:  # It knows them in this process only.
            chosen |= {name: values[name] for name in ("env_kwargs", "eval_env_kwargs") if values[name]}
        name, workdir = self.source.name, Path(self.source.workdir)
        if name and names_file(name) and workdir != Path.cwd():  # A saved run named it from another folder.
            chosen["env"] = str(workdir / user_path(name, "the environment"))
        # In a sweep the target stops no run: one that stopped at its first lucky evaluation would score below it.
        untargeted = new_request(None, None, chosen).plan.values()
        budgets = {name: untargeted[name] for name in BUDGETS if name != "target" and untargeted[name] is not None}
        budgets = budgets or {"iterations": DEFAULT_ITERATIONS}
        self._chosen = _without_budgets(chosen) | {"algo": self.asked.settings.algo} | budgets
        self.check({})
        self.values = new_request(None, None, self._chosen).plan.values()

    def keywords(self, changes: dict[str, Any] | None = None, timesteps: int | None = None) -> dict[str, Any]:
        """The keywords of `train`. `timesteps` replaces every budget."""
        chosen = self._chosen if timesteps is None else _without_budgets(self._chosen) | {"timesteps": timesteps}
        return chosen | (changes or {})

    def untuned_values(self) -> dict[str, Any]:
        """The values that `train` would use. A general preset's depend on the observation, so this builds the task."""
        settings = self.asked.settings
        count = 0 if settings.workers == 0 else 1
        with WorkerGroup(worker_spec(settings, self.source, GENERIC), count, limits_of(settings)) as workers:
            return fitted_to_width(self.asked, flat_size(workers.report.observations)).values()

    def check(self, changes: dict[str, Any]) -> None:
        """Raise an InputError if no run could start with these changes."""
        refuse_oversized(new_request(None, None, self.keywords(changes)).plan)

    def identity(self) -> dict[str, Any]:
        """What must stay the same for a sweep to go on."""
        names = [name for name in self.values if name not in (*_SWEEPS_OWN, *_MAY_DIFFER)]
        identity = {name: _described(self.values[name]) for name in names}
        identity["engine"] = self._asked_engine
        if self._start is not None:  # The file at a path may have been replaced.
            weights = self._start.params if isinstance(self._start, Policy) else self._start.values
            identity["the starting policy's checksum"] = _checksum(weights)
        return json.loads(to_json(identity))

    def config(self, changes: dict[str, Any], timesteps: int) -> dict[str, Any]:
        return {name: value for name, value in self.keywords(changes, timesteps).items() if name not in _MAY_DIFFER}


def _engine_in_place_of_twin(asked: Request) -> str | None:
    """The engine for all the runs, where the plan counts on a twin that the sweep began without or cannot have."""
    settings = asked.plan.settings
    if not asked.base.on_twin or settings.engine == TWIN:
        return None
    folder = None if settings.logdir is None else user_path(settings.logdir, "--logdir")
    earlier = folder and next((path for depth in (1, 2) for path in sorted(folder.glob("*/" * depth + CONFIG))), None)
    engine = read_manifest(earlier).engine_used if earlier else None
    if engine == "bullet":
        return engine
    if not asked.plan.needs_twin:
        return None
    if engine is None:
        spec = worker_spec(settings, asked.source, settings.engine)
        with WorkerGroup(spec, 0 if settings.workers == 0 else 1, limits_of(settings)) as workers:
            engine = workers.report.engine.name
    return engine if engine != TWIN and engine in ENGINE_CHOICES else None


def _without_budgets(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in BUDGETS}


def _checksum(weights: Floats) -> str:
    return hashlib.sha256(weights.tobytes()).hexdigest()[:16]


def _described(value: Any) -> Any:
    """A Python object by its name, which is all that is the same in another process."""
    if is_json(value):
        return value
    if isinstance(value, Policy):
        return "policy " + _checksum(value.params)
    if isinstance(value, partial):
        return _described([value.func, value.args, value.keywords])
    if isinstance(value, dict):
        return {str(key): _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return _described(value.tolist())
    return getattr(value, "__qualname__", type(value).__qualname__)

"""The setting that a sweep repeats or tunes, resolved once for all of its runs."""

from __future__ import annotations

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.files import is_json, to_json, user_path
from ars.common.options import settings_of
from ars.config.plan import known_settings, limits_of, refuse_oversized, worker_spec
from ars.config.resolve import fitted_to_width
from ars.config.settings import BUDGETS, DEFAULT_ITERATIONS, Settings
from ars.engines.selection import BULLET, ENGINE_CHOICES, GYM, TWIN
from ars.envs.naming import names_file
from ars.envs.user_files import Checksums, edited
from ars.policy.core import Policy
from ars.policy.spaces import flat_size
from ars.runs.checkpoint import RUN_FORMAT_VERSION
from ars.runs.folder import CONFIG, holds_run
from ars.runs.ledger import read_ledger
from ars.runs.manifest import Manifest, read_manifest
from ars.runs.request import Request, new_request
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerReport

# The sweep decides these for each run.
SWEEPS_OWN = ("seed", "logdir", "workers", "quiet", "target")
# These do not change the results, so they may differ when a sweep is continued.
MAY_DIFFER = ("ray_address", "episode_timeout", "recycle_every", "worker_memory", "callback", "track")
_FIRST_TUNING_FORMAT = 3


class Probe:
    """Finds the engine and the task that a run would get. That takes a worker, so a grid's cells share the answers."""

    def __init__(self) -> None:
        self._known: dict[str, WorkerReport] = {}

    def report(self, request: Request, engine: str) -> WorkerReport:
        settings = request.plan.settings
        spec = worker_spec(settings, request.source, engine)
        if (key := repr(spec)) not in self._known:
            with WorkerGroup(spec, 0 if settings.workers == 0 else 1, limits_of(settings)) as workers:
                self._known[key] = workers.report
        return self._known[key]


class Baseline:
    """Its runs are in the folder `cell` of the sweep's `folder`, which may hold some from an earlier call."""

    def __init__(
        self, env: Any, algo: Any, keywords: dict[str, Any], cell: str = "", probe: Probe | None = None
    ) -> None:
        given = {name: value for name, value in keywords.items() if name != "target"}
        asked = new_request(env, algo, given)
        self._asked_engine = asked.plan.settings.engine
        logdir = asked.plan.settings.logdir
        self.folder = folder = None if logdir is None else user_path(logdir, "--logdir")
        earlier = None if folder is None else _first_run(folder / cell)
        if engine := _engine_in_place_of_twin(asked, earlier, probe := probe or Probe()):
            asked = new_request(env, algo, given | {"engine": engine})
        self.asked, self.source, self._start = asked.plan, asked.source, asked.base.policy
        values = self.asked.values()
        from_file = values["target"] if "target" in self.asked.given else None
        self.target: float | None = settings_of(Settings)["target"].checked(keywords.get("target", from_file))
        chosen = {name: values[name] for name in sorted(self.asked.given) if name not in SWEEPS_OWN}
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
        if folder is not None and earlier is not None and (record := read_ledger(folder)[0].get(cell)):
            self._keep_former_preset(record.setting, earlier)
            self._chosen.setdefault("task_version", earlier.values.get("task_version"))
            if record.setting.get("env") == self.identity()["env"]:  # Otherwise the ledger has a plainer reason.
                _refuse_another_task(folder, cell, asked, probe)

    def _keep_former_preset(self, recorded: dict[str, Any], run: Manifest) -> None:
        """A release may change a preset. A sweep keeps the values that it began with, so that its runs are alike."""
        known, identity = known_settings(self.values["algo"]), self.identity()
        chosen = {*self.asked.given, *run.given, *run.tuned} - {*recorded.get("space", ()), *BUDGETS}
        # Every run is given its budget, so only its age tells that a budget which differs came from a preset.
        if self.asked.given.intersection(BUDGETS) or run.format_version == RUN_FORMAT_VERSION:
            chosen.update(BUDGETS)
        former = {name: recorded.get(name, known[name].default) for name in known.keys() & identity.keys() - chosen}
        changed = [name for name in former if to_json(former[name]) != to_json(identity[name])]
        began_untuned = self.asked.tunes and run.format_version < _FIRST_TUNING_FORMAT
        if not (changed or began_untuned) or recorded.get("algo") != identity["algo"]:
            return
        self.values |= former
        # The run has them as fitted to the observation's width, unless a search chose its own.
        fitted = {name: run.values[name] for name in former if name in run.values and name not in run.given}
        self._chosen |= former | fitted

    def keywords(self, changes: dict[str, Any] | None = None, timesteps: int | None = None) -> dict[str, Any]:
        """The keywords of `train`. `timesteps` replaces every budget."""
        chosen = self._chosen if timesteps is None else _without_budgets(self._chosen) | {"timesteps": timesteps}
        return chosen | (changes or {})

    def untuned_values(self) -> dict[str, Any]:
        """The values that `train` would use. A general preset's depend on the observation, so this builds the task."""
        settings = self.asked.settings
        count = 0 if settings.workers == 0 else 1
        with WorkerGroup(worker_spec(settings, self.source, GYM), count, limits_of(settings)) as workers:
            return fitted_to_width(self.asked, flat_size(workers.report.observations)).values()

    def check(self, changes: dict[str, Any]) -> None:
        """Raise an InputError if no run could start with these changes."""
        refuse_oversized(new_request(None, None, self.keywords(changes)).plan)

    def identity(self) -> dict[str, Any]:
        """What must stay the same for a sweep to go on."""
        names = [name for name in self.values if name not in (*SWEEPS_OWN, *MAY_DIFFER)]
        identity = {name: _described(self.values[name]) for name in names}
        identity["engine"] = self._asked_engine
        if self._start is not None:  # The file at a path may have been replaced.
            weights = self._start.params if isinstance(self._start, Policy) else self._start.values
            identity["the starting policy's checksum"] = _checksum(weights)
        return json.loads(to_json(identity))

    def config(self, changes: dict[str, Any], timesteps: int) -> dict[str, Any]:
        return {name: value for name, value in self.keywords(changes, timesteps).items() if name not in MAY_DIFFER}


def _refuse_another_task(folder: Path, cell: str, asked: Request, probe: Probe) -> None:
    """A sweep with no score yet may go on, as after a fault in the environment has been mended."""
    cells, entries = read_ledger(folder)
    tasks: list[Checksums] = [cells[cell].checksums]
    if not tasks[0]:  # An earlier release left them to the runs.
        scored = (folder / name for name, entry in entries.items() if entry.score is not None or entry.checks)
        own = (run for run in scored if run.is_relative_to(folder / cell) and holds_run(run))
        tasks = [read_manifest(run / CONFIG).checksums for run in own]
    engine = "auto" if asked.plan.settings.num_envs else GYM  # Nothing needs compiling.
    for task in filter(None, tasks):
        if files := edited(task, probe.report(asked, engine).checksums):
            raise InputError(
                f"{folder / cell} holds scores on another task: {files} changed since. "
                "Undo the edit to go on with that sweep, or choose another --logdir."
            )


def _first_run(folder: Path) -> Manifest | None:
    """One from the sweep's first call. Later ones may have been given more: the values of a former preset."""
    configs = (path for depth in (1, 2) for path in sorted(folder.glob("*/" * depth + CONFIG)))
    runs = (read_manifest(path) for path in configs if holds_run(path.parent))
    return min(runs, key=lambda run: len(run.given), default=None)


def _engine_in_place_of_twin(asked: Request, earlier: Manifest | None, probe: Probe) -> str | None:
    """The engine for all the runs, where the plan counts on a twin that the sweep began without or cannot have."""
    if not asked.base.on_twin or asked.plan.settings.engine == TWIN:
        return None
    if earlier is not None and earlier.engine_used == BULLET:
        return earlier.engine_used
    if not asked.plan.needs_twin:
        return None
    engine = probe.report(asked, asked.plan.settings.engine).engine.name if earlier is None else earlier.engine_used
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

"""Training settings once with each seed, and what came of it."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from ars.common.messages import warn
from ars.config.plan import worker_spec
from ars.runs.folder import holds_run
from ars.runs.ledger import FINISHED, Ledger
from ars.sweeps.baseline import Baseline
from ars.sweeps.dispatch import Dispatcher
from ars.sweeps.host import Assignment
from ars.sweeps.result import Sweep
from ars.training.run import Run, copy_for_user, load_run


def train_seeds(ledger: Ledger, dispatcher: Dispatcher, settings: list[Assignment], seeds: tuple[int, ...]) -> None:
    """Each setting's name is the folder of its runs. Seed by seed, so that a sweep cut short has some of each."""
    assignments = {
        (name := _name(setting.name, seed)): replace(setting, name=name, changes=setting.changes | {"seed": seed})
        for seed in seeds
        for setting in settings
    }
    for name in assignments:
        if (path := ledger.path_of(name)) is not None and not holds_run(path):
            ledger.entries.pop(name, None)  # A run whose folder was deleted is made again.
    dispatcher.run(list(assignments), assignments.__getitem__)


def outcome_of(
    baseline: Baseline, ledger: Ledger, dispatcher: Dispatcher, folder: str, seeds: tuple[int, ...], cell: str = ""
) -> Sweep:
    entries = {seed: ledger.entries[_name(folder, seed)] for seed in seeds}
    scores = {seed: entry.score for seed, entry in entries.items() if entry.score is not None}
    failures = {seed: entry.failure for seed, entry in entries.items() if entry.status != FINISHED}
    runs = {seed: _run(baseline, ledger, dispatcher, _name(folder, seed)) for seed in scores}
    target = ledger.cells[cell].threshold if baseline.target is None else baseline.target
    return Sweep(runs, scores, failures, target, ledger.path_of(cell))


def _run(baseline: Baseline, ledger: Ledger, dispatcher: Dispatcher, name: str) -> Run:
    path, settings = ledger.path_of(name), baseline.asked.settings
    run = dispatcher.kept[name] if path is None else load_run(path)
    scored_at = ledger.entries[name].timesteps
    if run.history and run.history[-1]["timesteps"] != scored_at:
        warn(f"{path} was trained on outside the sweep. The score shown is from step {scored_at:,}.")
    spec = worker_spec(settings, baseline.source, settings.engine)
    return replace(run, policy=copy_for_user(run.policy, spec), best=run.best and copy_for_user(run.best, spec))


def _name(folder: str, seed: int) -> str:
    return posixpath.join(folder, f"seed-{seed}")

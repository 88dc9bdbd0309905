"""A sweep in one call."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from shlex import quote
from typing import Any

from ars.algorithms.base import Algorithm
from ars.common.errors import InputError, Terminated
from ars.common.files import folder_stem
from ars.common.messages import note
from ars.common.signals import first_report_of, sigterm_as_exception
from ars.config.grid import label_of
from ars.config.signatures import showing_settings
from ars.envs.naming import EnvLike
from ars.runs.ledger import CellRecord, Cells, Ledger
from ars.sweeps.baseline import Baseline
from ars.sweeps.campaign import Campaign
from ars.sweeps.dispatch import Dispatcher
from ars.sweeps.grid import GridCell, cells_of
from ars.sweeps.host import Assignment
from ars.sweeps.result import Grid, Sweep
from ars.sweeps.sampler import Sampler
from ars.sweeps.seeds import outcome_of, train_seeds
from ars.sweeps.settings import DEFAULT_SEEDS, SweepSettings
from ars.sweeps.space import search_space


@showing_settings()
def sweep(
    env: EnvLike | None = None,
    algo: str | Algorithm | None = None,
    *,
    seeds: Iterable[int] | str | None = None,
    grid: Mapping[str, Iterable[Any]] | list[str] | str | None = None,
    trials: int | None = None,
    space: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    final_episodes: int = SweepSettings.final_episodes,
    **settings: Any,
) -> Any:
    """Repeat a setting over `seeds`, or search with so many `trials` and confirm the winner on `seeds`.

    That gives a `Sweep`. A `grid` such as `{"algo": ["ars", "es"], "env.g": [9, 10]}` trains every combination
    on every seed, and the result has a `Sweep` for each in `cells`.

    The other keywords are those of `train`. Without `logdir`, nothing is written. With it, the same call
    continues a sweep that was stopped.
    """
    own: dict[str, Any] = {"seeds": seeds, "grid": grid, "trials": trials, "space": space}
    return sweep_in(env, algo, SweepSettings(**own, final_episodes=final_episodes), settings)


def sweep_in(
    env: Any, algo: Any, own: SweepSettings, keywords: dict[str, Any], default_parent: Path | None = None
) -> Sweep | Grid:
    """A sweep that names no logdir gets a new folder in `default_parent`, or none if that is None."""
    if own.trials is None and keywords.get("seed") is not None:
        raise InputError("--seeds gives each run its seed. Leave --seed out; it only fixes a search with --trials.")
    seeds = own.seeds or DEFAULT_SEEDS
    if own.grid is not None:
        named = {name: value for name, value in (("env", env), ("algo", algo)) if value is not None}
        return _sweep_grid(cells_of(own.grid, keywords | named), seeds, own.final_episodes, default_parent)
    baseline = Baseline(env, algo, keywords)
    identity = baseline.identity() | {"final_episodes": own.final_episodes}
    if own.trials is not None:
        space = search_space(own.space, baseline, keywords.keys())
        sampler = Sampler(space)
        seed = 0 if keywords.get("seed") is None else baseline.asked.settings.seed or 0
        axes = {name: axis if isinstance(axis, list) else asdict(axis) for name, axis in space.items()}
        identity |= {"seed": seed, "space": axes}
    with _opened({"": baseline}, {"": CellRecord(identity, target=baseline.target)}, default_parent) as (
        ledger,
        dispatcher,
    ):
        campaign = Campaign(baseline, ledger, dispatcher, own.final_episodes)
        if own.trials is None:
            return campaign.repeat(seeds)
        return campaign.search(space, sampler, own.trials, seed, seeds)


def _sweep_grid(cells: list[GridCell], seeds: tuple[int, ...], episodes: int, default_parent: Path | None) -> Grid:
    records = {
        cell.folder: CellRecord(
            cell.baseline.identity() | {"final_episodes": episodes}, axes=list(cell.point), target=cell.baseline.target
        )
        for cell in cells
    }
    with _opened({cell.folder: cell.baseline for cell in cells}, records, default_parent) as (ledger, dispatcher):
        settings = [Assignment(cell.folder, {}, range(episodes), cell=cell.folder) for cell in cells]
        train_seeds(ledger, dispatcher, settings, seeds)
        outcomes = {}
        for cell in cells:
            outcome = outcome_of(cell.baseline, ledger, dispatcher, cell.folder, seeds, cell.folder)
            outcomes[label_of(cell.point)] = replace(outcome, point=cell.point)
        return Grid(outcomes, ledger.folder)


@contextlib.contextmanager
def _opened(
    baselines: dict[str, Baseline], records: Cells, default_parent: Path | None
) -> Iterator[tuple[Ledger, Dispatcher]]:
    first = next(iter(baselines.values()))
    folder, settings = first.folder, first.asked.settings
    if folder is None and default_parent is not None:
        names = {baseline.source.portable_name or str(baseline.source) for baseline in baselines.values()}
        folder = _unused_folder(default_parent, names.pop() if len(names) == 1 else "grid")
    try:
        with (
            sigterm_as_exception(),
            contextlib.closing(Ledger(folder, records)) as ledger,
            contextlib.closing(Dispatcher(baselines, ledger)) as dispatcher,
        ):
            if folder is not None and not (settings.quiet and settings.logdir):
                note(f"sweep folder {folder}")
            yield ledger, dispatcher
    except (KeyboardInterrupt, Terminated) as interruption:
        if folder is not None:
            first_report_of(interruption)
            word = "Terminated" if isinstance(interruption, Terminated) else "Interrupted"
            note(f"{word}. To continue, give the same command with --logdir {quote(str(folder))}")
        raise


def _unused_folder(parent: Path, env_name: str) -> Path:
    stem = folder_stem(env_name)
    return next(path for number in itertools.count(1) if not (path := parent / f"{stem}_sweep_{number}").exists())

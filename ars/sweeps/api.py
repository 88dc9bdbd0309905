"""A sweep in one call."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import Any

from ars.algorithms.base import Algorithm
from ars.envs.naming import EnvLike
from ars.errors import InputError, Terminated
from ars.files import folder_stem, user_path
from ars.messages import note
from ars.signals import first_report_of, sigterm_as_exception
from ars.sweeps.baseline import Baseline
from ars.sweeps.campaign import Campaign
from ars.sweeps.dispatch import Dispatcher
from ars.sweeps.ledger import Ledger
from ars.sweeps.result import Sweep
from ars.sweeps.sampler import Sampler
from ars.sweeps.settings import CONFIRMATION_SEEDS, SweepSettings
from ars.sweeps.space import search_space


def sweep(
    env: EnvLike | None = None,
    algo: str | Algorithm | None = None,
    *,
    seeds: Iterable[int] | str | None = None,
    trials: int | None = None,
    space: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    final_episodes: int = SweepSettings.final_episodes,
    **settings: Any,
) -> Sweep:
    """Repeat a setting over `seeds`, or search with so many `trials` and confirm the winner on `seeds`.

    The other keywords are those of `train`. Without `logdir`, nothing is written. With it, the same call
    continues a sweep that was stopped.
    """
    own: dict[str, Any] = {"seeds": seeds, "trials": trials, "space": space, "final_episodes": final_episodes}
    return sweep_in(env, algo, SweepSettings(**own), settings)


def sweep_in(
    env: Any, algo: Any, own: SweepSettings, keywords: dict[str, Any], default_parent: Path | None = None
) -> Sweep:
    """A sweep that names no logdir gets a new folder in `default_parent`, or none if that is None."""
    if own.trials is None and keywords.get("seed") is not None:
        raise InputError("--seeds gives each run its seed. Leave --seed out; it only fixes a search with --trials.")
    baseline = Baseline(env, algo, keywords)
    settings = baseline.asked.settings
    seeds = own.seeds or CONFIRMATION_SEEDS
    identity = baseline.identity() | {"final_episodes": own.final_episodes}
    if own.trials is not None:
        space = search_space(own.space, baseline, keywords.keys())
        sampler = Sampler(space)
        seed = 0 if keywords.get("seed") is None else settings.seed or 0
        axes = {name: axis if isinstance(axis, list) else asdict(axis) for name, axis in space.items()}
        identity |= {"seed": seed, "space": axes}
    folder = None if settings.logdir is None else user_path(settings.logdir, "--logdir")
    if folder is None and default_parent is not None:
        folder = _unused_folder(default_parent, baseline.source.portable_name or str(baseline.source))

    try:
        with (
            sigterm_as_exception(),
            contextlib.closing(Ledger(folder, identity)) as ledger,
            contextlib.closing(Dispatcher(baseline, ledger)) as dispatcher,
        ):
            if folder is not None and not (settings.quiet and settings.logdir):
                note(f"sweep folder {folder}")
            campaign = Campaign(baseline, ledger, dispatcher, own.final_episodes)
            if own.trials is None:
                return campaign.repeat(seeds)
            return campaign.search(space, sampler, own.trials, seed, seeds)
    except (KeyboardInterrupt, Terminated) as interruption:
        if folder is not None:
            first_report_of(interruption)
            word = "Terminated" if isinstance(interruption, Terminated) else "Interrupted"
            note(f"{word}. To continue, give the same command with --logdir {quote(str(folder))}")
        raise


def _unused_folder(parent: Path, env_name: str) -> Path:
    stem = folder_stem(env_name)
    return next(path for number in itertools.count(1) if not (path := parent / f"{stem}_sweep_{number}").exists())

"""The stages of a sweep: seeds alone, or a pilot, the trials and their confirmation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ars.common.files import atomic_write, is_json, to_json
from ars.common.messages import note, warn
from ars.runs.ledger import Ledger, LedgerEntry
from ars.sweeps.baseline import Baseline
from ars.sweeps.dispatch import Dispatcher, check_times
from ars.sweeps.host import Assignment
from ars.sweeps.result import BEST_CONFIG, Sweep, ranked
from ars.sweeps.sampler import Sampler
from ars.sweeps.seeds import outcome_of, train_seeds
from ars.sweeps.space import Point, Space, settings_at

_PILOT = "pilot"
# Trials are ranked on other episodes than those that confirm the winner.
_FIRST_TRIAL_EPISODE = 2**30
_FAIR_OVERRUN = 1.25


class Campaign:
    def __init__(self, baseline: Baseline, ledger: Ledger, dispatcher: Dispatcher, episodes: int) -> None:
        self._baseline, self._ledger, self._dispatcher = baseline, ledger, dispatcher
        self._episodes = range(episodes)  # Those of `ars eval`, which can therefore repeat any score.

    def repeat(self, seeds: tuple[int, ...]) -> Sweep:
        self._train_seeds({"": {}}, seeds)
        return self._result("", seeds)

    def search(self, space: Space, sampler: Sampler, count: int, seed: int, seeds: tuple[int, ...]) -> Sweep:
        self._say("searching    " + ", ".join(f"{name} {axis}" for name, axis in space.items()))
        timesteps = self._timesteps(seed)
        budget = {"timesteps": timesteps, "iterations": None, "minutes": None, "patience": None}
        names = [f"trials/{number:03}" for number in range(count)]
        entries = self._ledger.entries
        episodes = range(_FIRST_TRIAL_EPISODE, _FIRST_TRIAL_EPISODE + len(self._episodes))

        def settings(point: Point) -> dict[str, Any]:
            return settings_at(point, space, self._baseline)

        def assign(name: str) -> Assignment:
            own_seed = _derived_seed(seed, 1 + names.index(name))
            if name not in entries:
                earlier = [entries[other] for other in names if other in entries]
                point = sampler.propose(earlier, own_seed, lambda point: self._baseline.check(settings(point)))
                entries[name] = LedgerEntry(point=point)
            changes = settings(entries[name].point) | budget | {"seed": own_seed}
            return Assignment(name, changes, episodes, check_times(timesteps))

        self._dispatcher.run(names, assign)
        trials = [_row(number, entries[name]) | settings(entries[name].point) for number, name in enumerate(names)]
        if (most := max(trial["timesteps"] for trial in trials)) > _FAIR_OVERRUN * timesteps:
            warn(
                f"iterations are so long that a trial took {most:,} steps on a budget of {timesteps:,}, which favours "
                "large batches. Give a larger --timesteps."
            )
        number = ranked(trials)[0]["trial"]
        tuned, winner = settings(entries[names[number]].point), f"winner-{number:03}"
        best = self._baseline.config(tuned, timesteps)
        self._write(best)
        self._say(f"confirming   trial {number} and the untuned setting, each on {len(seeds)} fresh seeds")
        self._train_seeds({winner: tuned | budget, "untuned": budget}, seeds)
        return replace(self._result(winner, seeds), trials=trials, best=best, untuned=self._result("untuned", seeds))

    def _timesteps(self, seed: int) -> int:
        """Every trial's budget. Iterations would favour large batches, and minutes an idle machine."""
        values = self._baseline.values
        if all(values[name] is None for name in ("iterations", "minutes", "patience")):
            return values["timesteps"]
        self._say("pilot        one untuned run turns the budget into timesteps; --timesteps N skips it")
        pilot = Assignment(_PILOT, {"seed": _derived_seed(seed, 0)}, self._episodes)
        self._dispatcher.run([_PILOT], lambda name: pilot)
        return self._ledger.entries[_PILOT].timesteps

    def _train_seeds(self, groups: dict[str, dict[str, Any]], seeds: tuple[int, ...]) -> None:
        settings = [Assignment(folder, changes, self._episodes) for folder, changes in groups.items()]
        train_seeds(self._ledger, self._dispatcher, settings, seeds)

    def _result(self, folder: str, seeds: tuple[int, ...]) -> Sweep:
        return outcome_of(self._baseline, self._ledger, self._dispatcher, folder, seeds)

    def _write(self, best: dict[str, Any]) -> None:
        if (path := self._ledger.path_of(BEST_CONFIG)) is None:
            return
        if objects := [name for name, value in best.items() if not is_json(value)]:
            note(f"{path} cannot hold Python objects, so give {' and '.join(objects)} again when you use it.")
        with atomic_write(path) as file:
            file.write(to_json({name: best[name] for name in best if name not in objects}, indent=2).encode() + b"\n")

    def _say(self, line: str) -> None:
        if not self._baseline.asked.settings.quiet:
            note(line)


def _derived_seed(seed: int, number: int) -> int:
    """From 2**31 up, so that the small seeds that confirm a winner are fresh."""
    return int(np.random.SeedSequence(seed, spawn_key=(number,)).generate_state(1)[0]) | 2**31


def _row(number: int, entry: LedgerEntry) -> dict[str, Any]:
    early = float(np.mean(entry.checks)) if entry.checks else None
    return {
        "trial": number,
        "status": entry.status,
        "score": entry.score,
        "early_score": early,
        "timesteps": entry.timesteps,
    }

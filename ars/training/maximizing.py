"""The loop of `ars.maximize`: a `Search` whose candidates a pool of workers scores."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ars.algorithms.base import State
from ars.algorithms.search import Search
from ars.arrays import Floats
from ars.config.plan import limits_of
from ars.config.settings import Settings
from ars.errors import RunError
from ars.messages import note, warn
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.rollout.jobs import Jobs
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row, strict
from ars.runs.search_folder import SearchCheckpoint, SearchFolder
from ars.signals import uninterrupted
from ars.training.budget import spent_budgets
from ars.workers.objective import Objective, VectorizedObjective
from ars.workers.streams import Purpose, reset_seeds, stream

_MOST_FAILED_ITERATIONS = 10


class Maximizer:
    def __init__(self, function: Callable[[Floats], Any], search: Search, settings: Settings, vectorized: bool) -> None:
        self._search, self._settings, self._vectorized = search, settings, vectorized
        builder = partial(VectorizedObjective if vectorized else Objective, function, search._point.shown)
        self._pool = open_pool(builder, settings.workers, limits_of(settings), settings.ray_address)
        self._calls = self._set_aside = 0
        self.history: list[Row] = []
        state = search._state
        self.reached = SearchCheckpoint(state.params, state.arrays, search._clock, 0, math.nan, search.mean, -math.inf)

    def close(self) -> None:
        self._pool.close()

    def restore(self, checkpoint: SearchCheckpoint, folder: SearchFolder) -> None:
        search = self._search
        search._state = State(search._state.policy, checkpoint.arrays).moved_to(checkpoint.mean)
        search._clock, self.reached = checkpoint.clock, checkpoint
        more = "Its budget is met, so give a larger one to go on." if self._is_finished() else "It goes on from there."
        note(f"{folder.path} holds this search at iteration {search.iteration:,}. {more}")
        if not np.isclose(value := self._value_at_mean(), checkpoint.value, rtol=1e-9, atol=0, equal_nan=True):
            warn(
                f"the function now gives {value:.6g} where it gave {checkpoint.value:.6g}. If it has changed, the "
                "saved search and its best value are another function's: give a new logdir."
            )
        self._calls = max(checkpoint.clock.episodes, 1)

    def run(self, folder: SearchFolder | None) -> None:
        origin, all_failed = time.perf_counter() - self.reached.seconds, 0
        if not self._calls:
            self.reached = self._checkpoint(self._value_at_mean(), origin)
        try:
            while not self._is_finished() and all_failed < _MOST_FAILED_ITERATIONS:
                calls, self._set_aside = self._calls, 0
                self._step()
                reached = self._checkpoint(self._value_at_mean(), origin)
                row = {"iteration": reached.clock.iteration, "calls": self._calls, "seconds": reached.seconds}
                row |= {"value": reached.value, "best_value": reached.best_value, "set_aside": self._set_aside}
                with uninterrupted():
                    self.history.append(strict(row | self._search.metrics))
                    if folder is not None:
                        folder.append(self.history[-1], reached)
                    self.reached = reached
                all_failed = all_failed + 1 if self._set_aside == self._calls - calls else 0
        finally:
            if folder is not None:
                folder.save(self.reached)
        if all_failed == _MOST_FAILED_ITERATIONS or self.reached.best_value == -math.inf:
            raise RunError(
                "the function has no finite value at the search's current point, at iteration "
                f"{self._search.iteration:,}. Start where it has one, or lower noise and step_size."
            )

    def _is_finished(self) -> bool:
        reached = self.reached
        as_run = Checkpoint(self._search._state, reached.clock, reached.seconds, eval_return=reached.best_value)
        return bool(spent_budgets(self._settings, as_run))

    def _step(self) -> None:
        search, iteration = self._search, self._search.iteration
        rng = stream(search.seed, Purpose.EPISODES, iteration)
        while search.iteration == iteration:
            batch = search._batch()  # Unlike `ask`, it leaves large candidates as seeds for the workers to expand.
            seeds = reset_seeds(rng, int(batch.groups.max()) + 1)[batch.groups]
            jobs = Jobs(seeds, batch.directions, batch.deltas, groups=batch.groups)
            search.tell(self._values((batch.policy.params, batch.noise), jobs))

    def _value_at_mean(self) -> float:
        search = self._search
        seeds = reset_seeds(stream(search.seed, Purpose.EVALUATION, search.iteration), 1)
        return float(self._values((search._state.params, 0.0), Jobs(seeds))[0])

    def _checkpoint(self, value: float, origin: float) -> SearchCheckpoint:
        search, seconds = self._search, time.perf_counter() - origin
        state = search._state
        reached = replace(
            self.reached, mean=state.params, arrays=state.arrays, clock=search._clock, seconds=seconds, value=value
        )
        is_best = reached.best_value < value < math.inf
        return replace(reached, best=search.mean, best_value=value) if is_best else reached

    def _values(self, context: tuple[Floats, Any], jobs: Jobs) -> Floats:
        size = math.ceil(len(jobs) / len(self._pool.reports)) if self._vectorized else 1
        work = [jobs[start : start + size] for start in range(0, len(jobs), size)] if self._vectorized else jobs
        parts = self._pool.map(context, work, tolerant=self._settings.on_failure == "worst")
        # Only the last block can be short.
        values = np.concatenate([[math.nan] * size if isinstance(part, Fault) else part for part in parts])[: len(jobs)]
        self._calls += len(values)
        self._set_aside += int((~np.isfinite(values)).sum())
        return values

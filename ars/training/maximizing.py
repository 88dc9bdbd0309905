"""`ars.maximize` as the loop's work: a `Search` whose candidates a pool of workers scores."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ars.algorithms.search import Search
from ars.algorithms.steps import State
from ars.common.arrays import Floats
from ars.common.errors import InputError, RunError
from ars.common.messages import note
from ars.config.plan import limits_of
from ars.config.settings import Settings
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.rollout.jobs import Jobs
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row, strict
from ars.runs.search_folder import SearchCheckpoint, SearchFolder
from ars.training.budget import spent_budgets
from ars.training.loop import Stopwatch, rows_of
from ars.workers.objective import Objective, VectorizedObjective
from ars.workers.streams import Purpose, reset_seeds, stream

_MOST_FAILED_ITERATIONS = 10
_REPEATS = 3  # A function that gives one value so many more times is not noisy.


class Maximizer:
    def __init__(self, function: Callable[[Floats], Any], search: Search, settings: Settings, vectorized: bool) -> None:
        self._search, self._settings, self._vectorized = search, settings, vectorized
        builder = partial(VectorizedObjective if vectorized else Objective, function, search._point.shown)
        self._pool = open_pool(builder, settings.workers, limits_of(settings), settings.ray_address)
        self._calls = self._set_aside = self._all_failed = 0
        self._folder: SearchFolder | None = None
        self.history: list[Row] = []
        state = search._state
        self.reached = SearchCheckpoint(state.params, state.arrays, search._clock, 0, math.nan, search.mean, -math.inf)

    def close(self) -> None:
        self._pool.close()

    def restore(self, checkpoint: SearchCheckpoint, folder: SearchFolder, code_changed: bool) -> None:
        """Refuses another function. An edit that keeps the saved values, as the repair of a crash does, is none."""
        search = self._search
        search._state = State(search._state.policy, checkpoint.arrays).moved_to(checkpoint.mean)
        search._clock, self.reached = checkpoint.clock, checkpoint
        # The best point is played with the seed that it had.
        rows = folder.rows(search.iteration)
        best_at = next((row["iteration"] for row in rows if row.get("value") == checkpoint.best_value), 0)
        points = [(checkpoint.mean, search.iteration, checkpoint.value)]
        if math.isfinite(checkpoint.best_value) and (best_at or len(rows) == search.iteration):
            points.append((checkpoint.best.ravel(), best_at, checkpoint.best_value))
        for point, iteration, saved in points:
            if _alike(value := self._value_at(point, iteration), saved):
                continue
            if code_changed or all(_alike(self._value_at(point, iteration), value) for _ in range(_REPEATS)):
                raise InputError(
                    f"{folder.path} holds a search of another function: this one gives {value:.9g} where that gave "
                    f"{saved:.9g}. Give a new logdir, and as x0 this folder's x.npy to start from its best point."
                )
            # Noise hides whether its data has changed, so no value from before can be trusted to stay the best.
            value = self._value_at(checkpoint.best.ravel(), best_at)
            self.reached = replace(checkpoint, best_value=value if math.isfinite(value) else -math.inf)
            note("The function does not repeat under a seed, so the best point has been scored again.")
            break
        more = "Its budget is met, so give a larger one to go on." if self._is_spent() else "It goes on from there."
        note(f"{folder.path} holds this search at iteration {search.iteration:,}. {more}")
        self._calls = max(checkpoint.clock.episodes, 1)

    def run(self, folder: SearchFolder | None) -> None:
        self._folder = folder
        if not self._calls:
            self.reached = self._checkpoint(self._value_at_mean(), 0.0)
        for _ in rows_of(self):
            pass
        if self._all_failed == _MOST_FAILED_ITERATIONS or self.reached.best_value == -math.inf:
            raise RunError(
                "the function has no finite value at the search's current point, at iteration "
                f"{self._search.iteration:,}. Start where it has one, or lower noise and step_size."
            )

    @property
    def seconds(self) -> float:
        return self.reached.seconds

    def is_finished(self) -> bool:
        return self._is_spent() or self._all_failed == _MOST_FAILED_ITERATIONS

    def iterate(self, elapsed: Stopwatch) -> tuple[SearchCheckpoint, Row]:
        calls, self._set_aside = self._calls, 0
        self._step()
        reached = self._checkpoint(self._value_at_mean(), elapsed())
        self._all_failed = self._all_failed + 1 if self._set_aside == self._calls - calls else 0
        row = {"iteration": reached.clock.iteration, "calls": self._calls, "seconds": reached.seconds}
        row |= {"value": reached.value, "best_value": reached.best_value, "set_aside": self._set_aside}
        return reached, strict(row | self._search.metrics)

    def record(self, state: SearchCheckpoint, row: Row) -> Row:
        self.history.append(row)
        if self._folder is not None:
            self._folder.append(row)
        self.reached = state
        return row

    def report(self, row: Row, elapsed: Stopwatch) -> None:
        """It shows no progress."""

    def save_if_due(self, elapsed: Stopwatch) -> None:
        if self._folder is not None and self._folder.save_is_due():
            self._folder.save(self.reached)

    def pause(self, error: BaseException | None) -> None:
        if self._folder is not None:
            self._folder.save(self.reached)

    def _is_spent(self) -> bool:
        reached = self.reached
        value = reached.best_value  # A function's value needs no further episodes to confirm it.
        as_run = Checkpoint(
            self._search._state, reached.clock, reached.seconds, eval_return=value, confirmed_return=value
        )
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
        return self._value_at(self._search._state.params, self._search.iteration)

    def _value_at(self, params: Floats, iteration: int) -> float:
        seeds = reset_seeds(stream(self._search.seed, Purpose.EVALUATION, iteration), 1)
        return float(self._values((params, 0.0), Jobs(seeds))[0])

    def _checkpoint(self, value: float, seconds: float) -> SearchCheckpoint:
        search = self._search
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


def _alike(one: float, other: float) -> bool:
    return bool(np.isclose(one, other, rtol=1e-9, atol=0, equal_nan=True))

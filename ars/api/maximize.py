"""`ars.maximize`: the searches and the pool, on a function of an array in place of an environment."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ars.algorithms import ALGORITHMS
from ars.algorithms.base import Algorithm, Batch, Clock, Outcome, State, Update
from ars.arrays import Floats
from ars.config.plan import Plan, checked_values, limits_of, refuse_oversized
from ars.config.resolve import algorithm_keywords, function_plan
from ars.errors import InputError, RunError, did_you_mean
from ars.limits import MAX_PARAMETERS
from ars.messages import WarnOnce, note
from ars.options import settings_of
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.spaces import unbounded_box
from ars.pool.opening import open_pool
from ars.pool.protocol import Fault
from ars.pool.scheduler import Pool
from ars.rollout.episodes import NONFINITE, Episodes
from ars.rollout.jobs import Jobs, Rollout
from ars.runs.checkpoint import Checkpoint
from ars.runs.metrics import Row, strict
from ars.threads import single_threaded
from ars.training.budget import spent_budgets
from ars.workers.objective import Objective
from ars.workers.streams import Purpose, reset_seeds, stream

_SEARCHES = ("ars", "es", "pgpe", "nes", "cma")
_RUN_SETTINGS = (
    "iterations", "minutes", "target", "seed", "workers", "episode_timeout", "recycle_every", "worker_memory",
    "ray_address", "on_failure",
)  # fmt: skip
_NEEDS_EPISODES = ("action_noise", "min_timesteps")
_MOST_FAILED_ITERATIONS = 10
_SET_ASIDE = "a call failed or gave NaN or infinity. Such calls score as the batch's worst, and count as set_aside."


@dataclass(frozen=True, eq=False, repr=False)
class Maximum:
    """What `maximize` returns."""

    x: Floats  # The best of the points that the search moved to, in the shape of x0.
    value: float  # The function's value there.
    history: list[Row]  # One flat dict for each iteration.

    def __repr__(self) -> str:
        return f"<Maximum {self.value:.6g} after {len(self.history):,} iterations>"


def maximize(f: Callable[[Floats], Any], x0: ArrayLike, algo: str | Algorithm = "ars", **settings: Any) -> Maximum:
    """Search from `x0` for the array at which `f` is largest, calling `f` in worker processes.

    `algo` is ars, es, pgpe, nes or cma, or hyperparameters such as `ars.CMA(noise=1)`. The keywords are that
    algorithm's settings and, as in `train`: iterations, minutes, target, seed, workers, episode_timeout,
    recycle_every, worker_memory, ray_address and on_failure. One call of `f` counts as an episode.
    If the search is interrupted or fails, the exception's `result` attribute holds what was reached.
    """
    if not callable(f):
        raise InputError(f"maximize needs a function, not {f!r:.80}.")
    start, plan = _read_point(x0), _plan(algo, settings)
    policy = _as_policy(start.ravel())
    refuse_oversized(plan, policy.network)
    run = plan.settings
    state = plan.algorithm.start(policy, stream(run.seed, Purpose.START))
    with closing(open_pool(partial(Objective, f, start.shape), run.workers, limits_of(run), run.ray_address)) as pool:
        search = _Search(plan, pool, state, start.shape)
        try:
            search.run()
        except (KeyboardInterrupt, RunError) as stop:
            vars(stop)["result"] = search.best
            raise
    return search.best


class _Search:
    def __init__(self, plan: Plan, pool: Pool, state: State, shape: tuple[int, ...]) -> None:
        self._plan = plan
        self._pool = pool
        self._state = state
        self._calls = self._set_aside = 0
        self._warn_once = WarnOnce()
        self.best = Maximum(state.policy.params.reshape(shape), -math.inf, [])

    def run(self) -> None:
        settings, history, origin = self._plan.settings, self.best.history, time.perf_counter()
        self._score_centre(stream(settings.seed, Purpose.EVALUATION))
        clock, all_failed = Clock(), 0
        while not spent_budgets(
            settings, Checkpoint(self._state, clock, time.perf_counter() - origin, eval_return=self.best.value)
        ):
            calls, self._set_aside = self._calls, 0
            update = self._step(clock)
            if not np.isfinite(update.state.policy.params).all():
                raise RunError("the update overflowed. Lower step_size, or scale the function down.")
            self._state, iteration = update.state, clock.iteration + 1
            value = self._score_centre(stream(settings.seed, Purpose.EVALUATION, iteration))
            clock = Clock(iteration, self._calls, self._calls)
            row = {"iteration": iteration, "calls": self._calls, "seconds": time.perf_counter() - origin}
            row |= {"value": value, "best_value": self.best.value, "set_aside": self._set_aside}
            history.append(strict(row | update.metrics))

            all_failed = all_failed + 1 if self._set_aside == self._calls - calls else 0
            if all_failed == _MOST_FAILED_ITERATIONS:
                break
            if warning := _SET_ASIDE if self._set_aside else update.warning:
                self._warn_once(warning)
        if all_failed == _MOST_FAILED_ITERATIONS or self.best.value == -math.inf:
            raise RunError(
                f"the function has no finite value at the search's current point, at iteration {clock.iteration:,}. "
                "Start where it has one, or lower noise and step_size."
            )

    def _step(self, clock: Clock) -> Update:
        seed = self._plan.settings.seed
        step = self._plan.algorithm.step(self._state, clock, stream(seed, Purpose.ALGORITHM, clock.iteration))
        rng, outcome = stream(seed, Purpose.EPISODES, clock.iteration), None
        while True:
            try:
                with single_threaded(), np.errstate(all="ignore"):
                    batch = next(step) if outcome is None else step.send(outcome)
            except StopIteration as finished:
                return finished.value
            outcome = self._outcome(batch, rng)

    def _outcome(self, batch: Batch, rng: np.random.Generator) -> Outcome:
        """The batch as episodes of one step."""
        seeds = reset_seeds(rng, int(batch.groups.max()) + 1)[batch.groups]
        jobs = Jobs(seeds, batch.directions, batch.deltas, groups=batch.groups)
        values = self._values(Rollout(batch.policy, 1, batch.noise), jobs)
        sound = np.isfinite(values)
        scores = np.where(sound, values, values[sound].min() if sound.any() else 0.0)
        scores = np.sign(scores) if batch.sign_rewards else scores
        episodes = replace(Episodes.blank(len(jobs), 1), returns=values, scores=scores)
        episodes.lengths[:], episodes.endings[~sound] = 1, NONFINITE
        return Outcome(scores, Moments.empty(1), episodes)

    def _score_centre(self, rng: np.random.Generator) -> float:
        policy = self._state.policy
        value = float(self._values(Rollout(policy, 1), Jobs(reset_seeds(rng, 1)))[0])
        if self.best.value < value < math.inf:
            self.best = replace(self.best, x=policy.params.reshape(self.best.x.shape), value=value)
        return value

    def _values(self, rollout: Rollout, jobs: Jobs) -> Floats:
        parts = self._pool.map(rollout, jobs, tolerant=self._plan.settings.on_failure == "worst")
        values = np.concatenate([[math.nan] if isinstance(part, Fault) else part for part in parts])
        self._calls += len(values)
        self._set_aside += int((~np.isfinite(values)).sum())
        return values


def _plan(algo: str | Algorithm, keywords: dict[str, Any]) -> Plan:
    name = algo.name if isinstance(algo, Algorithm) else algo
    if not isinstance(name, str) or name not in _SEARCHES:
        raise InputError(f"maximize's algo must be one of {', '.join(_SEARCHES)}, not {name!r:.80}.")
    known = [*_RUN_SETTINGS, *(own for own in settings_of(ALGORITHMS[name]) if own not in _NEEDS_EPISODES)]
    for keyword in keywords:
        if keyword not in known:
            hint = did_you_mean(keyword, known) or f" It takes {', '.join(known)}."
            raise InputError(f"maximize with algo={name!r} has no setting {keyword!r}.{hint}")
    chosen = checked_values(keywords | algorithm_keywords(algo, keywords), name)
    plan = function_plan(chosen)
    if chosen.get("seed") is None:
        note(f"seed {plan.settings.seed}")
    return plan


def _read_point(x0: ArrayLike) -> Floats:
    try:
        point = np.asarray(x0)
    except (TypeError, ValueError):
        point = np.empty(0)
    if point.dtype.kind not in "biuf" or not 0 < point.size <= MAX_PARAMETERS or not np.isfinite(point).all():
        raise InputError(f"x0 must be an array of 1 to {MAX_PARAMETERS:,} finite real numbers, not {x0!r:.80}.")
    return point.astype(float)


def _as_policy(params: Floats) -> Policy:
    """The searches move a policy's parameters, so the point travels as those of a policy that never acts."""
    normalizer = Normalizer.identity(1, enabled=False)
    return Policy(params, Network(1, params.size), normalizer, ActionMap(unbounded_box(params.size)), unbounded_box(1))

"""Optuna's TPE picks each trial. Its study is rebuilt from the ledger, so there is no second record to keep."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from ars.common.errors import InputError, import_extra
from ars.runs.ledger import FINISHED, UNFINISHED, LedgerEntry
from ars.sweeps.space import NumberRange, Point, Space

# Optuna's defaults differ between releases. Settings are drawn jointly, since step size and noise act together,
# and the "constant liar" steers away from the trials that are still running.
_TPE = {"n_startup_trials": 8, "n_ei_candidates": 24, "multivariate": True, "group": False, "constant_liar": True}
_DRAWS = 1000


class Sampler:
    def __init__(self, space: Space) -> None:
        self._optuna = import_extra("optuna", "tune", "--trials")
        self._distributions = {name: self._distribution(axis) for name, axis in space.items()}

    def propose(self, earlier: Iterable[LedgerEntry], seed: int, check: Callable[[Point], None]) -> Point:
        """A point that `check` does not refuse with an InputError."""
        optuna = self._optuna
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                sampler = optuna.samplers.TPESampler(seed=seed, **_TPE)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            study.add_trials(map(self._trial, earlier))
            for _ in range(_DRAWS):
                drawn = study.ask(self._distributions).params
                point = {name: self._rounded(name, value) for name, value in drawn.items()}
                try:
                    check(point)
                    return point
                except InputError as error:
                    problem = error
                    study.sampler = optuna.samplers.RandomSampler(seed := (seed + 1) % 2**32)  # TPE may insist.
        finally:
            optuna.logging.set_verbosity(verbosity)
        raise InputError(f"too little of the search space can be trained. For example, {problem}")

    def _rounded(self, name: str, value: Any) -> Any:
        """Three digits are all that a search can tell apart, and they can be typed as they are shown."""
        if not isinstance(value, float):
            return value
        bounds, rounded = self._distributions[name], float(f"{value:.3g}")
        return rounded if bounds.low <= rounded <= bounds.high and bounds.high - bounds.low > abs(value) / 2 else value

    def _distribution(self, axis: NumberRange | list[Any]) -> Any:
        kinds = self._optuna.distributions
        if isinstance(axis, list):
            return kinds.CategoricalDistribution(range(len(axis)))
        return (kinds.IntDistribution if axis.whole else kinds.FloatDistribution)(axis.low, axis.high, log=axis.log)

    def _trial(self, entry: LedgerEntry) -> Any:
        states = self._optuna.trial.TrialState
        # TPE ignores failed trials and would try their like again, so they count as pruned.
        state = {FINISHED: states.COMPLETE, UNFINISHED: states.RUNNING}.get(entry.status, states.PRUNED)
        return self._optuna.trial.create_trial(
            state=state,
            value=entry.score,
            params=entry.point,
            distributions=self._distributions,
            intermediate_values=dict(enumerate(entry.checks)),
        )

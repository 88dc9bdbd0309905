"""What a sweep found, and its report."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import Any

import numpy as np

from ars.common.files import to_json
from ars.common.messages import short
from ars.runs.ledger import FAILED, FINISHED, PRUNED
from ars.training.run import Run

BEST_CONFIG = "best_config.json"
_TRIALS_SHOWN = 5
_TRIAL_COLUMNS = ("trial", "status", "score", "timesteps")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """One setting over several seeds. After a search, that setting is the winner. `print` gives the report."""

    runs: dict[int, Run]  # By seed, without those that failed.
    scores: dict[int, float]  # The last policy's mean return on fresh episodes.
    failures: dict[int, str]
    target: float | None
    logdir: Path | None
    trials: list[dict[str, Any]] = field(default_factory=list)  # Flat rows, for `pandas.DataFrame`.
    best: dict[str, Any] | None = None  # The winner, as keywords for `train`.
    untuned: Sweep | None = None  # The starting setting, on the same seeds and budget.
    point: dict[str, Any] = field(default_factory=dict)  # Its values on the axes of a grid.

    @property
    def median(self) -> float | None:
        """Of the scores."""
        return float(np.median(list(self.scores.values()))) if self.scores else None

    @property
    def quartiles(self) -> tuple[float, float] | None:
        """The scores' lower and upper ones."""
        if not self.scores:
            return None
        low, high = np.percentile(list(self.scores.values()), [25, 75])
        return float(low), float(high)

    @property
    def success_rate(self) -> float | None:
        """The share of all seeds, failed ones included, whose score is at or above the target."""
        if (target := self.target) is None:
            return None
        return sum(score >= target for score in self.scores.values()) / (len(self.scores) + len(self.failures))

    def __repr__(self) -> str:
        lines = [*_seed_table(self), "", _summary(self)] if self.untuned is None else _search_report(self, self.untuned)
        if self.target is None:
            lines.append("The environment has no reward threshold. Give --target to get a success rate.")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """Each combination of a grid over several seeds. `print` gives the report, and `ars.compare` a fuller one."""

    cells: dict[str, Sweep]  # By a label such as "algo=es, env.g=9".
    logdir: Path | None

    @property
    def runs(self) -> list[Run]:
        return [run for cell in self.cells.values() for run in cell.runs.values()]

    def __repr__(self) -> str:
        width = max(map(len, self.cells))
        lines = [f"{label:{width}}  {_summary(cell)}" for label, cell in self.cells.items()]
        for label, cell in self.cells.items():
            lines += [f"{label}, {line}" for line in _failures(cell)]
        if self.logdir is not None:
            lines.append(f"Compare them:  ars compare {quote(str(self.logdir))}")
        return "\n".join(lines)


def ranked(trials: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The finished trials, best first. Of equal scores, as on a task with a ceiling, the quicker learner wins."""
    finished = [trial for trial in trials if trial["status"] == FINISHED]
    return sorted(finished, key=lambda trial: (-trial["score"], -trial["early_score"]))


def _summary(sweep: Sweep) -> str:
    count = len(sweep.scores) + len(sweep.failures)
    parts = []
    if (quartiles := sweep.quartiles) is not None:
        scores = sweep.scores.values()
        parts.append(
            f"median {short(sweep.median)}, quartiles {short(quartiles[0])} to {short(quartiles[1])}, "
            f"range {short(min(scores))} to {short(max(scores))}"
        )
    if (rate := sweep.success_rate) is not None:
        parts.append(f"success {round(rate * count)} of {count} ({rate:.0%}) at {sweep.target:g}")
    if sweep.failures:
        parts.append(f"{len(sweep.failures)} of {count} failed")
    return "; ".join(parts)


def _seed_table(sweep: Sweep) -> list[str]:
    target = sweep.target
    rows = [["seed", "score", "steps", *["steps to target"] * (target is not None)]]
    for seed, run in sweep.runs.items():
        rows.append([str(seed), short(sweep.scores[seed]), f"{run.history[-1]['timesteps']:,}" if run.history else "-"])
        if target is not None:
            evaluated = (row for row in run.history if row.get("eval_return") is not None)
            rows[-1].append(next((f"{row['timesteps']:,}" for row in evaluated if row["eval_return"] >= target), "-"))
    return _aligned(rows) + _failures(sweep)


def _failures(sweep: Sweep) -> list[str]:
    return [f"seed {seed} failed: {cause.splitlines()[0]}" for seed, cause in sweep.failures.items()]


def _search_report(sweep: Sweep, untuned: Sweep) -> list[str]:
    statuses = [trial["status"] for trial in sweep.trials]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in (FINISHED, PRUNED, FAILED))
    leaders = ranked(sweep.trials)[:_TRIALS_SHOWN]
    names = [name for name in leaders[0] if name not in (*_TRIAL_COLUMNS, "early_score")]
    rows = [
        [str(trial["trial"]), short(trial["score"]), *(to_json(trial[name]) for name in names)] for trial in leaders
    ]
    lines = [
        f"Trials: {counts}. The best:",
        *_aligned([["trial", "score", *names], *rows]),
        "",
        f"Trial {leaders[0]['trial']} on fresh seeds, beside the untuned setting:",
        f"winner   {_summary(sweep)}",
        f"untuned  {_summary(untuned)}",
    ]
    if sweep.median is None or (untuned.median is not None and sweep.median <= untuned.median):
        lines.append("The winner's median is no better than the untuned setting's.")
    if sweep.logdir is not None:
        lines.append(f"Train with it:  ars train --config {quote(str(sweep.logdir / BEST_CONFIG))}")
    return lines


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]

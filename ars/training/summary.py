"""What a user is told of a run's scores, when it ends and when a policy is exported from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from ars.common.messages import short
from ars.config.settings import Settings
from ars.policy.npy import Unreadable
from ars.runs.checkpoint import Checkpoint, read_checkpoint
from ars.runs.folder import METRICS, STATE
from ars.runs.metrics import Row, read_rows
from ars.training.budget import FORESEEABLE, spent_budgets
from ars.training.intervals import Score


def closing_scores(row: Row) -> tuple[Score | None, Score | None]:
    """The last policy's and the best one's, if this is the row that closed a run."""
    if "eval_episodes" not in row:
        return None, None
    last, best = (
        None
        if row.get(mean) is None
        else Score(row[mean], row[f"{prefix}_episodes"], row[f"{prefix}_low"], row[f"{prefix}_high"])
        for mean, prefix in (("eval_return", "eval"), ("eval_best", "eval_best"))
    )
    return last, best


def ending(settings: Settings, checkpoint: Checkpoint, rows: Sequence[Row], folder: Path | None) -> list[str]:
    """The lines that `ars train` and `ars resume` end with."""
    clock, name = checkpoint.clock, quote(str(folder))
    last, best = _described(checkpoint, rows)
    lines = [
        f"Evaluation return {last} after {clock.iteration:,} iterations, {clock.timesteps:,} steps and "
        f"{checkpoint.seconds:,.1f} s.",
        f"Best:      {best}",
    ]
    if checkpoint.guard is not None and checkpoint.guard.withheld is not None:
        lines.append("Kept:      the latest iterations scored lower, so policy.npy is the policy from before them.")
    if "patience" in spent_budgets(settings, checkpoint):
        lines.append("Stopped:   the search no longer makes progress. With a budget, it goes on all the same.")
    if "target" in spent_budgets(settings, checkpoint):
        lines.append(f"Target:    {settings.target:g} is confirmed, on other episodes than these.")
    elif settings.target is not None:
        lines.append(f"Target:    {settings.target:g} was not confirmed within the budget.")
    return [
        *lines,
        f"Train on:  ars resume {name} {_larger_budget(settings, checkpoint)}",
        f"Score it:  ars eval {name}",
    ]


def choice_of_policy(folder: Path, best: bool) -> list[str]:
    """Which of a run's two policies was taken, and what each scores."""
    lines = [f"This is the run's {'best' if best else 'last'} policy."]
    try:
        checkpoint = read_checkpoint(folder / STATE)
    except Unreadable:  # The policy files can outlive it.
        return lines
    of_last, of_best = _described(checkpoint, read_rows(folder / METRICS))
    if checkpoint.best is not None:
        lines[0] += " Leave --best out for the last." if best else " --best takes the best."
    return [*lines, f"Last:  {of_last}", f"Best:  {of_best}"]


def _described(checkpoint: Checkpoint, rows: Sequence[Row]) -> tuple[str, str]:
    """Without a closing evaluation, as after Ctrl-C, there are only the scores that the run chose by."""
    own = (row for row in reversed(rows) if row["iteration"] == checkpoint.clock.iteration)
    last, best = closing_scores(next(own, {}) if checkpoint.eval_return is not None else {})
    of_last = "not scored" if checkpoint.eval_return is None else f"{short(checkpoint.eval_return)} (one evaluation)"
    of_best = f"{short(checkpoint.best_return)} (the highest evaluation, which is partly luck)"
    return str(last or of_last), str(best or ("not scored" if checkpoint.best_return is None else of_best))


def _larger_budget(settings: Settings, checkpoint: Checkpoint) -> str:
    """Twice each budget that ended the run, in its own unit. Steps stand in for those that have no double."""
    wanted = {name: getattr(settings, name) for name in spent_budgets(settings, checkpoint) if name in FORESEEABLE}
    reached = {"iterations": checkpoint.clock.iteration, "timesteps": checkpoint.clock.timesteps}
    reached_minutes = checkpoint.seconds / 60
    flags = []
    for name, amount in (wanted or {"timesteps": 0}).items():
        done = reached.get(name, reached_minutes)
        # A resume may have been given less than the run already had.
        larger = 2 * amount if 2 * amount > 1.5 * done else _rounded_up(2 * done)
        flags.append(f"--{name} {_spelled(larger)}")
    return " ".join(flags)


def _rounded_up(amount: float) -> float:
    """To two digits."""
    unit = 10 ** (math.floor(math.log10(amount)) - 1) if amount else 1
    return math.ceil(amount / unit) * unit


def _spelled(amount: float) -> str:
    return f"{amount / 1e6:.12g}e6" if amount >= 1e6 and not amount % 1e4 else f"{amount:.12g}"

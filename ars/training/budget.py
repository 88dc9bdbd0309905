"""When a run is done. Budgets are totals, and the first one met ends the run."""

from dataclasses import replace

from ars.config.settings import BUDGETS, Settings
from ars.runs.checkpoint import Checkpoint

FORESEEABLE = ("iterations", "timesteps", "minutes")


def with_average(settings: Settings, checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with its own evaluation taken into the moving average."""
    if not settings.target_smoothing:
        return replace(checkpoint, eval_average=None, averaged=0)
    if checkpoint.eval_return is None:
        return checkpoint
    count, average = checkpoint.averaged + 1, checkpoint.eval_average or 0.0
    # A plain mean at first, or the first evaluation would outweigh the next several.
    weight = max(1 - settings.target_smoothing, 1 / count)
    return replace(checkpoint, eval_average=average + weight * (checkpoint.eval_return - average), averaged=count)


def seems_on_target(settings: Settings, checkpoint: Checkpoint) -> bool:
    """Whether the evaluations reach the target, so that it is worth confirming."""
    if settings.target is None or (score := checkpoint.eval_return) is None:
        return False
    if smoothing := settings.target_smoothing:
        if checkpoint.eval_average is None or checkpoint.averaged < round(1 / (1 - smoothing)):
            return False
        score = checkpoint.eval_average
    return score >= settings.target


def _amounts(settings: Settings, checkpoint: Checkpoint) -> dict[str, tuple[float | None, float]]:
    """(reached, wanted) for each budget that is set."""
    clock = checkpoint.clock
    confirmed = None if checkpoint.eval_return is None else checkpoint.confirmed_return  # A changed task has neither.
    idle = None if checkpoint.progress is None else checkpoint.progress.idle
    reached = (clock.iteration, clock.timesteps, checkpoint.seconds / 60, confirmed, idle)
    wanted = (getattr(settings, name) for name in BUDGETS)
    return {name: (r, w) for name, r, w in zip(BUDGETS, reached, wanted, strict=True) if w is not None}


def spent_budgets(settings: Settings, checkpoint: Checkpoint) -> list[str]:
    amounts = _amounts(settings, checkpoint).items()
    return [name for name, (reached, wanted) in amounts if reached is not None and reached >= wanted]


def fraction_done(settings: Settings, checkpoint: Checkpoint) -> float | None:
    """How far along the nearest budget the run is. None if it has only those whose end cannot be foreseen."""
    amounts = _amounts(settings, checkpoint).items()
    shares = (min(1.0, (reached or 0) / wanted) for name, (reached, wanted) in amounts if name in FORESEEABLE)
    return max(shares, default=None)


def describe_budget(settings: Settings) -> str:
    phrases = ("{:,} iterations", "{:,} steps", "{:g} minutes", "a confirmed return of {:g}", "progress stops")
    wanted = (getattr(settings, name) for name in BUDGETS)
    parts = [phrase.format(w) for phrase, w in zip(phrases, wanted, strict=True) if w is not None]
    return " or ".join(parts) or "interrupted"

"""When a run is done. Budgets are totals, and the first one met ends the run."""

from ars.training.settings import BUDGETS, Settings
from ars.training.snapshot import Snapshot


def _amounts(settings: Settings, snapshot: Snapshot) -> dict[str, tuple[float | None, float]]:
    """(reached, wanted) for each budget that is set."""
    clock = snapshot.clock
    reached = (clock.iteration, clock.timesteps, snapshot.seconds / 60, snapshot.eval_return)
    wanted = (getattr(settings, name) for name in BUDGETS)
    return {name: (r, w) for name, r, w in zip(BUDGETS, reached, wanted, strict=True) if w is not None}


def spent_budgets(settings: Settings, snapshot: Snapshot) -> list[str]:
    amounts = _amounts(settings, snapshot).items()
    return [name for name, (reached, wanted) in amounts if reached is not None and reached >= wanted]


def fraction_done(settings: Settings, snapshot: Snapshot) -> float | None:
    """How far along the nearest budget the run is. None if it has only a target."""
    amounts = _amounts(settings, snapshot).items()
    shares = (min(1.0, (reached or 0) / wanted) for name, (reached, wanted) in amounts if name != "target")
    return max(shares, default=None)


def describe_budget(settings: Settings) -> str:
    phrases = ("{:,} iterations", "{:,} steps", "{:g} minutes", "an evaluation of {:g}")
    wanted = (getattr(settings, name) for name in BUDGETS)
    parts = [phrase.format(w) for phrase, w in zip(phrases, wanted, strict=True) if w is not None]
    return " or ".join(parts) or "interrupted"

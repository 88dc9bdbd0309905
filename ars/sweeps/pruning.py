"""The median stopping rule, applied at equal timesteps."""

from collections.abc import Iterable
from statistics import median

from ars.runs.ledger import LedgerEntry

_SHARES_OF_BUDGET = (0.25, 0.5)
_LEAST_PEERS = 4


def check_times(timesteps: int) -> tuple[int, ...]:
    return tuple(round(share * timesteps) for share in _SHARES_OF_BUDGET)


def is_weak(trial: LedgerEntry, entries: Iterable[LedgerEntry]) -> bool:
    """Whether its latest check is below the median of the other trials at that same check."""
    index = len(trial.checks) - 1
    peers = [other.checks[index] for other in entries if other is not trial and len(other.checks) > index]
    return len(peers) >= _LEAST_PEERS and trial.checks[index] < median(peers)

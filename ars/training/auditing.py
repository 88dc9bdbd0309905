"""When a run on the twin is audited, and when it leaves the twin."""

from __future__ import annotations

from ars.algorithms.steps import Clock
from ars.common.arrays import Ints
from ars.common.messages import note
from ars.config.settings import Settings
from ars.engines.base import AUDITED_EPISODES
from ars.policy.core import Policy
from ars.runs.checkpoint import Checkpoint
from ars.workers.group import WorkerGroup
from ars.workers.streams import Purpose, reset_seeds, stream

# In whole episodes of training. An audit plays about one on the real step, which takes as long as some hundreds.
_FIRST_AUDIT, _GROWTH, _LONGEST_GAP = 12_000, 4, 64_000
MOST_AUDITED_STEPS = 2_000
_MOST_REPLAYED, _REPLAYED_WORTH_A_NOTE = 0.5, 0.02


def audits_due(timesteps: int, horizon: int) -> int:
    """So far. They come early while the policy changes fast, and then at even gaps."""
    episodes, count, due = timesteps // min(horizon, MOST_AUDITED_STEPS), 0, _FIRST_AUDIT
    while due <= min(episodes, _LONGEST_GAP):
        count, due = count + 1, due * _GROWTH
    return count + episodes // _LONGEST_GAP


def is_due(workers: WorkerGroup, before: Clock, after: Clock) -> bool:
    return audits_due(after.timesteps, workers.horizon()) > audits_due(before.timesteps, workers.horizon())


def mismatch(workers: WorkerGroup, settings: Settings, state: Checkpoint) -> str:
    """A sentence that says how the twin differs along the policy's episodes, if it does."""
    seeds = reset_seeds(stream(settings.seed, Purpose.AUDIT, state.clock.iteration), AUDITED_EPISODES)
    found = audit(workers, state.state.policy, seeds)
    return found and f"The twin fails its audit: {found}"


def audit(workers: WorkerGroup, policy: Policy, seeds: Ints) -> str:
    """A clause that says what differs, or nothing."""
    return workers.audit(policy, seeds, min(workers.horizon(), MOST_AUDITED_STEPS))


def excess_of_replays(workers: WorkerGroup, episodes: int) -> str:
    """A clause, if most of the episodes since the last call were played again. Fewer may get a note."""
    replayed = workers.replayed.copy()
    workers.replayed.clear()
    if not replayed:
        return ""
    found = f"{replayed.total():,} of {episodes:,} episodes were played again in Python"
    reason = min(replayed, key=lambda own: (-replayed[own], own))
    if replayed.total() > _MOST_REPLAYED * episodes:
        return f"{found}, since {reason}"
    if replayed.total() > _REPLAYED_WORTH_A_NOTE * episodes and reason not in workers.noted_replays:
        workers.noted_replays.add(reason)
        note(f"{found}, which is right but slow, since {reason}.")
    return ""

"""What comes back from a worker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ars.common.arrays import Array, Floats, Ints
from ars.policy.normalizer import Moments
from ars.rollout.measures import Info, joined_info

# How an episode ended. Plain integers, so that compiled code can write them.
TRUNCATED = 0  # At a step limit.
TERMINATED = 1  # By the task's own rule.
NONFINITE = 2  # At a NaN or an infinity.
FAILED = 3  # Its worker crashed, raised or hung on every try.

_COLUMNS = ("returns", "scores", "lengths", "endings", "obs_mean", "obs_m2", "trajectories")


@dataclass(frozen=True)
class Trajectory:
    observations: Floats  # Flat and raw, with one more row than there are steps.
    outputs: Floats  # The network's, exploration included, before they were mapped to an action.
    rewards: Floats  # The learning reward.


@dataclass(frozen=True)
class Episodes:
    """One row an episode, in job order."""

    returns: Floats  # The sum of the environment's own rewards.
    scores: Floats  # The sum of the learning reward.
    lengths: Ints
    endings: Ints
    obs_mean: Floats  # With obs_m2, the moments of the `length` observations that the policy acted on.
    obs_m2: Floats
    trajectories: Array  # Of objects: a Trajectory where one was asked for, else None.
    info: Info = field(default_factory=dict)
    replayed: Counter[str] = field(default_factory=Counter)  # How many the twin left to the real step, by reason.

    @staticmethod
    def blank(count: int, observation_size: int, ending: int = TRUNCATED) -> Episodes:
        """Zeroed rows for an engine to fill."""
        return Episodes(
            returns=np.zeros(count),
            scores=np.zeros(count),
            lengths=np.zeros(count, np.int64),
            endings=np.full(count, ending, np.int64),
            obs_mean=np.zeros((count, observation_size)),
            obs_m2=np.zeros((count, observation_size)),
            trajectories=np.empty(count, object),
        )

    @staticmethod
    def joined(parts: Sequence[Episodes]) -> Episodes:
        if len(parts) == 1:
            return parts[0]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        info = joined_info((part.info, len(part)) for part in parts)
        return Episodes(**columns, info=info, replayed=sum((part.replayed for part in parts), Counter()))

    def __len__(self) -> int:
        return len(self.returns)

    def rows(self, which: slice | Array) -> Episodes:
        columns = {name: getattr(self, name)[which] for name in _COLUMNS}
        return Episodes(**columns, info={key: rows[which] for key, rows in self.info.items()})

    def with_rows(self, rows: Ints, others: Episodes) -> Episodes:
        """With these in the places that `rows` names."""
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(others))
        return Episodes.joined([self, others]).rows(order)

    @property
    def sound(self) -> Array:
        """A mask of the episodes that may be learned from and reported."""
        return self.endings < NONFINITE

    @property
    def scorable(self) -> bool:
        """Whether at least half are sound. The mean of fewer would say little about the policy."""
        return bool(2 * self.sound.sum() >= len(self))

    def mark_nonfinite(self) -> None:
        """Catch what a check on each step lets through, such as finite numbers whose sum overflows."""
        finite = np.isfinite(self.returns) & np.isfinite(self.scores) & np.isfinite(self.obs_m2).all(axis=1)
        self.endings[~finite] = NONFINITE

    def fingerprint(self, row: int) -> bytes:
        """Equal for two plays of an episode that went alike."""
        return b"".join(column[row].tobytes() for column in (self.returns, self.lengths, self.obs_mean, self.obs_m2))

    def moments(self) -> Moments:
        sound = self.sound
        return Moments.pooled(self.lengths[sound], self.obs_mean[sound], self.obs_m2[sound])

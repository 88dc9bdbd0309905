"""What comes back from a worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ars.arrays import Array, Floats, Ints
from ars.policy.normalizer import Moments

# How an episode ended. Plain integers, so that compiled code can write them.
TRUNCATED = 0  # At a step limit.
TERMINATED = 1  # By the task's own rule.
NONFINITE = 2  # At a NaN or an infinity.
FAILED = 3  # Its worker crashed, raised or hung on every try.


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
    info_sums: Floats  # For each logged key of `info`, the sum of its values...
    info_counts: Ints  # ...and the number of steps that had it.
    trajectories: Array  # Of objects: a Trajectory where one was asked for, else None.

    @staticmethod
    def blank(count: int, observation_size: int, info_keys: int = 0, ending: int = TRUNCATED) -> Episodes:
        """Zeroed rows for an engine to fill."""
        return Episodes(
            returns=np.zeros(count),
            scores=np.zeros(count),
            lengths=np.zeros(count, np.int64),
            endings=np.full(count, ending, np.int64),
            obs_mean=np.zeros((count, observation_size)),
            obs_m2=np.zeros((count, observation_size)),
            info_sums=np.zeros((count, info_keys)),
            info_counts=np.zeros((count, info_keys), np.int64),
            trajectories=np.empty(count, object),
        )

    @staticmethod
    def joined(parts: Sequence[Episodes]) -> Episodes:
        if len(parts) == 1:
            return parts[0]
        return Episodes(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Episodes)))

    def __len__(self) -> int:
        return len(self.returns)

    def first(self, count: int) -> Episodes:
        return Episodes(*(getattr(self, f.name)[:count] for f in fields(Episodes)))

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

    def moments(self) -> Moments:
        sound = self.sound
        return Moments.pooled(self.lengths[sound], self.obs_mean[sound], self.obs_m2[sound])

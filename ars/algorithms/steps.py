"""What an algorithm's step remembers, what it may ask for, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ars.common.arrays import Array, Floats, Ints
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Exploration


@dataclass(frozen=True)
class State:
    """All that an algorithm remembers, and all that a checkpoint saves of it: the parameters, and arrays by name."""

    policy: Policy  # In a `Search`, a `Point`.
    arrays: dict[str, Array] = field(default_factory=dict)

    @property
    def params(self) -> Floats:
        """The current parameters, as one vector."""
        return self.policy.params

    def moved_to(self, params: ArrayLike, /, **arrays: Any) -> State:
        """A new state with these parameters, and with these arrays added or replaced."""
        return State(replace(self.policy, params=np.asarray(params, float)), self.arrays | arrays)


@dataclass(frozen=True)
class Clock:
    """The `iteration`, `timesteps` and `episodes` before this step. Schedules read it, and never the budget."""

    iteration: int = 0
    timesteps: int = 0
    episodes: int = 0


@dataclass(frozen=True)
class Batch:
    """Candidates to score. Yielding one gives an outcome whose `scores` has a finite number for each."""

    # Member i is `policy.params + directions[i] * noise * deltas[groups[i]]`.
    policy: Policy
    groups: Ints  # Under `--reset-seed pair`, the members of a group start from the same state.
    directions: Ints | None = None  # None, with no deltas, plays the policy as it is.
    deltas: Array | None = None  # Rows of floats, or integer seeds that regenerate them.
    noise: float | Floats = 0.0  # One for all parameters, or one for each.
    exploration: Exploration | None = None
    record: bool = False
    sign_rewards: bool = False  # Score the sum of the learning rewards' signs.
    # Work for the trainer's own core while the workers play. It is called once, before the outcome is sent.
    meanwhile: Callable[[], None] | None = None

    @staticmethod
    def of(policy: Policy, candidates: ArrayLike) -> Batch:
        """These parameter vectors, one in each row, for `state.policy`."""
        rows = np.array(candidates, float, ndmin=2)
        origin = replace(policy, params=np.zeros_like(policy.params))  # So that no candidate is rounded.
        return Batch(origin, np.arange(len(rows)), np.ones(len(rows), np.int64), rows, 1.0)

    @staticmethod
    def mirrored(policy: Policy, deltas: Array, noise: float | Floats, exploration: Exploration | None = None) -> Batch:
        """The parameters plus and then minus `noise` times each row of `deltas`. A pair shares its reset seed."""
        members = np.arange(2 * len(deltas))
        return Batch(policy, members // 2, 1 - 2 * (members % 2), deltas, noise, exploration)


@dataclass(frozen=True)
class Outcome:
    """What an algorithm's `step` is sent for each `Batch` that it yields."""

    scores: Floats  # One for each member, always finite: the mean learning return of its episodes.
    moments: Moments  # Of the observations in the sound episodes.
    episodes: Episodes  # Each member's episodes in a row.


@dataclass(frozen=True)
class Update:
    """What a step returns: the next `state`, `metrics` for the iteration's row, and a `warning` to show once."""

    state: State
    metrics: dict[str, float] = field(default_factory=dict)
    warning: str | None = None


# A step yields each batch that it needs and is sent its outcome. The trainer can therefore start the
# next step's first batch, and write the last step's row while the workers play it.
Step = Generator[Batch, Outcome, Update]

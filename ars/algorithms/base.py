"""What an algorithm is, what it may ask for, and what it gets back."""

from __future__ import annotations

import abc
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ars.arrays import Array, Floats, Ints
from ars.options import Options
from ars.policy.core import Policy
from ars.policy.normalizer import Moments
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Exploration


@dataclass(frozen=True)
class State:
    """Everything that an algorithm remembers. A step makes a new one and leaves the old one usable."""

    policy: Policy
    arrays: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Clock:
    """What was done before this step. Schedules read it, and never the budget."""

    iteration: int = 0
    timesteps: int = 0
    episodes: int = 0


@dataclass(frozen=True)
class Batch:
    """Members to score: member i is `policy.params + directions[i] * noise * deltas[groups[i]]`."""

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
    def mirrored(policy: Policy, deltas: Array, noise: float | Floats, exploration: Exploration | None = None) -> Batch:
        """Each delta with a plus and then a minus, so that `scores.reshape(-1, 2)` pairs them."""
        members = np.arange(2 * len(deltas))
        return Batch(policy, members // 2, 1 - 2 * (members % 2), deltas, noise, exploration)


@dataclass(frozen=True)
class Outcome:
    scores: Floats  # One for each member, always finite: the mean learning return of its episodes.
    moments: Moments  # Of the observations in the sound episodes.
    episodes: Episodes  # Each member's episodes in a row.


@dataclass(frozen=True)
class Update:
    state: State
    metrics: dict[str, float] = field(default_factory=dict)
    warning: str | None = None  # The trainer shows each distinct one once.


# A step yields each batch that it needs and is sent its outcome. The trainer can therefore start the
# next step's first batch, and write the last step's row while the workers play it.
Step = Generator[Batch, Outcome, Update]


class Algorithm(Options, abc.ABC):
    """A frozen dataclass whose fields are its hyperparameters."""

    name: ClassVar[str]
    black_box: ClassVar[bool] = True  # It needs only each member's score, and not the steps of its episodes.

    def initial_params(self, policy: Policy, rng: np.random.Generator) -> Floats:
        """Where a run starts, unless it starts from a saved policy."""
        return policy.network.initial_params(rng)

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        return State(policy)

    @abc.abstractmethod
    def batch_size(self) -> int:
        """The most members in one batch, so that a run that is too large is refused before it starts."""

    @abc.abstractmethod
    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step: ...

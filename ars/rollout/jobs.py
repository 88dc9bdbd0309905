"""What goes down a pipe: a `Rollout` once per worker and batch, then slices of the batch's `Jobs`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ars.common.arrays import Array, Floats, Ints
from ars.policy.core import Policy

# The parts of a stock task's reward. The three add up to the reward.
STOCK_TERMS = ("alive", "progress", "cost")
# Those that the twin finds in any task's reward.
TRACED_TERMS = TRACED_ALIVE, TRACED_COST = "traced_alive", "traced_cost"


@dataclass(frozen=True)
class LearningReward:
    """What a search learns from at each step. Reported returns never see it.

    In order: each named term counts `weight` times, not once; `shift` is taken off; the result is
    clipped to plus or minus `clip`; and with `sign`, only its sign is kept.
    """

    weights: dict[str, float] = field(default_factory=dict)
    shift: float = 0.0
    clip: float | None = None
    sign: bool = False

    def apply(self, rewards: Floats, terms: Floats) -> Floats:
        """`terms` has a row for each step and a column for each key of `weights`."""
        for column, weight in enumerate(self.weights.values()):
            rewards = rewards + (weight - 1.0) * terms[:, column]
        rewards = rewards - self.shift
        if self.clip is not None:
            rewards = rewards.clip(-self.clip, self.clip)
        return np.sign(rewards) if self.sign else rewards


class Exploration(Protocol):
    """Noise on the network's outputs. It is drawn ahead of the episode, so every engine can add it."""

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats: ...


@dataclass(frozen=True)
class GaussianNoise:
    std: float | Floats  # One for all outputs, or one for each.

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats:
        return self.std * rng.standard_normal((steps, outputs))


@dataclass(frozen=True)
class Opening:
    """Outputs that take the place of the network's for an episode's first steps, and the noise that follows."""

    outputs: Floats
    steps: int
    then: Exploration

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats:
        scripted = min(self.steps, steps)
        return np.vstack([np.tile(self.outputs, (scripted, 1)), self.then.draw(rng, steps - scripted, outputs)])


@dataclass(frozen=True)
class Rollout:
    """What the episodes of a batch share: the policy with its frozen statistics, and the rules."""

    policy: Policy
    horizon: int
    noise: float | Floats = 0.0  # A job's parameters are policy.params + direction * noise * delta.
    reward: LearningReward = field(default_factory=LearningReward)
    exploration: Exploration | None = None
    evaluation: bool = False  # Use the evaluation environment and no shaping.
    record: bool = False  # Send the trajectories back.
    scored_on: str | None = None  # In evaluation, play on this engine as `ars eval` reads the name.
    revision: Any = None  # Of the workers' environment, once a run has changed it.

    @property
    def scripted_steps(self) -> int:
        """For this many steps, the exploration replaces the network's outputs and is not added to them."""
        return self.exploration.steps if isinstance(self.exploration, Opening) else 0


@dataclass(frozen=True)
class Jobs:
    """One row an episode. Columns, not objects, since an episode can cost less than making an object."""

    seeds: Ints  # For the environment's reset.
    directions: Ints | None = None  # The sign of the perturbation.
    deltas: Array | None = None  # Rows of floats, or for each the integer seed that regenerates it.
    noise_seeds: Ints | None = None  # For the exploration.
    groups: Ints | None = None  # Each job's row of `deltas`, so that both signs share one. None is a row each.

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, rows: slice) -> Jobs:
        directions, noise_seeds, groups = (
            None if column is None else column[rows] for column in (self.directions, self.noise_seeds, self.groups)
        )
        used = rows
        if groups is not None and len(groups):
            used = slice(groups.min(), groups.max() + 1)
            groups = groups - used.start
        return Jobs(
            self.seeds[rows], directions, None if self.deltas is None else self.deltas[used], noise_seeds, groups
        )

    def params(self, rollout: Rollout) -> Floats:
        return self.around(rollout.policy.params, rollout.noise)

    def around(self, centre: Floats, noise: float | Floats) -> Floats:
        """Each job's perturbed parameters, one a row."""
        if self.deltas is None or self.directions is None:
            return np.tile(centre, (len(self), 1))
        deltas = expand_deltas(self.deltas, centre.size)
        params = deltas.copy() if self.groups is None else deltas[self.groups]
        params *= self.directions[:, None] * noise
        params += centre
        return params

    def output_noise(self, rollout: Rollout) -> Floats | None:
        """Each job's exploration, shaped (jobs, steps, outputs)."""
        if rollout.exploration is None or self.noise_seeds is None:
            return None
        shape = rollout.horizon, rollout.policy.network.outputs
        return np.array([rollout.exploration.draw(np.random.default_rng(s), *shape) for s in self.noise_seeds])


@dataclass(frozen=True)
class Blocks:
    """Jobs that a pool may cut only at multiples of `size`, since to the pool each block is one job."""

    jobs: Jobs
    size: int

    def __len__(self) -> int:
        return -(-len(self.jobs) // self.size)

    def __getitem__(self, blocks: slice) -> Jobs:
        return self.jobs[blocks.start * self.size : blocks.stop * self.size]


def expand_deltas(deltas: Array, size: int) -> Floats:
    """Perturbations as rows of floats, whether they came as such or as seeds."""
    if deltas.ndim == 2:
        return deltas
    rows = np.empty((len(deltas), size))
    for row, seed in zip(rows, deltas, strict=True):
        np.random.default_rng(seed).standard_normal(out=row)
    return rows

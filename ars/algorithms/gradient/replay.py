"""A replay buffer that is never written in place, so that every earlier state stays valid at no cost.

Episodes lie in order in float32 blocks, a row for each observation. Adding some copies only the newest block,
and the oldest rows leave by slicing. The n-step sums are made when sampling, so no observation is held twice.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ars.common.arrays import Array, Floats, Ints

_PREFIX = "replay_"
_BLOCK_ROWS = 16_384

# A row is the observation, the action, and these. An episode's last observation has no steps left.
_REWARD, _STEPS_LEFT, _TERMINATES = -3, -2, -1


class Transitions(NamedTuple):
    """The critic's target is `returns + carry * Q(later_observations)`. Every array has two dimensions."""

    observations: Array
    actions: Array
    returns: Array
    later_observations: Array
    carry: Array


def episode_rows(observations: Floats, actions: Floats, rewards: Floats, terminated: bool) -> Array:
    size = observations.shape[1]
    rows = np.zeros((len(observations), size + actions.shape[1] + 3), np.float32)
    rows[:, :size] = observations
    rows[:-1, size:_REWARD] = actions
    rows[:-1, _REWARD] = rewards
    rows[:, _STEPS_LEFT] = np.arange(len(rewards), -1, -1)
    rows[:, _TERMINATES] = terminated
    return rows


@dataclass(frozen=True)
class Replay:
    observation_size: int
    blocks: tuple[Array, ...] = ()  # Oldest first. No episode spans two.

    @staticmethod
    def within(arrays: Mapping[str, Array], observation_size: int) -> Replay:
        count = sum(name.startswith(_PREFIX) for name in arrays)
        return Replay(observation_size, tuple(arrays[f"{_PREFIX}{index}"] for index in range(count)))

    def arrays(self) -> dict[str, Array]:
        return {f"{_PREFIX}{index}": block for index, block in enumerate(self.blocks)}

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def extended(self, episodes: Sequence[Array], capacity: int) -> Replay:
        """With these `episode_rows` added, and only the newest `capacity` rows kept (at least 2)."""
        blocks = list(self.blocks)
        if episodes:
            unfinished = [blocks.pop()] if blocks and len(blocks[-1]) < _BLOCK_ROWS else []
            blocks.append(np.concatenate([*unfinished, *episodes]))
        excess = sum(map(len, blocks)) - capacity
        while excess > 0:
            oldest = blocks.pop(0)
            if len(oldest) > excess:
                blocks.insert(0, oldest[excess:])
            excess -= len(oldest)
        return Replay(self.observation_size, tuple(blocks))

    def sample(self, rng: np.random.Generator, count: int, n_step: int, discount: float) -> Transitions:
        """Steps drawn uniformly, with replacement."""
        picks = np.empty(count, np.int64)
        unfilled = np.arange(count)
        while len(unfilled):
            picks[unfilled] = rng.integers(len(self), size=len(unfilled))
            unfilled = unfilled[self._rows(picks[unfilled], _STEPS_LEFT) == 0]
        return self.transitions(picks, n_step, discount)

    def transitions(self, picks: Ints, n_step: int, discount: float) -> Transitions:
        rows, size = self._rows(picks), self.observation_size
        steps_left = rows[:, _STEPS_LEFT].astype(np.int64)
        reach = np.minimum(n_step, steps_left)
        returns = rows[:, _REWARD].copy()
        for ahead in range(1, reach.max()):
            # Beyond its reach a window reads the episode's last row, whose reward is 0.
            returns += discount**ahead * self._rows(picks + np.minimum(ahead, reach), _REWARD)
        stops = (reach == steps_left) & (rows[:, _TERMINATES] != 0)
        carry = np.where(stops, 0.0, discount**reach).astype(np.float32)
        later = self._rows(picks + reach, slice(size))
        return Transitions(rows[:, :size], rows[:, size:_REWARD], returns[:, None], later, carry[:, None])

    def _rows(self, picks: Ints, columns: int | slice = slice(None)) -> Array:
        starts = np.cumsum([0, *map(len, self.blocks)])
        order = picks.argsort()
        ordered = picks[order]
        parts = np.split(ordered, ordered.searchsorted(starts[1:-1]))
        found = np.concatenate(
            [block[part - start, columns] for block, part, start in zip(self.blocks, parts, starts[:-1], strict=True)]
        )
        rows = np.empty_like(found)
        rows[order] = found
        return rows

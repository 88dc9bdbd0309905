"""An iteration's mirrored population, which grows until it has played enough."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from ars.algorithms.steps import Batch, Outcome
from ars.common.arrays import Array, Floats


@dataclass(frozen=True)
class Population:
    """An iteration's batches, joined."""

    deltas: Array
    scores: Floats
    returns: Floats  # Of the sound episodes.
    episodes: int
    timesteps: int


def grown_population(
    first: int, batch_of: Callable[[int], Batch], further: Callable[[int, int, int], int]
) -> Generator[Batch, Outcome, Population]:
    """Play `first` pairs, and then as many as `further(pairs, episodes, timesteps)` asks for, until that is none."""
    parts = []
    wanted, pairs, episodes, timesteps = first, 0, 0, 0
    while wanted > 0:
        batch = batch_of(wanted)
        outcome = yield batch
        played = outcome.episodes
        usable = played.sound.reshape(2 * wanted, -1).any(axis=1)
        parts.append((batch.deltas, outcome.scores, usable, played.returns[played.sound]))
        pairs, episodes, timesteps = pairs + wanted, episodes + len(played), timesteps + int(played.lengths.sum())
        # A broken environment might never supply the steps.
        wanted = further(pairs, episodes, timesteps) if played.sound.any() else 0
    deltas, scores, usable, returns = map(np.concatenate, zip(*parts, strict=True))
    if usable.any():  # A member that was set aside is the worst of the iteration, not only of its batch.
        scores[~usable] = scores[usable].min()
    return Population(deltas, scores, returns, episodes, timesteps)


def pairs_short(least: int | None, reached: int, pairs: int) -> int:
    """The further pairs that would reach `least`, if they gave as much each as those so far."""
    return 0 if least is None else -((reached - least) * pairs // max(reached, 1))

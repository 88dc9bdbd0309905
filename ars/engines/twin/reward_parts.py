"""Which summands of a traced reward are an alive bonus, and which a cost of acting, by how they behave."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ars.common.arrays import Array, Floats
from ars.compiler.machine import Machine
from ars.policy import spaces
from ars.rollout.jobs import TRACED_ALIVE, TRACED_COST, LearningReward

if TYPE_CHECKING:
    from ars.engines.twin.task import TracedTask

_EPISODES, _STEPS = 16, 100  # At rest, and again at random.
_RANDOM_ACTIONS, _ACTION_NOISE = 64, 0.7
_LEAST_GROWTH = 3  # Of a cost, from rest to random actions. A distance to a goal grows less.


class RewardPart(NamedTuple):
    summands: tuple[int, ...]
    typical: float  # Its value in a step.


@dataclass(frozen=True)
class RewardParts:
    """By term, those that were found."""

    found: dict[str, RewardPart]

    def without_trace(self, reward: LearningReward) -> LearningReward:
        """For an episode that Python plays, where there are no summands, so each part counts as its typical value."""
        taken = sum((1 - reward.weights.get(term, 1.0)) * part.typical for term, part in self.found.items())
        return replace(reward, shift=reward.shift + taken)


def find_parts(task: TracedTask, machine: Machine, horizon: int) -> RewardParts:
    if len(task.summands) < 2:
        return RewardParts({})
    actions, rng = task.plain.actions, np.random.default_rng(0)
    decode, outputs = actions.decoder(), _ACTION_NOISE * rng.standard_normal((_RANDOM_ACTIONS, actions.outputs))
    choices = np.array([spaces.flat_action(actions.space, decode(row)) for row in (0 * outputs[0], *outputs)])
    picks = rng.integers(1, len(choices), size=(min(horizon, _STEPS), _EPISODES))
    starts = task.starts(np.arange(_EPISODES))
    return parts_of(*(_played(task, machine, starts, choices[which]) for which in (0 * picks, picks)))


def parts_of(at_rest: Floats, at_random: Floats) -> RewardParts:
    """Each is shaped (steps, episodes, summands), with NaN where an episode has ended."""
    first = np.concatenate([at_rest[0], at_random[0]])
    first, rest, moving = (one[np.isfinite(one).all(axis=-1)] for one in (first, at_rest, at_random))
    if not (len(first) and len(rest) and len(moving)):
        return RewardParts({})
    every = np.concatenate([rest, moving])
    most, least = every.max(axis=0), every.min(axis=0)
    # It is paid in full from the start, and is at most switched off, as by a fall.
    alive = ((every == most) | (every == least)).all(axis=0) & (first == most).all(axis=0) & (most != 0)
    alive &= most[alive].sum() > 0
    cost = ~alive & (most <= 0) & (moving.mean(axis=0) < _LEAST_GROWTH * rest.mean(axis=0))
    if not (every[:, ~alive & ~cost] != 0).any():
        alive[:] = False  # To stay alive is the task itself.
    typical = {TRACED_ALIVE: (alive, most), TRACED_COST: (cost, moving.mean(axis=0))}
    return RewardParts(
        {
            term: RewardPart(tuple(np.flatnonzero(chosen).tolist()), float(values[chosen].sum()))
            for term, (chosen, values) in typical.items()
            if chosen.any()
        }
    )


def _played(task: TracedTask, machine: Machine, starts: Floats, actions: Array) -> Floats:
    """The same episodes at any width, so that every CPU finds the same parts."""
    width, played = task.program.width, np.full((*actions.shape[:2], len(task.summands)), np.nan)
    for first in range(0, len(starts), width):
        episodes = np.arange(first, first + width) % len(starts)
        machine[task.start][...] = starts[episodes].T
        machine[task.starting][...] = machine[task.playing][...] = -1
        machine.run(task.reset)
        playing = machine[task.playing][0]
        for step, action in enumerate(actions):
            machine[task.action][...] = action[episodes].T
            machine.run(task.step)
            playing[machine[task.tripped][0] > 0] = 0
            played[step, episodes[playing < 0]] = machine[task.summands].T[playing < 0]
            playing[machine[task.done][0] < 0] = 0
            if not playing.any():
                break
    return played

"""The episode loop. It calls its task by address, so one compilation serves every task."""

from __future__ import annotations

from math import inf, isfinite
from typing import NamedTuple

from ars.arrays import Floats, Ints
from ars.engines.compiled.actions import FlatActions, decode
from ars.engines.compiled.arithmetic import clip
from ars.engines.compiled.cache import Kernel, inlined
from ars.engines.compiled.network import FlatNetwork, arrange, forward
from ars.engines.compiled.pointers import Pointer, at, call, void_pointer
from ars.engines.compiled.rewards import FlatReward, learning_reward
from ars.engines.compiled.task import ENDED, REWARD
from ars.rollout.episodes import NONFINITE, TERMINATED, TRUNCATED

_RUNNING = -1


class Simulation(NamedTuple):
    """A compiled task, and the buffers that it shares with the loop."""

    reset: int
    step: int
    world: int
    observation: Floats
    first_observation: Floats
    action: Floats
    outcome: Floats


class Batch(NamedTuple):
    starts: Floats
    params: Floats
    noise: Floats  # Empty for none.
    horizon: int
    scripted_steps: int


class Totals(NamedTuple):
    """Zeroed columns of `Episodes`. They also hold the sums of an episode that is under way."""

    returns: Floats
    scores: Floats
    lengths: Ints
    endings: Ints
    obs_mean: Floats
    obs_m2: Floats


class Tape(NamedTuple):
    """The steps of one call, and each episode's last observation. Empty unless recording."""

    observations: Floats
    outputs: Floats
    rewards: Floats
    last_observations: Floats


@Kernel
def play(
    simulation: Simulation,
    network: FlatNetwork,
    actions: FlatActions,
    rule: FlatReward,
    batch: Batch,
    totals: Totals,
    tape: Tape,
    episode: int,
    budget: int,
) -> tuple[int, int]:
    """Go on from `episode` for at most `budget` steps. Return the episode reached and the steps taken.

    Where a call stops has no effect on the results.
    """
    size, width = len(simulation.observation), network.widths[-1]
    world, observation = void_pointer(simulation.world), at(simulation.observation, 0)
    origin, action = at(simulation.first_observation, 0), at(simulation.action, 0)
    outcome, records = at(simulation.outcome, 0), len(tape.rewards) > 0
    taken = 0
    while episode < len(batch.starts) and taken < budget:
        length, total, score = totals.lengths[episode], totals.returns[episode], totals.scores[episode]
        sums, squares = at(totals.obs_mean, episode * size), at(totals.obs_m2, episode * size)
        if length == 0:
            call(simulation.reset, (world, at(batch.starts, episode * batch.starts.shape[1]), observation))
            _copy(observation, origin, size)
            arrange(network, at(batch.params, episode * batch.params.shape[1]))
        ending = _RUNNING if length < batch.horizon else TRUNCATED
        while ending == _RUNNING and taken < budget:
            outputs = forward(network, observation)
            if len(batch.noise):
                share = 0.0 if length < batch.scripted_steps else 1.0
                for index in range(width):
                    outputs[index] = share * outputs[index] + batch.noise[episode, length, index]
            # A NaN in the observation spreads to every output, so one look stops the episode in time.
            if not isfinite(outputs[0]):
                ending = NONFINITE
                break
            decode(actions, outputs, action)
            _accumulate(observation, origin, sums, squares, size)
            if records:
                _copy(observation, at(tape.observations, taken * size), size)
                _copy(outputs, at(tape.outputs, taken * width), width)
            call(simulation.step, (world, action, observation, outcome))
            learned = learning_reward(rule, outcome)
            if records:
                tape.rewards[taken] = learned
            total, score, length, taken = total + outcome[REWARD], score + learned, length + 1, taken + 1
            if not isfinite(outcome[REWARD]):
                ending = NONFINITE
            elif outcome[ENDED]:
                ending = TERMINATED
            elif length == batch.horizon:
                ending = TRUNCATED
        totals.lengths[episode], totals.returns[episode], totals.scores[episode] = length, total, score
        if ending != _RUNNING:
            totals.endings[episode] = ending if _all_finite(observation, size) else NONFINITE
            if length > 0:
                _sums_to_moments(origin, sums, squares, size, length)
            if records:
                _copy(observation, at(tape.last_observations, episode * size), size)
            episode += 1
    return episode, taken


@inlined
def _accumulate(observation: Pointer, origin: Pointer, sums: Pointer, squares: Pointer, size: int) -> None:
    """Measuring from the first observation keeps the digits that a large mean would take."""
    for index in range(size):
        offset = observation[index] - origin[index]
        sums[index] += offset
        squares[index] += offset * offset


@inlined
def _sums_to_moments(origin: Pointer, sums: Pointer, squares: Pointer, size: int, count: int) -> None:
    for index in range(size):
        shift = sums[index] / count
        squares[index] = clip(squares[index] - shift * sums[index], 0.0, inf)
        sums[index] = origin[index] + shift


@inlined
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@inlined
def _all_finite(values: Pointer, count: int) -> bool:
    finite = True
    for index in range(count):
        finite &= isfinite(values[index])
    return finite

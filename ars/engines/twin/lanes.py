"""The Python side of the compiled loop: it lays out a batch, calls the loop, and reads the episodes back."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.compiler.half_width import HalfWidth
from ars.compiler.ir import Program, walk
from ars.compiler.machine import Machine
from ars.compiler.native import Native
from ars.engines.twin import episodes as layout
from ars.engines.twin.episodes import EpisodeLoop
from ars.engines.twin.task import TracedTask
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.rollout.episodes import Episodes, Trajectory
from ars.rollout.jobs import TRACED_TERMS, Rollout
from ars.rollout.measures import COUNT, UNSEEN, Info

# Python handles a signal only between compiled calls, so a call is cut to about this many products, or steps.
_PRODUCTS_IN_A_CALL, _STEPS_IN_A_CALL, _RECORDED_STEPS_IN_A_CALL = 2 * 10**7, 2000, 250
# A batch's last episodes move to half as many lanes. Compiling for those, and each move, must look worth its cost.
_TAIL_SECONDS_PER_NODE, _STEPS_BEFORE_HALVING = 4e-5, 24


class Lanes:
    """An episode that trips a guard comes back with minus that guard's number as its ending."""

    def __init__(self, task: TracedTask, machine: Callable[[Program], Machine] = Native) -> None:
        self.traced, self.width = task, task.program.width
        self.lane_steps = 0  # So far, idle lanes included.
        self._new_machine = machine
        self._shape: tuple[Network, ActionMap] | None = None
        self._half: HalfWidth | None = None
        self._can_halve = machine is Native and self.width * task.program.dtype(task.program.real).itemsize >= 64

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        policy, count = rollout.policy, len(seeds)
        loop, machine = self._loop_for(policy)
        # Compiled code checks no index.
        if params.shape != (count, policy.network.size):
            raise ValueError(f"the parameters are shaped {params.shape}, not {(count, policy.network.size)}")
        if noise is not None and noise[:, : rollout.horizon].shape != (count, rollout.horizon, policy.network.outputs):
            raise ValueError(f"noise shaped {noise.shape} does not fit {count} episodes of {rollout.horizon} steps")
        self._set_rules(rollout)

        most_steps = _RECORDED_STEPS_IN_A_CALL if rollout.record else _STEPS_IN_A_CALL
        budget = min(most_steps, math.ceil(_PRODUCTS_IN_A_CALL / policy.network.size))
        tallies, last_observations = np.empty((count, loop.tally_size)), np.empty((count, policy.network.inputs))
        tape = np.empty((budget * self.width * rollout.record, loop.tape_size))
        for slots, values in (
            (loop.params, params),
            (loop.starts, self.traced.starts(seeds)),
            (loop.noise, () if noise is None else noise),
            (loop.tallies, tallies),
            (loop.last_observations, last_observations),
            (loop.tape, tape),
        ):
            machine.bind(slots, np.ascontiguousarray(values, np.float64))
        counters = machine[loop.counters]
        counters[:] = 0
        counters[[layout.JOBS, layout.LEFT, layout.RECORDS]] = count, count, rollout.record
        counters[layout.TAKES_SIGN] = rollout.reward.sign
        if noise is not None:
            counters[[layout.EXPLORES, layout.NOISE_STRIDE]] = True, math.prod(noise.shape[1:])

        machine.run(loop.begin)
        pieces = [tape[:rows].copy() for rows in self._play(budget)]

        episodes = self._episodes(tallies)
        if rollout.record and count:
            _write_trajectories(episodes, np.concatenate(pieces), last_observations)
        return episodes

    def _play(self, budget: int) -> Iterator[int]:
        """Play the batch to its end. After each call, it gives the number of rows on the tape."""
        loop, machine = self._loop, self._machine
        if self._can_halve:
            yield from self._until(machine, self.width // 2, budget)
            if machine[loop.counters][layout.LEFT]:
                yield self._call(machine, 0, min(budget, _STEPS_BEFORE_HALVING))
            if machine[loop.counters][layout.LEFT] and self._tail_seconds > self._seconds_to_halve:
                assert isinstance(machine, Native)
                self._half = self._half or HalfWidth(loop.program)
                self._half.take_over(machine, np.argsort(machine[loop.busy][0], kind="stable")[: self.width // 2])
                machine = self._half
        began = time.process_time()
        yield from self._until(machine, 0, budget)
        self._tail_seconds += time.process_time() - began

    def _until(self, machine: Machine, few: int, budget: int) -> Iterator[int]:
        while machine[self._loop.counters][layout.LEFT] > few:
            yield self._call(machine, few, budget)

    def _call(self, machine: Machine, few: int, budget: int) -> int:
        counters = machine[self._loop.counters]
        counters[layout.FEW], counters[layout.BUDGET] = few, budget
        counters[layout.STEPS] = counters[layout.TAPE_ROWS] = 0
        machine.run(self._loop.play)
        self.lane_steps += int(counters[layout.STEPS]) * machine.layout.width
        return int(counters[layout.TAPE_ROWS])

    def _loop_for(self, policy: Policy) -> tuple[EpisodeLoop, Machine]:
        if self._shape != (policy.network, policy.actions):
            if (
                policy.network.inputs != len(self.traced.observation)
                or policy.network.outputs != policy.actions.outputs
            ):
                raise ValueError(f"a network of {policy.network} does not fit this environment")
            self._loop = EpisodeLoop(self.traced, policy.network, policy.actions)
            self._machine = self._new_machine(self._loop.program)
            self._shape, self._half, self._tail_seconds = (policy.network, policy.actions), None, 0.0
            procedures = (own for member in self._loop.program.lineage() for own in member.procedures)
            self._seconds_to_halve = _TAIL_SECONDS_PER_NODE * sum(1 for own in procedures for _ in walk(own.body))
        return self._loop, self._machine

    def _set_rules(self, rollout: Rollout) -> None:
        loop, machine, reward, normalizer = self._loop, self._machine, rollout.reward, rollout.policy.normalizer
        machine[loop.mean][:], machine[loop.inverse_std][:] = normalizer.mean, 1 / normalizer.std
        rules = machine[loop.rules]
        rules[layout.HORIZON], rules[layout.SCRIPTED_STEPS] = rollout.horizon, rollout.scripted_steps
        rules[layout.SHIFT], rules[layout.EXTRA_WEIGHTS :] = reward.shift, 0.0
        rules[layout.REWARD_CLIP] = math.inf if reward.clip is None else reward.clip
        rules[layout.OBSERVATION_CLIP] = math.inf if normalizer.clip is None else normalizer.clip
        for name, weight in reward.weights.items():
            if name in loop.terms:
                rules[layout.EXTRA_WEIGHTS + loop.terms.index(name)] = weight - 1.0
            elif name not in TRACED_TERMS:
                raise ValueError(f"the twin was not compiled with the term {name!r}")

    @np.errstate(all="ignore")
    def _episodes(self, tallies: Floats) -> Episodes:
        size, origin = len(self.traced.observation), self._loop.origin
        first, sums, squares = (tallies[:, origin + block * size : origin + (block + 1) * size] for block in range(3))
        lengths = tallies[:, layout.LENGTH].astype(np.int64)
        shift = sums / np.maximum(lengths, 1)[:, None]
        return Episodes(
            returns=tallies[:, layout.RETURN].copy(),
            scores=tallies[:, layout.SCORE].copy(),
            lengths=lengths,
            endings=tallies[:, layout.ENDING].astype(np.int64),
            obs_mean=first + shift + 0.0,  # A zero's sign may depend on the neighbours, and adding zero drops it.
            obs_m2=np.maximum(squares - shift * sums, 0.0),
            trajectories=np.empty(len(tallies), object),
            info=self._info(tallies),
        )

    def _info(self, tallies: Floats) -> Info:
        info = {}
        for number, key in enumerate(self.traced.logged):
            kept = tallies[:, layout.TERMS + number * len(UNSEEN) :][:, : len(UNSEEN)]
            if kept[:, COUNT].any():
                info[key] = np.where(kept[:, COUNT, None] > 0, kept, UNSEEN)
        return info


def _write_trajectories(episodes: Episodes, tape: Floats, last_observations: Floats) -> None:
    end = 2 + last_observations.shape[1]
    by_job = np.split(tape[np.argsort(tape[:, 0], kind="stable")] + 0.0, episodes.lengths.cumsum()[:-1])
    for job, rows in enumerate(by_job):
        observations = np.vstack([rows[:, 2:end], last_observations[job] + 0.0])
        episodes.trajectories[job] = Trajectory(observations, rows[:, end:].copy(), rows[:, 1].copy())

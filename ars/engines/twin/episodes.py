"""The episode loop, in traced code: each lane plays one job, and takes the next when it ends."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ars.compiler.control import call, each_lane, otherwise, procedure, repeat, when
from ars.compiler.functions import clip, is_finite, sign, to_single
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots, argument, variables
from ars.compiler.tracer import Scalar, double, fma, invert, tracing, where
from ars.engines.twin.policy import TracedOperations
from ars.engines.twin.task import TracedTask
from ars.policy.actions import ActionMap
from ars.policy.network import Network
from ars.rollout.episodes import NONFINITE, TERMINATED, TRUNCATED

# An episode's tally starts with these. Then come the sums of the terms, and three blocks as long as an observation:
# the first one, and the sums and squares of the offsets from it, which keep the digits that a large mean would take.
RETURN, SCORE, LENGTH, ENDING, TERMS = range(5)
# The rules of a batch.
HORIZON, SCRIPTED_STEPS, SHIFT, REWARD_CLIP, OBSERVATION_CLIP, EXTRA_WEIGHTS = range(6)
# The counters of a batch. `BUDGET` is the most steps in one call, and the last three are flags.
JOBS, NEXT_JOB, BUDGET, STEPS, TAPE_ROWS, NOISE_STRIDE, EXPLORES, RECORDS, TAKES_SIGN = range(9)

_IDLE = -1


class EpisodeLoop:
    """`begin` fills the lanes, and `play` goes on for at most the budget. Where a call stops changes nothing."""

    def __init__(self, task: TracedTask, network: Network, actions: ActionMap, extremes: bool = False) -> None:
        """With `extremes`, the sums of the terms are followed by their last values and their largest."""
        self._extremes = extremes
        self._task, self._network, self._actions = task, network, actions
        size, width = network.inputs, task.program.width
        self.origin = TERMS + len(task.terms) * (3 if extremes else 1)
        self.tally_size = self.origin + 3 * size
        self.tape_size = 2 + size + network.outputs  # The job, the learning reward, the observation and the outputs.
        with tracing(Program(task.program.real, width, task.program)) as self.program:
            self.rules = Slots(EXTRA_WEIGHTS + len(task.terms), Type.DOUBLE, uniform=True)
            self.counters = Slots(TAKES_SIGN + 1, Type.INDEX)
            self.mean, self.inverse_std = Slots(size, uniform=True), Slots(size, uniform=True)
            # A row for each job, and in `tape` for each step.
            self.params, self.starts, self.noise = (argument(Type.DOUBLE) for _ in range(3))
            self.tallies, self.last_observations, self.tape = (argument(Type.DOUBLE) for _ in range(3))
            self.busy = Slots(1, Type.MASK)

            self._jobs, self._noise_at = Slots(width, Type.INDEX), Slots(width, Type.INDEX)
            self._params, self._tally = Slots(network.size), Slots(self.tally_size, Type.DOUBLE)
            self._refill = procedure(self._refill_lanes)
            self.begin, self.play = procedure(self._begin), procedure(self._play)

    def _begin(self) -> None:
        for lane in repeat(self.program.width):
            self._jobs[lane] = _IDLE
        self._task.starting[0] = True
        call(self._refill)

    def _refill_lanes(self) -> None:
        task, size = self._task, self._network.inputs
        for lane in each_lane(task.starting[0]):
            with when((job := self._jobs[lane]) != _IDLE):
                _copy_lane(self._tally, self.tallies, lane, self.tally_size, to=job * self.tally_size)
                with when(self.counters[RECORDS] == 1):
                    _copy_lane(task.observation, self.last_observations, lane, size, to=job * size)
            with when((job := self.counters[NEXT_JOB]) < self.counters[JOBS]) as more:
                self._jobs[lane], self.counters[NEXT_JOB] = job, job + 1
                self._noise_at[lane] = job * self.counters[NOISE_STRIDE]
                self.busy.set_lane(0, lane, True)
                _copy_lane(self.params, self._params, lane, len(self._params), at=job * len(self._params))
                _copy_lane(self.starts, task.start, lane, len(task.start), at=job * len(task.start))
            with otherwise(more):
                # NaN fails every comparison, so an idle lane asks for no contact and no turn of a solver.
                self._jobs[lane] = _IDLE
                self.busy.set_lane(0, lane, False)
                for item in repeat(len(task.start)):
                    task.start.set_lane(item, lane, math.nan)
        call(task.reset)
        for item in repeat(self.tally_size):
            self._tally.write([0.0], item, only=task.starting[0])
        for item in repeat(size):
            self._tally.write([task.observation[item]], item + self.origin, only=task.starting[0])

    def _play(self) -> None:
        task, tally = self._task, self._tally
        for _ in repeat(self.counters[BUDGET], lambda: self.busy[0]):
            in_loops: Any = TracedOperations(self._params, self._starting, repeat)
            outputs = in_loops.stored(self._network.forward(in_loops, self._observe()))
            with when(self.counters[EXPLORES] == 1):
                self._explore(outputs)
            task.action.write(self._action(outputs))
            # A NaN in the observation spreads to every output, so one look finds it.
            acted = self.busy[0] & is_finite(outputs[0])
            with when(self.counters[RECORDS] == 1):
                self._record_decisions(acted, outputs)

            call(task.step)
            learned = self._learning_reward()
            tally[RETURN] += task.reward[0]
            tally[SCORE] += learned
            if self._extremes:
                self._keep_extremes()
            tally[LENGTH] += where(acted, 1.0, 0.0)
            tally.write(tally.read(TERMS, len(task.terms)) + task.terms.read(), TERMS)
            self.counters[STEPS] += 1
            sound = acted & is_finite(task.reward[0])
            ended = self.busy[0] & (invert(sound) | task.terminated[0] | (tally[LENGTH] >= self.rules[HORIZON]))
            with when(self.counters[RECORDS] == 1):
                for lane in each_lane(acted):
                    self.tape.set_lane(self.counters[TAPE_ROWS] * self.tape_size + 1, lane, learned)
                    self.counters[TAPE_ROWS] += 1
            with when(ended):
                ending = where(task.terminated[0], float(TERMINATED), float(TRUNCATED))
                tally[ENDING] = where(sound & self._observation_is_finite(), ending, float(NONFINITE))
                task.starting[0] = ended
                call(self._refill)

    def _keep_extremes(self) -> None:
        values = self._task.terms.read()
        self._tally.write(values, TERMS + len(values))
        for item, value in enumerate(values, TERMS + 2 * len(values)):
            self._tally[item] = where(self._starting() | (value > self._tally[item]), value, self._tally[item])

    def _observe(self) -> Slots:
        """Count the observation in the statistics, and normalize it."""
        size, tally = self._network.inputs, self._tally
        inputs, bound = Slots(size, temporary=True), variables([self.rules[OBSERVATION_CLIP]])
        for item in repeat(size):
            value, origin = self._task.observation[item], item + self.origin
            offset = double(value) - tally[origin]
            tally[origin + size] += offset
            tally[origin + 2 * size] = fma(offset, offset, tally[origin + 2 * size])
            inputs[item] = clip((value - self.mean[item]) * self.inverse_std[item], -bound[0], bound[0])
        return inputs

    def _starting(self) -> Scalar:
        return self._tally[LENGTH] == 0

    def _action(self, outputs: Slots) -> list[Scalar]:
        unrolled: Any = TracedOperations(self._params, self._starting, range)
        mapped = self._actions.mapper(unrolled)(outputs)
        action = [mapped[item] for item in range(len(mapped))]
        return list(map(to_single, action)) if np.dtype(self._actions.space["dtype"]) == np.float32 else action

    def _explore(self, outputs: Slots) -> None:
        noise = Slots(len(outputs), temporary=True)
        for lane in each_lane(self.busy[0]):
            _copy_lane(self.noise, noise, lane, len(outputs), at=self._noise_at[lane])
            self._noise_at[lane] += len(outputs)
        share = variables([where(self._tally[LENGTH] < self.rules[SCRIPTED_STEPS], 0.0, 1.0)])
        for item in repeat(len(outputs)):
            outputs[item] = fma(share[0], outputs[item], noise[item])

    def _record_decisions(self, lanes: Scalar, outputs: Slots) -> None:
        size, row = self._network.inputs, variables([self.counters[TAPE_ROWS]], Type.INDEX)
        for lane in each_lane(lanes):
            start = row[0] * self.tape_size
            self.tape.set_lane(start, lane, self._jobs[lane])
            _copy_lane(self._task.observation, self.tape, lane, size, to=start + 2)
            _copy_lane(outputs, self.tape, lane, len(outputs), to=start + (2 + size))
            row[0] += 1

    def _learning_reward(self) -> Scalar:
        """As `LearningReward.apply`."""
        rules, reward = self.rules, self._task.reward[0]
        for number, term in enumerate(self._task.terms.read()):
            reward = fma(rules[EXTRA_WEIGHTS + number], term, reward)
        reward = clip(reward - rules[SHIFT], -rules[REWARD_CLIP], rules[REWARD_CLIP])
        return where(self.counters[TAKES_SIGN] == 1, sign(reward), reward)

    def _observation_is_finite(self) -> Scalar:
        finite = variables([True], Type.MASK)
        for item in repeat(self._network.inputs):
            finite[0] &= is_finite(self._task.observation[item])
        return finite[0]


def _copy_lane(source: Slots, target: Slots, lane: Scalar, count: int, at: Scalar = 0, to: Scalar = 0) -> None:
    for item in repeat(count):
        target.set_lane(to + item, lane, source[at + item])

"""The episode loop, in traced code: each lane plays one job, and takes the next when it ends."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from ars.compiler.control import call, each_lane, otherwise, procedure, repeat, when
from ars.compiler.functions import clip, is_finite, sign
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots, argument, variables
from ars.compiler.tracer import Scalar, double, fma, invert, tracing, where
from ars.engines.twin.policy import Formula, TracedOperations
from ars.engines.twin.task import TracedTask
from ars.policy.actions import ActionMap
from ars.policy.network import Network
from ars.rollout.episodes import NONFINITE, TERMINATED, TRUNCATED
from ars.rollout.measures import COUNT, LAST, MAX, SUM, UNSEEN

# An episode's tally starts with these. Its ending is minus the guard that it tripped, if any. Then come the measures of
# each logged term, and three blocks as long as an observation: the first one, and the sums and squares of the offsets
# from it, which keep the digits that a large mean would take.
RETURN, SCORE, LENGTH, ENDING, TERMS = range(5)
# The rules of a batch.
HORIZON, SCRIPTED_STEPS, SHIFT, REWARD_CLIP, OBSERVATION_CLIP, EXTRA_WEIGHTS = range(6)
# The counters of a batch. A call ends after `BUDGET` steps, or once no more than `FEW` jobs are `LEFT` to finish. The
# last three are flags.
JOBS, NEXT_JOB, LEFT, FEW, BUDGET, STEPS, TAPE_ROWS, NOISE_STRIDE, EXPLORES, RECORDS, TAKES_SIGN = range(11)

_IDLE = -1


class EpisodeLoop:
    """`begin` fills the lanes, and `play` goes on for at most the budget. Where a call stops changes nothing."""

    def __init__(self, task: TracedTask, network: Network, actions: ActionMap) -> None:
        self._task, self._network, self._actions = task, network, actions
        size, width = network.inputs, task.program.width
        self._weighted = len(task.plain.term_keys)
        self.terms = (*task.plain.term_keys, *task.reward_parts.found)  # Those that have an extra weight.
        self.origin = TERMS + len(task.logged) * len(UNSEEN)
        self.tally_size = self.origin + 3 * size
        self.tape_size = 2 + size + network.outputs  # The job, the learning reward, the observation and the outputs.
        with tracing(Program(task.program.real, width, task.program)) as self.program:
            self.rules = Slots(EXTRA_WEIGHTS + len(self.terms), Type.DOUBLE, uniform=True)
            self.counters = Slots(TAKES_SIGN + 1, Type.INDEX)
            self.mean, self.inverse_std = Slots(size, uniform=True), Slots(size, uniform=True)
            # A row for each job, and in `tape` for each step.
            self.params, self.starts, self.noise = (argument(Type.DOUBLE) for _ in range(3))
            self.tallies, self.last_observations, self.tape = (argument(Type.DOUBLE) for _ in range(3))
            self.busy = task.playing

            self._jobs, self._noise_at = (Slots(width, Type.INDEX, by_lane=True) for _ in range(2))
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
                self.counters[LEFT] -= 1
                with when(self.counters[RECORDS] == 1):
                    _copy_lane(task.observation, self.last_observations, lane, size, to=job * size)
            with when((job := self.counters[NEXT_JOB]) < self.counters[JOBS]) as more:
                self._jobs[lane], self.counters[NEXT_JOB] = job, job + 1
                self._noise_at[lane] = job * self.counters[NOISE_STRIDE]
                self.busy.set_lane(0, lane, True)
                _copy_lane(self.params, self._params, lane, len(self._params), at=job * len(self._params))
                _copy_lane(self.starts, task.start, lane, len(task.start), at=job * len(task.start))
            with otherwise(more):
                self._jobs[lane] = _IDLE
                self.busy.set_lane(0, lane, False)
        call(task.reset)
        for item in repeat(self.tally_size):
            self._tally.write([0.0], item, only=task.starting[0])
        for item in repeat(size):
            self._tally.write([task.observation[item]], item + self.origin, only=task.starting[0])

    def _play(self) -> None:
        task, tally = self._task, self._tally
        for _ in repeat(self.counters[BUDGET], lambda: self.counters[LEFT] > self.counters[FEW]):
            in_loops: Any = TracedOperations(self._params, self._starting, repeat)
            outputs = in_loops.stored(self._network.forward(in_loops, self._observe()))
            with when(self.counters[EXPLORES] == 1):
                self._explore(outputs)
            task.action.write(self._action(self._actions, outputs))
            # A NaN in the observation spreads to every output, so one look finds it.
            acted = self.busy[0] & is_finite(outputs[0])
            with when(self.counters[RECORDS] == 1):
                self._record_decisions(acted, outputs)

            call(task.step)
            learned = self._learning_reward()
            tally[RETURN] += task.reward[0]
            tally[SCORE] += learned
            self._measure()
            tally[LENGTH] += where(acted, 1.0, 0.0)
            self.counters[STEPS] += 1
            sound = acted & is_finite(task.reward[0])
            tripped = task.tripped[0] != 0 if task.program.reasons else False
            ended = self.busy[0] & (invert(sound) | task.done[0] | tripped | (tally[LENGTH] >= self.rules[HORIZON]))
            with when(self.counters[RECORDS] == 1):
                for lane in each_lane(acted):
                    self.tape.set_lane(self.counters[TAPE_ROWS] * self.tape_size + 1, lane, learned)
                    self.counters[TAPE_ROWS] += 1
            with when(ended):
                ending = where(task.terminated[0], float(TERMINATED), float(TRUNCATED))
                ending = where(sound & self._observation_is_finite(), ending, float(NONFINITE))
                tally[ENDING] = where(tripped, -task.tripped[0], ending)
                task.starting[0] = ended
                call(self._refill)

    def _measure(self) -> None:
        """As the plain loop does, over the steps at which a term is finite."""
        tally = self._tally
        for number, value in enumerate(self._task.terms.read(self._weighted, len(self._task.logged))):
            at, counts = TERMS + number * len(UNSEEN), is_finite(value)
            tally.write([value], at + MAX, only=counts & ((tally[at + COUNT] == 0) | (value > tally[at + MAX])))
            tally.write([value], at + LAST, only=counts)
            tally[at + SUM] += where(counts, value, 0.0)
            tally[at + COUNT] += where(counts, 1.0, 0.0)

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

    def _action(self, actions: ActionMap, outputs: Slots, first: int = 0) -> list[Scalar]:
        """From the outputs that begin at `first`."""
        if actions.parts:
            firsts = accumulate((part.outputs for part in actions.parts), initial=first)
            return [
                item
                for pair in zip(actions.parts, firsts, strict=False)
                for item in self._action(pair[0], outputs, pair[1])
            ]
        unrolled: Any = TracedOperations(self._params, self._starting, range)
        mapped = actions.mapper(unrolled)(Formula(actions.outputs, lambda item: outputs[first + item]))
        return [mapped[item] for item in range(len(mapped))]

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
        rules, task, reward = self.rules, self._task, self._task.reward[0]
        traced = [sum(task.summands[item] for item in part.summands) for part in task.reward_parts.found.values()]
        for number, term in enumerate([*task.terms.read(0, self._weighted), *traced]):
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

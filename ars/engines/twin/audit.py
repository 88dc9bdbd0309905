"""The audit: the real environment plays whole episodes, and the twin takes each of their steps from the same state.

Without that resynchronizing, any two roundings of a chaotic system would drift apart. With rigid bodies, one rounding
can also fall on the other side of a contact's edge. So the other lanes start from slightly different states, and a
difference is explained if they spread as far.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Array, Floats, Ints
from ars.compiler.ir import Type
from ars.compiler.machine import Machine
from ars.compiler.memory import Slots
from ars.compiler.python.reading import Misfit
from ars.engines.twin.task import TracedTask
from ars.policy import spaces

Act = Callable[[Floats], Any]  # From a flat observation to an action.

_TOLERANCES = {Type.SINGLE: 2e-3, Type.DOUBLE: 1e-5}
_NUDGES = {Type.SINGLE: (1e-7, 3e-5), Type.DOUBLE: (1e-12, 1e-8)}
_SPREADS = 4
# A solver's history cannot be resynchronized, so this share of the steps in contact may differ, and a few in any case.
_SHARE_IN_CONTACT, _FEW = 0.05, 3
AFTER_A_RESET = "after a reset"
_PHYSICS = "the state of the physics"


class Step(NamedTuple):
    """A reset or a step. The values are a port's state, the task's, the observation, and the step's other results."""

    number: int
    real: Floats
    twin: Floats
    spread: Floats  # How far the other lanes are from the first.
    in_contact: bool


def reset_lanes(task: TracedTask, machine: Machine, seeds: Ints) -> None:
    """Begin an episode in every lane, from a seed for each or one for all."""
    machine[task.start][...] = task.starts(seeds).T
    machine[task.starting][...] = machine[task.playing][...] = -1
    machine.run(task.reset)


class Audit:
    def __init__(self, task: TracedTask, machine: Machine) -> None:
        self._task, self._machine = task, machine
        self.steps: list[Step] = []
        width = task.program.width
        self._nudges = np.append(0.0, np.geomspace(*_NUDGES[task.program.real], width - 1)) * task.has_physics
        self._ported = sum(len(slots) for slots, _ in self._port_state())
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], (self._ported + task.state.size, width))
        self.observed = self._ported + task.state.size  # Where the observation begins.

    def _port_state(self) -> list[tuple[Slots, Floats]]:
        return [pair for library in self._task.libraries for pair in library.state_of_simulator()]

    @np.errstate(all="ignore")
    def play(self, seed: int, act: Act, steps: int) -> str:
        """Note an episode's steps. The result is what makes it a mismatch in any case, if anything."""
        task, machine, plain = self._task, self._machine, self._task.plain
        tripped = machine[task.tripped][0]  # Such an episode is left to Python, so there is nothing to compare.
        reset_lanes(task, machine, np.array([seed]))
        observation, done = plain.flatten(plain.watched.reset(seed)), False
        results: list[float] = [0.0] * (3 + len(task.terms))
        for number in range(steps + 1):
            if tripped[0]:
                return ""
            try:
                (state, known), ported = task.state.of_environment(), self._port_state()
            except Misfit as misfit:
                return "" if done else f"{misfit}, {_when(number)}"
            if not (np.isfinite(observation).all() and math.isfinite(results[0])):
                return ""  # A simulation that blows up does so in its own way.
            real = np.concatenate([*(values for _, values in ported), state, observation, results])
            self._note(number, real, known & (not done), [slots for slots, _ in ported])
            if done or number == steps:
                break
            task.state.put(machine, self._nudged(state, task.state.numbers), known)
            for slots, values in ported:
                machine[slots][...] = self._nudged(values, len(values))
            action, tripped[:] = act(observation), 0
            machine[task.action][...] = spaces.flat_action(plain.actions.space, action)[:, None]
            machine.run(task.step)
            try:
                observation, reward, terminated, done, info = plain.outcome(plain.watched.step(action))
            except Exception as error:
                return "" if tripped[0] else f"only the real step raises {type(error).__name__}: {error}"
            results = [reward, terminated, done, *plain.terms(info, task.logged)]
        return ""

    def _nudged(self, values: Floats, count: int) -> Floats:
        """The first `count` of them, but for whole numbers, which may be counts."""
        sizes = np.where(values != np.rint(values), np.abs(values).clip(0.1, 1.0), 0.0)
        sizes[count:] = 0
        return values[:, None] + sizes[:, None] * self._nudges * self._signs[: len(values)]

    def _note(self, number: int, real: Floats, known: Array, ported: list[Slots]) -> None:
        task, machine = self._task, self._machine
        states = [*(machine[slots] for slots in ported), task.state.of_lanes(machine), machine[task.observation]]
        ends = [machine[task.reward], machine[task.terminated] < 0, machine[task.done] < 0, machine[task.terms]]
        lanes, compared = np.concatenate([*states, *ends]), np.ones(len(real), bool)
        compared[self._ported : self.observed] = known & task.state.is_ordered
        compared[self.observed + len(task.observation) :] = number > 0
        spread = np.abs(lanes - lanes[:, :1]).max(axis=1) if task.has_physics else np.zeros(len(real))
        in_contact = number > 0 and any(library.is_in_contact() for library in task.libraries)
        real, twin, spread = (np.where(compared, side, 0.0) for side in (real, lanes[:, 0], spread))
        self.steps.append(Step(number, real, twin, spread, in_contact))

    @np.errstate(all="ignore")
    def wrong(self) -> Array:
        """For each step, the values that differ by more than rounding or a contact's edge explains."""
        real, twin, spread = (np.array([step[part] for step in self.steps]) for part in (1, 2, 3))
        # Relative to the largest that each value gets, so that its units make no difference.
        sizes = np.abs(np.where(np.isfinite(real), real, 0)).max(axis=0)
        least = 1.0 if self._task.has_physics else 1e-6 * sizes[self.observed :].max()
        allowed = _TOLERANCES[self._task.program.real] * np.maximum(sizes, least)
        allowed[self._ported + self._task.state.numbers : self.observed] = 0  # A generator's words.
        is_close = np.abs(real - twin) <= allowed + _SPREADS * np.nan_to_num(spread)
        return ~(is_close | (real == twin) | (np.isnan(real) & np.isnan(twin)))

    def mismatch(self) -> str:
        """A clause that says what differs, or nothing."""
        if not self.steps:
            return ""
        wrong, in_contact = self.wrong(), np.array([step.in_contact for step in self.steps])
        rows = wrong.any(axis=1)
        if (rows & ~in_contact).any() or (rows & in_contact).sum() <= _FEW + _SHARE_IN_CONTACT * in_contact.sum():
            rows &= ~in_contact
        if not rows.any():
            return ""
        step, columns = self.steps[row := int(rows.argmax())], np.flatnonzero(wrong[row]).tolist()
        column = next((at for at in columns if self.name_of(at) == _PHYSICS), columns[0])  # It causes all else.
        values = f"{step.real[column]:.6g} in the environment and {step.twin[column]:.6g} on the twin"
        return f"{self.name_of(column)} is {values}, {_when(step.number)}"

    def name_of(self, column: int) -> str:
        task = self._task
        if column < self._ported:
            return _PHYSICS
        if column < self.observed:
            cell = task.state.cell_at(column - self._ported)
            if cell.key in ("qpos", "qvel", "act") and task.has_physics:
                return _PHYSICS
            writer, name = task.interpreter.writers.get(cell), task.name_of(cell)
            return f"{name}, which {writer} sets," if writer else name
        names = [f"item {item} of the observation" for item in range(len(task.observation))]
        names += ["the reward", "`terminated`", "`terminated or truncated`"]
        names += [f"info[{key!r}]" for key in (*task.plain.term_keys, *task.logged)]
        return names[column - self.observed]


def _when(number: int) -> str:
    return f"after step {number:,} of an episode" if number else AFTER_A_RESET

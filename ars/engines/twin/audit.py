"""The audit: the real environment plays whole episodes, and the twin takes each of their steps from the same state.

Without that resynchronizing, any two roundings of a chaotic system would drift apart. With rigid bodies, one rounding
can also fall on the other side of a contact's edge. So the other lanes start from slightly different states, and a
difference is explained if they spread as far.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ars.arrays import Floats
from ars.compiler.ir import Type
from ars.compiler.machine import Machine
from ars.compiler.python.reading import Misfit
from ars.engines.twin.task import TracedTask
from ars.policy import spaces

Act = Callable[[Floats], Any]  # From a flat observation to an action.

_TOLERANCES = {Type.SINGLE: 2e-3, Type.DOUBLE: 1e-5}
_NUDGES = {Type.SINGLE: (1e-7, 3e-5), Type.DOUBLE: (1e-12, 1e-8)}
_SPREADS = 4
# A solver's history cannot be resynchronized, so this share of the steps in contact may differ, and a few in any case.
_SHARE_IN_CONTACT, _FEW = 0.05, 3


@dataclass
class Comparison:
    """A row for the reset and for each step: the real values, the twin's, and how far its lanes spread."""

    task: TracedTask
    real: list[Floats] = field(default_factory=list)
    twin: list[Floats] = field(default_factory=list)
    spread: list[Floats] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    in_contact: list[bool] = field(default_factory=list)

    @np.errstate(all="ignore")
    def errors(self) -> Floats:
        """Relative to the largest that each value gets, so that its units make no difference."""
        real, twin = np.array(self.real), np.array(self.twin)
        sizes = np.abs(np.where(np.isfinite(real), real, 0)).max(axis=0)
        numbers = sizes[self.task.state.size :]
        least = 1.0 if self.task.has_physics else 1e-6 * max(numbers.max(initial=0), 1e-30)
        alike = (real == twin) | (np.isnan(real) & np.isnan(twin))
        errors = np.nan_to_num(np.where(alike, 0.0, np.abs(real - twin) / np.maximum(sizes, least)), nan=math.inf)
        words = slice(self.task.state.numbers, self.task.state.size)
        errors[:, words] = errors[:, words] > 0
        self._scale = np.maximum(sizes, least)
        return errors

    def mismatch(self) -> str:
        """A clause that says what differs, or nothing."""
        if not self.real:
            return ""
        errors = self.errors()
        wrong = (
            errors > _TOLERANCES[self.task.program.real] + _SPREADS * np.nan_to_num(np.array(self.spread)) / self._scale
        )
        rows, in_contact = wrong.any(axis=1), np.array(self.in_contact)
        if (rows & in_contact).sum() <= _FEW + _SHARE_IN_CONTACT * in_contact.sum():
            rows &= ~in_contact
        if not rows.any():
            return ""
        row = int(np.argmax(rows & ~in_contact if (rows & ~in_contact).any() else rows))
        # The positions and speeds are the cause of all else, if they differ at all.
        columns = sorted(np.flatnonzero(wrong[row]).tolist(), key=lambda at: not _is_physical(self._name(at)))
        real, twin, step = self.real[row][columns[0]], self.twin[row][columns[0]], self.steps[row]
        when = f"after step {step:,} of an episode" if step else "after a reset"
        return f"{self._name(columns[0])} is {real:.6g} in the environment and {twin:.6g} on the twin, {when}"

    def _name(self, column: int) -> str:
        task = self.task
        if column < task.state.size:
            cell = task.state.cell_at(column)
            if cell.key in ("qpos", "qvel", "act") and task.has_physics:
                return f"the physics' {cell}"
            writer, name = task.interpreter.writers.get(cell), task.name_of(cell)
            return f"{name}, which {writer} sets," if writer else name
        names = [f"item {item} of the observation" for item in range(len(task.observation))]
        names += ["the reward", "`terminated`", "`terminated or truncated`"]
        names += [f"info[{key!r}]" for key in (*task.plain.term_keys, *task.logged)]
        return names[column - task.state.size]


def _is_physical(name: str) -> bool:
    return name.startswith("the physics")


class Auditor:
    def __init__(self, task: TracedTask, machine: Machine) -> None:
        self._task, self._machine = task, machine
        width, rng = task.program.width, np.random.default_rng(0)
        sizes = np.geomspace(*_NUDGES[task.program.real], width - 1) if width > 1 else []
        self._nudges = np.append(0.0, sizes) * task.has_physics
        self._signs = rng.choice([-1.0, 1.0], (task.state.size + 256, width))

    @np.errstate(all="ignore")
    def play(self, seed: int, act: Act, steps: int, comparison: Comparison) -> str:
        """Add an episode to the comparison. The result is what makes it a mismatch in any case, if anything."""
        task, machine, plain = self._task, self._machine, self._task.plain
        machine[task.start][...] = task.starts(np.array([seed])).T
        machine[task.starting][...] = machine[task.playing][...] = -1
        machine.run(task.reset)
        observation, done, results = plain.flatten(plain.watched.reset(seed)), False, None
        for step in range(steps + 1):
            try:
                state, known = task.state.of_environment()
            except Misfit as misfit:
                return "" if machine[task.tripped][0, 0] else f"{misfit}, after step {step:,} of an episode"
            if not np.isfinite(observation).all() or (results and not math.isfinite(results[0])):
                return ""  # A simulation that blows up does so in its own way.
            if not machine[task.tripped][0, 0]:
                self._note(comparison, step, state, known & (not done), observation, results)
            if done or step == steps:
                break
            task.state.put(machine, self._nudged(state, task.state.numbers), known)
            for library in task.libraries:
                for slots, values in library.state_of_simulator():
                    machine[slots][...] = self._nudged(values, len(values))
            action = act(observation)
            machine[task.action][...], machine[task.tripped][...] = (
                spaces.flat_action(plain.actions.space, action)[:, None],
                0,
            )
            machine.run(task.step)
            try:
                observation, reward, terminated, done, info = plain.outcome(plain.watched.step(action))
            except Exception as error:
                return (
                    "" if machine[task.tripped][0, 0] else f"only the real step raises {type(error).__name__}: {error}"
                )
            results = [reward, terminated, done, *plain.terms(info, task.logged)]
        return ""

    def _nudged(self, values: Floats, count: int) -> Floats:
        """Whole numbers may be counts, and stay as they are."""
        sizes = np.where(values != np.rint(values), np.maximum(np.abs(values), 0.1), 0.0)
        sizes[count:] = 0
        return values[:, None] + np.minimum(sizes, 1.0)[:, None] * self._nudges * self._signs[: len(values)]

    def _note(
        self, comparison: Comparison, step: int, state: Floats, known: Any, observation: Floats, results: Any
    ) -> None:
        task, machine = self._task, self._machine
        ends = [machine[task.reward], machine[task.terminated] < 0, machine[task.done] < 0, machine[task.terms]]
        lanes = np.vstack([task.state.of_lanes(machine), machine[task.observation], *ends])
        real = np.concatenate([state, observation, np.zeros(3 + len(task.terms)) if results is None else results])
        compared = np.concatenate([known, np.ones(len(observation), bool), np.full(3 + len(task.terms), bool(step))])
        comparison.real.append(np.where(compared, real, 0.0))
        comparison.twin.append(np.where(compared, lanes[:, 0], 0.0))
        comparison.spread.append(np.abs(lanes - lanes[:, :1]).max(axis=1))
        comparison.steps.append(step)
        comparison.in_contact.append(bool(step) and any(library.is_in_contact() for library in task.libraries))

"""Newton's method for the constrained acceleration.

The cost is convex, so any solver that converges finds MuJoCo's answer. Each turn takes every law as linear about a
slack, and solves one linear system. Most steps need only the slacks that the step before ended with.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ars.compiler.control import otherwise, repeat, when
from ars.compiler.functions import maximum
from ars.compiler.ir import Type
from ars.compiler.memory import Slots, variables
from ars.compiler.queues import LaneQueue, Queue
from ars.compiler.tracer import Scalar, current_trace, is_zero, where
from ars.physics.factor import Factor
from ars.physics.model import Model
from ars.physics.mujoco.constraints import Constraint
from ars.physics.mujoco.laws import Law, Linear, Strength
from ars.physics.mujoco.system import System
from ars.physics.vectors import Matrix, Vector, choose, vector, zeros

_TOLERANCES = {Type.SINGLE: 1e-4, Type.DOUBLE: 1e-10}  # Of a constraint's acceleration.
_GUESSES, _MOST_TURNS, _MOST_LINE_STEPS = 3, 60, 20
_ROWS = 6  # The most Jacobians that one constraint has.


class Entry(NamedTuple):
    constraint: Constraint
    first_row: Scalar


@dataclass(eq=False)
class Batch:
    """Constraints that share their code."""

    entries: Queue[Entry]
    always: bool = False  # It has exactly one, which costs too little to be worth a loop.
    law: Law = field(init=False)
    dofs: set[int] = field(default_factory=set)  # Those that it acts on.

    def items(self) -> Iterator[tuple[Scalar, Entry]]:
        return iter([(0, self.entries[0])]) if self.always else self.entries.items()


class Solver:
    def __init__(self, tree: Model, places: int) -> None:
        """A place is where a constraint can be. It keeps its slack from one solve to the next."""
        self._tree, self._places = tree, places
        self._slack, self._force, self._trial = (Slots(_ROWS * places, temporary=True) for _ in range(3))
        self._solves, self._last_used = Slots(1, Type.INDEX), Slots(places, Type.INDEX)
        self._cold = Slots(1, Type.MASK)
        self._batches: list[Batch] = []

    def forget(self, lanes: Scalar) -> None:
        """Let nothing of an earlier episode steer these lanes' next solve."""
        self._cold[0] |= lanes

    def add(self, place: int, law: Law, constraint: Constraint) -> None:
        """One that is there in every solve."""
        batch = self.new_batch(1)
        batch.always = True
        self.push(batch, place, law, constraint)

    def new_batch(self, capacity: int) -> Batch:
        self._batches.append(batch := Batch(Queue(capacity)))
        batch.entries.clear()
        return batch

    def push(self, batch: Batch, place: Scalar, law: Law, constraint: Constraint) -> None:
        cold = self._cold[0]
        if not batch.always:
            cold |= self._last_used[place] != self._solves[0]
            self._last_used[place] = self._solves[0] + 1
        self._slack.write(choose(cold, law.first_guess(), self._trial.read(place * _ROWS, law.size)), place * _ROWS)
        batch.entries.push(Entry(constraint, place * _ROWS))
        batch.law = law
        batch.dofs |= {dof for dof, column in enumerate(constraint.jacobians.T) if not all(map(is_zero, column))}

    def solve(self, mass_matrix: Matrix, forces: Vector) -> Vector:
        if not self._batches:
            return Factor(mass_matrix).solve(forces)
        self._solves[0], self._cold[0] = self._solves[0] + 1, False
        tolerance = _TOLERANCES[current_trace().program.real]
        acceleration, worst = variables(zeros(len(forces))), variables([math.inf])
        for turn in repeat(_MOST_TURNS, lambda: worst[0] > tolerance):
            acceleration.write(self._minimum(mass_matrix, forces))
            worst[0] = 0.0
            for law, entry in self._entries():
                self._try(law, entry, acceleration.read(), worst)
            # A lane that has converged keeps its slacks, and so finds the same bits again while the others go on.
            with when(unsettled := worst[0] > tolerance):
                with when(turn < _GUESSES) as guessing:
                    self._guess(unsettled)
                with otherwise(guessing):  # Guesses can go round in circles.
                    self._descend(turn, unsettled)
        return acceleration.read()

    def forces(self, law: Law, entry: Entry) -> Vector:
        """After a solve, a constraint's force along each of its Jacobians."""
        return self._linear(law, entry).force(self._trial.read(entry.first_row, law.size))

    def joint_forces(self, nv: int) -> Vector:
        """After a solve, what all constraints exert on the joints."""
        total = variables(zeros(nv))
        for law, entry in self._entries():
            total.write(total.read() + self.forces(law, entry) @ entry.constraint.jacobians)
        return total.read()

    def _entries(self, batches: list[Batch] | None = None) -> Iterator[tuple[Law, Entry]]:
        for batch in self._batches if batches is None else batches:
            for _, entry in batch.items():
                yield batch.law, entry

    def _linear(self, law: Law, entry: Entry) -> Linear:
        return law.about(entry.constraint.strength, self._slack.read(entry.first_row, law.size))

    def _minimum(self, mass_matrix: Matrix, forces: Vector) -> Vector:
        """Solves (M + J'HJ) a = f + J'(offset + H reference)."""
        system = System(self._tree, mass_matrix, forces)
        branching = [batch for batch in self._batches if system.would_fill(batch.dofs)]
        springs = self._springs(branching) if branching else None
        for law, entry in self._entries([batch for batch in self._batches if batch not in branching]):
            (_, jacobians, references), linear = entry.constraint, self._linear(law, entry)
            system.add(jacobians, linear.hessian, linear.force(-references))
        return system.solution(springs)

    def _springs(self, batches: list[Batch]) -> LaneQueue:
        """Contacts between two branches of the tree would fill in the matrix, so they are kept out of it."""
        springs = LaneQueue(sum(2 * batch.law.size * batch.entries.capacity for batch in batches), self._tree.nv + 2)
        springs.clear()
        for law, ((strength, jacobians, references), row) in self._entries(batches):
            for mixture, weight in zip(*law.springs(strength, self._slack.read(row, law.size)), strict=True):
                with when(pushes := weight > 0):
                    springs.push([*(mixture @ jacobians), weight, mixture @ references], only=pushes)
        return springs

    def _try(self, law: Law, entry: Entry, acceleration: Vector, worst: Slots) -> None:
        """Note the slack at the new minimum, and how wrong the linear law is there."""
        (strength, jacobians, references), row = entry
        trial, live = jacobians @ acceleration - references, strength.weight > 0
        worst[0] = maximum(worst[0], where(live, law.error(strength, self._slack.read(row, law.size), trial), 0.0))
        self._trial.write(choose(live, trial, law.first_guess()), row)

    def _guess(self, lanes: Scalar) -> None:
        for law, ((strength, _, _), row) in self._entries():
            guess = law.next_guess(strength, self._slack.read(row, law.size), self._trial.read(row, law.size))
            self._slack.write(guess, row, only=lanes)

    def _descend(self, turn: Scalar, lanes: Scalar) -> None:
        """Beside its slack, a constraint keeps a force, such that M a - f = J' force holds all along the way.

        The first step is a full one, since that is not so at a guess. The others go to the least cost on their line.
        """
        live = self._live_by_law()
        length = variables([1.0])
        with when(turn > _GUESSES):
            self._search_line(live, length, lanes)
        for law, queue in live.items():
            for _, (strength, row) in queue.items():
                for column, start, end in self._ends(law, strength, row):
                    reached = choose(length[0] == 1, end, start + (end - start) * length[0])
                    column.write(reached, row, only=lanes)

    def _live_by_law(self) -> dict[Law, Queue[tuple[Strength, Scalar]]]:
        """What needs no Jacobian shares its code among all the constraints of one law."""
        live: dict[Law, Queue[tuple[Strength, Scalar]]] = {b.law: Queue(self._places + 1) for b in self._batches}
        for queue in live.values():
            queue.clear()
        for law, ((strength, _, _), row) in self._entries():
            live[law].push((strength, row), only=strength.weight > 0)
        return live

    def _ends(self, law: Law, strength: Strength, row: Scalar) -> list[tuple[Slots, Vector, Vector]]:
        """The slack and the force: where each is kept, and its value before and after a full step."""
        slack, force, trial = (column.read(row, law.size) for column in (self._slack, self._force, self._trial))
        return [(self._slack, slack, trial), (self._force, force, law.about(strength, slack).force(trial))]

    def _search_line(self, live: dict[Law, Queue[tuple[Strength, Scalar]]], length: Slots, lanes: Scalar) -> None:
        """The cost's slope along the step is rising. Find its zero, within a shrinking bracket."""
        bracket, searching = variables([0.0, 1e9]), variables([lanes], Type.MASK)
        for _ in repeat(_MOST_LINE_STEPS, lambda: searching[0]):
            slopes = variables([0.0, 0.0])  # The first and the second derivative.
            for law, queue in live.items():
                for _, (strength, row) in queue.items():
                    slopes.write(slopes.read() + self._slopes(law, strength, row, length[0]), only=strength.weight > 0)
            at, falling, change = length[0], slopes[0] < 0, slopes[0] / slopes[1]
            low, high = where(falling, at, bracket[0]), where(falling, bracket[1], at)
            bracket.write([low, high])
            searching[0] &= abs(change) > 1e-3 * at
            inside = (low < at - change) & (at - change < high)
            length.write([where(inside, at - change, 0.5 * (low + high))], only=searching[0])

    def _slopes(self, law: Law, strength: Strength, row: Scalar, length: Scalar) -> Vector:
        (_, slack, last_slack), (_, force, last_force) = self._ends(law, strength, row)
        slack_change, force_change = last_slack - slack, last_force - force
        slack, force = slack + slack_change * length, force + force_change * length
        linear = law.about(strength, slack)
        curvature = force_change + linear.hessian @ slack_change
        return vector((force - linear.force(slack)) @ slack_change, curvature @ slack_change)

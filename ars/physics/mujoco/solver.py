"""Newton's method for the constrained acceleration.

The cost is convex and piecewise quadratic, so any solver that converges finds MuJoCo's answer. Given the set of rows
that push, the minimum is one linear solve. Most steps need only the set that the step before ended with.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ars.compiler.control import otherwise, repeat, when
from ars.compiler.functions import maximum, minimum
from ars.compiler.ir import Type
from ars.compiler.memory import Slots, variables
from ars.compiler.queues import Queue
from ars.compiler.tracer import Scalar, current_trace, fma, is_zero, where
from ars.physics.factor import Factor
from ars.physics.model import Model
from ars.physics.mujoco.constraints import Constraint
from ars.physics.mujoco.system import System
from ars.physics.vectors import Matrix, Vector, vector, zeros

_TOLERANCES = {Type.SINGLE: 1e-4, Type.DOUBLE: 1e-10}  # Of a row's acceleration.
_FULL_STEPS, _MOST_STEPS, _MOST_LINE_STEPS = 2, 30, 20
ROWS = 4  # The most that one constraint has.


class Entry(NamedTuple):
    constraint: Constraint
    first_row: Scalar


class Solver:
    """Each row has a slack, J a - reference, and pushes where that is negative."""

    def __init__(self, tree: Model, places: int) -> None:
        """A place is where a constraint can be. It keeps its rows from one solve to the next."""
        self._tree = tree
        self._slack, self._force, self._trial = (Slots(ROWS * places, temporary=True) for _ in range(3))
        self._solves, self._last_used = Slots(1, Type.INDEX), Slots(places, Type.INDEX)
        self._cold = Slots(1, Type.MASK)
        self._always: list[Queue[Entry]] = []  # Limits, one in each. They cost too little to be worth a branch.
        self._queues: dict[Queue[Entry], set[int]] = {}  # Each with the degrees of freedom that it acts on.

    def forget(self, lanes: Scalar) -> None:
        """Let nothing of an earlier episode steer these lanes' next solve."""
        self._cold[0] |= lanes

    def add(self, place: int, constraint: Constraint) -> None:
        self._always.append(kept := Queue(1))
        kept.clear()
        kept.push(self._entry(place, constraint))

    def new_queue(self, capacity: int) -> Queue[Entry]:
        queue: Queue[Entry] = Queue(capacity)
        queue.clear()
        self._queues[queue] = set()
        return queue

    def push(self, queue: Queue[Entry], place: Scalar, constraint: Constraint) -> None:
        queue.push(self._entry(place, constraint))
        self._queues[queue] |= {
            dof for dof, column in enumerate(constraint.jacobians.T) if not all(map(is_zero, column))
        }

    def _entry(self, place: Scalar, constraint: Constraint) -> Entry:
        """A constraint that was not there a moment ago starts with all its rows pushing."""
        entry = Entry(constraint, place * ROWS)
        cold = self._cold[0] | (self._last_used[place] != self._solves[0])
        self._last_used[place] = self._solves[0] + 1
        for row in _rows(entry):
            self._slack[row] = where(cold | (constraint.weight == 0), -1.0, self._slack[row])
        return entry

    def solve(self, mass_matrix: Matrix, forces: Vector) -> Vector:
        if not (self._always or self._queues):
            return Factor(mass_matrix).solve(forces)
        self._solves[0], self._cold[0] = self._solves[0] + 1, False
        tolerance = _TOLERANCES[current_trace().program.real]
        acceleration, worst = variables(zeros(len(forces))), variables([math.inf])
        for turn in repeat(_MOST_STEPS, lambda: worst[0] > tolerance):
            acceleration.write(self._minimum(mass_matrix, forces))
            worst[0] = 0.0
            for entry in self._entries():
                self._try(entry, acceleration.read(), worst)
            # A lane that has converged keeps its set, and so finds the same bits again while the others go on.
            with when(unsettled := worst[0] > tolerance):
                length = variables([1.0])
                with when(turn >= _FULL_STEPS):  # Full steps alone can go round in circles.
                    self._search_line(length, unsettled)
                self._advance(length[0], unsettled)
        return acceleration.read()

    def forces(self, entry: Entry) -> Vector:
        """After a solve, a constraint's force along each of its Jacobians."""
        pushes = vector(*(self._pushing(entry, n) * -self._trial[row] for n, row in enumerate(_rows(entry))))
        return pushes @ entry.constraint.edges

    def joint_forces(self, nv: int) -> Vector:
        """After a solve, what all constraints exert on the joints."""
        total = variables(zeros(nv))
        for entry in self._entries():
            total.write(total.read() + self.forces(entry) @ entry.constraint.jacobians)
        return total.read()

    def _entries(self) -> Iterator[Entry]:
        yield from (kept[0] for kept in self._always)
        for queue in self._queues:
            for _, entry in queue.items():
                yield entry

    def _pushing(self, entry: Entry, number: int) -> Scalar:
        """A row's weight where it is in the set, and else zero."""
        weight = entry.constraint.weight * entry.constraint.repeats[number]
        return where(self._slack[entry.first_row + number] < 0, weight, 0.0)

    def _minimum(self, mass_matrix: Matrix, forces: Vector) -> Vector:
        """Solves (M + J'DJ) a = f + J'D reference, over the rows in the set."""
        system = System(self._tree, mass_matrix, forces)
        for kept in self._always:
            self._add_to(system, kept[0])
        branching = [queue for queue, dofs in self._queues.items() if system.would_fill(dofs)]
        for queue in self._queues:
            if queue not in branching:
                for _, entry in queue.items():
                    self._add_to(system, entry)
        if not branching:
            return system.solution()
        # A contact between two branches of the tree fills in the matrix, so only steps that have one pay for that.
        result = variables(zeros(len(forces)))
        with when(sum(queue.count for queue in branching) == 0) as sparse:
            result.write(system.solution())
        with otherwise(sparse):
            system.fill([self._queues[queue] for queue in branching])
            for queue in branching:
                for _, entry in queue.items():
                    self._add_to(system, entry)
            result.write(system.solution())
        return result.read()

    def _add_to(self, system: System, entry: Entry) -> None:
        _, jacobians, references, edges, _ = entry.constraint
        weights = vector(*(self._pushing(entry, number) for number in range(len(edges))))
        system.add((edges.T * weights) @ edges @ jacobians, jacobians, references)

    def _try(self, entry: Entry, acceleration: Vector, worst: Slots) -> None:
        """Note each row's slack at the new minimum, and how far it is on the wrong side for the set."""
        weight, jacobians, references, edges, _ = entry.constraint
        wrong: Scalar = 0.0
        for row, slack in zip(_rows(entry), edges @ (jacobians @ acceleration - references), strict=True):
            self._trial[row] = slack
            wrong = maximum(wrong, where(self._slack[row] < 0, slack, -slack))
        worst[0] = maximum(worst[0], where(weight > 0, wrong, 0.0))

    def _advance(self, length: Scalar, lanes: Scalar) -> None:
        """Beside its slack, a row keeps a force, such that M a - f = J' force holds all along the way."""
        for entry in self._entries():
            for number, row in enumerate(_rows(entry)):
                slack, force = self._trial[row], self._pushing(entry, number) * -self._trial[row]
                for column, end in (self._force, force), (self._slack, slack):
                    reached = where(length == 1, end, fma(length, end - column[row], column[row]))
                    column.write([reached], row, only=lanes & (entry.constraint.weight > 0))

    def _search_line(self, length: Slots, lanes: Scalar) -> None:
        """The cost's slope along the step is piecewise linear and rising. Find its zero, within a shrinking bracket."""
        bracket, searching = variables([0.0, 1e9]), variables([lanes], Type.MASK)
        for _ in repeat(_MOST_LINE_STEPS, lambda: searching[0]):
            slopes = variables([0.0, 0.0])  # The first and the second derivative.
            for entry in self._entries():
                for number, row in enumerate(_rows(entry)):
                    share = self._slopes(entry, number, row, length[0])
                    slopes.write(slopes.read() + share, only=entry.constraint.weight > 0)
            at, falling, change = length[0], slopes[0] < 0, slopes[0] / slopes[1]
            low, high = where(falling, at, bracket[0]), where(falling, bracket[1], at)
            bracket.write([low, high])
            searching[0] &= abs(change) > 1e-4 * at
            inside = (low < at - change) & (at - change < high)
            length.write([where(inside, at - change, 0.5 * (low + high))], only=searching[0])

    def _slopes(self, entry: Entry, number: int, row: Scalar, length: Scalar) -> Vector:
        weight = entry.constraint.weight * entry.constraint.repeats[number]
        slack_change = self._trial[row] - self._slack[row]
        force_change = self._pushing(entry, number) * -self._trial[row] - self._force[row]
        slack, force = self._slack[row] + length * slack_change, self._force[row] + length * force_change
        curvature = force_change + where(slack < 0, weight, 0.0) * slack_change
        return vector(force + weight * minimum(slack, 0.0), curvature) * slack_change


def _rows(entry: Entry) -> list[Scalar]:
    return [entry.first_row + number for number in range(len(entry.constraint.edges))]

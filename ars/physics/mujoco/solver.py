"""Newton's method for the constrained acceleration.

The cost is convex, so any solver that converges finds MuJoCo's answer. Each turn takes every force as linear about a
residual, and solves one linear system. Most steps need only the residuals that the step before ended with.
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
from ars.compiler.tracer import Mask, Scalar, current_trace, is_zero, where
from ars.physics.factor import Factor
from ars.physics.model import Model
from ars.physics.mujoco.costs import Coefficients, Cost, Linear
from ars.physics.mujoco.system import System
from ars.physics.mujoco.warmstart import CONTACT_ROWS, Warmstart
from ars.physics.vectors import Matrix, Vector, choose, vector, zeros

_TOLERANCES = {Type.SINGLE: 1e-4, Type.DOUBLE: 1e-10}  # Of a constraint's acceleration.
_GUESSES, _MOST_TURNS, _MOST_LINE_STEPS = 3, 60, 20


class Constraint(NamedTuple):
    coefficients: Coefficients
    jacobians: Matrix
    references: Vector  # The accelerations that it asks for along those.


class Entry(NamedTuple):
    constraint: Constraint
    first_row: Scalar


@dataclass(eq=False)
class Batch:
    """Constraints that share their code."""

    entries: Queue[Entry]
    always: bool = False  # It has exactly one, which costs too little to be worth a loop.
    cost: Cost = field(init=False)
    dofs: set[int] = field(default_factory=set)  # Those that it acts on.

    def items(self) -> Iterator[tuple[Scalar, Entry]]:
        return iter([(0, self.entries[0])]) if self.always else self.entries.items()


class Solver:
    def __init__(self, tree: Model, warmstart: Warmstart) -> None:
        self._tree, self.warmstart, self._trial = tree, warmstart, warmstart.residuals
        self._residual, self._force = (Slots(len(self._trial), temporary=True) for _ in range(2))
        self._batches: list[Batch] = []

    def add(self, row: int, cost: Cost, constraint: Constraint) -> Batch:
        """One that is there in every solve, with its row in the warm start."""
        batch = self.new_batch(1)
        batch.always = True
        self._push(batch, row, cost, constraint, cold=False)
        return batch

    def new_batch(self, capacity: int) -> Batch:
        self._batches.append(batch := Batch(Queue(capacity)))
        batch.entries.clear()
        return batch

    def push_contact(self, batch: Batch, slot: Scalar, cost: Cost, constraint: Constraint) -> None:
        warmstart = self.warmstart
        cold, warmstart.last_seen[slot] = warmstart.last_seen[slot] != warmstart.solves[0], warmstart.solves[0] + 1.0
        self._push(batch, slot * CONTACT_ROWS + warmstart.first_contact, cost, constraint, cold)

    def _push(self, batch: Batch, row: Scalar, cost: Cost, constraint: Constraint, cold: Mask) -> None:
        self._residual.write(choose(cold, cost.first_guess(), self._trial.read(row, cost.size)), row)
        batch.entries.push(Entry(constraint, row))
        batch.cost = cost
        batch.dofs |= {dof for dof, column in enumerate(constraint.jacobians.T) if not all(map(is_zero, column))}

    def solve(self, mass_matrix: Matrix, forces: Vector) -> Slots:
        if not self._batches:
            return variables(Factor(mass_matrix).solve(forces))
        self.warmstart.solves[0] += 1.0
        tolerance = _TOLERANCES[current_trace().program.real]
        acceleration, worst = variables(zeros(len(forces))), variables([math.inf])
        for turn in repeat(_MOST_TURNS, lambda: worst[0] > tolerance):
            acceleration.write(self._minimum(mass_matrix, forces))
            worst[0] = 0.0
            for cost, entry in self._entries():
                self._try(cost, entry, acceleration.read(), worst)
            # A lane that has converged keeps its residuals, and so finds the same bits again while the others go on.
            with when(unsettled := worst[0] > tolerance):
                with when(turn < _GUESSES) as guessing:
                    self._guess(unsettled)
                with otherwise(guessing):  # Guesses can go round in circles.
                    self._descend(turn, unsettled)
        return acceleration

    def forces(self, cost: Cost, entry: Entry) -> Vector:
        """After a solve, a constraint's force along each of its Jacobians."""
        return self._linear(cost, entry).force(self._trial.read(entry.first_row, cost.size))

    def joint_forces(self) -> Vector:
        """After a solve, what all constraints exert on the joints."""
        total = variables(zeros(self._tree.nv))
        for cost, entry in self._entries():
            total.write(total.read() + self.forces(cost, entry) @ entry.constraint.jacobians)
        return total.read()

    def _entries(self, batches: list[Batch] | None = None) -> Iterator[tuple[Cost, Entry]]:
        for batch in self._batches if batches is None else batches:
            for _, entry in batch.items():
                yield batch.cost, entry

    def _linear(self, cost: Cost, entry: Entry) -> Linear:
        return cost.about(entry.constraint.coefficients, self._residual.read(entry.first_row, cost.size))

    def _minimum(self, mass_matrix: Matrix, forces: Vector) -> Vector:
        """Solves (M + J'HJ) a = f + J'(offset + H reference)."""
        system = System(mass_matrix, forces, [*self._tree.chains, *(b.dofs for b in self._batches if b.always)])
        branching = [batch for batch in self._batches if system.would_fill(batch.dofs)]
        springs = self._springs(branching) if branching else None
        for cost, entry in self._entries([batch for batch in self._batches if batch not in branching]):
            (_, jacobians, references), linear = entry.constraint, self._linear(cost, entry)
            system.add(jacobians, linear.hessian, linear.force(-references))
        return system.solution(springs)

    def _springs(self, batches: list[Batch]) -> LaneQueue:
        """Contacts between two branches of the tree would fill in the matrix, so they are kept out of it."""
        springs = LaneQueue(sum(2 * batch.cost.size * batch.entries.capacity for batch in batches), self._tree.nv + 2)
        springs.clear()
        for cost, ((coefficients, jacobians, references), row) in self._entries(batches):
            for mixture, weight in zip(*cost.springs(coefficients, self._residual.read(row, cost.size)), strict=True):
                with when(pushes := weight > 0):
                    springs.push([*(mixture @ jacobians), weight, mixture @ references], only=pushes)
        return springs

    def _try(self, cost: Cost, entry: Entry, acceleration: Vector, worst: Slots) -> None:
        """Note the residual at the new minimum, and how wrong the linear force is there."""
        (coefficients, jacobians, references), row = entry
        trial, live = jacobians @ acceleration - references, coefficients.weight > 0
        worst[0] = maximum(
            worst[0], where(live, cost.error(coefficients, self._residual.read(row, cost.size), trial), 0.0)
        )
        self._trial.write(choose(live, trial, cost.first_guess()), row)

    def _guess(self, lanes: Mask) -> None:
        for cost, ((coefficients, _, _), row) in self._entries():
            guess = cost.next_guess(coefficients, self._residual.read(row, cost.size), self._trial.read(row, cost.size))
            self._residual.write(guess, row, only=lanes)

    def _descend(self, turn: Scalar, lanes: Mask) -> None:
        """Beside its residual, a constraint keeps a force, such that M a - f = J' force holds all along the way.

        The first step is a full one, since that is not so at a guess. The others go to the least cost on their line.
        """
        live = self._live_by_cost()
        length = variables([1.0])
        with when(turn > _GUESSES):
            self._search_line(live, length, lanes)
        for cost, queue in live.items():
            for _, (coefficients, row) in queue.items():
                for column, start, end in self._ends(cost, coefficients, row):
                    reached = choose(length[0] == 1, end, start + (end - start) * length[0])
                    column.write(reached, row, only=lanes)

    def _live_by_cost(self) -> dict[Cost, Queue[tuple[Coefficients, Scalar]]]:
        """What needs no Jacobian shares its code among all the constraints of one cost."""
        capacity = 1 + sum(batch.entries.capacity for batch in self._batches)
        live: dict[Cost, Queue[tuple[Coefficients, Scalar]]] = {batch.cost: Queue(capacity) for batch in self._batches}
        for queue in live.values():
            queue.clear()
        for cost, ((coefficients, _, _), row) in self._entries():
            live[cost].push((coefficients, row), only=coefficients.weight > 0)
        return live

    def _ends(self, cost: Cost, coefficients: Coefficients, row: Scalar) -> list[tuple[Slots, Vector, Vector]]:
        """The residual and the force: where each is kept, and its value before and after a full step."""
        residual, force, trial = (column.read(row, cost.size) for column in (self._residual, self._force, self._trial))
        return [
            (self._residual, residual, trial),
            (self._force, force, cost.about(coefficients, residual).force(trial)),
        ]

    def _search_line(self, live: dict[Cost, Queue[tuple[Coefficients, Scalar]]], length: Slots, lanes: Mask) -> None:
        """The cost's slope along the step is rising. Find its zero, within a shrinking bracket."""
        bracket, searching = variables([0.0, 1e9]), variables([lanes], Type.MASK)
        for _ in repeat(_MOST_LINE_STEPS, lambda: searching[0]):
            slopes = variables([0.0, 0.0])  # The first and the second derivative.
            for cost, queue in live.items():
                for _, (coefficients, row) in queue.items():
                    slopes.write(
                        slopes.read() + self._slopes(cost, coefficients, row, length[0]), only=coefficients.weight > 0
                    )
            at, falling, change = length[0], slopes[0] < 0, slopes[0] / slopes[1]
            low, high = where(falling, at, bracket[0]), where(falling, bracket[1], at)
            bracket.write([low, high])
            searching[0] &= abs(change) > 1e-3 * at
            inside = (low < at - change) & (at - change < high)
            length.write([where(inside, at - change, 0.5 * (low + high))], only=searching[0])

    def _slopes(self, cost: Cost, coefficients: Coefficients, row: Scalar, length: Scalar) -> Vector:
        (_, residual, last_residual), (_, force, last_force) = self._ends(cost, coefficients, row)
        residual_change, force_change = last_residual - residual, last_force - force
        residual, force = residual + residual_change * length, force + force_change * length
        linear = cost.about(coefficients, residual)
        curvature = force_change + linear.hessian @ residual_change
        return vector((force - linear.force(residual)) @ residual_change, curvature @ residual_change)

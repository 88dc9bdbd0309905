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
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, current_trace, where
from ars.physics.mujoco.costs import Coefficients, Cost, Linear
from ars.physics.mujoco.system import Constraint, Spring, System, columns
from ars.physics.mujoco.warmstart import Warmstart
from ars.physics.vectors import Vector, choose, vector, zeros

_TOLERANCES = {Type.SINGLE: 1e-4, Type.DOUBLE: 1e-10}  # Of a constraint's acceleration.
_MOST_TURNS, _MOST_LINE_STEPS = 60, 20


class QueuedConstraint(NamedTuple):
    constraint: Constraint
    first_row: Scalar


@dataclass(eq=False)
class RowBatch:
    """Constraints that share their code."""

    entries: Queue[QueuedConstraint]
    always: bool = False  # It has exactly one, which costs too little to be worth a loop.
    on_one_body: bool = False  # It has contacts with what no joint moves.
    cost: Cost = field(init=False)
    dofs: set[int] = field(default_factory=set)  # Those that it acts on.

    def items(self) -> Iterator[tuple[Scalar, QueuedConstraint]]:
        return iter([(0, self.entries[0])]) if self.always else self.entries.items()


class Solver:
    def __init__(self, system: System, warmstart: Warmstart) -> None:
        self.system, self.warmstart, self._trial = system, warmstart, warmstart.residuals
        self._nv = len(system.first_right)
        self._residual, self._force = (Slots(len(self._trial), temporary=True) for _ in range(2))
        self._batches: list[RowBatch] = []
        self.changes: Slots | None = None  # What `noslip` has added to each row's force.

    def add(self, row: int, cost: Cost, constraint: Constraint) -> RowBatch:
        """One that is there in every solve, with its row in the warm start."""
        batch = self.new_batch(1)
        batch.always = True
        self.push(batch, row, cost, constraint, self._trial.read(row, cost.size))
        return batch

    def new_batch(self, capacity: int, on_one_body: bool = False) -> RowBatch:
        self._batches.append(batch := RowBatch(Queue(capacity), on_one_body=on_one_body))
        batch.entries.clear()
        return batch

    def push(self, batch: RowBatch, row: Scalar, cost: Cost, constraint: Constraint, guess: Vector) -> None:
        self._residual.write(guess, row)
        batch.entries.push(QueuedConstraint(constraint, row))
        batch.cost = cost
        batch.dofs |= set(columns(constraint.jacobians))

    def solve(self) -> Slots:
        if not self._batches:
            return variables(self._minimum())
        for batch in self._batches:
            if batch.always:
                self.system.expect(batch.dofs)
        self.warmstart.solves[0] += 1.0
        tolerance = _TOLERANCES[current_trace().program.real]
        acceleration, worst = variables(zeros(self._nv)), variables([math.inf])
        guesses = max(batch.cost.guesses for batch in self._batches)
        for turn in repeat(_MOST_TURNS, lambda: worst[0] > tolerance):
            acceleration.write(self._minimum())
            worst[0] = 0.0
            for cost, entry in self._entries():
                self._try(cost, entry, acceleration.read(), worst)
            # A lane that has converged keeps its residuals, and so finds the same bits again while the others go on.
            with when(unsettled := worst[0] > tolerance):
                with when(turn < guesses) as guessing:
                    self._guess(unsettled)
                with otherwise(guessing):  # Guesses can go round in circles.
                    self._descend(turn - guesses, unsettled)
        return acceleration

    def residuals(self, cost: Cost, row: Scalar) -> Vector:
        return self._trial.read(row, cost.size)

    def forces(self, cost: Cost, coefficients: Coefficients, row: Scalar) -> Vector:
        """After a solve, a constraint's force along each of its Jacobians."""
        residual = self.residuals(cost, row)
        forces = cost.about(coefficients, residual).force(residual)
        return forces if self.changes is None else forces + self.changes.read(row, cost.size)

    def force(self, batch: RowBatch) -> Scalar:
        """Of a constraint of one row that is always there."""
        constraint, row = batch.entries[0]
        return self.forces(batch.cost, constraint.coefficients, row)[0]

    def joint_forces(self) -> Vector:
        """After a solve, what all constraints exert on the joints."""
        total = variables(zeros(self._nv))
        for cost, (constraint, row) in self._entries():
            total.write(total.read() + self.forces(cost, constraint.coefficients, row) @ constraint.jacobians)
        return total.read()

    def _entries(self, batches: list[RowBatch] | None = None) -> Iterator[tuple[Cost, QueuedConstraint]]:
        for batch in self._batches if batches is None else batches:
            for _, entry in batch.items():
                yield batch.cost, entry

    def _linear(self, cost: Cost, entry: QueuedConstraint) -> Linear:
        return cost.about(entry.constraint.coefficients, self._residual.read(entry.first_row, cost.size))

    def _minimum(self) -> Vector:
        """Solves (M + J'HJ) a = f + J'(offset + H reference)."""
        (system := self.system).restore()
        apart = [batch for batch in self._batches if not system.takes(batch.dofs, batch.on_one_body)]
        springs = self._springs(apart, system.ties) if apart or system.ties else None
        for cost, entry in self._entries([batch for batch in self._batches if batch not in apart]):
            linear = self._linear(cost, entry)
            system.add(entry.constraint, linear.hessian, linear.force(-entry.constraint.references))
        return system.solution(springs)

    def _springs(self, batches: list[RowBatch], ties: list[Spring]) -> Queue[Spring]:
        """Contacts between two branches of the tree would fill in the matrix, so they are kept out of it."""
        springs: Queue[Spring] = Queue(len(ties) + sum(batch.cost.size * batch.entries.capacity for batch in batches))
        springs.clear()
        for tie in ties:
            springs.push(tie)
        for cost, (constraint, row) in self._entries(batches):
            mixtures, weights = cost.springs(constraint.coefficients, self._residual.read(row, cost.size))
            for mixture, weight in zip(mixtures, weights, strict=True):
                with when(weight > 0):
                    springs.push(Spring(mixture @ constraint.jacobians, weight, mixture @ constraint.references))
        return springs

    def _try(self, cost: Cost, entry: QueuedConstraint, acceleration: Vector, worst: Slots) -> None:
        """Note the residual at the new minimum, and how wrong the linear force is there."""
        (coefficients, jacobians, references, _, _), row = entry
        trial, live = jacobians @ acceleration - references, coefficients.weight > 0
        worst[0] = maximum(
            worst[0], where(live, cost.error(coefficients, self._residual.read(row, cost.size), trial), 0.0)
        )
        self._trial.write(choose(live, trial, cost.first_guess()), row)

    def _guess(self, lanes: Mask) -> None:
        for cost, ((coefficients, *_), row) in self._entries():
            guess = cost.next_guess(coefficients, self._residual.read(row, cost.size), self._trial.read(row, cost.size))
            self._residual.write(guess, row, only=lanes)

    def _descend(self, turn: Scalar, lanes: Mask) -> None:
        """Beside its residual, a constraint keeps a force, such that M a - f = J' force holds all along the way.

        The first step is a full one, since that is not so at a guess. The others go to the least cost on their line.
        """
        live = self._live_by_cost()
        length = variables([1.0])
        with when(turn > 0):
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
        for cost, ((coefficients, *_), row) in self._entries():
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

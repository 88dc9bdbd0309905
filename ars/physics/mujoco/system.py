"""The linear system of one Newton step, in memory, so that loops over contacts can add to it."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.memory import Slots, variables
from ars.compiler.queues import Queue
from ars.compiler.tracer import Scalar, fma
from ars.physics.factor import Factor
from ars.physics.mujoco.costs import Coefficients, Hessian
from ars.physics.vectors import Matrix, Vector, add_outer, add_scaled, nonzero, zeros

_REGISTERS = 24  # So many sums can stay in them through a loop.


class Constraint(NamedTuple):
    coefficients: Coefficients
    jacobians: Matrix
    references: Vector  # The accelerations that it asks for along those.
    wrenches: Matrix = zeros(0, 6)  # Only a contact has them: each row's on its second body, about the origin.
    body: Scalar = 0  # If only one of a contact's bodies can move, that one.


class Spring(NamedTuple):
    """Its force along a Jacobian is weight * (reference - acceleration)."""

    jacobian: Vector
    weight: Scalar
    reference: Scalar


class Factorization(Protocol):
    inverse_diagonal: Vector

    def inwards(self, values: Vector) -> Vector: ...

    def outwards(self, values: Vector) -> Vector: ...


class System(abc.ABC):
    """It starts as M a = f. What it cannot take into its matrix, it solves for apart, as springs."""

    adds_to_bodies = False  # It takes a contact with something fixed by its body, and not by its Jacobians.

    def __init__(self, right: Vector) -> None:
        self.first_right, self._right = right.copy(), Slots(len(right), temporary=True, local=True)
        self.ties: list[Spring] = []

    @abc.abstractmethod
    def tie(self, spring: Spring) -> None:
        """Add a spring for good."""

    def expect(self, dofs: set[int]) -> None:  # noqa: B027
        """A constraint on these will always be there, so it is worth making room for."""

    def restore(self) -> None:
        """Take out all that was not added for good. Each turn starts so."""
        self._right.write(self.first_right)

    @abc.abstractmethod
    def takes(self, dofs: set[int], on_one_body: bool) -> bool:
        """Whether constraints on these can be added."""

    def add(self, constraint: Constraint, hessian: Hessian, forces: Vector) -> None:
        """Add J'HJ to the matrix, and J' forces to the right."""
        for dof in columns(constraint.jacobians):
            _add_product(self._right, dof, constraint.jacobians[:, dof], forces)
        self.add_hessian(constraint, hessian)

    @abc.abstractmethod
    def add_hessian(self, constraint: Constraint, hessian: Hessian) -> None: ...

    @abc.abstractmethod
    def factor(self) -> Factorization: ...

    def solution(self, springs: Queue[Spring] | None = None) -> Vector:
        factor = self.factor()
        inner = factor.inwards(self._right.read()) * factor.inverse_diagonal
        return factor.outwards(inner if springs is None else _with_springs(factor, inner, springs))


class MatrixSystem(System):
    """The lower triangle's entries, with zeros between joints that are on no chain together."""

    def __init__(self, chains: list[list[int]], matrix: Matrix, right: Vector) -> None:
        super().__init__(right)
        self._size, self._first, self._nonzero = len(right), matrix.copy(), _couplings(chains)
        self._entries = Slots(self._size**2, temporary=True, local=True)

    def tie(self, spring: Spring) -> None:
        self.expect(set(nonzero(spring.jacobian)))
        add_outer(self._first, spring.jacobian, spring.weight)
        add_scaled(self.first_right, spring.jacobian, spring.weight * spring.reference)

    def expect(self, dofs: set[int]) -> None:
        self._nonzero |= _couplings([dofs])

    def restore(self) -> None:
        super().restore()
        for i, j in sorted(self._nonzero):
            self._entries[i * self._size + j] = self._first[i, j]

    def takes(self, dofs: set[int], on_one_body: bool) -> bool:
        return _couplings([dofs]) <= self._nonzero

    def add_hessian(self, constraint: Constraint, hessian: Hessian) -> None:
        jacobians, dofs = constraint.jacobians, columns(constraint.jacobians)
        for count, i in enumerate(dofs, start=1):
            weighted = hessian @ jacobians[:, i]
            for j in dofs[:count]:
                _add_product(self._entries, i * self._size + j, weighted, jacobians[:, j])

    def factor(self) -> Factor:
        matrix = zeros(self._size, self._size)
        for i, j in sorted(self._nonzero):
            matrix[i, j] = self._entries[i * self._size + j]
        return Factor(matrix)


def columns(jacobians: Matrix) -> list[int]:
    """Those that are not all zero."""
    return sorted({dof for row in jacobians for dof in nonzero(row)})


def _add_product(slots: Slots, index: int, left: Vector, right: Vector) -> None:
    total = slots[index]
    for a, b in zip(left, right, strict=True):
        total = fma(a, b, total)
    slots[index] = total


def _with_springs(factor: Factorization, start: Vector, springs: Queue[Spring]) -> Vector:
    """Each spring changes the inverse by a term of rank one (Sherman and Morrison), where the matrix is just D."""
    size = len(start)
    solution, terms = variables(start), Slots(springs.capacity * (size + 1), temporary=True)
    shares = Slots(springs.capacity, temporary=True)
    for number, (jacobian, weight, reference) in springs.items():
        row = factor.inwards(jacobian)
        for earlier in repeat(number):
            term = terms.read(earlier * (size + 1), size + 1)
            shares[earlier] = term[size] * _dot(term[:size], row)
        response = row * factor.inverse_diagonal
        for items in np.array_split(np.arange(size), -(-size // _REGISTERS)):
            part = variables(response[items])
            for earlier in repeat(number):
                part.write(part.read() - terms.read(earlier * (size + 1) + int(items[0]), len(items)) * shares[earlier])
            response[items] = part.read()
        gain = weight / (1.0 + weight * _dot(response, row))
        terms.write([*response, gain], number * (size + 1))
        solution.write(solution.read() + response * (gain * (reference - _dot(solution.read(), row))))
    return solution.read()


def _dot(a: Vector, b: Vector) -> Scalar:
    """In four sums, which the CPU works on side by side."""
    return sum(a[first::4] @ b[first::4] for first in range(min(4, len(a))))


def _couplings(groups: Iterable[Iterable[int]]) -> set[tuple[int, int]]:
    return {(i, j) for dofs in groups for j, i in itertools.combinations_with_replacement(sorted(dofs), 2)}

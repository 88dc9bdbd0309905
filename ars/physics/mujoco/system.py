"""The linear system of one Newton step, in memory, so that loops over contacts can add to it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ars.compiler.control import repeat
from ars.compiler.memory import Slots, variables
from ars.compiler.queues import LaneQueue
from ars.compiler.tracer import Scalar, fma, is_zero
from ars.physics.factor import Factor
from ars.physics.vectors import Matrix, Vector, zeros


class System:
    """A symmetric matrix and a right-hand side. Entries are zero unless they start otherwise or lie in one group."""

    def __init__(self, matrix: Matrix, right: Vector, groups: Iterable[Iterable[int]]) -> None:
        self._size = len(right)
        self._entries, self._right = Slots(self._size**2, temporary=True, local=True), variables(right)
        self._nonzero = _couplings(groups)
        self._nonzero |= {(i, j) for i in range(self._size) for j in range(i) if not is_zero(matrix[i, j])}
        for i, j in sorted(self._nonzero):
            self._entries[i * self._size + j] = matrix[i, j]

    def would_fill(self, dofs: Iterable[int]) -> bool:
        return not _couplings([dofs]) <= self._nonzero

    def add(self, jacobians: Matrix, hessian: Matrix, forces: Vector) -> None:
        """Add J'HJ to the matrix, and J' forces to the right."""
        for i in range(self._size):
            if all(map(is_zero, jacobians[:, i])):
                continue
            weighted = hessian @ jacobians[:, i]
            self._add_product(self._right, i, jacobians[:, i], forces)
            for j in range(i + 1):
                if not all(map(is_zero, jacobians[:, j])):
                    self._add_product(self._entries, i * self._size + j, weighted, jacobians[:, j])

    def solution(self, springs: LaneQueue | None = None) -> Vector:
        """With springs that would fill in the matrix. Each is a Jacobian, a weight and a reference."""
        matrix = zeros(self._size, self._size)
        for i, j in sorted(self._nonzero):
            matrix[i, j] = self._entries[i * self._size + j]
        factor = Factor(matrix)
        inner = factor.inwards(self._right.read()) * factor.inverse_diagonal
        return factor.outwards(inner if springs is None else _with_springs(factor, inner, springs))

    @staticmethod
    def _add_product(slots: Slots, index: int, left: Vector, right: Vector) -> None:
        total = slots[index]
        for a, b in zip(left, right, strict=True):
            total = fma(a, b, total)
        slots[index] = total


def _with_springs(factor: Factor, start: Vector, springs: LaneQueue) -> Vector:
    """Each spring changes the inverse by a term of rank one (Sherman and Morrison), where the matrix is just D."""
    size = len(start)
    solution, terms = variables(start), Slots(springs.capacity * (size + 1), temporary=True)
    for number, spring in springs.items():
        row, (weight, reference) = factor.inwards(spring[:size]), spring[size:]
        response = variables(row * factor.inverse_diagonal)
        for earlier in repeat(number):
            term = terms.read(earlier * (size + 1), size + 1)
            response.write(response.read() - term[:size] * (term[size] * _dot(term[:size], row)))
        gain = weight / (1.0 + weight * _dot(response.read(), row))
        terms.write([*response.read(), gain], number * (size + 1))
        solution.write(solution.read() + response.read() * (gain * (reference - _dot(solution.read(), row))))
    return solution.read()


def _dot(a: Vector, b: Vector) -> Scalar:
    """In four sums, which the CPU works on side by side."""
    return sum(a[first::4] @ b[first::4] for first in range(min(4, len(a))))


def _couplings(groups: Iterable[Iterable[int]]) -> set[tuple[int, int]]:
    return {(i, j) for dofs in groups for j, i in itertools.combinations_with_replacement(sorted(dofs), 2)}

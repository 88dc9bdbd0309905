"""The linear system of one Newton step, in memory, so that loops over contacts can add to it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ars.compiler.memory import Slots, variables
from ars.compiler.tracer import fma, is_zero
from ars.physics.factor import Factor
from ars.physics.model import Model
from ars.physics.vectors import Matrix, Vector, zeros


class System:
    """A symmetric matrix with the tree's zeros, and a right-hand side."""

    def __init__(self, tree: Model, matrix: Matrix, right: Vector) -> None:
        self._size = len(right)
        self._entries, self._right = Slots(self._size**2, temporary=True, local=True), variables(right)
        self._nonzero = _couplings(tree.chains)
        for i, j in sorted(self._nonzero):
            self._entries[i * self._size + j] = matrix[i, j]

    def would_fill(self, dofs: Iterable[int]) -> bool:
        return not _couplings([dofs]) <= self._nonzero

    def fill(self, groups: Iterable[Iterable[int]]) -> None:
        """Make room for constraints that couple each of these groups of degrees of freedom."""
        for i, j in sorted(_couplings(groups) - self._nonzero):
            self._entries[i * self._size + j] = 0.0
            self._nonzero.add((i, j))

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

    def solution(self) -> Vector:
        matrix = zeros(self._size, self._size)
        for i, j in sorted(self._nonzero):
            matrix[i, j] = self._entries[i * self._size + j]
        return Factor(matrix).solve(self._right.read())

    @staticmethod
    def _add_product(slots: Slots, index: int, left: Vector, right: Vector) -> None:
        total = slots[index]
        for a, b in zip(left, right, strict=True):
            total = fma(a, b, total)
        slots[index] = total


def _couplings(groups: Iterable[Iterable[int]]) -> set[tuple[int, int]]:
    return {(i, j) for dofs in groups for j, i in itertools.combinations_with_replacement(sorted(dofs), 2)}

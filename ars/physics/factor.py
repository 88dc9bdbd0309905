"""The factorization M = L'DL, from the leaves inwards, so that a tree's zeros stay zeros (Featherstone, 6.5)."""

from __future__ import annotations

from ars.compiler.functions import sqrt
from ars.compiler.tracer import fma, is_zero
from ars.physics.vectors import Matrix, Vector, each, nonzero, zeros


class Factor:
    def __init__(self, matrix: Matrix) -> None:
        """Reads only the lower triangle of a symmetric, positive definite matrix."""
        size = len(matrix)
        self._lower, self.inverse_diagonal = zeros(size, size), zeros(size)
        self._nonzero: list[list[int]] = [[] for _ in range(size)]  # For each row of L, its columns.
        scaled = zeros(size, size)  # DL
        for row in reversed(range(size)):
            below = [k for k in range(row + 1, size) if row in self._nonzero[k]]
            columns = {row, *nonzero(matrix[row, :row]), *(j for k in below for j in self._nonzero[k] if j < row)}
            for column in sorted(columns):
                entry = matrix[row, column]
                for k in reversed(below):
                    entry = fma(-self._lower[k, row], scaled[k, column], entry)
                scaled[row, column] = entry
            self.inverse_diagonal[row] = 1.0 / scaled[row, row]
            self._nonzero[row] = [column for column in range(row) if not is_zero(scaled[row, column])]
            self._lower[row, :row] = scaled[row, :row] * self.inverse_diagonal[row]

    def solve(self, forces: Vector) -> Vector:
        return self.outwards(self.inwards(forces) * self.inverse_diagonal)

    def inverse_root(self) -> Vector:
        """D to the power of -1/2, for `whiten` and `unwhiten`."""
        return each(sqrt, self.inverse_diagonal)

    def whiten(self, jacobian: Vector, inverse_root: Vector) -> Vector:
        """A row in coordinates where M is the identity. It stays as sparse as it was."""
        return self.inwards(jacobian) * inverse_root

    def unwhiten(self, impulse: Vector, inverse_root: Vector) -> Vector:
        """The change in velocity from a sum of whitened rows."""
        return self.outwards(impulse * inverse_root)

    def inwards(self, values: Vector) -> Vector:
        """Solves L'x = values."""
        x = values.copy()
        for row in reversed(range(len(x))):
            for column in self._nonzero[row]:
                x[column] = fma(-self._lower[row, column], x[row], x[column])
        return x

    def outwards(self, values: Vector) -> Vector:
        """Solves Lx = values."""
        x = values.copy()
        for row in range(len(x)):
            for column in self._nonzero[row]:
                x[row] = fma(-self._lower[row, column], x[column], x[row])
        return x

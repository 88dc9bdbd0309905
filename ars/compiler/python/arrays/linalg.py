"""`np.linalg` for traced arrays. Importing this module enters its functions in `ROUTINES`."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ars.compiler.python.arrays.array import apply, lift, routine
from ars.compiler.python.heap import heap
from ars.compiler.python.refusals import Refusal


def _where(condition: Any, a: Any, b: Any) -> Any:
    return apply(np.where, condition, a, b)


@routine(np.linalg.norm)
def _norm(array: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array = lift(array)
    array = lift(array.astype(float)) if array.dtype.kind != "f" else array
    if ord in (None, "fro") or (ord == 2 and array.ndim == 1):
        return np.sqrt(np.sum(array * array, axis, keepdims=keepdims))
    if ord == 0 or (array.ndim > 1 and not isinstance(axis, int)):
        raise Refusal("takes a norm that is not compiled. Write it with np.sum and np.abs")
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(abs(array), axis, keepdims=keepdims)
    return np.sum(abs(array) ** ord, axis, keepdims=keepdims) ** (1 / ord)


def _eliminated(matrix: Any, right: Any) -> tuple[list[Any], Any]:
    """Gaussian elimination with partial pivoting: the rows of [matrix, right], and the sign of their order."""
    if (matrix := lift(matrix)).ndim != 2:
        raise Refusal("solves a stack of matrices. Solve them one at a time")
    size, parity = len(matrix), 1.0
    rows = list(lift(np.column_stack([matrix, right])).astype(float))
    for pivot in range(size):
        for other in range(pivot + 1, size):
            swaps, upper, lower = abs(rows[other][pivot]) > abs(rows[pivot][pivot]), rows[pivot], rows[other]
            rows[pivot], rows[other] = (lift(_where(swaps, *pair)) for pair in ((lower, upper), (upper, lower)))
            parity = _where(swaps, -parity, parity)
        lead = rows[pivot][pivot]
        for row in rows[pivot + 1 :]:
            row[pivot + 1 :] -= _where(lead == 0, 0.0, row[pivot] / lead) * rows[pivot][pivot + 1 :]
            row[pivot] = 0.0
    return rows, parity


@routine(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    rows, _ = _eliminated(a := lift(a), b := lift(b))
    size, dtype = len(rows), np.result_type(a.dtype, b.dtype, np.float32)
    for pivot, row in enumerate(rows):
        heap().raise_if(lift(row[pivot] == 0).items[()], np.linalg.LinAlgError("Singular matrix"))
    solved: dict[int, Any] = {}
    for pivot, row in reversed(list(enumerate(rows))):
        solved[pivot] = (row[size:] - sum(row[column] * value for column, value in solved.items())) / row[pivot]
    return lift([solved[pivot] for pivot in range(size)]).reshape(b.shape).astype(dtype)


@routine(np.linalg.det)
def _determinant(a: Any) -> Any:
    rows, parity = _eliminated(a, np.zeros((len(a), 0)))
    product = parity * np.prod(lift([row[pivot] for pivot, row in enumerate(rows)]))
    return product.astype(np.result_type(lift(a).dtype, np.float32))


@routine(np.linalg.inv)
def _inverse(a: Any) -> Any:
    return _solve(a, np.eye(len(a), dtype=lift(a).dtype))


@routine(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    return reduce(np.dot, map(lift, arrays))


@routine(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    return _multi_dot([np.eye(len(a), dtype=int), *[a if n >= 0 else _inverse(a)] * abs(n)])

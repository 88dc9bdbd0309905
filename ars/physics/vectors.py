"""Vectors, rotations and quaternions, as NumPy arrays of objects: each item is a traced value or a Python float."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ars.compiler.functions import atan2, maximum, sincos, sqrt
from ars.compiler.tracer import Scalar, is_zero, where

Vector: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]
Matrix: TypeAlias = Vector

_ROUND_OFF = 1e-14
TINY = 1e-30  # Keeps a length that is divided by away from zero.


def vector(*items: Scalar) -> Vector:
    return np.array(items, object)


def constant(values: Any) -> Vector:
    """Numbers from a model. Those within round-off of a whole number become it, so that zeros and ones fold."""
    numbers = np.asarray(values, float)
    nearest = np.round(numbers) + 0.0
    return np.where(np.abs(numbers - nearest) < _ROUND_OFF, nearest, numbers).astype(object)


ZERO, IDENTITY = constant(np.zeros(3)), constant(np.eye(3))


def zeros(*shape: int) -> Vector:
    return np.full(shape, 0.0, object)


def each(function: Callable[[Any], Any], values: Vector) -> Vector:
    return vector(*map(function, values))


def choose(condition: Scalar, a: Vector, b: Vector) -> Vector:
    return vector(*(where(condition, x, y) for x, y in zip(a, b, strict=True)))


def join(*parts: Vector | Sequence[Scalar]) -> Vector:
    return np.concatenate([np.asarray(part, object) for part in parts])


def rows(vectors: Iterable[Vector], size: int) -> Matrix:
    return np.array(list(vectors), object).reshape(-1, size)


def nonzero(v: Vector) -> list[int]:
    return [item for item, value in enumerate(v.tolist()) if not is_zero(value)]


def dot(sparse: Vector, other: Vector) -> Scalar:
    """Quick to trace where most of the first is zero."""
    return sum((sparse[item] * other[item] for item in nonzero(sparse)), 0.0)


def add_scaled(total: Vector, sparse: Vector, scale: Scalar) -> None:
    for item in nonzero(sparse):
        total[item] += sparse[item] * scale


def add_outer(lower: Matrix, sparse: Vector, scale: Scalar) -> None:
    """Add a vector's outer product with itself to a lower triangle."""
    for row in nonzero(sparse):
        add_scaled(lower[row], sparse[: row + 1], sparse[row] * scale)


def mirrored(lower: Matrix) -> Matrix:
    """The symmetric matrix with this lower triangle."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def cross(a: Vector, b: Vector) -> Vector:
    return vector(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def norm(v: Vector) -> Scalar:
    items = [item for item in v if not is_zero(item)]
    return abs(items[0]) if len(items) == 1 else sqrt(v @ v)


def normalized(v: Vector) -> Vector:
    return v * (1.0 / sqrt(maximum(v @ v, TINY)))


def symmetric(entry: Callable[[int, int], Scalar]) -> Matrix:
    """A 3 x 3 matrix from its lower triangle."""
    lower = [[entry(i, j) for j in range(i + 1)] for i in range(3)]
    return np.array([[lower[max(i, j)][min(i, j)] for j in range(3)] for i in range(3)], object)


def axis_rotation(axis: Vector, angle: Scalar) -> Matrix:
    """Rodrigues' formula, for a unit axis."""
    sine, cosine = sincos(angle)
    along = np.outer(axis, axis)
    skew = np.array([cross(unit, axis) for unit in IDENTITY], object)
    return along + (IDENTITY - along) * cosine + skew * sine


def quaternion_rotation(quaternion: Vector) -> Matrix:
    """A quaternion is (w, x, y, z), and need not have unit length."""
    w, x, y, z = quaternion
    x2, y2, z2 = quaternion[1:] * (2.0 / (quaternion @ quaternion))
    rows = [
        [1.0 - y * y2 - z * z2, x * y2 - w * z2, x * z2 + w * y2],
        [x * y2 + w * z2, 1.0 - x * x2 - z * z2, y * z2 - w * x2],
        [x * z2 - w * y2, y * z2 + w * x2, 1.0 - x * x2 - y * y2],
    ]
    return np.array(rows, object)


def conjugate(quaternion: Vector) -> Vector:
    return join(quaternion[:1], -quaternion[1:])


def quaternion_product(a: Vector, b: Vector) -> Vector:
    return vector(a[0] * b[0] - a[1:] @ b[1:], *(b[1:] * a[0] + a[1:] * b[0] + cross(a[1:], b[1:])))


def quaternion_of_turn(turn: Vector) -> Vector:
    """The exponential map: a rotation about `turn`, by its length."""
    angle = sqrt(maximum(turn @ turn, TINY))
    sine, cosine = sincos(0.5 * angle)
    return vector(cosine, *(turn * (sine / angle)))


def turn_of_quaternion(quaternion: Vector) -> Vector:
    """The logarithm: the rotation's axis times its angle, the short way round."""
    sine = sqrt(maximum(quaternion[1:] @ quaternion[1:], TINY))
    return quaternion[1:] * (where(quaternion[0] < 0, -2.0, 2.0) * atan2(sine, abs(quaternion[0])) / sine)

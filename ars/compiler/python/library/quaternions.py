"""Quaternions, scalar first, in ordinary Python for the interpreter. SciPy's rotations and MuJoCo's share them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def product(first: Any, second: Any) -> Any:
    (a, u), (b, v) = ((quat[0], np.array(quat[1:])) for quat in (first, second))
    return np.append(a * b - u @ v, a * v + b * u + np.cross(u, v))


def conjugate(quat: Any) -> Any:
    return np.asarray(quat) * [1, -1, -1, -1]


def matrix_of(quat: Any) -> Any:
    w, axis = quat[0], np.array(quat[1:])
    return (w * w - axis @ axis) * np.eye(3) + 2 * np.outer(axis, axis) + 2 * w * np.cross(np.eye(3), axis)


def multiples_of(matrix: Any) -> Any:
    """Each row is the matrix's quaternion, times four times one of its items."""
    skew, trace = (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]], matrix.trace()
    return np.vstack([np.append(1 + trace, skew), np.column_stack([skew, matrix + matrix.T + (1 - trace) * np.eye(3)])])


def about(axis: Any, angle: float) -> Any:
    return np.append(math.cos(angle / 2), np.asarray(axis) * math.sin(angle / 2))


def of_euler_angles(letters: str, angles: Any) -> Any:
    """A small letter turns about an axis that moves along, and a capital about a fixed one."""
    total = np.array([1.0, 0.0, 0.0, 0.0])
    for letter, angle in zip(letters, angles, strict=True):
        turn = about(np.eye(3)["xyz".index(letter.lower())], angle)
        total = product(total, turn) if letter.islower() else product(turn, total)
    return total

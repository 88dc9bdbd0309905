"""SciPy's `Rotation`, for one rotation that varies, in ordinary Python. A constant one stays SciPy's own."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.compiler.python.library import quaternions
from ars.compiler.python.library.registry import interpreted, primitive
from ars.compiler.python.natives import call_pure, has_traced, plainly
from ars.compiler.python.refusals import Refusal

_LOCKED, _ORTHOGONAL = 1e-7, 2e-5


@primitive
def _refuse(what: str) -> None:
    raise Refusal(f"uses {what}, which is not compiled. Keep to one rotation's from_ and as_ methods, apply, inv and *")


def _checked(values: Any, shape: tuple[int, ...]) -> Any:
    if np.shape(values) != shape:
        _refuse("a stack of rotations")
    return np.array(values, float)


def _wrapped(angle: float) -> float:
    return angle + math.tau if angle < -math.pi else angle - math.tau if angle > math.pi else angle


class Rotation:
    def __init__(self, quat: Any) -> None:
        if not (length := np.linalg.norm(quat)) > 0:
            raise ValueError("a quaternion has no length")
        self._quat = quat / length  # The scalar is first.

    def __getattr__(self, name: str) -> Any:
        _refuse(f"a rotation's `{name}`")

    @staticmethod
    def from_quat(quat: Any, *, scalar_first: bool = False) -> Rotation:
        return Rotation(_checked(quat, (4,))[[0, 1, 2, 3] if scalar_first else [3, 0, 1, 2]])

    @staticmethod
    def from_matrix(matrix: Any) -> Rotation:
        m = _checked(matrix, (3, 3))
        if not (np.abs(m @ m.T - np.eye(3)).max() < _ORTHOGONAL and np.cross(m[0], m[1]) @ m[2] > 0):
            _refuse("a matrix that is not quite a rotation")
        largest = np.argmax(np.append(np.diag(m), m.trace()))
        return Rotation(quaternions.multiples_of(m)[(largest + 1) % 4])

    @staticmethod
    def from_rotvec(rotvec: Any, degrees: bool = False) -> Rotation:
        turn = _checked(rotvec, (3,)) * (math.pi / 180 if degrees else 1.0)
        angle = float(np.linalg.norm(turn))
        return Rotation(quaternions.about(turn / angle if angle > 0 else turn, angle))

    @staticmethod
    def from_euler(seq: str, angles: Any, degrees: bool = False) -> Rotation:
        """Small letters turn about fixed axes, and capitals about axes that move along."""
        turns = _checked(angles, (len(seq),) if len(seq) > 1 else ()).reshape(-1) * (math.pi / 180 if degrees else 1.0)
        return Rotation(quaternions.of_euler_angles(seq.swapcase(), turns))

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Any:
        w, x, y, z = self._quat
        leading = w if w != 0 else x if x != 0 else y if y != 0 else z
        quat = -self._quat if canonical and leading < 0 else self._quat
        return quat[[0, 1, 2, 3] if scalar_first else [1, 2, 3, 0]]

    def as_matrix(self) -> Any:
        return quaternions.matrix_of(self._quat)

    def magnitude(self) -> Any:
        return 2 * math.atan2(np.linalg.norm(self._quat[1:]), abs(self._quat[0]))

    def as_rotvec(self, degrees: bool = False) -> Any:
        angle = self.magnitude()
        turn = self.as_quat(canonical=True)[:3] * (angle / math.sin(angle / 2) if angle > 0 else 2.0)
        return np.degrees(turn) if degrees else turn

    def as_euler(self, seq: str, degrees: bool = False) -> Any:
        """By the method of Bernardes and Viollet (2022). In gimbal lock, the last angle is zero."""
        i, j, k = ["xyz".index(letter) for letter in (seq if seq.islower() else seq.lower()[::-1])]
        is_proper, k = i == k, 3 - i - j
        sign = (i - j) * (j - k) * (k - i) // 2
        a, b, c, d = self._quat[[0, 1 + i, 1 + j, 1 + k]] * [1, 1, 1, sign]
        if not is_proper:
            a, b, c, d = a - c, b + d, c + a, d - b
        middle = 2 * math.atan2(math.hypot(c, d), math.hypot(a, b))
        half_sum, half_gap, side = math.atan2(b, a), math.atan2(d, c), -1 if seq.islower() else 1
        if middle <= _LOCKED:
            half_gap = side * half_sum
        elif math.pi - middle <= _LOCKED:
            half_sum = side * half_gap
        first, last = half_sum - half_gap, (half_sum + half_gap) * (1 if is_proper else sign)
        angles = np.array([_wrapped(first), middle - (0.0 if is_proper else math.pi / 2), _wrapped(last)])
        angles = angles if seq.islower() else angles[::-1]
        return np.degrees(angles) if degrees else angles

    def apply(self, vectors: Any, inverse: bool = False) -> Any:
        return np.asarray(vectors, float) @ (self.as_matrix() if inverse else self.as_matrix().T)

    def inv(self) -> Rotation:
        return Rotation(quaternions.conjugate(self._quat))

    def __mul__(self, other: Any) -> Rotation:
        return Rotation(quaternions.product(self._quat, _checked(other.as_quat(), (4,))[[3, 0, 1, 2]]))

    def __rmul__(self, other: Any) -> Rotation:
        return Rotation.from_quat(other.as_quat()) * self


def _apply_constant(rotation: Any, /, *args: Any, **options: Any) -> Any:
    return Rotation.from_quat(rotation.as_quat()).apply(*args, **options)


def _if_it_varies(function: Any, own: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    def with_plain(plain: tuple[Any, ...]) -> Any:
        return interpreted(own, *args, **options) if has_traced(plain) else call_pure(function, *args, **options)

    return plainly((*args, *options.values()), with_plain)


def rotation_function(function: Any) -> Callable[..., Any] | None:
    owner, _, name = str(getattr(function, "__qualname__", "")).partition(".")
    if owner != "Rotation" or not str(getattr(function, "__module__", "")).startswith("scipy.spatial"):
        return None
    if name == "apply" and hasattr(function, "__self__"):
        return partial(_if_it_varies, function, partial(_apply_constant, function.__self__))
    is_known = name.startswith("from_") and name in vars(Rotation)
    return partial(_if_it_varies, function, getattr(Rotation, name)) if is_known else None

"""The error function and its kin, for the math module and for SciPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from ars.compiler.python.library.registry import written_for

_MIDDLE, _FAR = 3.0, 26.0  # Beyond the second, erfc is below 1e-295.


def _scaled_complement(t: Any) -> Any:
    return np.array([math.erfc(x) * math.exp(x * x) * (1 + x) for x in _MIDDLE * (1 + t) / (1 - t)])


# erfc(x) exp(x**2) (1 + x) is nearly flat in t = (x - 3) / (x + 3), so a short series has all its digits.
_FIT_END = (_FAR - _MIDDLE) / (_FAR + _MIDDLE)
_FIT = Chebyshev.interpolate(_scaled_complement, 24, [-1, _FIT_END])
_TERMS, (_OFFSET, _SCALE) = tuple(_FIT.coef[::-1].tolist()), map(float, _FIT.mapparms())
_NEAR_ZERO = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7, -1, -1))


def erfc(x: Any) -> Any:
    size = np.minimum(np.abs(x := np.asarray(x, float)), 2 * _FAR)
    t = _OFFSET + _SCALE * np.minimum((size - _MIDDLE) / (size + _MIDDLE), _FIT_END)
    last = before = 0.0
    for term in _TERMS[:-1]:  # By Clenshaw's recurrence.
        last, before = term + 2 * t * last - before, last
    tail = (_TERMS[-1] + t * last - before) * np.exp(-size * size) / (1 + size)
    return np.where(x < 0, 2 - tail, tail)[()]


def erf(x: Any) -> Any:
    x = np.asarray(x, float)
    return np.where(np.abs(x) < 0.125, x * np.polyval(_NEAR_ZERO, x * x), np.sign(x) * (1 - erfc(np.abs(x))))[()]


def ndtr(x: Any) -> Any:
    return 0.5 * erfc(-np.asarray(x, float) * math.sqrt(0.5))


def expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-np.asarray(x)))


def logit(p: Any) -> Any:
    return np.log(np.asarray(p) / (1 - np.asarray(p)))


def softmax(x: Any, axis: int | None = None) -> Any:
    powers = np.exp(np.asarray(x) - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


def logsumexp(a: Any, axis: int | None = None) -> Any:
    most = np.nan_to_num(np.max(a, axis, keepdims=True), posinf=0.0, neginf=0.0)
    return np.log(np.sum(np.exp(np.asarray(a) - most), axis)) + np.squeeze(most, axis)


@written_for(math.erf)
def _erf(x: float) -> float:
    return float(erf(float(x)))


@written_for(math.erfc)
def _erfc(x: float) -> float:
    return float(erfc(float(x)))

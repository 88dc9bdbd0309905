"""Traced NumPy gives the values, shapes and dtypes of plain NumPy."""

import inspect
import math
from dataclasses import dataclass

import numpy as np
import pytest
from interpreting import assert_as_python, traced
from numpy import array, sin
from numpy.linalg import norm

from ars.compiler.python.arrays.ufuncs import LOGIC, UFUNCS

MATRIX = np.random.default_rng(1).normal(size=(3, 6))
TABLE = np.array([3.0, -1.0, 4.0, 1.5])
ODD = [0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 2.5, -3.0, 1e-9, 40.0, math.inf, -math.inf, math.nan]
# With an infinite argument, these may give NaN.
ONLY_FINITE = (np.fmod, np.floor_divide, np.power)


@dataclass(frozen=True)
class Gears:
    ratios: np.ndarray


NESTED = {"gears": Gears(TABLE), "more": [(TABLE,)]}


def filled(x):
    result = np.zeros((2, 3))
    result[0], result[1, 1:] = x[:3], x[4]
    result[:, 2] *= 2
    return result


def changed_in_place(x):
    view, copy, item = x[:3], x.copy(), x[0]
    view += x[3:]
    item += 5
    x[[4, 5]] = x[[5, 4]]
    x.reshape(2, 3).T[0, 1] = 7
    np.clip(x, -1, 6, out=x)
    return np.concatenate([x, copy, [item]])


def masked(x):
    x[x < 0] = 0
    x[np.argmax(x)] -= 1
    x.reshape(2, 3)[1, np.argmin(x[:3])] = 9
    x.reshape(3, 2)[np.argmax(x[:3])] = 5, x[0]
    return x


def runge_kutta(x):
    def rates(y):
        return np.r_[y[3:], -np.sin(y[:3])]

    for _ in range(3):
        x = x + 0.1 * rates(x + 0.05 * rates(x))
    return x


def counted(x):
    counts = np.zeros(3, int)
    counts[0] = 2.7 * x[0]
    counts += x[3:] > 0
    return counts


def through_a_closure(table):
    return lambda x: table[np.argmax(x[:4])]


# fmt: off
FORMS = [
    lambda x: (2 * x + 1 - x[::-1]) / (3 - x[0]) * -x,
    lambda x: [x[0] ** 2, x[1] ** 3, x[2] ** -2, abs(x[3]) ** 0.5, abs(x[4]) ** 1.7, 2 ** x[5], abs(x[0]) ** x[1]],
    lambda x: [x[0] < 0, x[1] <= x[2], x[2] > 1, x[3] >= 0, x[4] == x[4], x[5] != 0],
    lambda x: ((x > 0) & (x < 1)) | ~(x > -1) ^ (x[0] > 0),
    lambda x: (x > 0) * x + (x < 0) + 1.0 - (x > 1),
    lambda x: (x > 0) + (x > 1),
    lambda x: (x[0] > 0) & True | False,
    lambda x: x[-1] + x[1:4] * x[::2] + x[[0, 5, 2]] + x[np.array([True, False] * 3)],
    lambda x: x[:, None] * x[None, :2] + x[..., :2],
    lambda x: MATRIX @ x + x @ MATRIX.T + MATRIX.dot(x) + x @ x + np.dot(x, x),
    lambda x: x.reshape(2, 3) @ x.reshape(3, 2),
    lambda x: x[:3] @ np.diag([1, 2, 3]) @ x[3:] + np.dot([1, 2], x[:2]) + np.dot(x[:2], [x[2], 1]),
    lambda x: [x.sum(), x.mean(), x.min(), x.max(), x.prod(), x.std(), x.var(ddof=1), sum(x), np.ptp(x)],
    lambda x: np.sum(x.reshape(2, 3), axis=0) + np.mean(x.reshape(3, 2), 1) + np.max(x.reshape(3, 2), axis=-1),
    lambda x: x.reshape(2, 3).min(axis=1, keepdims=True),
    lambda x: [np.sum([x[0], 1, x[1]]), np.max([x[0], 0]), np.mean((x[0], x[1])), np.min([x[:2], x[2:4]])],
    lambda x: [np.sum(x > 0), np.count_nonzero(x > 1), np.argmax(x), x.argmin()],
    lambda x: [np.mean(x > 0), np.average(x), np.average(x, weights=np.arange(6)), np.median(x), np.median(x[1:])],
    lambda x: [np.any(x > 1), (x > -1).all(), np.isfinite(x).all(), np.allclose(x, 0, atol=2)],
    lambda x: np.logical_or.reduce([x[0] > 1, x[1] > 1, x[2] > 1]) & np.logical_and.reduce(x > -2),
    lambda x: np.add.reduce(x.reshape(2, 3)) + np.maximum.reduce([x[:3], x[3:]]) + np.maximum.accumulate(x[:3]),
    lambda x: np.subtract.outer(x, x[:2]),
    lambda x: np.clip(x, -1, 0.5) + x.clip(0) + np.clip(x, None, x[0]) + np.clip(x, [-1] * 6, np.arange(6)),
    lambda x: np.where(x > 0, x, 0.1 * x) + np.where(x[0] > 0, 1, -1) + np.where(x > 0, np.sqrt(x), 0),
    lambda x: np.where(x[0] > 0, [x[1], 1], (2, x[2])),
    lambda x: np.select([x < -1, x < 1], [-1, x**3], 1),
    lambda x: (x + np.pi) % (2 * np.pi) - np.pi + x // 0.3 + np.mod(x, -0.7),
    lambda x: divmod(x, 0.4),
    lambda x: np.concatenate([x[:2], [1, x[0]], np.zeros(2), TABLE]),
    lambda x: np.concatenate((x.reshape(2, 3), [[1], [x[0]]]), axis=1),
    lambda x: np.concatenate(x.reshape(2, 3)),
    lambda x: np.append(np.append(x, x[0] * 2), [1, x[1]]),
    lambda x: np.append(TABLE, x[0]),
    lambda x: np.append([1.0], x),
    lambda x: np.stack([x, x**2], axis=-1) + np.column_stack([x, x]) + np.vstack([x, np.ones(6)]).T,
    lambda x: np.hstack([x[0], x[1:], 1.0]) + np.r_[x, 2] + np.insert(x, 1, x[5]),
    lambda x: np.c_[x, x**2],
    lambda x: np.block([[x.reshape(2, 3), np.eye(2)], [np.zeros((1, 3)), x[None, :2]]]),
    lambda x: np.array([[np.cos(x[0]), -np.sin(x[0])], [np.sin(x[0]), np.cos(x[0])]]) @ x[1:3],
    lambda x: array([sin(x[0]), 1, x[1] > 0, norm(x)]),
    lambda x: np.array([*x[:2], 0.1], dtype=np.float32),
    lambda x: np.asarray(x, float) + np.float64(x[0]) + x.astype(np.float32) + np.float32(0.1),
    lambda x: np.array([value * number for number, value in enumerate(x)]),
    lambda x: (3 * x).astype(int) % 3 + np.int64(x[0]),
    lambda x: [round(x[0]), round(x[1], 2), np.round(x[2], 1), x[3].item(), np.fix(x[4]), *x[:2].tolist()],
    lambda x: np.round(np.argmax(x)),
    lambda x: np.cross(x[:3], x[3:]) + np.cross([0, 0, 1], x[:3]) + np.cross(x[:3], MATRIX[:, 0]),
    lambda x: [np.linalg.norm(x), np.linalg.norm(x, 1), np.linalg.norm(x, np.inf), np.linalg.norm([x[0], x[1]])],
    lambda x: np.linalg.norm(x.reshape(3, 2) - MATRIX[:, :2], axis=1),
    lambda x: np.linalg.norm(x.reshape(3, 2), ord=2, axis=0, keepdims=True),
    lambda x: np.linalg.solve(x[:4].reshape(2, 2), x[4:]),
    lambda x: np.linalg.solve([[0, x[0], 1], [x[1], 0, x[2]], [1, x[3], 0]], [1, x[4], 0]),
    lambda x: np.linalg.solve(MATRIX[:, :3], x.reshape(3, 2)),
    lambda x: np.linalg.inv(np.outer(x[:3], x[3:]) + 3 * np.eye(3)) * np.linalg.det(MATRIX[:, :3] + x[:3]),
    lambda x: np.linalg.matrix_power(x[:4].reshape(2, 2), 3),
    lambda x: np.linalg.multi_dot([MATRIX, np.diag(x), x]),
    lambda x: np.einsum("ij,j->i", MATRIX, x) + np.trace(np.diag(x)) + np.inner(x, x) + np.vdot(x, x),
    lambda x: np.cumsum(x) + np.roll(x, 1) + np.flip(x) + np.tile(x[:2], 3) + np.repeat(x[:3], 2) + x.cumprod(),
    lambda x: np.diff(x, prepend=0) + np.pad(x[:4], 1) + np.convolve(x, [0.25, 0.5, 0.25], "same"),
    lambda x: np.pad(x, 1, mode="edge") + np.pad(x, (2, 0), constant_values=x[0]),
    lambda x: np.split(x, 2)[1] + np.delete(x, [0, 2, 4]) + np.squeeze(x[None, :3]) + np.atleast_1d(x[0]),
    lambda x: np.zeros_like(x) + np.ones_like(x) * np.full(6, x[0]) + np.full_like(x, x[1]) + np.linspace(x[0], 1, 6),
    lambda x: x.flatten()[: len(x) // 2] * x.shape[0] * x.size * np.ndim(x),
    lambda x: np.interp(x, [-1, 0, 2], [3, 1, 2]) + np.polyval([1, -2, 3], x),
    lambda x: np.nan_to_num(np.log(x), nan=-1.0) + np.sinc(x),
    lambda x: np.divide(1, x, out=np.zeros_like(x), where=x > 0),
    lambda x: np.sort(x) + np.sort(x.reshape(2, 3), axis=0).ravel() + x[np.argsort(-x)],
    lambda x: np.argsort(np.rint(x), kind="stable"),
    lambda x: [np.searchsorted([-1, 0, 1], x), np.digitize(x, [-1, 0, 1]), np.digitize(np.rint(x), [1, 0])],
    lambda x: TABLE[np.argmax(x[:4])] + np.array([-1, 0, 1])[(x > 0).astype(int)] + TABLE[-np.argmin(x[:3])],
    lambda x: MATRIX[np.argmax(x[:3])] + np.eye(6)[np.argmin(x)] + np.take(TABLE, np.argmax(x[:4])),
    lambda x: [MATRIX[np.argmax(x[:3]), np.argmin(x)], MATRIX[1, np.argmax(x)], *MATRIX[:, np.argmax(x)]],
    lambda x: NESTED["gears"].ratios[np.argmax(x[:4])] + NESTED["more"][0][0][np.argmin(x[:4])],
    lambda x: np.isin(np.argmax(x), [0, 3]) | np.array_equal(x[:2] > 0, [True, False]),
    lambda x: np.exp(x) / np.exp(x).sum() * math.sqrt(2) * max(1, 2) * float(TABLE[0]) * math.cos(np.sum(TABLE)),
    lambda x: np.sum(x, where=x > 0),
    lambda x: [x[x > 0].sum(), np.mean(x[x > -9]), x[: np.argmax(x)].sum(), x[np.argmin(x) :].size],
    lambda x: [len(np.where(x > 0)[0]), np.argwhere(x.reshape(2, 3) > 0).sum(), np.flatnonzero(x < 1).size],
    lambda x: np.arange(20.0)[(at := np.argmax(x)) : at + 3] + np.arange(20.0)[max(0, at - 2) : at + 1].sum(),
    lambda x: MATRIX[np.argsort(x[:3]), np.argsort(x[3:])] + MATRIX[:, np.argsort(x)][1, :3],
    lambda x: np.concatenate([np.float32(x) * 0.1, np.float32([x[0] + 1]), [np.tile(x, 3).astype(np.float32).sum()]]),
    lambda x: [np.float32(x[0]) * 0.1, np.float32(x[1]) ** 2, 1 / np.float32(x[2]), np.float32(x[3]) + np.int8(3)],
    lambda x: ((100 * x).astype(np.int8) * np.int8(3) + 100) // 7,
    lambda x: [(n := int(9 * abs(x[0]))) & 5, n | int(abs(x[1])), n ^ 3, ~n, n << 2, n >> 1, n.bit_length(), n**3],
    lambda x: np.unravel_index(np.argmax(x), (2, 3)),
    filled, changed_in_place, masked, runge_kutta, counted, through_a_closure(TABLE),
]
# fmt: on


def source(function):
    return inspect.getsource(function).strip().removeprefix("lambda x: ")[:50]


@pytest.mark.parametrize("function", FORMS, ids=source)
def test_a_form(function):
    assert_as_python(function, np.random.default_rng(0).normal(0, 1.2, (32, 6)))


@pytest.mark.parametrize(
    "ufunc", [ufunc for ufunc in UFUNCS if "shift" not in ufunc.__name__], ids=lambda ufunc: ufunc.__name__
)
def test_a_ufunc_on_ordinary_and_odd_numbers(ufunc):
    odd = [number for number in ODD if not (math.isinf(number) and ufunc in ONLY_FINITE)]
    pairs = np.array([(a, b) for a in odd for b in odd])
    rows = np.concatenate([pairs, np.random.default_rng(0).normal(0, 2, (256 - len(pairs), 2))])
    assert_as_python(lambda x: ufunc(*(x > 0 if ufunc in LOGIC else x)[: ufunc.nin]), rows)


@pytest.mark.parametrize("function", [np.max, np.min, np.argmax, np.sort, np.median, np.sum, lambda x: 0 * x])
def test_nan_and_infinity_spread_as_in_numpy(function):
    assert_as_python(lambda x: function(x), np.random.default_rng(0).choice(ODD, (64, 4)))


def test_arithmetic_has_numpys_very_bits():
    def clock(x):
        return (x[0] + 0.1) * x[1] / 3 - x[2] * x[3]

    rows = np.random.default_rng(0).normal(size=(64, 4))
    assert traced(clock, rows) == list(map(clock, rows))

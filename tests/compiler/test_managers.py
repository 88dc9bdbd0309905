"""`with` over `contextlib.contextmanager`, against Python itself."""

import contextlib

import numpy as np
import pytest
from interpreting import TRIPPED, assert_as_python, traced

ROWS = np.random.default_rng(0).normal(0, 1.2, (8, 4))


@contextlib.contextmanager
def doubled(x):
    x[0] *= 2
    yield x[0] + 1
    x[1] += x[0]


@contextlib.contextmanager
def forgiving(x):
    try:
        yield
    except ValueError:
        x[2] = 7
    finally:
        x[3] += 1


def leaves_early(x):
    def inner():
        for turn in 0, 1, 2:
            with doubled(x) as entered:
                if x[turn] > 1:
                    return entered
                if x[turn] < -1:
                    break
                if x[turn] < 0:
                    continue
                x[3] += entered
        return 0.5

    return np.append(inner(), x)


def raises(x):
    try:
        with doubled(x), forgiving(x):
            if x[0] > 0.5:
                raise ValueError
            if x[0] < -0.5:
                raise KeyError
    except KeyError:
        x[0] = 9
    return x


def reshapes(x):
    places = np.array([3, 1])
    places.shape = 2, 1
    return x[places]


@pytest.mark.parametrize("function", [leaves_early, raises, reshapes])
def test_it_is_as_in_python(function):
    assert_as_python(function, ROWS)


def test_a_lane_whose_manager_does_not_yield_once_is_left_to_python():
    @contextlib.contextmanager
    def unsteady(x):
        if x[0] > -0.5:
            yield
        if x[0] > 0.5:
            yield

    def function(x):
        with unsteady(x):
            return x

    assert [result is TRIPPED for result in traced(function, ROWS)] == (abs(ROWS[:, 0]) > 0.5).tolist()

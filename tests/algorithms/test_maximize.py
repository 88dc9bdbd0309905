import os
import signal
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import ars

PEAK = np.array([[0.5, -0.3], [0.2, 0.1]])
each_search = pytest.mark.parametrize("algo", ["ars", "es", "nes", "cma"])


def bowl(x):
    return -((x - PEAK) ** 2).sum()


def search(f, algo="ars", **settings):
    return ars.maximize(f, np.zeros((2, 2)), algo, **{"seed": 0, "workers": 0, "iterations": 5} | settings)


@each_search
def test_it_finds_the_peak_and_stops_at_the_target(algo):
    result = search(bowl, algo, iterations=300, target=-1e-3)
    assert result.x == approx(PEAK, abs=0.04) and result.value == bowl(result.x)
    assert result.history[-2]["best_value"] < -1e-3 <= result.history[-1]["value"] == result.value


@each_search
def test_a_noisy_closure_gives_one_result_on_any_workers_even_if_one_dies(algo):
    fuse, scale = Path("fuse").absolute(), 0.01

    def noisy(x):
        if x.any() and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return x.sum() + scale * np.random.standard_normal()

    alone = search(noisy, algo)
    fuse.touch()
    pooled = search(noisy, algo, workers=2)
    assert not fuse.exists() and pooled.x.tolist() == alone.x.tolist()
    assert [row["value"] for row in pooled.history] == [row["value"] for row in alone.history]


@each_search
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite_are_set_aside(algo, bad, capsys):
    result = search(lambda x: bad if x[0, 0] < 0 else bowl(x), algo, iterations=300, target=-0.01)
    assert -0.01 <= result.value <= 0 and any(row["set_aside"] for row in result.history)
    assert capsys.readouterr().err.count("NaN or infinity") == 1


def test_cma_solves_rosenbrock_and_idles_safely_afterwards():
    def valley(x):
        return -100 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2

    assert ars.maximize(valley, [-1, 1], ars.CMA(noise=0.5), seed=0, workers=0, iterations=600).x == approx([1, 1])


def test_calls_are_counted_and_cannot_disturb_the_search():
    calls, start = [], np.zeros((2, 2))

    def careless(x):
        calls.append(bowl(x))
        x[:] = 99
        return calls[-1]

    result = ars.maximize(careless, start, directions=3, iterations=5, seed=0, workers=0)
    assert result.history[-1]["calls"] == len(calls) == 1 + 5 * 7
    assert result.x.tolist() == search(bowl, directions=3).x.tolist() and not start.any()


def test_a_failure_keeps_what_was_reached_or_scores_as_the_worst():
    def brittle(x):
        return 1 / 0 if x[0, 0] > 0.1 else bowl(x)

    with pytest.raises(ars.RunError, match="ZeroDivisionError") as failure:
        search(brittle, iterations=50)
    assert failure.value.result.value > bowl(0)
    assert len(search(brittle, iterations=8, on_failure="worst").history) == 8


@pytest.mark.parametrize(
    ("f", "algo", "message"), [(lambda x: np.nan, "es", "no finite value"), (np.sum, "cma", "diverged")]
)
def test_a_hopeless_search_stops(f, algo, message):
    with pytest.raises(ars.RunError, match=message):
        search(f, algo, iterations=2000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": 3}, "needs a function"),
        ({"f": lambda x: x}, "one real number"),
        ({"f": lambda x: None}, "one real number"),
        ({"f": lambda x: "1"}, "one real number"),
        *(({"x0": x0}, "x0 must be") for x0 in ([], [np.nan], "1", [[1], [1, 2]], [1j], None)),
        ({"algo": "ddpg"}, "one of ars, es, pgpe, nes, cma"),
        ({"iteration": 3}, "Did you mean iterations"),
        ({"hidden": [4]}, "no setting 'hidden'"),
        ({"noise": 0}, "above 0"),
        ({"algo": ars.NES(), "noise": 1}, "belongs in NES"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ars.InputError, match=message):
        ars.maximize(**{"f": np.sum, "x0": [0, 0], "workers": 0} | change)

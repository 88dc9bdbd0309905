import sys

import cmaes
import numpy as np
import pytest
from pytest import approx
from search_tasks import ECHO, drive, started

import ars


def test_an_update_by_hand():
    cma = ars.CMA(population=4, noise=0.5)
    update, [batch] = drive(cma, started(cma, [1, 2]), [3, 9, 0, 5])
    shift = 0.804163 * batch.deltas[1] + 0.195837 * batch.deltas[3]  # ln 2.5 and ln 1.25, over their sum.
    assert update.state.policy.params == approx(np.array([1, 2]) + shift)
    # mu_eff = 1.45979, c_sigma = 0.408969, d_sigma = 1 + c_sigma, and E|N(0, I)| = 1.254273.
    path = (0.408969 * 1.591031 * 1.45979) ** 0.5 * np.hypot(*shift) / 0.5
    assert update.metrics["sigma"] == approx(0.5 * np.exp(0.408969 / 1.408969 * (path / 1.254273 - 1)), rel=1e-5)


@pytest.mark.parametrize(("covariance", "kind"), [("full", cmaes.CMA), ("diagonal", cmaes.SepCMA)])
def test_the_saved_arrays_are_all_that_the_library_remembers(covariance, kind):
    cma, unbroken = ars.CMA(covariance=covariance, noise=0.5), kind(np.ones(5), 0.5)
    state = started(cma, np.ones(5))
    for seed in range(30):
        unbroken.reseed_rng(int(np.random.default_rng(seed).integers(2**32)))
        members = np.array([unbroken.ask() for _ in range(8)])
        losses = members**2 @ [1, 10, 100, 1, 1]
        unbroken.tell(list(zip(members, losses, strict=True)))
        state = drive(cma, state, -losses, seed=seed)[0].state
        assert state.policy.params.tolist() == unbroken.mean.tolist()


@pytest.mark.parametrize(("size", "shape"), [(1, (1, 1)), (200, (200, 200)), (201, (201,))])
def test_large_policies_get_the_separable_form(size, shape):
    assert started(ars.CMA(), np.zeros(size)).arrays["covariance"].shape == shape


def test_a_large_population_keeps_the_variances_positive():
    cma = ars.CMA(population=200, covariance="diagonal")
    state = started(cma, [0, 0])
    _, [batch] = drive(cma, state, np.arange(200))
    update, _ = drive(cma, state, -(batch.deltas**2).sum(axis=1))
    assert (update.state.arrays["covariance"] > 0).all()


def test_a_new_noise_rescales_a_running_search():
    state = drive(ars.CMA(), started(ars.CMA(), [0, 0]), range(6))[0].state
    narrow, wide = (drive(ars.CMA(noise=noise), state, range(6))[1][0].deltas for noise in (0.1, 0.3))
    assert wide == approx(3 * narrow)


def test_a_flat_reward_gives_no_step():
    update, _ = drive(ars.CMA(), started(ars.CMA(), [1, 2]), [4] * 6)
    assert update.state.policy.params.tolist() == [1, 2] and "same score" in update.warning


def test_a_full_covariance_that_cannot_fit_is_refused():
    with pytest.raises(ars.InputError, match="--covariance diagonal"):
        ars.train(ECHO, "cma", hidden="256,256", covariance="full", workers=0)


def test_a_missing_library_names_its_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cmaes", None)
    with pytest.raises(ars.InputError, match=r"\[cma\]"):
        ars.train(ECHO, "cma", workers=0, logdir="run")
    assert not (tmp_path / "run").exists()

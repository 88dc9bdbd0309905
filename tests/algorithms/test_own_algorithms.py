"""Users' algorithms, and ask and tell."""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, call_ars, policy_bytes, run_ars
from toy_envs import Point

import ars

EXAMPLE = f"{ROOT}/examples/cross_entropy.py:CrossEntropy"
QUICK = {"iterations": 2, "workers": 0, "seed": 0, "quiet": True}
SEARCHES = [ars.ARS(), ars.ES(directions=8, weight_decay=0), ars.NES(), ars.CMA(), ars.PGPE()]


def bowl(x):
    return -np.sum((x - 2.0) ** 2, axis=-1)


class Frozen(ars.ARS):
    share: float = 0.0

    def step(self, state, clock, rng):
        update = yield from super().step(state, clock, rng)
        moved = state.params + self.share * (update.state.params - state.params)
        return ars.Update(state.moved_to(moved), {"share": self.share})


def test_the_example_trains_on_the_twin_and_resumes_exactly_from_another_folder():
    words = ["train", "Pendulum-v1", "--algo", EXAMPLE, "--elite", 12, "--seed", 0]
    assert "twin" in run_ars(*words, "--iterations", 6, "--workers", 2, "--logdir", "whole").stderr
    call_ars(*words, "--iterations", 3, "--workers", 0, "--logdir", "parts")
    run_ars("resume", ".", "--iterations", 6, cwd="parts")
    assert policy_bytes("whole") == policy_bytes("parts")
    run = ars.load_run("whole")
    assert run.config["elite"] == 12 and run.history[-1]["spread"] != 0.1 and run.policy.params.any()


def test_a_subclass_is_the_one_that_runs_with_its_fields_as_settings():
    assert not ars.train(Point, Frozen(directions=3), **QUICK).policy.params.any()
    stock = ars.train(Point, ars.ARS(directions=3), **QUICK | {"iterations": 1}).policy.params
    with ars.Trainer(Point, Frozen(directions=3), logdir="run", **QUICK) as trainer:
        trainer.set(share=0.5)
        assert next(trainer.run(iterations=1))["share"] == 0.5
        assert trainer.policy.params == pytest.approx(stock / 2)
    assert json.loads(Path("run/config.json").read_text())["share"] == 0.5
    assert ars.resume("run", Point, iterations=2).history[-1]["share"] == 0.5


def test_slips_in_an_algorithm_are_named():
    class Returns(ars.Algorithm):
        def step(self, state, clock, rng):
            return ars.Update(state)

    class Narrow(ars.Algorithm):
        def step(self, state, clock, rng):
            yield ars.Batch.of(state.policy, np.zeros((3, 1)))

    class Clashing(ars.ARS):
        seed: int = 1

    for kind, message in (Returns, "not a generator"), (Narrow, "a row of 6"), (Clashing, "Rename the field"):
        with pytest.raises(ars.InputError, match=message):
            ars.train(Point, kind, bias=True, **QUICK)


@pytest.mark.parametrize("algorithm", SEARCHES, ids=lambda one: one.name)
def test_search_and_maximize_give_the_same_bytes_and_a_pickled_search_goes_on(algorithm):
    search, means = algorithm.search(np.zeros(3), seed=4), []
    for _ in range(8):
        candidates = search.ask()
        search = pickle.loads(pickle.dumps(search))
        search.tell(bowl(candidates))
        means.append(search.mean)
    for vectorized in (False, True):
        found = ars.maximize(bowl, np.zeros(3), algorithm, iterations=8, seed=4, workers=0, vectorized=vectorized)
        assert [row["value"] for row in found.history] == [bowl(mean) for mean in means]
        assert found.x.tobytes() == max(means, key=bowl).tobytes()


@pytest.mark.parametrize("algo", ["ars", "cma", "pgpe"])
def test_the_function_is_never_called_outside_its_bounds(algo):
    def guarded(x):
        assert (x >= -1).all() and (x <= [1, 3]).all()
        return bowl(x)

    found = ars.maximize(guarded, [0, 0], algo, bounds=(-1, [1, 3]), vectorized=True, iterations=300, seed=0)
    assert found.x == pytest.approx([1, 2], abs=0.1)


def test_a_search_in_a_folder_goes_on_exactly_and_refuses_another():
    def run(iterations, logdir, x0=(0, 0)):
        return ars.maximize(bowl, x0, "cma", iterations=iterations, seed=1, vectorized=True, logdir=logdir)

    run(3, "parts")
    parts, whole = run(7, "parts"), run(7, "whole")
    assert [row["value"] for row in parts.history] == [row["value"] for row in whole.history]
    with pytest.raises(ars.InputError, match="holds another search"):
        run(9, "parts", (1, 1))


def test_tell_needs_an_ask_and_a_score_for_each_candidate():
    search = ars.ARS(directions=2).search([0.0], seed=0)
    with pytest.raises(ars.InputError, match="Call ask"):
        search.tell([1, 2, 3, 4])
    search.ask()
    with pytest.raises(ars.InputError, match="needs 4 real numbers"):
        search.tell([1, 2, 3])


@pytest.mark.parametrize(
    ("call", "keyword"),
    [(ars.train, "step_size"), (ars.Trainer, "starts"), (ars.evaluate, "log_info"), (ars.maximize, "noise")],
)
def test_public_calls_show_their_keywords(call, keyword):
    assert keyword in inspect.signature(call).parameters
    assert f"{keyword}: " in (call.__init__ if inspect.isclass(call) else call).__doc__

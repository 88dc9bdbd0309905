"""Steering a run from Python: callbacks, log, stop, aggregate, set in each iteration, and call."""

from pathlib import Path

import numpy as np
import pytest
from support import metrics, policy_bytes
from toy_envs import Point

import ars

QUICK = {"workers": 0, "seed": 0, "directions": 4, "quiet": True, "eval_episodes": 2}


def untimed(rows):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


@pytest.mark.parametrize("logdir", [None, "run"])
def test_callbacks_run_in_order_and_log_into_the_row_that_they_are_given(logdir):
    seen = []

    def first(row, trainer):
        trainer.log(norm=np.linalg.norm(trainer.policy.params), stage="a long name", odd=np.nan)
        trainer.log(stage="b")
        row["train_return"] = "scribbled"

    run = ars.train(
        Point, iterations=3, callback=[first, lambda row, _: seen.append(dict(row))], logdir=logdir, **QUICK
    )
    plain = ars.train(Point, iterations=3, **QUICK)
    assert [row["norm"] for row in seen] == [row["norm"] for row in run.history]
    assert untimed(run.history)[-1] == untimed(plain.history)[-1] | {
        "norm": np.linalg.norm(plain.policy.params),
        "stage": "b",
        "odd": None,
    }
    if logdir:
        assert metrics(logdir) == run.history
        assert len(ars.resume(logdir, Point, iterations=4).history) == 4  # It does not ask for the callbacks again.


def test_log_in_a_loop_adds_to_the_row_just_yielded_and_refuses_what_a_row_cannot_hold():
    with ars.Trainer(Point, logdir="run", **QUICK) as trainer:
        trainer.log(note="early")
        for row in trainer.run(iterations=2):
            trainer.log(double=2 * row["iteration"])
        for values in ({"iteration": 1}, {"eval_return": 1}, {"train_return": 1}, {"x": [1, 2]}, {"x": np.ones(2)}):
            with pytest.raises(ars.InputError, match=r"own columns|a number or a text"):
                trainer.log(**values)
    assert [(row.get("note"), row["double"]) for row in metrics("run")] == [("early", 2), (None, 4)]


@pytest.mark.parametrize("env", ["toy_envs:Point", "Pendulum-v1"])
@pytest.mark.parametrize("in_loop", [False, True])
def test_stop_ends_a_run_as_a_budget_does(env, in_loop):
    def stop(row, trainer):
        if row["iteration"] == 3:
            trainer.stop()

    settings = QUICK | {"episode_length": 10, "preset": "none", "eval_every": 3 if in_loop else 2}
    with ars.Trainer(env, iterations=5, callback=None if in_loop else stop, logdir="stopped", **settings) as trainer:
        for row in trainer.run():
            if in_loop:
                stop(row, trainer)
        assert trainer.status.finished
    ars.train(env, iterations=3, logdir="counted", **settings)
    assert untimed(metrics("stopped")) == untimed(metrics("counted"))
    assert ("twin_return" in row) == (env == "Pendulum-v1")
    assert Path("stopped/best.npy").read_bytes() == Path("counted/best.npy").read_bytes()
    ars.resume("stopped")
    ars.resume("counted", iterations=5)
    assert policy_bytes("stopped") == policy_bytes("counted")


def test_a_callbacks_error_is_the_callers_and_the_run_is_saved():
    with pytest.raises(ZeroDivisionError):
        ars.train(Point, callback=lambda row, _: 1 / (2 - row["iteration"]), logdir="run", **QUICK)
    assert ars.Trainer.resume("run", Point).status.iteration == 2
    for callback in ("name", lambda row: None, [None]):
        with pytest.raises(ars.InputError, match=r"function of \(row, trainer\)"):
            ars.train(Point, callback=callback, **QUICK)


def test_aggregate_makes_each_candidates_score():
    def params(**more):
        return ars.train(Point, iterations=2, episodes_per_direction=3, **QUICK, **more).policy.params.tolist()

    seen = []
    assert params(aggregate=lambda returns: seen.append(returns) or returns.mean()) == params()
    assert [returns.shape for returns in seen] == [(3,)] * 16
    assert params(aggregate=min) == params(aggregate="min") != params()
    assert not any(params(aggregate=lambda returns: 1))  # All the scores tie, so nothing moves.
    for bad in (lambda returns: returns, lambda returns: np.nan, lambda returns: None, "worst"):
        with pytest.raises(ars.InputError, match="aggregate"):
            params(aggregate=bad)
    with pytest.raises(ars.InputError, match="no use for --aggregate"):
        ars.train(Point, "svrpg", aggregate="min")

"""Steering a run from Python: callbacks, log, stop, aggregate, set in each iteration, and call."""

import os
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from support import metrics, policy_bytes
from toy_envs import Point

import ars
from ars.runs import folder, manifest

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


@pytest.mark.parametrize(("env", "engine"), [("toy_envs:Point", "gym"), ("Pendulum-v1", "twin")])
@pytest.mark.parametrize("in_loop", [False, True])
def test_stop_ends_a_run_as_a_budget_does(env, engine, in_loop):
    def stop(row, trainer):
        if row["iteration"] == 3:
            trainer.stop()

    settings = QUICK | {"engine": engine, "episode_length": 10, "preset": "none", "eval_every": 3 if in_loop else 2}
    with ars.Trainer(env, iterations=5, callback=None if in_loop else stop, logdir="stopped", **settings) as trainer:
        for row in trainer.run():
            if in_loop:
                stop(row, trainer)
        assert trainer.status.finished
    ars.train(env, iterations=3, logdir="counted", **settings)
    assert untimed(metrics("stopped")) == untimed(metrics("counted"))
    assert ("twin_return" in row) == (engine == "twin")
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


def schedule(row, trainer):
    trainer.set(step_size=0.1 / row["iteration"], env_kwargs={"steps": 3 + row["iteration"] % 4})


def test_a_change_in_each_iteration_keeps_the_workers_and_writes_no_more(monkeypatch):
    syncs, pids = [], set()
    monkeypatch.setattr(os, "fsync", syncs.append)
    monkeypatch.setattr(folder, "_LEAST_SECONDS_BETWEEN_SAVES", 1e9)
    monkeypatch.setattr(folder, "_MOST_SECONDS_BETWEEN_SAVES", 1e9)

    def watch(row, trainer):
        pids.update(child.pid for child in psutil.Process().children())
        trainer.log(syncs=len(syncs))

    settings = QUICK | {"eval_every": 2}
    run = ars.train(Point, iterations=7, callback=[schedule, watch], logdir="live", **settings | {"workers": 2})
    assert len(pids) == 2 and len({row["syncs"] for row in run.history}) == 1
    assert [row["train_length"] for row in run.history] == [10, 4, 5, 6, 3, 4, 5]
    assert [change["from_iteration"] for change in ars.load_run("live").config["changes"]] == list(range(2, 9))
    ars.train(Point, iterations=1, logdir="restarted", **settings)
    for done in range(1, 7):
        ars.resume("restarted", Point, iterations=done + 1, step_size=0.1 / done, env_kwargs={"steps": 3 + done % 4})
    assert ars.load("restarted").params.tolist() == run.policy.params.tolist()


def test_a_scheduled_run_resumes_exactly_from_a_kill_between_any_two_writes(monkeypatch):
    def replace_and_copy(source, target, real=os.replace):
        real(source, target)
        copies.append(shutil.copytree("run", f"killed-{len(copies)}"))

    copies, ahead = [], 0
    trainer = ars.Trainer("toy_envs:Point", engine="gym", iterations=5, logdir="run", callback=schedule, **QUICK)
    with monkeypatch.context() as patch, trainer:
        patch.setattr(folder.RunFolder, "save_is_due", lambda _: trainer.status.iteration == 2)
        patch.setattr(os, "replace", replace_and_copy)
        list(trainer.run())
    for copy in copies:
        written = ars.load_run(copy).config["changes"]
        with ars.Trainer.resume(copy, quiet=True, callback=schedule) as resumed:
            ahead += len(resumed.config["changes"]) < len(written)
            list(resumed.run())
        assert policy_bytes(copy) == policy_bytes("run")
    assert ahead == 2  # Each config.json was written just before its checkpoint.


def test_a_long_schedule_does_not_grow_the_config_without_end(monkeypatch):
    monkeypatch.setattr(manifest, "_MOST_CHANGES", 2)
    run = ars.train(Point, iterations=9, callback=lambda row, trainer: trainer.set(shift=row["iteration"]), **QUICK)
    assert run.config["changes"][2:] == [
        {"from_iteration": 4, "last_from_iteration": 9, "settings": {"shift": 8}, "previous": {"shift": 2}},
        {"from_iteration": 10, "settings": {"shift": 9}, "previous": {"shift": 8}},
    ]


class Course(Point):
    def lengthen(self, by):
        self.steps += by

    def echo(self, *arguments, **keywords):
        return arguments, keywords

    def spoil(self):
        self.steps = 1
        raise KeyError("level")


def harder(row, trainer):
    if row["iteration"] in (1, 2, 4):
        trainer.call("lengthen", by=row["iteration"])


@pytest.mark.parametrize("engine", ["gym", "twin"])
def test_calls_hold_in_replaced_workers_in_evaluation_and_after_a_resume(engine):
    settings = QUICK | {"engine": engine, "callback": harder, "closing_episodes": 2}
    run = ars.train(Course, iterations=5, eval_every=1, logdir="whole", **settings)
    assert [(row["train_length"], row["eval_length"]) for row in run.history] == [(n, n) for n in (10, 11, 13, 13, 17)]
    assert run.best.obs_count == run.policy.obs_count  # The easier tasks' scores were set aside.
    ars.train(Course, iterations=2, logdir="parts", **settings | {"workers": 1, "recycle_every": 14})
    with ars.Trainer.resume("parts", Course, callback=harder, iterations=5) as trainer:
        trainer.set(workers=0, recycle_every=None)
        list(trainer.run())
    assert policy_bytes("parts") == policy_bytes("whole")


def test_a_call_gets_its_arguments_as_given_and_one_that_fails_changes_nothing():
    with ars.Trainer(lambda: gym.Wrapper(Course()), **QUICK | {"workers": 1}) as trainer:
        given = (1, np.inf, (2, [3]), {4: "a"}, np.float32(0.1), np.eye(2, dtype=np.int8)), {"method": None}
        assert repr(trainer.call("echo", *given[0], **given[1])) == repr(given)
        for call, message in [
            (["spoil"], r"raised KeyError: 'level' \(.*test_callbacks.py"),
            (["lengthen"], "missing 1 required"),
            (["lenghten", 1], "Did you mean lengthen"),
            (["echo", print], "saved with the run"),
            ([3], "name of one"),
        ]:
            with pytest.raises(ars.InputError, match=message):
                trainer.call(*call)
        assert next(trainer.run())["train_length"] == 10


class Pay(ars.Simulator):
    action_space = gym.spaces.Box(-1, 1, (1,))
    episode_length = 4

    def __init__(self, wage=1.0):
        self.wage = wage

    def set_wage(self, wage):
        self.wage = wage

    def initial_state(self, rng):
        return rng.uniform(-1, 1, 1)

    def dynamics(self, state, action):
        return state + action

    def reward(self, state, action, next_state):
        return self.wage


def test_the_twin_is_traced_again_after_a_call_or_new_arguments():
    with ars.Trainer(Pay, engine="twin", logdir="run", **QUICK) as trainer:
        for row in trainer.run(iterations=3):
            if row["iteration"] == 1:
                trainer.set(env_kwargs={"wage": 2.0})
            if row["iteration"] == 2:
                trainer.call("set_wage", 3.0)
    run = ars.resume("run", Pay, iterations=4)
    assert [row["train_return"] for row in run.history] == [4, 8, 12, 12]
    assert (row["eval_return"], row["twin_return"], run.config["engine_used"]) == (12, 12, "twin")

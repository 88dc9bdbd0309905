"""A run that does not repeat says so, and what would silently change it is noticed."""

import os
import signal
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stateful_envs import DrawsWhenBuilt, Hashing, LeaksLate, OneWorld, Tallied, UnseededWhenBuilt
from support import call_ars, leftover_processes, policy_bytes, run_ars, start_ars, wait_until
from toy_envs import Point, Poisoned

import ars

QUICK = {"iterations": 2, "directions": 3, "seed": 0, "eval_episodes": 1, "quiet": True}
WARNING = "does not repeat"
OWN = "from toy_envs import Point\n\nclass Own(Point):\n    pass\n"


def params(env, **settings):
    return ars.train(env, **QUICK | {"workers": 0} | settings).policy.params.tolist()


@pytest.mark.witness
def test_construction_is_seeded(capsys):
    assert params(DrawsWhenBuilt) == params(DrawsWhenBuilt, workers=2)
    assert WARNING not in capsys.readouterr().err


@pytest.mark.witness
@pytest.mark.parametrize(
    ("env", "workers"), [(UnseededWhenBuilt, 1), (UnseededWhenBuilt, 2), (LeaksLate, 0), (LeaksLate, 2)]
)
def test_what_differs_between_instances_or_leaks_late_gets_one_warning(env, workers, capsys):
    params(env, workers=workers)
    assert capsys.readouterr().err.count(WARNING) == 1


def test_the_order_of_a_set_matters_only_in_the_callers_process(capsys):
    words = ["train", "stateful_envs:Hashing", "--iterations", 1, "--workers", 0]
    assert "sort any set of strings" in run_ars(*words, env=os.environ | {"PYTHONHASHSEED": "5"}).stderr
    params(Hashing, workers=2)
    assert WARNING not in capsys.readouterr().err


@pytest.mark.parametrize(("env", "fresh", "used"), [("Hashing", "NO", "yes"), ("LeaksLate", "yes", "NO")])
def test_check_finds_them_too(env, fresh, used):
    assert f"on a fresh instance: {fresh}; on a used one: {used}" in call_ars("check", f"stateful_envs:{env}").stdout


def test_a_fresh_instance_for_each_episode_cures_a_leak(capsys):
    assert params(LeaksLate, fresh_env=True) == params(LeaksLate, fresh_env=True, workers=2)
    assert WARNING not in capsys.readouterr().err


def test_replays_cost_under_two_percent():
    with ars.Trainer(
        Tallied, **QUICK | {"engine": "gym", "iterations": 200, "eval_every": 0, "closing_episodes": 1, "workers": 0}
    ) as trainer:
        Tallied.steps_taken = 0
        counted = list(trainer.run())[-1]["timesteps"]
    assert 1.01 < Tallied.steps_taken / counted < 1.02


def test_the_evaluations_settings_never_reach_training_in_a_shared_world():
    def run(**settings):
        with ars.Trainer(OneWorld, **QUICK | {"workers": 0, "eval_every": 1} | settings) as trainer:
            first = next(trainer.run())
            trainer.call("tilt", 10)
            return first["eval_return"], list(trainer.run())[-1]["eval_return"], trainer.policy.params.tolist()

    plain, apart = run(), run(eval_env_kwargs={"gravity": 1})
    assert apart[1:] == plain[1:] and apart[0] != plain[0]


def test_instances_that_cannot_go_to_another_process_take_turns():
    lock = threading.Lock()
    locked = lambda gravity=10: lock and OneWorld(gravity)  # noqa: E731
    assert params(locked, eval_every=1, eval_env_kwargs={"gravity": 1}) == params(OneWorld, eval_every=1, engine="gym")


def test_an_edit_that_a_replaced_worker_meets_reaches_all_of_them_and_a_resume_notices_one_too(capsys):
    (file := Path("own.py")).write_text(OWN)
    paid = "    def step(self, action):\n        return self.position, 1.0, *super().step(action)[2:]\n"
    edit = lambda row, trainer: file.write_text(OWN + paid)  # noqa: E731
    settings = QUICK | {"engine": "gym", "iterations": 4, "workers": 1, "recycle_every": 14, "eval_every": 0}
    returns = [row["train_return"] for row in ars.train("own.py:Own", **settings, callback=edit, logdir="run").history]
    assert capsys.readouterr().err.count("own.py changed since") == 1
    assert returns[-1] == 10 and all(value == 10 or value < -5 for value in returns)
    file.write_text(OWN)
    for iterations, notes in (5, 1), (6, 0):
        ars.resume("run", iterations=iterations, recycle_every=None, workers=0)
        assert capsys.readouterr().err.count("own.py changed since") == notes


@pytest.mark.parametrize("algo", ["nes", "cma"])
def test_a_shared_start_that_gives_nan_is_drawn_again(algo):
    settings = {"env_kwargs": {"every": 3}, "seed": 0, "workers": 0, "eval_every": 0, "reset_seed": "iteration"}
    whole = ars.train(Poisoned, algo, iterations=20, logdir="whole", **settings)
    assert any(row["nonfinite_episodes"] for row in whole.history)
    ars.train(Poisoned, algo, iterations=9, logdir="parts", **settings)
    ars.resume("parts", Poisoned, iterations=20)
    assert policy_bytes("whole") == policy_bytes("parts")


@pytest.mark.parametrize("exponent", [531, -600])
def test_ars_takes_the_same_steps_at_any_scale_of_reward(exponent):
    assert np.any(plain := params(Point))
    assert params(lambda: gym.wrappers.TransformReward(Point(), lambda reward: reward * 2.0**exponent)) == plain


def test_a_warning_that_every_worker_raises_appears_once(capfd):
    params("stateful_envs:Grumbling", engine="gym", workers=2, recycle_every=8)
    assert capfd.readouterr().err.count("the mesh is coarse") == 1


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 2), (signal.SIGTERM, 0)])
def test_a_signal_in_mid_episode_still_closes_the_environment(number, workers, tmp_path):
    with start_ars("train", "stateful_envs:WithServer", "--engine", "gym", "--workers", workers) as trainer:
        wait_until(Path("stepping").exists)
        trainer.send_signal(number)
        assert "Traceback" not in trainer.communicate(timeout=30)[1]
    assert not leftover_processes(str(tmp_path), patience=2)


def test_the_pool_needs_nothing_that_only_linux_has(tmp_path):
    Path("sitecustomize.py").write_text(
        "import fcntl, os, select\n"
        "del os.pidfd_open, os.sched_getaffinity, os.sched_setscheduler, os.SCHED_BATCH, fcntl.F_SETSIG, select.epoll\n"
    )
    hidden = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"}
    words = ["train", "toy_envs:Point", "--seed", 0, "--iterations", 2, "--engine", "gym"]
    run_ars(*words, "--workers", 2, "--recycle-every", 30, "--logdir", "hidden", env=hidden)
    call_ars(*words, "--workers", 0, "--logdir", "plain")
    assert policy_bytes("hidden") == policy_bytes("plain")

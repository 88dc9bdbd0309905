"""Users' own policies: scored, watched, trained, resumed and loaded."""

import json
import os
import shutil
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, call_ars, policy_bytes, run_ars
from toy_envs import Point

import ars

QUICK = {"workers": 0, "seed": 1, "directions": 4, "eval_episodes": 2}
PID_FILE = """
class PID:
    parameter_count = 2
    def reset(self, params):
        self.gains, self.total = params, 0.0
    def act(self, observation):
        self.total += observation[2]
        return -self.gains[0] * observation[2] - self.gains[1] * self.total
"""


class PID:
    parameter_count = 2

    def __init__(self, start=(0.0, 0.0)):
        self.initial_params = start
        self.total = 0.0  # Never reset, as a user might forget to.

    def reset(self, params):
        self.gains = params

    def act(self, observation):
        self.total = self.total + observation
        return -self.gains[0] * observation - self.gains[1] * self.total


def by_hand(env, act, seed, reset=lambda: None):
    observation, total, done = env.reset(seed=seed)[0], 0.0, False
    reset()
    while not done:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, done = total + reward, terminated or truncated
    return total


def balance(observation):
    return int(observation[2] > 0)


@pytest.mark.parametrize("workers", [None, 2])
def test_a_function_scores_as_in_a_plain_loop(workers):
    expected = [by_hand(gym.make("CartPole-v1"), balance, seed) for seed in (3, 4, 5)]
    assert len(set(expected)) > 1
    assert ars.evaluate(lambda seen: balance(seen), "CartPole-v1", 3, seed=3, workers=workers).returns == expected


def test_a_function_acts_on_the_bullet_engine_as_on_the_stock_step():
    scores = [
        ars.evaluate(lambda seen: np.sin(9 * seen[:3]), "HopperBulletEnv-v0", 2, engine=engine, episode_length=8)
        for engine in ("bullet", "gym")
    ]
    np.testing.assert_allclose(scores[0].returns, scores[1].returns, rtol=1e-4)


def test_a_function_gets_the_raw_observation_and_need_not_pickle():
    lock, seen = threading.Lock(), []

    def stick(observation):
        with lock:
            seen.append(observation)
        return 0

    ars.evaluate(stick, "Blackjack-v1", 2)
    assert seen == [gym.make("Blackjack-v1").reset(seed=seed)[0] for seed in (0, 1)]
    with pytest.raises(ars.InputError, match="cannot be sent to a worker"):
        ars.evaluate(stick, "Blackjack-v1", workers=1)


def test_an_object_is_reset_for_each_episode_even_when_given_as_its_act():
    class Ramp:
        def reset(self):
            self.level = 0.0

        def act(self, observation):
            self.level += 0.125
            return np.full(2, min(self.level, 1.0), np.float32)

    ramp = Ramp()
    expected = [by_hand(Point(), ramp.act, seed, ramp.reset) for seed in range(2)]
    assert ars.evaluate(ramp, Point, 2).returns == ars.evaluate(ramp.act, Point, 2).returns == pytest.approx(expected)


def test_play_records_a_function():
    pytest.importorskip("pygame"), pytest.importorskip("imageio_ffmpeg")
    shown = ars.play(lambda seen: balance(seen), "CartPole-v1", video="a.gif", width=64, episode_length=12)
    assert shown.returns == [12] and Path("a.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        (lambda seen: 7, {}, "the action 7 does not fit"),
        (lambda seen: None, {}, "the action None does not fit"),
        (lambda: 0, {}, "cannot be called with one observation"),
        (balance, {"engine": "twin"}, "a controller is Python code"),
        (balance, {"env": None}, "does not name its environment"),
        (3, {}, "or a callable"),
    ],
)
def test_what_cannot_be_scored_is_refused(policy, settings, message):
    with pytest.raises(ars.InputError, match=message):
        ars.evaluate(policy, **{"env": "CartPole-v1"} | settings)


@pytest.mark.parametrize("algo", ["ars", "es", "nes", "cma", "pgpe"])
def test_every_search_improves_a_controller_from_its_own_start(algo):
    before = ars.evaluate(PID((0.1, 0)), Point, workers=0).mean
    run = ars.train(Point, algo, controller=PID((0.1, 0)), iterations=12, preset="none", workers=0, seed=1)
    assert ars.evaluate(run, workers=0).mean > before
    assert run.policy.params.shape == (2,) and np.abs(run.policy.params - [0.1, 0]).max() > 0


def test_a_controller_resumes_exactly_and_loads():
    ars.train(Point, controller=PID(), iterations=6, logdir="whole", **QUICK | {"workers": 2})
    ars.train(Point, policy=PID(), iterations=3, logdir="halves", **QUICK)
    with pytest.raises(ars.InputError, match="`controller` as a Python object"):
        ars.resume("halves", Point)
    run = ars.resume("halves", Point, controller=PID(), iterations=6)
    assert policy_bytes("halves") == policy_bytes("whole")

    loaded = ars.load("whole/policy.npy", controller=PID)
    assert by_hand(Point(), loaded.act, 0, loaded.reset) == pytest.approx(ars.evaluate(run, episodes=1, workers=0).mean)
    assert ars.resume("halves", Point, controller=PID()).best.act(np.ones(2)).shape == (2,)
    bare = ars.load("whole/policy.npy")
    assert (bare.params == run.policy.params).all()
    for use in (lambda: bare.act(np.ones(2)), lambda: ars.evaluate(bare, Point)):
        with pytest.raises(ars.InputError, match="a file holds no code"):
            use()
    with pytest.raises(ars.InputError, match="cannot be exported"):
        ars.export(run, "pid.h")
    assert ars.train(policy=run.policy, iterations=1, **QUICK | {"step_size": 0}).policy.params == pytest.approx(
        bare.params
    )


def test_a_named_controller_is_found_again_from_any_folder():
    flags = "Pendulum-v1", "--controller", "pid.py:PID", "--seed", 0, "--directions", 2, "--eval-episodes", 1
    Path("pid.py").write_text(PID_FILE)
    started = run_ars("train", *flags, "--iterations", 1, "--workers", 1, "--logdir", "halves")
    assert "engine       gym" in started.stderr and "a controller is Python code" in started.stderr
    call_ars("train", *flags, "--iterations", 2, "--workers", 0, "--logdir", "whole")
    os.mkdir("elsewhere"), os.chdir("elsewhere")
    run_ars("resume", "../halves", "--iterations", 2)
    assert policy_bytes("../halves") == policy_bytes("../whole")
    score = json.loads(run_ars("eval", "../halves", "--episodes", 1, "--json").stdout)
    assert ars.evaluate(ars.load_run("../halves"), episodes=1).returns == score["returns"]
    assert ars.load("../halves").act(np.ones(3)).shape == (1,)


def test_the_example_trains():
    shutil.copy(ROOT / "examples/gait.py", "gait.py")
    run = ars.train("Swimmer-v5", controller="gait.py:Gait", iterations=1, episode_length=20, **QUICK)
    assert 0 < np.abs(run.policy.params - [0.5, 0.5, 0.5, 0, 0]).max() < 0.3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"controller": balance}, "no parameters to train"),
        ({"controller": PID((1, 2, 3))}, "Make it 2 finite numbers"),
        ({"controller": "missing.py:PID"}, "the controller file .* does not exist"),
        ({"controller": "PID"}, "as file.py:Class"),
        ({"controller": "toy_envs:Pont"}, "Did you mean Point"),
        ({"hidden": 8}, "Leave --hidden"),
        ({"history": 2}, "Leave --history"),
        ({"normalize": True}, "raw observations"),
        ({"algo": "ddpg"}, "cannot train a policy with a controller"),
        ({"policy": ROOT / "policies/Pendulum-v1.npy"}, "has no controller"),
    ],
)
def test_what_cannot_be_trained_is_refused(settings, message):
    with pytest.raises(ars.InputError, match=message):
        ars.train(Point, **{"controller": PID, "iterations": 1, "workers": 0} | settings)


def test_a_run_keeps_its_kind_of_policy():
    with ars.Trainer(Point, controller=PID, **QUICK) as trainer, pytest.raises(ars.InputError, match="keeps"):
        trainer.set(controller=None)
    with ars.Trainer(Point, **QUICK) as trainer, pytest.raises(ars.InputError, match="has no controller"):
        trainer.set(controller=PID)

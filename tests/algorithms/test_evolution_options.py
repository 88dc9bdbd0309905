"""Shaping, snapshots and the smoothed target, which serve every algorithm."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from search_tasks import ECHO, linear_policy
from support import policy_bytes

import ars
from ars.algorithms.steps import State
from ars.config.settings import Settings
from ars.runs.checkpoint import Checkpoint
from ars.training.budget import seems_on_target, with_average

SMALL = {"engine": "gym", "directions": 8, "step_size": 0.05, "seed": 0, "workers": 0, "quiet": True}


@pytest.mark.parametrize("algo", ["ars", "es"])
def test_a_users_shaping_is_learned_from_and_never_reported(algo):
    def shaping(observation, action, reward, info):
        return 1 + action[0]

    run = ars.train(ECHO, algo, shaping=shaping, iterations=25, **SMALL | {"workers": 1})
    assert run.policy.act(np.zeros(2))[0] > 0.8
    assert all(row["train_return"] < 0 for row in run.history) and run.history[-1]["eval_return"] < -3


def test_the_named_shaping_takes_the_generic_engine_and_shows_in_the_score_alone(capsys):
    settings = {"iterations": 3, "eval_every": 1, "eval_episodes": 1, "seed": 0, "workers": 0}
    run = ars.train("MountainCar-v0", "nes", shaping="mountain-car", **settings)
    assert "shaped reward needs the environment's own step" in capsys.readouterr().err
    assert all(row["train_return"] == approx(-row["train_length"]) for row in run.history)
    assert all(row["eval_return"] == -row["eval_length"] for row in run.history)
    assert any(row["score_mean"] > row["train_return"] + 0.01 for row in run.history)


def test_snapshots_are_the_policies_of_their_iterations():
    ars.train(ECHO, "es", snapshot_every=2, iterations=3, logdir="run", **SMALL)
    ars.resume("run", iterations=5)
    ars.train(ECHO, "es", iterations=4, logdir="four", **SMALL)
    kept = sorted(Path("run/snapshots").iterdir())
    assert [path.name for path in kept] == ["policy-000002.npy", "policy-000004.npy"]
    assert kept[1].read_bytes() == policy_bytes("four")


def test_one_lucky_evaluation_cannot_meet_a_smoothed_target():
    settings, snapshot = Settings(target=10, target_smoothing=0.75), Checkpoint(State(linear_policy([0])))
    averages, stops = [], []
    for score in (24, 0, 0, 0, 18, 17):
        snapshot = with_average(settings, replace(snapshot, eval_return=score))
        averages.append(snapshot.eval_average)
        stops.append(seems_on_target(settings, snapshot))
    assert averages == approx([24, 12, 8, 6, 9, 11]) and stops == [False] * 5 + [True]


def test_a_pause_does_not_move_a_smoothed_stop():
    settings = SMALL | {"target": -0.3, "target_smoothing": 0.8, "eval_every": 2}
    whole = ars.train(ECHO, "nes", iterations=200, logdir="whole", **settings).history
    ars.train(ECHO, "nes", iterations=7, logdir="paused", **settings)  # It closes with an extra evaluation.
    paused = ars.resume("paused", iterations=200).history
    assert 7 < len(paused) == len(whole) < 200 and paused[-1]["eval_average"] == whole[-1]["eval_average"] >= -0.3
    assert policy_bytes("paused") == policy_bytes("whole")

"""A failed check sends the run back to the last state that was vouched for, and a leak is cured that way."""

from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stateful_envs import Coasting, Dented, OwnGenerator, Unseeded, Widening
from support import metrics, policy_bytes
from toy_envs import Point

import ars
from ars.training import going_back

QUICK = {"directions": 3, "seed": 0, "eval_episodes": 1, "quiet": True, "workers": 0}


def timeless(rows):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def params(env, **settings):
    return ars.train(env, **QUICK | {"iterations": 3} | settings).policy.params.tolist()


@pytest.fixture
def audit(monkeypatch):
    """It vouches for iteration 2, and fails at iteration 6 unless the run is on the gym engine."""

    def check(session, state, final):
        if state.clock.iteration == 6 and session.workers.report.engine.name != "gym":
            return going_back.Setback("The audit failed", {"engine": "gym"})
        return state.clock.iteration == 2

    monkeypatch.setattr(going_back, "CHECKS", [check])


@pytest.mark.usefixtures("audit")
def test_a_run_goes_back_to_what_was_vouched_for_across_resumes_and_keeps_its_new_engine(capsys):
    settings = QUICK | {"engine": "bullet", "episode_length": 20, "eval_every": 3, "snapshot_every": 1}
    name = "InvertedPendulumSwingupBulletEnv-v0"
    ars.train(name, iterations=2, logdir="wanted", **settings)
    ars.resume("wanted", iterations=7, engine="gym")
    capsys.readouterr()

    ars.train(name, iterations=2, logdir="run", **settings)
    ars.resume("run", iterations=5)
    reached = policy_bytes("run")
    with ars.Trainer.resume("run", iterations=6) as trainer:
        assert next(trainer.run())["iteration"] == 3
    assert "goes back from iteration 6 to iteration 2" in capsys.readouterr().err
    assert len(metrics("run")) == len(list(Path("run/snapshots").iterdir())) == 3
    assert Path("run/set-aside-000005.npy").read_bytes() == reached

    assert ars.resume("run", iterations=7).config["engine_used"] == "gym"
    assert "goes back" not in capsys.readouterr().err
    assert timeless(metrics("run")) == timeless(metrics("wanted"))
    for file in "policy.npy", "best.npy":
        assert Path("run", file).read_bytes() == Path("wanted", file).read_bytes()


def test_a_run_never_goes_back_past_a_change_of_the_users(monkeypatch):
    def check(session, state, final):
        return (
            state.clock.iteration == 5 and not session.workers.spec.leaks and going_back.Setback("No", {"leaks": True})
        )

    monkeypatch.setattr(going_back, "CHECKS", [check])
    with ars.Trainer(Point, **QUICK) as trainer:
        list(trainer.run(iterations=2))
        trainer.set(step_size=0.5)
        assert [row["iteration"] for row in trainer.run(iterations=5)] == [3, 4, 3, 4, 5]
        assert [row["iteration"] for row in trainer.history] == [1, 2, 3, 4, 5]


def test_a_leak_that_shows_at_once_is_cured_before_training_and_after_a_resume(capsys):
    ars.train(Coasting, **QUICK, iterations=1, logdir="run")
    assert "each episode gets a fresh instance" in capsys.readouterr().err
    resumed = ars.resume("run", Coasting, iterations=3).policy.params.tolist()
    assert resumed == params(Coasting, fresh_env=True)
    assert not {"warning:", "goes"} & set(capsys.readouterr().err.split())


@pytest.mark.parametrize("workers", [0, 2])
def test_a_leak_that_shows_late_gives_the_bytes_of_a_run_that_never_had_it(workers, capsys):
    run, clean = (
        ars.train(Dented, **QUICK | own, iterations=20) for own in ({"workers": workers}, {"fresh_env": True})
    )
    assert capsys.readouterr().err.count("to its start") == 1
    assert timeless(run.history) == timeless(clean.history) and np.array_equal(run.policy.params, clean.policy.params)


def test_a_score_does_not_depend_on_the_episodes_before_it():
    policy = ars.train(Point, **QUICK, iterations=1).policy
    one_by_one = [ars.evaluate(policy, Coasting, 1, seed, workers=0).mean for seed in range(3)]
    assert ars.evaluate(policy, Coasting, 3, workers=0).returns == one_by_one


def normalized():
    return gym.wrappers.NormalizeObservation(Coasting())


def averaging():
    centre = np.zeros(2)

    def centred(observation):
        centre[:] += 0.01 * (np.abs(observation) + 5 - centre)
        return observation - centre

    return gym.wrappers.TransformObservation(Point(), centred, None)


@pytest.mark.parametrize(
    ("env", "settings", "words"),
    [
        (normalized, {}, "keeps RunningMeanStd.count"),
        (averaging, {}, "keeps centred.centre"),
        (Widening, {}, "keeps Widening.offset"),
        (OwnGenerator, {}, "does not seed the generator OwnGenerator.rng"),
        (Unseeded, {}, "an unseeded generator"),
        (Coasting, {"fresh_env": False}, "--fresh-env is 0"),
    ],
)
def test_what_has_no_cure_is_named_once(env, settings, words, capsys):
    params(env, **settings)
    said = capsys.readouterr().err
    assert said.count(words) == 1 and "gets a fresh instance" not in said


def test_a_curriculum_is_never_erased():
    rows = ars.train(Widening, **QUICK, iterations=4).history
    assert all(later["train_return"] > row["train_return"] + 40 for row, later in pairwise(rows))

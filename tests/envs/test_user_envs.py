"""Users' environments bend the Gymnasium contract. We train wherever the meaning is clear."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import call_ars, policy_bytes, run_ars
from toy_envs import AnySpaces, Point, Remembering, Unseeded

import ars
from ars.envs.naming import find_env
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerSpec

QUICK = {"iterations": 2, "directions": 3, "workers": 0, "seed": 0}


def bent(reset=lambda observation, info: (observation, info), step=lambda *five: five):
    class Bent(Point):
        def reset(self, **kwargs):
            return reset(*super().reset(**kwargs))

        def step(self, action):
            return step(*super().step(action))

    return Bent


class Duck:
    """No base class, no seed argument, and the old `seed` method."""

    def __init__(self):
        self.inner = Point()
        self.observation_space, self.action_space = self.inner.observation_space, self.inner.action_space
        self.step = self.inner.step

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        return self.inner.reset(seed=self.next_seed)[0]


class ForgetsSuper(Point):
    def reset(self, seed=None):
        self.position, self.clock = self.np_random.uniform(-1, 1, 2), 0
        return self.position.copy(), {}


class NeedsOptions(Point):
    def reset(self, seed, options):
        return super().reset(seed=seed)


class ReusesItsBuffer(Point):
    def step(self, action):
        observation, *rest = super().step(action)
        self.buffer = getattr(self, "buffer", np.zeros(2))
        self.buffer[:] = observation
        action[:] = 9
        return self.buffer, *rest


BENDS = {
    "lists": bent(lambda o, i: [o.tolist(), i], lambda o, *rest: [tuple(o), *rest]),
    "column": bent(step=lambda o, *rest: (o[:, None], *rest)),
    "bare reset": bent(lambda o, i: o),
    "no info": bent(lambda o, i: (o, None), lambda o, r, t, u, i: (o, r, t, u, None)),
    "boxed numbers": bent(step=lambda o, r, t, u, i: (o, np.array([r]), np.array([t]), np.array([u]), i)),
    "listed flags": bent(step=lambda o, r, t, u, i: (o, [r], [t], [u], i)),
    "only the flags listed": bent(step=lambda o, r, t, u, i: (o, r, [t], [u], i)),
    "integer flags": bent(step=lambda o, r, t, u, i: (o, r, None, int(u), i)),
    "empty list for info": bent(lambda o, i: (o, [])),
    "duck": Duck,
    "needs options": NeedsOptions,
    "forgets super": ForgetsSuper,
    "reuses its buffer": ReusesItsBuffer,
}


class SamplesItsSpaces(Point):
    def __init__(self):
        super().__init__()
        self.observation_space = gym.spaces.Dict({"at": gym.spaces.Box(0, 1, (2,), np.float64)})

    def reset(self, seed=None):
        gym.Env.reset(self, seed=seed)
        start = self.observation_space.sample()
        self.position, self.clock = start["at"], 0
        assert not np.isin(start["at"], np.random.default_rng(seed).random(8)).any()
        return start, {}

    def step(self, action):
        observation, *rest = super().step((action + self.action_space.sample()) / 2)
        return {"at": observation}, *rest


def test_an_environment_that_samples_its_spaces_repeats(capsys):
    alone, shared = (ars.train(SamplesItsSpaces, **QUICK | {"workers": count}).policy for count in (0, 2))
    assert "warning" not in capsys.readouterr().err
    assert np.array_equal(alone.params, shared.params)


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("bend", BENDS)
@pytest.mark.parametrize(("engine", "tolerance"), [("gym", 1e-12), ("auto", 1e-5)])
def test_a_bent_environment_trains_like_a_proper_one(bend, engine, tolerance, capsys):
    params = ars.train(BENDS[bend], engine=engine, preset="none", **QUICK).policy.params
    assert "warning" not in capsys.readouterr().err
    assert params == pytest.approx(ars.train(Point, engine="gym", preset="none", **QUICK).policy.params, rel=tolerance)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (bent(lambda o, i: None), r"reset\(\) returned None"),
        (bent(step=lambda *five: None), r"step\(\) returned None"),
        (bent(step=lambda o, *rest: (o[:1], *rest)), "1 numbers, not 2"),
        (bent(step=lambda o, *rest: ({"x": o}, *rest)), "does not fit the observation space"),
        (bent(step=lambda o, r, *rest: (o, None, *rest)), "reward is None"),
        (bent(step=lambda o, r, *rest: (o, o, *rest)), "reward is array"),
        (bent(step=lambda o, r, t, u, i: (o, r, t, i, u)), "`truncated` is {"),
        (lambda: AnySpaces(gym.spaces.Dict({(0, 1): Point().action_space}), Point().action_space), "Use strings"),
    ],
)
def test_an_unclear_environment_is_refused(env, message):
    with pytest.raises(ars.InputError, match=message):
        ars.train(env, **QUICK)


@pytest.mark.parametrize("env", [Unseeded, Remembering])
def test_training_warns_when_a_seed_does_not_repeat(env, capsys):
    ars.train(env, **QUICK)
    assert capsys.readouterr().err.count("does not repeat") == 1


@pytest.mark.parametrize(
    ("env", "fresh", "used"), [("Point", "yes", "yes"), ("Unseeded", "NO", "NO"), ("Remembering", "yes", "NO")]
)
def test_check_tells_fresh_from_used(env, fresh, used):
    report = call_ars("check", f"toy_envs:{env}").stdout
    assert f"on a fresh instance: {fresh}; on a used one: {used}" in report
    assert "Box(2,)" in report and "steps/s" in report
    assert ("engine        twin" if env == "Point" else "gym (the twin engine is not used, since") in report


def test_check_names_the_fast_engine_and_refuses_what_is_unfit():
    report = call_ars("check", "HopperBulletEnv-v0").stdout
    assert "engine        twin" in report and "step limit    1,000" in report
    assert "Not fit" in call_ars("check", "toy_envs:Poisoned", "--env-kwargs", '{"every": 1}', code=1).stdout
    assert "4 values" in call_ars("check", "toy_envs:OldGym", code=2).stderr


OWN_ENV = """
import gymnasium
from helper_of_mine import Base
class Mine(Base):
    pass
gymnasium.register("lab/Mine-v0", entry_point="test:Mine")
"""


def test_every_way_to_name_an_environment_resumes_from_another_folder():
    home = Path("mes expériences")
    home.mkdir()
    (home / "helper_of_mine.py").write_text("from toy_envs import Point as Base")
    (home / "test.py").write_text(OWN_ENV)  # The standard library has a module of this name too.
    params = set()
    for name in ("test:lab/Mine-v0", "test:Mine", "./test.py:Mine"):
        stdout = run_ars(
            "train", name, "--iterations", 1, "--seed", 0, "--workers", 1, "--engine", "gym", cwd=home
        ).stdout
        folder = home / stdout.split()[-1]
        call_ars("resume", folder, "--iterations", 2)
        params.add(ars.load(folder).params.tobytes())
    assert len(params) == 1
    assert "Return" in call_ars("eval", folder, "--workers", 1).stdout
    assert "expériences".encode("utf-32-le")[:12] not in policy_bytes(folder)


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [
        (Remembering, {}, "episodes"),
        ("CartPole-v1", {"shaping": lambda *step: step[2]}, "a shaped reward"),
        ("CartPole-v1", {"env_kwargs": {"render_mode": "rgb_array"}}, "render_mode"),
        ("CartPole-v1", {"fresh_env": True}, "a fresh instance"),
    ],
)
def test_the_gym_engine_runs_with_its_reason(env, settings, reason, capsys):
    assert ars.train(env, preset="none", **QUICK, **settings).config["engine_used"] == "gym"
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (lambda: gym.make("CartPole-v1"), {}),
        ("CartPole-v1", {"log_info": "height"}),
        (lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5), {}),
    ],
)
def test_a_factory_a_wrapper_or_a_logged_key_keeps_the_twin(env, settings):
    fast, plain = (ars.train(env, preset="none", engine=name, **QUICK, **settings) for name in ("auto", "gym"))
    assert fast.config["engine_used"] == "twin"
    assert fast.history[0]["train_return"] == plain.history[0]["train_return"]


@pytest.mark.parametrize(("keeps_count", "builds"), [(False, 1), (True, 2)])
def test_a_refused_environment_is_built_again_only_if_the_trial_left_a_mark(keeps_count, builds):
    class Refused(Point):
        def __init__(self):
            super().__init__()
            self.count = 0
            built.append(self)

        def step(self, action):
            self.count += keeps_count
            return super().step(action * (os.path.exists(".") and self.count >= 0))

    built = []
    with WorkerGroup(WorkerSpec(find_env(Refused)), workers=0) as workers:
        assert (workers.report.engine.name, len(built), built[-1].count) == ("gym", builds, 0)


def test_a_legacy_generator_stays_one_and_is_seeded():
    class Legacy(Point):
        def __init__(self):
            super().__init__()
            self.np_random = np.random.RandomState()

        def reset(self, seed=None):
            self.position, self.clock = self.np_random.rand(2), 0
            return self.position.copy(), {}

    still = ars.train(Legacy, step_size=0, **QUICK).policy
    score = ars.evaluate(still, episodes=1, seed=5, workers=0)
    assert score.mean == pytest.approx(-10 * np.random.RandomState(5).rand(2).sum())


def test_a_factory_makes_an_id_that_an_import_in_this_process_registered(capfd):
    import pybullet_envs_gymnasium  # noqa: F401

    name, settings = "InvertedPendulumBulletEnv-v0", QUICK | {"workers": 1, "preset": "none", "engine": "gym"}
    made = ars.train(lambda: gym.make(name), **settings)
    assert "Overriding" not in capfd.readouterr().err
    assert np.array_equal(made.policy.params, ars.train(name, **settings).policy.params)


def test_a_stock_id_keeps_its_name_behind_its_package():
    config = ars.train("pybullet_envs_gymnasium:InvertedPendulumBulletEnv-v0", **QUICK).config
    assert config["env"] == "InvertedPendulumBulletEnv-v0"


UNGUARDED = """import os, ars
from toy_envs import Point as Mine
os.environ["DEPTH"] = os.environ.get("DEPTH", "") + "x"
assert len(os.environ["DEPTH"]) < 3, "workers are starting workers"
ars.train("mine:Mine", iterations=1, workers=1)
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_an_environments_file_that_trains_when_imported_is_refused(workers):
    Path("mine.py").write_text(UNGUARDED)
    stderr = run_ars("train", "mine.py:Mine", "--workers", workers, code=2).stderr
    assert "mine.py, line 5, starts workers" in stderr and "__main__" in stderr


def test_what_an_environment_prints_before_it_fails_is_shown(capfd, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def build():
        print("last", "words")
        raise RuntimeError

    with pytest.raises(ars.RunError):
        ars.train(build, workers=1)
    assert "last words" in capfd.readouterr().err

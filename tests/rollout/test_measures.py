"""--log-info's wildcards and reducers, and an evaluation's grid and recording."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, call_ars
from toy_envs import Point

import ars

PENDULUM, HOPPER = (ROOT / "policies" / f"{name}.npy" for name in ("Pendulum-v1", "Hopper-v5"))


class Counting(Point):
    """Seed s lasts s + 2 steps, and reports 1, 2, ... on all but the last, which gives 0."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        last = self.clock == self.episode_seed % 4 + 2
        info = {"count": 0 if last else self.clock, "pos[0]": 7.0, "name": "text", "pair": np.ones(2)}
        return observation, reward, last, False, info | ({"is_success": True} if last else {})


def still(observation):
    return np.zeros(2, np.float32)


def in_slots(num_envs):
    return gym.vector.SyncVectorEnv([Counting] * num_envs)


@pytest.mark.parametrize(("env", "settings"), [(Counting, {}), (in_slots, {"num_envs": 3})])
def test_reducers_act_within_an_episode_and_a_bare_key_pools_the_steps(env, settings):
    def info(*keys):  # The episodes are (1, 0) and (1, 2, 0).
        return ars.evaluate(still, env, episodes=2, log_info=keys, **settings).info

    assert info("count", *(f"count:{name}" for name in ("mean", "sum", "last", "max"))) == {
        "count": 4 / 5,
        "count:mean": (1 / 2 + 3 / 3) / 2,
        "count:sum": 2.0,
        "count:last": 0.0,
        "count:max": 1.5,
    }
    assert info("*:sum") == {"count": 2.0, "is_success": 1.0, "pos[0]": 17.5}
    assert info("pos[0]", "is_?uccess:last") == {"pos[0]": 7.0, "is_success": 1.0}


def test_training_logs_them_and_says_what_no_step_had(capsys):
    keys = ["is_*:last", "count:median"]
    row = ars.train(Counting, log_info=keys, iterations=1, directions=2, workers=0, seed=0).history[-1]
    assert row["info_is_success"] == row["eval_info_is_success"] == 1
    assert "no step's info had 'count:median'. The reducers are mean, sum" in capsys.readouterr().err


def test_the_twin_gives_the_stock_simulators_measures():
    keys = [f"reward_*:{name}" for name in ("mean", "sum", "last", "max")] + ["z_*"]
    common = {"episodes": 3, "episode_length": 30, "log_info": keys, "workers": 0}
    stock = ars.evaluate(HOPPER, **common).info
    assert len(stock) == 13
    assert ars.evaluate(HOPPER, engine="twin", precision="double", **common).info == pytest.approx(stock, rel=1e-4)


def test_a_grid_scores_each_combination_as_it_would_alone():
    words = ["eval", PENDULUM, "--episodes", 2, "--workers", 0, "--grid", "env.g=5,10"]
    rows = json.loads(call_ars(*words, "--json").stdout)
    alone = [ars.evaluate(PENDULUM, episodes=2, workers=0, env_kwargs={"g": g}).mean for g in (5, 10)]
    assert [(row["env.g"], row["mean"]) for row in rows] == [(5, alone[0]), (10, alone[1])]
    assert [line.split()[0] for line in call_ars(*words).stdout.splitlines()] == ["return", "env.g=5", "env.g=10"]


def test_a_recording_replays_in_the_environment():
    score = ars.evaluate(PENDULUM, episodes=2, seed=5, workers=0, record="steps.npz")
    steps, env = dict(np.load("steps.npz")), gym.make("Pendulum-v1")
    assert steps["returns"].tolist() == score.returns and steps["seeds"].tolist() == [5, 6]
    assert np.flatnonzero(steps["truncated"]).tolist() == [199, 399] and not steps["terminated"].any()
    observation, _ = env.reset(seed=6)
    for row in np.flatnonzero(steps["episode"] == 1):
        assert np.array_equal(steps["observations"][row], observation)
        observation, reward, *_ = env.step(steps["actions"][row])
        assert np.array_equal(steps["next_observations"][row], observation) and steps["rewards"][row] == reward


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grid": {"g": [1, 2]}}, r"Write env\.g="),
        ({"grid": {"env.gravity": [1]}}, "at env.gravity=1: .* does not take"),
        ({"grid": {"env.g": [1]}, "env_kwargs": {"g": 2}}, "Keep one"),
        ({"grid": {"env.g": [1]}, "record": "a.npz"}, "Leave --grid out"),
        ({"record": "a.csv"}, "must end in .npz"),
        ({"record": "a.npz", "episodes": 100_000, "episode_length": 100_000}, "GiB"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, message):
    with pytest.raises(ars.InputError, match=message):
        ars.evaluate(PENDULUM, workers=0, **settings)
    assert not list(Path().iterdir())

"""Shared resets, growing horizons, weighted reward terms and presets."""

import gymnasium as gym
import numpy as np
import pytest
from toy_envs import Point

import ars
from ars.algorithms import ALGORITHMS
from ars.config.presets import preset_tables
from ars.config.resolve import NewRun, resolve
from ars.config.settings import Settings
from ars.envs.naming import find_env
from ars.rollout.jobs import STOCK_TERMS, LearningReward
from ars.training.advice import Advice
from ars.training.iteration import learning_reward
from ars.workers.group import WorkerGroup
from ars.workers.spec import WorkerSpec

QUICK = {"workers": 0, "seed": 0, "directions": 3, "eval_episodes": 1, "eval_every": 0}


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({}, [0, 0, 1, 1, 2, 2]),
        ({"reset_seed": "episode"}, [0, 1, 2, 3, 4, 5]),
        ({"reset_seed": "iteration"}, [0] * 6),
        ({"episodes_per_direction": 2}, [0, 1, 0, 1, 2, 3, 2, 3, 4, 5, 4, 5]),
        ({"episodes_per_direction": 2, "reset_seed": "iteration"}, [0, 1] * 6),
    ],
)
def test_which_episodes_share_a_reset(settings, pattern, monkeypatch):
    monkeypatch.setattr("ars.workers.repeats.RepeatCheck.sample", lambda *_: None)  # Its replays also reset.
    seeds = []

    class Watched(Point):
        def reset(self, *, seed=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    ars.train(Watched, engine="gym", iterations=2, closing_episodes=1, **QUICK, **settings)
    first, second = np.reshape(seeds[-2 * len(pattern) - 2 : -2], (2, -1)).tolist()  # Two close it.
    assert [list(dict.fromkeys(first)).index(seed) for seed in first] == pattern
    assert not {*first} & {*second, *seeds[-2:]}


def test_the_training_horizon_grows_and_evaluation_keeps_the_full_one():
    settings = QUICK | {"eval_every": 1, "episode_length": 10, "horizon_start": 2, "horizon_timesteps": 48}
    history = ars.train(Point, iterations=5, **settings).history
    # Six episodes an iteration, and one more step for each six trained.
    assert [row["train_length"] for row in history] == [2, 4, 8, 10, 10]
    assert {row["eval_length"] for row in history} == {10}


def test_term_weights_fade_to_the_true_reward():
    settings = Settings(reward_weights="alive=0,progress=3", fade_timesteps=100)
    assert learning_reward(settings, 25).weights == {"alive": 0.25, "progress": 2.5}
    assert learning_reward(settings, 100).weights == {}
    assert learning_reward(Settings(reward_weights="alive=0", fade_timesteps=None), 10**9).weights == {"alive": 0}


def test_terms_from_info_steer_learning_and_not_the_reported_return():
    settings = QUICK | {"iterations": 3, "preset": "none"}
    weighted = ars.train(Point, reward_weights="near=-1", fade_timesteps=None, **settings)
    shaped = ars.train(Point, shaping=lambda o, a, r, info: info["effort"] - info["near"], **settings)
    plain = ars.train(Point, **settings)
    assert weighted.policy.params == pytest.approx(shaped.policy.params, rel=1e-4)  # The twin, against Python.
    assert weighted.policy.params != pytest.approx(plain.policy.params, rel=0.1)
    assert weighted.history[0]["train_return"] == plain.history[0]["train_return"]


def test_a_term_or_an_info_key_that_is_never_reported_is_warned_of(capsys):
    ars.train(Point, reward_weights="naer=2,effort=0", log_info="efort", iterations=2, **QUICK)
    stderr = capsys.readouterr().err
    assert stderr.count("warning") == 2 and "'naer'" in stderr and "'efort'" in stderr


@pytest.mark.parametrize(
    "env",
    [
        *(f"{name}BulletEnv-v0" for name in ("Hopper", "InvertedDoublePendulum", "InvertedPendulumSwingup", "Reacher")),
        *(
            f"{name}-v{version}"
            for name in ("Hopper", "HalfCheetah", "Ant", "InvertedDoublePendulum")
            for version in (4, 5)
        ),
        *("Humanoid-v4", "InvertedPendulum-v4", "CartPole-v1", "Pendulum-v1"),
    ],
)
def test_stock_terms_mean_the_same_on_the_generic_engine(env):
    reward = LearningReward({"alive": 0.0, "cost": 5.0, "progress": 2.0}, shift=0.25)
    scores = {}
    for engine in ("gym", "fast"):
        with WorkerGroup(
            WorkerSpec(find_env(env), engine=engine, term_keys=STOCK_TERMS, precision="double"), workers=0
        ) as workers:
            scores[engine] = workers.play_at_random([1, 2], 30, reward).scores
    assert scores["gym"] == pytest.approx(scores["fast"], abs=1e-4)


def test_a_walker_that_only_stands_is_told_so(capsys):
    # Untrained, the ant stands still and collects its bonus.
    ars.train("Ant-v5", preset="none", step_size=0, episode_length=300, iterations=6, **QUICK | {"eval_every": 1})
    assert capsys.readouterr().err.count("alive bonus alone") == 1


@pytest.mark.parametrize(("progress", "length"), [(900, 1000), (1, 40)])
def test_a_walker_that_travels_or_still_falls_is_not(progress, length, capsys):
    advice = Advice()
    for _ in range(9):
        row = {"eval_progress": progress, "eval_length": length, "eval_return": length, "nonfinite_episodes": 0}
        advice.consider(row, None, 1000)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_preset_is_valid_and_names_a_real_task(algo):
    find_env("HopperBulletEnv-v0"), find_env("ars:ContinuousCartPole-v0")
    tasks = {spec.name for spec in gym.registry.values()} | {"Walking"}
    assert preset_tables(algo).keys() == {"auto", "paper"}
    for preset, tables in preset_tables(algo).items():
        for task in tables:
            assert task == "default" or task.removeprefix("ars:") in tasks
            chosen = {"algo": algo, "preset": preset, "env": f"{task}-v0"}
            name = resolve(chosen, NewRun(task=f"{task}-v0")).preset_name
            assert ("general" if task == "default" else task) in name or tables[task].keys() == {"twin"}
            plan = resolve(chosen, NewRun(on_twin=True, task=f"{task}-v0"))
            assert ("on the twin" in plan.preset_name) == plan.needs_twin == ("twin" in tables[task])
            assert plan.shrinking <= plan.algorithm.values().keys()


def test_a_warm_start_skips_the_presets_curricula():
    settings = QUICK | {"iterations": 1, "episode_length": 250}
    cold = ars.train("Hopper-v5", closing_episodes=1, **settings)
    warm = ars.train(policy=cold.policy, **settings)
    assert cold.config["horizon_start"] and cold.config["reward_weights"]
    assert not (warm.config["horizon_start"] or warm.config["reward_weights"])


def test_the_general_preset_ends_and_evaluates_in_good_time_where_episodes_are_short():
    run = ars.train(Point, episode_length=1, target=-9, workers=0, seed=0)
    assert (run.config["engine_used"], len(run.history)) == ("twin", 250)
    with ars.Trainer(Point, ars.ARS(), workers=0) as trainer:
        assert trainer.config["iterations"] == 5000


def test_the_general_preset_shrinks_for_a_wide_observation_unless_told():
    config = ars.train(Point, env_kwargs={"size": 100}, step_size=0.3, iterations=1, **QUICK).config
    assert (config["noise"], config["step_size"]) == (0.04, 0.3)


@pytest.mark.parametrize(
    ("env", "solved"), [("CartPole-v1", 475), ("Acrobot-v1", -100), ("MountainCarContinuous-v0", 90)]
)
def test_the_general_preset_solves_small_tasks_that_it_does_not_know(env, solved, monkeypatch):
    from dataclasses import replace

    monkeypatch.setitem(gym.registry, "Unknown-v0", replace(gym.spec(env), id="Unknown-v0"))
    run = ars.train("Unknown-v0", iterations=100, eval_episodes=30, eval_every=0, workers=0, seed=11)
    assert run.history[-1]["eval_return"] > solved

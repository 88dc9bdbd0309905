import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import metrics, policy_bytes
from toy_envs import Endless, Point

import ars

QUICK = {"engine": "gym", "workers": 0, "seed": 0, "directions": 4}


@pytest.mark.parametrize(
    ("budget", "iterations"),
    [
        ({"iterations": "3e0"}, 3),
        ({"timesteps": 161}, 3),
        ({"timesteps": 160, "iterations": 9}, 2),
        ({"minutes": 1e-9}, 1),
    ],
)
def test_the_first_budget_met_ends_the_run_with_an_evaluation(budget, iterations):
    history = ars.train(Point, eval_every=0, **QUICK, **budget).history
    assert [row["iteration"] for row in history] == list(range(1, iterations + 1))
    assert ["eval_return" in row for row in history] == [False] * (iterations - 1) + [True]
    assert (history[-1]["timesteps"], history[-1]["episodes"]) == (80 * iterations, 8 * iterations)


def test_a_target_stops_at_its_evaluation_and_discards_the_work_after_it():
    settings = QUICK | {"workers": 2, "eval_every": 3, "step_size": 0.05}
    history = ars.train(Point, target=-4, logdir="stopped", **settings).history
    assert [row for row in history if row.get("target_met")] == history[-1:]
    assert history[-1]["target_return"] > -4
    ars.train(Point, iterations=len(history), logdir="counted", **settings)
    assert policy_bytes("stopped") == policy_bytes("counted")


def test_evaluation_can_follow_timesteps():
    history = ars.train(Point, eval_every=0, eval_timesteps=200, iterations=9, **QUICK).history
    assert [row["timesteps"] for row in history if "eval_return" in row] == [240, 400, 640, 720]


def test_the_best_policy_is_the_best_evaluated_one():
    ars.train(Point, eval_every=1, iterations=6, snapshot_every=1, logdir="run", **QUICK)
    run = ars.resume("run", Point, step_size=30, iterations=8)
    best = max(run.history, key=lambda row: row["eval_return"])["iteration"]
    assert best < 8
    assert Path("run/best.npy").read_bytes() == Path(f"run/snapshots/policy-{best:06}.npy").read_bytes()


def test_stopping_changing_and_going_on_equals_resuming_with_the_change():
    with ars.Trainer(
        Point, ars.ARS(4, step_size=0.05, noise=0.1), engine="gym", workers=2, seed=0, logdir="live"
    ) as trainer:
        for row in trainer.run(iterations=50):
            if row["iteration"] == 2:
                break
        trainer.set(step_size=0.5, shift=1)
        assert [row["iteration"] for row in trainer.run(iterations=4)] == [3, 4]
    ars.train(
        Point, ars.ARS(4, step_size=0.05, noise=0.1), engine="gym", workers=0, seed=0, iterations=2, logdir="resumed"
    )
    config = ars.resume("resumed", Point, iterations=4, step_size=0.5, shift=1).config
    assert policy_bytes("live") == policy_bytes("resumed")
    assert [row["step_size"] for row in metrics("live")] == [0.05, 0.05, 0.5, 0.5]
    assert config == json.loads(Path("resumed/config.json").read_text()) | {
        "adapt": ("auto",),
        "hidden": (),
        "log_info": (),
        "track": (),
    }
    assert config["changes"] == [
        {
            "from_iteration": 3,
            "settings": {"iterations": 4, "shift": 1, "step_size": 0.5},
            "previous": {"iterations": 2, "shift": 0, "step_size": 0.05},
        }
    ]


def test_a_change_inside_the_loop_applies_to_the_very_next_iteration():
    with ars.Trainer(Point, **QUICK | {"workers": 1}) as trainer:
        for row in trainer.run(iterations=3):
            trainer.set(directions=row["iteration"], env_kwargs={"steps": 2})
        assert [row["timesteps"] for row in trainer.history] == [80, 84, 92]


def test_a_refused_change_leaves_the_trainer_as_it_was():
    with ars.Trainer(Point, **QUICK | {"workers": 1}) as trainer:
        for changes, message in [
            ({"hidden": "8"}, "cannot change"),
            ({"top": 9}, "above --directions"),
            ({"stepsize": 1}, "Did you mean step_size"),
            ({"env_kwargs": {"size": 3}}, "does not fit"),
        ]:
            with pytest.raises(ars.InputError, match=message):
                trainer.set(**changes)
        list(trainer.run(iterations=2))
    assert np.array_equal(trainer.policy.params, ars.train(Point, iterations=2, **QUICK).policy.params)
    with pytest.raises(ars.InputError, match="closed"):
        trainer.run()


def test_top_scales_with_directions_unless_it_was_set():
    paper = ars.train("HalfCheetah-v5", preset="paper", episode_length=2, iterations=1, **QUICK | {"directions": 16})
    assert paper.config["top"] == 2
    ars.train(Point, iterations=1, logdir="unset", **QUICK)
    ars.train(Point, iterations=1, logdir="set", top=2, **QUICK)
    assert ars.resume("unset", Point, directions=10).config["top"] == 5
    assert ars.resume("set", Point, directions=10).config["top"] == 2


def test_a_new_budget_replaces_a_spent_one_and_a_finished_run_says_so(capsys):
    ars.train(Point, iterations=2, logdir="run", **QUICK)
    assert len(ars.resume("run", Point).history) == 2
    assert "Budgets are totals" in capsys.readouterr().err
    assert len(ars.resume("run", Point, timesteps=400).history) == 5


@pytest.mark.parametrize(
    "harder", [{"env_kwargs": {"steps": 50}}, {"eval_env_kwargs": {"steps": 50}}, {"episode_length": 9}]
)
def test_scores_on_another_task_neither_meet_the_target_nor_stay_the_best(harder):
    easy = {"episode_length": 1} if "episode_length" in harder else {"env_kwargs": {"steps": 1}}
    settings = QUICK | easy | {"target": -3, "eval_every": 1, "step_size": 0, "iterations": 2}
    ars.train(Point, logdir="run", **settings)
    assert len(ars.resume("run", Point, **easy).history) == 1
    resumed = ars.resume("run", Point, **harder)
    with ars.Trainer(Point, **settings) as trainer:
        list(trainer.run())
        trainer.set(**harder)
        list(trainer.run())
    for run in (resumed, trainer.result()):
        assert len(run.history) == 2
        assert run.best.obs_count == run.history[1]["timesteps"]


def test_a_curriculum_that_is_given_after_its_end_is_warned_of(capsys):
    ars.train(Point, iterations=2, fade_timesteps=100, logdir="run", **QUICK)
    ars.resume("run", Point, reward_weights="effort=0", horizon_start=2)
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    assert "--reward-weights has no effect: it ends at step 100, and the run is at 160" in warning


def test_ending_evaluations_on_a_resume_drops_the_presets_target():
    with ars.Trainer("CartPole-v1", "nes", preset="paper", logdir="run", workers=0) as trainer:
        assert trainer.result().config["target"]
    with ars.Trainer.resume("run", eval_every=0) as trainer:
        assert trainer.result().config["target"] is None


def test_a_policy_from_a_class_keeps_its_episode_length():
    ars.train(Point, episode_length=4, iterations=1, logdir="run", **QUICK)
    assert ars.evaluate("run", Point, episodes=1, workers=0).lengths == [4]


def test_a_fork_leaves_its_source_alone():
    ars.train("toy_envs:Point", iterations=2, logdir="source", **QUICK)
    before = {path: path.read_bytes() for path in Path("source").iterdir()}
    fork = ars.resume("source", logdir="fork", iterations=4)
    assert {path: path.read_bytes() for path in Path("source").iterdir()} == before
    assert fork.history[:2] == metrics("source")
    ars.resume("source", iterations=4)
    assert policy_bytes("fork") == policy_bytes("source")


def test_a_run_from_python_objects_asks_for_them_again():
    ars.train(Point, shaping=lambda *step: step[2], iterations=1, logdir="run", **QUICK)
    with pytest.raises(ars.InputError, match="`env=`"):
        ars.resume("run")
    with pytest.raises(ars.InputError, match="`shaping=`"):
        ars.resume("run", Point)


def test_a_warm_start_has_the_network_statistics_and_environment_of_its_policy():
    first = ars.train("Pendulum-v1", hidden=3, env_kwargs={"g": 2}, iterations=2, logdir="first", **QUICK).policy
    second = ars.train(policy="first/policy.npy", step_size=0, iterations=1, **QUICK)
    assert np.array_equal(second.policy.params, first.params)
    assert second.policy.obs_count == first.obs_count + second.history[0]["timesteps"]
    assert (second.config["env"], second.config["env_kwargs"]) == ("Pendulum-v1", {"g": 2})


def test_evaluate_is_the_loop_that_a_user_would_write():
    policy = ars.train("Pendulum-v1", iterations=3, **QUICK).policy
    env, returns = gym.make("Pendulum-v1"), []
    for seed in range(5, 8):
        (observation, _), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            observation, reward, _, done, _ = env.step(policy.act(observation))
            total += reward
        returns.append(total)
    for engine in ("gym", "fast"):
        score = ars.evaluate(policy, episodes=3, seed=5, engine=engine, workers=0)
        assert score.returns == pytest.approx(returns, rel=1e-6)
        assert (score.lengths, score.std) == ([200] * 3, pytest.approx(np.std(returns), rel=1e-4))


@pytest.mark.parametrize("engine", ["gym", "twin"])
def test_evaluation_takes_its_own_arguments_and_info_is_logged(engine):
    settings = QUICK | {"engine": engine, "eval_env_kwargs": {"steps": 4}, "log_info": "near,effort"}
    row = ars.train(Point, iterations=1, **settings).history[0]
    assert (row["train_length"], row["eval_length"]) == (10, 4)
    assert row["info_near"] + row["info_effort"] == pytest.approx(row["train_return"] / 10)


@pytest.mark.parametrize(
    ("env", "episode_length", "expected"),
    [
        ("toys/Point-v0", None, 7),
        ("toys/Point-v0", 9, 9),
        (lambda: gym.wrappers.ClipReward(gym.make("toys/Point-v0"), -9, 9), 9, 9),
        (Endless, 5000, 5000),
        (Endless, None, 1000),
    ],
)
@pytest.mark.parametrize("engine", ["gym", "twin"])
def test_the_episode_length_is_the_flags_then_the_environments_then_1000(env, episode_length, expected, engine, capsys):
    settings = QUICK | {"engine": engine, "directions": 1, "horizon_start": None}
    run = ars.train(env, episode_length=episode_length, iterations=1, eval_episodes=1, **settings)
    assert run.history[0]["train_length"] == run.history[0]["eval_length"] == expected
    assert run.policy.obs_count == 2 * expected
    assert ("no step limit" in capsys.readouterr().err) == (expected == 1000)


def test_a_run_survives_a_change_of_working_folder():
    os.mkdir("elsewhere")
    with ars.Trainer(Point, logdir="run", **QUICK) as trainer:
        os.chdir("elsewhere")
        list(trainer.run(iterations=2))
    assert len(ars.load_run("../run").history) == 2


@pytest.mark.parametrize("edit", [{"hidden": [8]}, {"bias": False}, {"action_bins": 3}])
def test_a_network_edited_in_the_config_is_refused(edit):
    config = ars.train(Point, iterations=1, logdir="run", **QUICK).config
    Path("run/config.json").write_text(json.dumps(config | edit))
    with pytest.raises(ars.InputError, match=f"has {next(iter(edit))} = .* Put that back"):
        ars.resume("run", Point, iterations=2)
    Path("run/config.json").write_text(json.dumps(config))
    assert len(ars.resume("run", Point, iterations=2).history) == 2


def test_status_config_and_score_describe_a_run_without_changing_it():
    settings = {"engine": "gym", "workers": 0, "seed": 0, "episode_length": 5, "directions": 2, "iterations": 4}
    settings |= {"episodes_per_direction": 1}
    with ars.Trainer("Pendulum-v1", logdir="run", **settings) as trainer:
        rows = trainer.run()
        next(rows)
        status = trainer.status
        assert (status.iteration, status.timesteps, status.fraction_done, status.finished) == (1, 20, 0.25, False)
        assert trainer.score([3, 4]) == ars.evaluate(trainer.policy, episodes=2, seed=3, engine="gym", workers=0).mean
        for seeds in (3, [], [-1], [0.5], range(10**12)):
            with pytest.raises(ars.InputError, match="seeds must be"):
                trainer.score(seeds)
        trainer.forget_workers()
        assert (trainer.config["workers"], ars.load_run("run").config["workers"]) == (0, None)
        assert len(list(rows)) == 3 and trainer.status.finished
    assert trainer.policy.params.tobytes() == ars.train("Pendulum-v1", **settings).policy.params.tobytes()

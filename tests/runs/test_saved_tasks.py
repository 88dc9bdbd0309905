"""A policy or a run that is used again meets the task that it had, or the user is told."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import metrics
from toy_envs import Point

import ars
from ars.cli import main

QUICK = {"engine": "gym", "workers": 0, "seed": 0, "directions": 2, "iterations": 2}


@pytest.mark.parametrize("steps", [3, np.array(3)], ids=["plain", "no file can hold it"])
@pytest.mark.parametrize("env", [Point, "toy_envs:Point"])
def test_a_policy_in_memory_keeps_its_environments_arguments(env, steps, capsys):
    run = ars.train(env, env_kwargs={"steps": steps}, **QUICK)
    for given in (None, env):
        assert ars.evaluate(run.policy, given, episodes=1, workers=0).lengths == [3]
        assert ars.train(given, policy=run.policy, **QUICK).history[0]["train_length"] == 3
    assert "warning" not in capsys.readouterr().err


def test_a_sweep_from_such_a_policy_keeps_them_too():
    policy = ars.train(Point, env_kwargs={"steps": 3}, **QUICK).policy
    sweep = ars.sweep(Point, policy=policy, seeds=[0], iterations=1, directions=2, workers=1, engine="gym")
    assert sweep.runs[0].history[0]["train_length"] == 3


def test_a_file_that_cannot_hold_them_asks_for_them(capsys):
    run = ars.train(Point, env_kwargs={"steps": 3}, logdir="run", **QUICK)
    assert ars.evaluate("run", Point, episodes=1, workers=0, env_kwargs={"steps": 3}).lengths == [3]
    assert "warning" not in capsys.readouterr().err
    for policy, env in [("run", Point), (run.policy, lambda: Point())]:
        assert ars.evaluate(policy, env, episodes=1, workers=0).lengths == [10]
        assert ": steps. Unless they are built in" in capsys.readouterr().err


def test_training_says_when_a_policy_gets_the_default_task(capsys):
    ars.train(Point, logdir="run", **QUICK)
    assert main(["train", "--policy", "run", "--workers", "0"]) == 2
    assert "does not name its environment, so this is HalfCheetahBulletEnv-v0" in capsys.readouterr().err


def test_a_run_stands_for_its_policy(capsys):
    run = ars.train(Point, step_size=5, noise=0.1, eval_every=1, preset="none", **QUICK | {"iterations": 8})
    latest, best = (ars.evaluate(policy, workers=0).returns for policy in (run.policy, run.best))
    assert ars.evaluate(run, workers=0).returns == latest != best == ars.evaluate(run, best=True, workers=0).returns
    for _ in range(2):  # The second replaces a file.
        assert ars.export(run, "act.py").read_text() == ars.export(run.policy, "other.py").read_text()
    assert ars.evaluate(run.policy, best=True, workers=0).returns == latest
    assert "this is a single policy" in capsys.readouterr().err


def test_a_changed_task_keeps_the_former_best(capsys):
    ars.train("toy_envs:Point", logdir="run", **QUICK)
    best = Path("run/best.npy").read_bytes()
    ars.resume("run", iterations=3, env_kwargs={"steps": 50})
    assert Path("run/best-until-000002.npy").read_bytes() == best != Path("run/best.npy").read_bytes()
    assert capsys.readouterr().err.count("kept as run/best-until-000002.npy") == 1


@pytest.mark.parametrize("change", [{"activation": "relu"}, {"action_mapping": "tanh"}])
def test_a_setting_that_changes_what_the_weights_mean_warns(change, capsys):
    ars.train("toy_envs:Point", hidden=3, logdir="run", **QUICK)
    ars.train(policy="run", **QUICK)
    assert "acts differently" not in capsys.readouterr().err
    ars.train(policy="run", **QUICK | change)
    assert capsys.readouterr().err.count("acts differently") == 1
    assert len(ars.resume("run", target=-1e9, **change).history) > 2  # The old score does not meet the target.
    assert capsys.readouterr().err.count("acts differently") == 1


def test_resume_names_what_it_ignores_in_a_config_file(capsys):
    ars.train("toy_envs:Point", logdir="run", **QUICK)
    for table, warnings in [({"logdir": "run", "algo": "ars"}, 0), ({"logdir": "fork", "algo": "es"}, 2)]:
        Path("more.json").write_text(json.dumps(table))
        ars.resume("run", config="more.json")
        assert capsys.readouterr().err.count("is ignored") == warnings


def test_resume_does_not_claim_that_the_gym_engine_was_asked_for(capsys):
    ars.train("toy_envs:Unseeded", logdir="run", **QUICK | {"engine": "auto"})
    ars.resume("run")
    assert "gym (as so far in this run" in capsys.readouterr().err


def test_an_interrupted_run_of_a_class_says_how_to_go_on_in_python(capsys):
    with pytest.raises(KeyboardInterrupt), ars.Trainer(Point, logdir="run", **QUICK):
        raise KeyboardInterrupt
    assert "Continue with: ars.resume('run', env=...)" in capsys.readouterr().err


def test_a_run_in_the_default_parent_does_not_block_later_ones():
    command = ["train", "toy_envs:Point", "--iterations", "1", "--workers", "0"]
    assert main([*command, "--logdir", "runs"]) == main(command) == 0
    assert len(metrics("runs/toy_envs-Point_1")) == 1


def test_a_trainer_that_is_open_at_exit_saves():
    script = (
        "import ars; trainer = ars.Trainer('toy_envs:Point', logdir='run', workers=1, directions=2, engine='gym')\n"
        "rows = trainer.run(iterations=100)\n"
        "for _ in range(3): next(rows)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    with ars.Trainer.resume("run", workers=0) as trainer:
        assert len(trainer.history) == 3

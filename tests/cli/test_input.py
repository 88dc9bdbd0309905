"""Every mistake exits 2 before training starts, naming the cause and the fix."""

import json
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import policy_bytes
from toy_envs import Point

import ars
from ars.cli import main


def refusal(command, capsys):
    before = sorted(Path().rglob("*"))
    assert main(shlex.split(command)) == 2
    output = capsys.readouterr()
    assert output.out == "" and "Traceback" not in output.err
    assert sorted(path for path in Path().rglob("*") if "__pycache__" not in path.parts) == before
    return output.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("Pendulm-v1", "Did you mean Pendulum-v1?"),
        ("HalfCheetahBullet-v0", "Did you mean HalfCheetahBulletEnv-v0?"),
        ("Pendulum-v0", "is retired or does not exist. Did you mean Pendulum-v1?"),
        ("Hopper-v2", "Did you mean Hopper-v5?"),
        ("CartPole", "needs a version. Did you mean CartPole-v1?"),
        ("no_such_module:Env", "there is no module 'no_such_module'"),
        ("toy_envs:Piont", "Did you mean Point?"),
        ("missing.py:Env", "missing.py does not exist"),
        ("missing.py", "missing.py:MyEnv"),
        ("ars:train", "there is no environment ars:train"),
        ("toy_envs:OldGym", "4 values"),
        ("toy_envs:AnySpaces", "Give it with --env-kwargs"),
        ("toy_envs:Unseeded --engine fast", "--engine fast is not possible"),
        ("toy_envs:Point --eval-env-kwargs '{\"size\": 3}'", "changes the spaces"),
        ("Pendulum-v1 --env CartPole-v1", "two environments"),
        ("Pendulum-v1 --env-kwargs '{\"gravity\": 3}'", "does not take 'gravity'"),
        ("Pendulum-v1 --env-kwargs \"{'g': 3}\"", "JSON object with double quotes"),
        ("--directions 4 --top 5", "--top is 5, above --directions, which is 4"),
        ("--step-size -1e-3", "--step-size must be at least 0"),
        ("--noise nan", "--noise must be a finite number"),
        ("--noise 0", "--noise must be above 0"),
        ("--iterations 2.5", "--iterations must be a whole number"),
        ("--timesteps 1e999", "--timesteps must be a whole number"),
        ("--seed -1", "--seed must be at least 0"),
        ("--hidden 64,0", "layer sizes"),
        ("--algo asr", "Did you mean ars?"),
        ("--step_size 1", "Did you mean --step-size?"),
        ("--target 5 --eval-every 0", "--eval-every must be at least 1"),
        ("--episode-timeout 5", "--workers 1"),
        ("--reward-weights alive", "names with numbers"),
        ("--redis-address localhost:6379", "--ray-address"),
        ("--policy missing.npy", "missing.npy does not exist"),
        ("--config missing.toml", "missing.toml does not exist"),
        ("--policy ~nobody-here/p.npy", "does not exist"),
        ("--config ~nobody-here/c.toml", "does not exist"),
        ("Pendulum-v1 --bias ture", "unrecognized arguments: ture"),
        ("--algo ddpg --n-step 1e19", "--n-step must be at most"),
        ("--workers 1e6", "at most 1,024"),
        ("--directions 1e12", "the limit is 2,000,000"),
        ("Pendulum-v1 --hidden 1e6,1e6", "the limit is 50,000,000"),
        ("toy_envs:Point --env-kwargs '{\"size\": 5000}' --directions 1e5", "GiB"),
    ],
)
def test_a_mistake_in_train(flags, message, capsys):
    assert message in refusal(f"train --workers 0 {flags}", capsys)


def test_a_mistake_is_refused_from_inside_a_worker_too(capsys):
    assert "4 values" in refusal("train toy_envs:OldGym --workers 2", capsys)


def test_exploration_noise_that_would_fill_the_memory_is_refused():
    with pytest.raises(ars.InputError, match="Lower --episode-length"):
        ars.train(Point, "gpomdp", episode_length=1e9, workers=0)


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert 'pip install ".[mujoco]"' in refusal("train Hopper-v5 --workers 0", capsys)


def test_mistakes_about_an_existing_run(capsys):
    ars.train("Pendulum-v1", preset="none", iterations=1, workers=0, logdir="my runs/first")
    Path("empty").mkdir()
    for command, message in [
        ("train --logdir 'my runs/first'", "ars resume 'my runs/first'"),
        ("train --logdir 'my runs/first/policy.npy'", "is a file"),
        ("resume nowhere", "does not exist"),
        ("resume ~nobody-here", "does not exist"),
        ("resume empty", "holds no run"),
        ("resume 'my runs'", "Did you mean my runs/first?"),
        ("resume 'my runs/first/policy.npy'", "Give its folder"),
        ("resume 'my runs/first' --hidden 8", "--hidden cannot change"),
        ("resume 'my runs/first' --env CartPole-v1", "does not fit"),
        ("eval 'my runs/first' --episodes 0", "at least 1"),
        ("eval 'my runs/first/policy.npy' --best", "run folder"),
        ("train --policy 'my runs/first' --hidden 8 --workers 0", "own network"),
        ("plot ~nobody-here/run --out c.png", "does not exist"),
        (f"plot {'x' * 300} --out c.png", "a shorter path"),
        (f"export 'my runs/first' --out {'x' * 300}.py", "a shorter path"),
        (f"sweep Pendulum-v1 --seeds 0 --logdir {'x' * 300}", "a shorter path"),
        ("tarin", "Did you mean train?"),
    ]:
        assert message in refusal(command, capsys), command
    misfit = refusal("eval 'my runs/first' --env Acrobot-v1 --workers 0", capsys)
    assert "Box(3,) -> Box(1,)" in misfit and "Box(6,) -> Discrete(3)" in misfit


def test_newer_formats_are_refused(capsys):
    ars.train("toy_envs:Point", iterations=1, workers=0, logdir="run")
    record = np.load("run/policy.npy")
    record["meta"] = str(record["meta"]).replace('"format_version": 1', '"format_version": 9')
    np.save("newer.npy", record)
    config = json.loads(Path("run/config.json").read_text())
    Path("run/config.json").write_text(json.dumps(config | {"format_version": 9, "later_setting": 1}))
    for command in ("eval newer.npy", "resume run", "train --config run/config.json"):
        assert "format version 9" in refusal(command, capsys)


def test_values_that_no_run_writes_are_refused(capsys):
    policy = ars.train("toy_envs:Point", iterations=1, workers=0, logdir="run").policy
    replace(policy, episode_length=-5).save("edited.npy")
    assert "episode length is -5" in refusal("eval edited.npy --env toy_envs:Point", capsys)
    config = json.loads(Path("run/config.json").read_text())
    for edit, message in [({"seed": None}, "lost the run's seed"), ({"given": [{}]}, "given is damaged")]:
        Path("run/config.json").write_text(json.dumps(config | edit))
        assert message in refusal("resume run", capsys)


def test_a_policy_is_saved_where_it_is_loaded_from(monkeypatch):
    policy = ars.train(Point, iterations=1, workers=0).policy
    monkeypatch.setenv("HOME", os.getcwd())
    policy.save("~/p.npy")
    assert np.array_equal(ars.load("~/p.npy").params, policy.params)


def test_a_policy_cut_anywhere_is_refused():
    ars.train(Point, iterations=1, workers=0).policy.save("whole.npy")
    content = Path("whole.npy").read_bytes()
    for length in [*range(300), len(content) // 2, len(content) - 1]:
        Path("cut.npy").write_bytes(content[:length])
        with pytest.raises(ars.InputError, match="Get a whole copy"):
            ars.load("cut.npy")


def test_files_that_are_or_claim_to_be_huge_are_refused_unread(capsys):
    with open("claims.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    assert "claims 8,000,000,000,000 bytes" in refusal("eval claims.npy --env Pendulum-v1", capsys)
    Path("sparse").touch()
    os.truncate("sparse", 2**36)
    assert "too large" in refusal("eval sparse", capsys)
    assert "too large" in refusal("train --config sparse", capsys)


TOML = 'env = "toy_envs:Point"\n# café\nstep_size = 0.1\ntimesteps = 1000\nseed = 3\nhidden = [4]\nworkers = 0\n'
JSON = '{"env": "toy_envs:Point", "Step-Size": "0.1",\n"timesteps": 1e3, "seed": 3.0, "hidden": "4", "workers": 0}'


def test_config_files_as_people_save_them_give_the_same_run():
    variants = {
        "clean.toml": TOML.encode(),
        "bom.toml": TOML.replace("\n", "\r\n").encode("utf-8-sig"),
        "utf16.toml": TOML.encode("utf-16"),
        "spelling.toml": TOML.replace("step_size", "step-size").replace("1000", "1e3").encode(),
        "utf16be.json": JSON.encode("utf-16-be"),
        "réglages du jour.txt": JSON.encode("utf-8-sig"),
    }
    for name, content in variants.items():
        Path(name).write_bytes(content)
        assert ars.train(config=name, logdir=f"run {name}").config["step_size"] == 0.1
        assert policy_bytes(f"run {name}") == policy_bytes("run clean.toml")


@pytest.mark.parametrize(("word", "encoding"), [("опыт", "cp1251"), ("café", "cp1252"), ("実験", "shift-jis")])
def test_a_config_file_in_a_legacy_encoding_is_refused(word, encoding, capsys):
    Path("c.toml").write_bytes(f'seed = 1\nlogdir = "{word}"\n'.encode(encoding))
    assert re.search("line 2 is not UTF-8.*saved as UTF-8", refusal("train --config c.toml", capsys))


def test_a_repeated_flag_says_which_value_counts(capsys):
    assert (
        main(["train", "toy_envs:Point", "--workers", "0", "--iterations", "3", "--iterations", "1", "--logdir", "run"])
        == 0
    )
    assert "--iterations is given more than once: 1 is used, and 3 is not" in capsys.readouterr().err
    assert len(ars.load_run("run").history) == 1


def test_flags_beat_the_config_which_beats_the_preset():
    Path("c.toml").write_text("noise = 0.5\nstep_size = 0.5\n")
    config = ars.train(Point, preset="paper", config="c.toml", noise=0.25, iterations=1, workers=0).config
    assert (config["noise"], config["step_size"], config["clip_reward"]) == (0.25, 0.5, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("step_sise = 1", "in c.toml: there is no setting 'step_sise'. Did you mean step_size?"),
        ("noise = -1", "in c.toml: --noise must be above 0"),
        ("directions = true", "whole number"),
        ("step_size = 1\nstep-size = 2", "set twice"),
        ('{"noise": 1, "noise": 2}', "set twice"),
        ('{"noise": NaN}', "finite"),
        ("seed = 1\nnoise = 0,5", "line 2"),
        ("seed =\xa01", "no-break spaces"),
        ("", "is empty"),
        ("# seed = 1\n", "is empty"),
        ("{}", "is empty"),
    ],
)
def test_a_mistake_in_a_config_file(content, message, capsys):
    Path("c.toml").write_text(content)
    assert message in refusal("train --config c.toml", capsys)


def test_python_calls_raise_our_own_errors():
    unpicklable = os.scandir()
    run = ars.train(Point, iterations=1, workers=0, logdir="run")
    for call, message in [
        (lambda: ars.train(Point()), "instance"),
        (lambda: ars.train(42), "an id, a class or a callable"),
        (lambda: ars.train(lambda: None, workers=0), "has no reset"),
        (lambda: ars.train(lambda: unpicklable, workers=1), "cannot be sent to a worker"),
        (lambda: ars.train(Point, directons=4), "Did you mean directions"),
        (lambda: ars.train(Point, ars.ARS(), noise=1), r"belongs in ARS\("),
        (lambda: ars.ARS(directions=2, top=3), "above"),
        (lambda: ars.evaluate(np.zeros(3)), "an ars.Policy or a callable"),
        (lambda: ars.resume(run), "a run folder must be a name or a path"),
        (lambda: ars.resume("run", Point, logdir=5), "--logdir must be a name or a path"),
        (lambda: run.policy.save("run"), "is a folder"),
        (lambda: run.policy.save("nowhere/p.npy"), "Make it first"),
    ]:
        with pytest.raises(ars.ArsError, match=message):
            call()
    unpicklable.close()

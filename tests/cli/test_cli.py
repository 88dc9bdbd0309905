import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from support import ars_command, metrics, policy_bytes, run_ars

import ars
from ars.cli import command_parser, main
from ars.pool.machine import usable_cores


def test_with_no_arguments_it_trains_the_bullet_cheetah_on_every_core_without_chatter():
    result = run_ars("train", "--iterations", 1, "--episode-length", 20)
    header = dict(line.split(maxsplit=1) for line in result.stderr.splitlines())
    assert list(header) == [
        "environment",
        "algorithm",
        "engine",
        "workers",
        "tuning",
        "run",
        "until",
        "tuned",
        "iteration",
    ]
    assert header["environment"].startswith("HalfCheetahBulletEnv-v0")
    assert "preset auto" in header["algorithm"] and header["engine"].startswith("twin")
    assert header["workers"] == str(usable_cores())
    assert result.stdout.startswith("Evaluation return")
    assert result.stdout.endswith("ars eval runs/HalfCheetahBulletEnv-v0_1\n")


@pytest.mark.parametrize("env", ["HalfCheetah-v5", "AntBulletEnv-v0"])
@pytest.mark.parametrize(("engine", "workers"), [("gym", 1), ("auto", 0)])
def test_simulators_neither_print_nor_litter(env, engine, workers):
    flags = ("--engine", engine, "--workers", workers, "--episode-length", 5, "--directions", 1, "--quiet")
    result = run_ars("train", env, "--iterations", 1, *flags)
    assert (len(result.stderr.splitlines()), len(result.stdout.splitlines())) == (5, 4), result
    assert os.listdir() == ["runs"]


def test_eval_prints_exactly_one_json_object_even_if_the_environment_prints():
    Path("noisy.py").write_text("from toy_envs import Point\nprint('hello')")
    run = ars.train("toy_envs:Point", iterations=2, workers=0, logdir="run")
    for workers in (0, 2):
        flags = ("--env", "noisy:Point", "--episodes", 3, "--seed", 4, "--workers", workers)
        score = json.loads(run_ars("eval", "run", "--json", *flags).stdout)
        assert score["returns"][1:] == ars.evaluate(run.policy, episodes=2, seed=5, workers=0).returns
        assert score["mean"] == pytest.approx(sum(score["returns"]) / 3)
        assert score["lengths"] == [10] * 3 and score["std"] > 0


def test_a_command_line_for_bullet3s_script_works():
    Path("notes.txt").touch()
    stderr = run_ars("train", "--env", "CartPole-v1", "--seed", 1, "--steps", 2, "--logdir", ".", "--mp", 0).stderr
    assert "run folder   CartPole-v1_1" in stderr and "in this process" in stderr
    assert len(metrics("CartPole-v1_1")) == 2
    ars.train("CartPole-v1", seed=1, iterations=2, workers=0, logdir="python")
    assert policy_bytes("python") == policy_bytes("CartPole-v1_1")


@pytest.mark.parametrize(
    ("line", "bias"),
    [
        ("--bias Hopper-v5", "1"),
        ("--bias off Hopper-v5", "off"),
        ("Hopper-v5 --bias", "1"),
        ("--bias none Hopper-v5", "none"),
    ],
)
def test_a_switch_may_stand_before_the_environment(line, bias):
    assert vars(command_parser("train").parse_args(line.split())) == {"bias": bias, "named_env": "Hopper-v5"}


def test_check_suggests_training_on_what_it_checked(capsys):
    assert main(["check", "toy_envs:Point", "--env-kwargs", '{"size": 3}']) == 0
    assert capsys.readouterr().out.endswith("""ars train toy_envs:Point --env-kwargs '{"size": 3}'\n""")


@pytest.mark.parametrize(("size", "start"), [((24, 120), "\r100%|"), ((0, 0), "\niteration 3")])
def test_a_terminal_gets_a_bar_or_lines_if_it_has_no_size(size, start):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
    command = ars_command("train", "toy_envs:Point", "--iterations", 3, "--workers", 0)
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, check=True, timeout=60)
    screen = os.read(ours, 2**16).decode()
    os.close(ours), os.close(theirs)
    assert all(part in screen for part in (start, "return", "steps/s", "left"))


def test_help_loads_no_heavy_library():
    for words, heavy in [(["--help"], "numpy"), (["train", "--help"], "gymnasium")]:
        result = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "ars", *words], capture_output=True, text=True, check=True
        )
        assert "usage: ars" in result.stdout
        assert heavy not in result.stderr

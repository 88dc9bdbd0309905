"""Ordinary accidents around a run: its folder, its streams, its names and its installation."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import HELPERS, ROOT, ars_command, metrics, policy_bytes
from toy_envs import Point

import ars
from ars.common.errors import import_extra
from ars.runs.folder import RunFolder

SMALL = {"directions": 2, "eval_episodes": 1, "workers": 0, "seed": 1, "quiet": True}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("accident", [shutil.rmtree, lambda path: os.rename(path, "moved")])
@pytest.mark.parametrize("goes_on", [True, False])
def test_a_trainer_whose_folder_is_gone_spares_the_next_run_and_saves_its_own(accident, goes_on):
    ars.train("toy_envs:Point", iterations=4, logdir="undisturbed", **SMALL)
    trainer = ars.Trainer("toy_envs:Point", iterations=4, logdir="run", **SMALL)
    rows = trainer.run()
    next(rows), next(rows)
    accident("run")
    ars.train("toy_envs:Point", iterations=1, logdir="run", **SMALL | {"seed": 2})
    newcomer = contents("run")
    with pytest.raises(ars.RunError, match=r"(?s)deleted or moved.*Iteration 2 is saved.*run-rescued_1"), trainer:
        if goes_on:
            next(rows)
    rows.close()
    assert contents("run") == newcomer
    ars.resume("run-rescued_1")
    assert policy_bytes("run-rescued_1") == policy_bytes("undisturbed")
    assert [row["iteration"] for row in metrics("run-rescued_1")] == [1, 2, 3, 4]


def test_of_two_trainers_that_start_together_the_second_is_refused():
    def overtaken():
        if not first:
            first.append(ars.Trainer(Point, logdir="run", **SMALL))
        return Point()

    first = []
    with pytest.raises(ars.InputError, match="in use by another trainer"):
        ars.train(overtaken, iterations=1, logdir="run", **SMALL)
    first[0].close()
    with pytest.raises(ars.InputError, match="already holds a run"):
        RunFolder.create(Path("run"), "late")
    assert not list(Path("run").glob("*/config.json"))


class Wanderer(Point):
    def __init__(self):
        super().__init__()
        os.chdir("assets")

    def step(self, action):
        assert Path("model.xml").exists()
        return super().step(action)


class CompiledWanderer(Wanderer):
    step = Point.step


@pytest.mark.parametrize(("env", "engine"), [(Wanderer, "gym"), (CompiledWanderer, "twin")])
def test_an_environment_that_changes_the_working_folder_moves_nothing_of_ours(env, engine, tmp_path):
    Path("assets").mkdir()
    Path("assets/model.xml").touch()
    ars.train(env, iterations=1, logdir="run", **SMALL)
    assert ars.resume("run", env, iterations=2).config["engine_used"] == engine
    assert Path.cwd() == tmp_path
    assert len(metrics("run")) == 2
    assert os.listdir("assets") == ["model.xml"]


def shell(redirection, *words):
    command = ["bash", "-c", f'"$@" {redirection}', "bash", *ars_command(*words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize(("redirection", "code"), [(">/dev/full", 1), (">&-", 0), ("2>/dev/full", 0), (">&- 2>&-", 0)])
def test_a_full_or_closed_stream_costs_no_run(redirection, code):
    result = shell(
        redirection, "train", "toy_envs:Point", "--iterations", 1, "--workers", 1, "--engine", "gym", "--logdir", "run"
    )
    assert (result.returncode, "cannot write to stdout" in result.stderr) == (code, bool(code)), result.stderr
    assert "Traceback" not in result.stderr
    assert len(metrics("run")) == 1


def test_a_result_that_stdout_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    result = shell("", "export", ROOT / "policies" / "CartPole-v1.npy", "--out", "é.py")
    assert (result.returncode, result.stdout) == (0, "Wrote \\xe9.py\n")


def test_help_on_a_full_disk_is_an_error():
    result = shell(">/dev/full", "--help")
    assert result.returncode == 1 and result.stderr.startswith("error: ") and result.stderr.count("\n") == 1


def run_python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=200)


INTERRUPTED_IMPORT = """
import signal, sys

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == sys.argv[1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as interruption:  # As compiled modules do.
                raise ImportError("initialization failed") from interruption

sys.meta_path.insert(0, Finder())
from ars.cli import main
sys.exit(main(["train", "CartPole-v1", "--iterations", "1"]))
"""


@pytest.mark.parametrize("module", ["argparse", "decimal", "numpy", "gymnasium"])
def test_ctrl_c_during_an_import_gives_one_line(module):
    result = run_python(INTERRUPTED_IMPORT, module)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


WITHOUT_POSIX = """
import ctypes, os, signal, sys
import gymnasium, psutil, threadpoolctl  # Each has its own code for other systems.

sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
for name in "fork killpg setpgid getuid nice pidfd_open sched_getaffinity".split():
    delattr(os, name)
for name in "SIGKILL SIGTTOU SIGHUP".split():
    delattr(signal, name)

import ars

policy = ars.load(sys.argv[1], env="CartPole-v1")
assert policy.act([0, 0, 0.1, 1]) == 1
ars.export(sys.argv[1], "policy.py", env="CartPole-v1")
ars.train("CartPole-v1", iterations=1, workers=0, logdir="run")
ars.resume("run", iterations=2)
print(ars.evaluate(policy, episodes=1, workers=0, engine="gym").mean)
"""


def test_loading_acting_exporting_and_one_process_need_nothing_of_posix():
    result = run_python(WITHOUT_POSIX, ROOT / "policies" / "CartPole-v1.npy")
    assert result.stdout == "500.0\n", result.stderr
    assert len(metrics("run")) == 2 and Path("policy.py").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise ImportError('numpy.core.multiarray failed to import')", "fails to import.*multiarray.*for this NumPy"),
        ("raise ImportError('libGL.so.1: cannot open')", "fails to import.*simulator.py.*libGL.so.1"),
        ("import no_such_package", "(not installed|extra).*no_such_package"),
    ],
)
def test_a_failed_import_gives_its_real_cause(source, message, monkeypatch, tmp_path):
    Path("simulator.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    for call in (
        lambda: ars.train(lambda: __import__("simulator"), **SMALL),
        lambda: import_extra("simulator", "x", "y"),
    ):
        with pytest.raises(ars.InputError, match=message):
            call()


def test_every_name_of_an_environment_keeps_the_policys_task(capsys):
    ars.train("toy_envs:Point", episode_length=3, iterations=1, logdir="run", **SMALL)
    for env in (f"{HELPERS}/toy_envs.py:Point", Point):
        assert ars.evaluate("run/policy.npy", env, episodes=1, workers=0).lengths == [3]
    Path("other.py").write_text("from toy_envs import Point")
    assert ars.evaluate("run/policy.npy", "other.py:Point", episodes=1, workers=1).lengths == [10]
    assert "episode_length = 3, which other.py:Point does not inherit" in capsys.readouterr().err

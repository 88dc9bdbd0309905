"""A score belongs to its task: an edit to any of its parts is noticed, and nothing else is taken for one."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import metrics
from toy_envs import Point

import ars
from ars.envs.fingerprint import Fingerprint
from ars.envs.local_modules import sources
from ars.envs.model_files import models_named, parts_of

QUICK = {"workers": 0, "directions": 2, "iterations": 2, "eval_every": 1, "eval_episodes": 1}
TASK = """
import gymnasium as gym, numpy as np
import puck_parts.pay
class Puck(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
    def reset(self, seed=None, options=None): return np.zeros(1, "f"), {}
    def step(self, action):
        from puck_late import LATE
        return np.zeros(1, "f"), 100 + puck_parts.pay.PAY + LATE, True, False, {}
if __name__ == "__main__":
    import puck_script
"""
FILES = {
    "puck.py": TASK,
    "puck_parts/__init__.py": "",
    "puck_parts/pay.py": "from .rates import PAY",
    "puck_parts/rates.py": "PAY = 100",
    "puck_late.py": "LATE = 100",
    "puck_script.py": "BUDGET = 100",
}


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("ars.training.session.probe", lambda workers, *args, **options: workers)  # For speed.
    yield
    for name in [name for name in sys.modules if "puck" in name]:
        del sys.modules[name]


def write(files, folder="."):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def edit(name, old="100", new="-1000"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.mark.parametrize("name", ["puck.py", "puck_parts/rates.py", "puck_late.py"])
def test_a_resume_after_an_edit_sets_the_old_scores_aside(name, capsys):
    write(FILES)
    ars.train("puck.py:Puck", logdir="run", **QUICK)
    best = Path("run/best.npy").read_bytes()
    edit(name)
    run = ars.resume("run", target=0, iterations=4)
    assert [row["eval_return"] for row in run.history] == [300, 300, -800, -800]
    assert Path("run/best-until-000002.npy").read_bytes() == best != Path("run/best.npy").read_bytes()
    assert [Path(path) for path in run.config["changes"][-1]["previous"]["checksums"]] == [Path(name).absolute()]
    ars.resume("run", iterations=5)
    assert capsys.readouterr().err.count(f"{name} changed since") == 1


def test_a_module_that_only_the_script_imports_is_no_part_of_the_task():
    write(FILES)
    ars.train("puck.py:Puck", logdir="run", **QUICK)
    edit("puck_script.py")
    ars.resume("run", iterations=3)
    assert not list(Path("run").glob("best-until-*"))


@pytest.mark.parametrize("name", ["puck.py:Puck", "puck:Puck", "{home}/puck.py:Puck"])
def test_a_copied_project_uses_the_copys_files(name, monkeypatch, tmp_path):
    write(FILES, "first")
    monkeypatch.chdir("first")
    ars.train(name.format(home=Path.cwd()), logdir="runs/a", **QUICK)
    monkeypatch.chdir(tmp_path)
    ars.resume("first/runs/a", iterations=3)
    for copy in ("same", "edited"):
        shutil.copytree("first", copy)
    edit("edited/puck_parts/rates.py")
    scores = [ars.evaluate(f"{home}/runs/a", episodes=1, workers=0).mean for home in ("edited", "first", "edited")]
    assert scores == [-800, 300, -800]
    for home, score, former_bests in ("same", 300, 0), ("edited", -800, 1):
        assert ars.resume(f"{home}/runs/a", iterations=4).history[-1]["eval_return"] == score
        assert len(list(Path(home, "runs/a").glob("best-until-*"))) == former_bests
    assert len(metrics("first/runs/a")) == 3


def test_a_run_that_has_not_moved_takes_no_namesake_of_its_file():
    write(FILES)
    write({"puck.py": "raise SystemError"}, "old")
    ars.train("puck.py:Puck", logdir="old/run", **QUICK)
    assert ars.evaluate("old/run", episodes=1, workers=0).mean == 300


def test_a_run_outside_its_project_says_which_of_two_files_it_uses(monkeypatch, capsys):
    write(FILES, "first")
    write({"puck.py": "raise SystemError"}, "second")
    monkeypatch.chdir("first")
    ars.train("puck.py:Puck", logdir="../run", **QUICK)
    monkeypatch.chdir("../second")
    assert ars.evaluate("../run", episodes=1, workers=0).mean == 300
    assert "first, and not the one here" in capsys.readouterr().err


MODEL = {
    "bot/ball.xml": """<mujoco><include file="parts/body.xml"/><compiler meshdir="meshes"/>
        <!-- <include file="unused.xml"/> --><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>""",
    "bot/parts/body.xml": """<mujoco><asset><mesh name="m" file="tip.obj"/></asset><worldbody><body>
        <joint name="x" type="slide"/><geom size="0.1" mass="100"/><geom type="mesh" mesh="m"/>
        </body></worldbody></mujoco>""",
    "bot/meshes/tip.obj": "v 0 0 0\nv 0.100 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    "bot/unused.xml": "<mujoco/>",
}


def test_a_package_that_pip_put_on_the_import_path_is_a_library(monkeypatch, tmp_path):
    for name in ("bought/__init__.py", "made/__init__.py", "bought-1.0.dist-info/RECORD"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("bought/__init__.py,,\n" * name.endswith("RECORD"))
    monkeypatch.syspath_prepend(tmp_path)
    assert list(sources(["bought", "made"], ())) == [str(tmp_path / "made/__init__.py")]


def test_a_model_has_its_includes_and_meshes():
    urdf = '<robot><mesh filename="package://renamed/meshes/tip.obj"/><mesh filename="lost.stl"/></robot>'
    write(MODEL | {"bot/urdf/arm.urdf": urdf})
    (model,) = models_named(["bot", "ball.xml", "other.xml"], ["."])
    assert parts_of(model) == {str(Path(name).absolute()) for name in MODEL if "unused" not in name}
    assert {Path(path).name for path in parts_of("bot/urdf/arm.urdf")} == {"arm.urdf", "tip.obj"}


def test_an_edited_mesh_of_a_robots_class_makes_another_task(capsys):
    pytest.importorskip("mujoco")
    write(MODEL)

    class Ball(ars.Robot):
        model, episode_length = str(Path("bot/ball.xml").absolute()), 2

        def reward(self, state, action, next_state):
            return next_state.qvel[0]

    ars.train(Ball, logdir="run", engine="gym", **QUICK)
    ars.resume("run", Ball)
    assert "changed since" not in capsys.readouterr().err
    edit("bot/meshes/tip.obj", new="200")
    ars.resume("run", Ball)
    assert "tip.obj changed since" in capsys.readouterr().err and Path("run/best-until-000002.npy").exists()


NOTEBOOK = """
import numpy as np
GAINS, CALLS, COUNT = {"pay": np.array([100]), "budget": 77}, [], [0]
import types
limit, options, stats = 8, types.SimpleNamespace(drag=9), types.SimpleNamespace(steps=0)
def helper(): return GAINS["pay"] * 2
class Task:
    size, made = 3, 0
    def step(self, scale=4):
        CALLS.append(1); COUNT[0] += 1; Task.made += 1; stats.steps += 1
        self.limit, self.drag, self.steps = limit, options.drag, stats.steps
        return helper() + 5
"""


def defined(source):
    exec(source, cell := {"__name__": "__main__"})
    return cell["Task"]


def test_a_notebooks_class_is_known_by_its_code_and_constants_and_not_by_its_state():
    task = defined(NOTEBOOK)
    before = Fingerprint(task).checksum
    task().step()
    assert Fingerprint(task).checksum == before == Fingerprint(defined(f"# A comment.\n{NOTEBOOK}OTHER = 1")).checksum
    assert Fingerprint(defined(NOTEBOOK.replace("77", "88"))).checksum == before
    for old, new in ("100", "101"), ("* 2", "+ 2"), ("3", "6"), ("4", "6"), ("5", "6"), ("8", "6"), ("9", "6"):
        assert Fingerprint(defined(NOTEBOOK.replace(old, new))).checksum != before


@pytest.mark.parametrize("kind", ["function", "argument"])
def test_a_python_object_that_is_given_again_with_other_values_makes_another_task(kind):
    def given(steps):
        if kind == "function":
            return {"env": lambda: Point(steps=steps)}
        return {"env": Point, "env_kwargs": {"steps": np.array(steps)}}

    ars.train(**given(3), logdir="run", **QUICK)
    for steps, former_bests in (3, 0), (4, 1):
        ars.resume("run", **given(steps))
        assert len(list(Path("run").glob("best-until-*"))) == former_bests


SWEEP = QUICK | {"final_episodes": 1, "quiet": True}


def test_a_sweep_with_scores_refuses_an_edited_task_until_the_edit_is_undone():
    write(FILES)
    ars.sweep("puck.py:Puck", seeds=[0], logdir="sweep", **SWEEP)
    edit("puck_late.py")
    with pytest.raises(ars.InputError, match=r"another task: \S*puck_late.py changed"):
        ars.sweep("puck.py:Puck", seeds=[0, 1], logdir="sweep", **SWEEP)
    write(FILES)
    assert ars.sweep("puck.py:Puck", seeds=[0, 1], logdir="sweep", **SWEEP).scores == {0: 300, 1: 300}


def test_a_model_that_is_edited_while_a_sweep_runs_gives_it_no_score():
    write(FILES | {"puck_late.py": "LATE = int(open('pay.xml').read())", "pay.xml": "100"})
    change = lambda row, trainer: Path("pay.xml").write_text("-1000")  # noqa: E731
    sweep = ars.sweep("puck.py:Puck", seeds=[0, 1], callback=change, **SWEEP)
    assert sweep.scores == {0: 300} and "pay.xml changed while the sweep ran" in sweep.failures[1]


def test_a_comparison_keeps_the_versions_of_a_task_apart():
    pytest.importorskip("scipy")
    write(FILES)
    ars.sweep("puck.py:Puck", seeds=[0], logdir="runs/before", **SWEEP)
    edit("puck_late.py")
    ars.sweep("puck.py:Puck", seeds=[1], logdir="runs/later", **SWEEP)
    old, new = ars.compare("runs", workers=0).rows
    assert (old["scores"], new["scores"], new["against"]) == ([300], [-800], None)
    assert old["task"] != new["task"] and old["name"].startswith("ars, puck_late.py@")

    old, new = ars.compare("runs", episodes=1, target=-900, workers=0).rows  # Both on the task as it is now.
    assert (old["scores"], new["scores"], new["against"]) == ([-800], [-800], old["name"])
    assert "another version of puck_late.py" in old["note"] and (old["reached"], new["reached"]) == (None, 1)

    ars.resume("runs/before/seed-0", iterations=3)
    assert [row["reached"] for row in ars.compare("runs", episodes=1, target=0, workers=0).rows] == [0, 0]


def test_maximize_refuses_another_function_and_goes_on_with_a_noisy_one():
    def search(f, logdir, iterations):
        return ars.maximize(f, np.zeros(2), iterations=iterations, seed=0, workers=0, logdir=logdir)

    def level(x):
        return float(Path("level.txt").read_text()) - np.sum((x - 1) ** 2)

    def noisy(x):
        return level(x) + np.random.default_rng().normal(0, 1e-3)

    Path("level.txt").write_text("0")
    for f in (level, noisy):
        search(f, f.__name__, 2)
    assert len(search(lambda x: level(x), "level", 3).history) == 3
    Path("level.txt").write_text("-50")
    for f, logdir in (level, "level"), (lambda x: noisy(x) - 1, "noisy"):
        with pytest.raises(ars.InputError, match="another function"):
            search(f, logdir, 4)
    best = search(noisy, "noisy", 4)
    assert best.value == pytest.approx(level(best.x), abs=0.1)

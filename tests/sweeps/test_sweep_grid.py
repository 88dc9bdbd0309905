import copy
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support import HELPERS, ROOT, call_ars, metrics, policy_bytes, run_ars, start_ars, wait_for_rows
from sweep_envs import Aim

import ars
from ars.config import presets
from ars.config.grid import read_grid

AIM = f"{HELPERS}/sweep_envs.py:Aim"
SMALL = {"engine": "gym", "iterations": 2, "eval_episodes": 1, "workers": 0, "quiet": True}


def runs_in(folder):
    return sorted(str(path.parent.relative_to(folder)) for path in Path(folder).rglob("config.json"))


def test_each_run_of_the_command_has_the_bytes_and_the_engine_that_it_would_have_alone():
    flags = "--grid algo=ars,es --grid env.g=9,10.5 --seeds 3 --iterations 2 --final-episodes 2 --logdir s"
    result = run_ars("sweep", "Pendulum-v1", *flags.split(), "--preset", "none", "--directions", 4, "--workers", 2)
    assert "algo=es, env.g=10.5" in result.stdout and result.stdout.endswith("ars compare s\n")
    assert runs_in("s") == [f"algo={algo},env.g={g}/seed-3" for algo in ("ars", "es") for g in (10.5, 9)]
    for algo, g in ("ars", 9), ("es", 10.5):
        alone = ars.train(
            "Pendulum-v1", algo, env_kwargs={"g": g}, preset="none", directions=4, seed=3, **SMALL | {"engine": "auto"}
        )
        run = ars.load_run(name := f"s/algo={algo},env.g={g}/seed-3")
        assert run.policy.params.tobytes() == alone.policy.params.tobytes()
        assert run.config["engine_used"] == alone.config["engine_used"] == "twin"
        score = json.loads(Path("s/sweep.json").read_text())["runs"][name[2:]]["score"]
        assert score == ars.evaluate(run, episodes=2, engine="gym", workers=0).mean


def test_a_grid_grows_and_keeps_what_it_has():
    first = ars.sweep(AIM, grid={"noise": [0.1], "directions": [2]}, seeds=[0], logdir="s", **SMALL)
    written = os.stat("s/directions=2,noise=0.1/seed-0/state.npz").st_mtime_ns
    grown = ars.sweep(AIM, grid=["directions=2", "noise=0.10,0.2,2e-1"], seeds=[0, 1], logdir="s", **SMALL)
    assert list(grown.cells) == ["directions=2, noise=0.1", "directions=2, noise=0.2"] and len(runs_in("s")) == 4
    assert grown.cells["directions=2, noise=0.1"].scores[0] == first.cells["noise=0.1, directions=2"].scores[0]
    assert os.stat("s/directions=2,noise=0.1/seed-0/state.npz").st_mtime_ns == written
    with pytest.raises(ars.InputError, match="iterations was 2, and is now 3"):
        ars.sweep(AIM, grid=["directions=2", "noise=0.2"], seeds=[0], logdir="s", **SMALL | {"iterations": 3})
    with pytest.raises(ars.InputError, match="holds a grid"):
        ars.sweep(AIM, seeds=[0], logdir="s", **SMALL)


def test_the_same_command_continues_a_killed_grid():
    flags = ["--grid", "noise=0.1,0.2", "--seeds", 0, "--directions", 2, "--iterations", 30, "--logdir", "s"]
    flags += ["--env-kwargs", '{"pause": 0.003}', "--final-episodes", 1, "--workers", 0, "--engine", "gym"]
    process = start_ars("sweep", AIM, *flags)
    wait_for_rows("s/noise=0.2/seed-0", 3)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert call_ars("sweep", AIM, *flags).stderr.count("scored") == 1
    alone = ars.train(Aim, noise=0.2, directions=2, seed=0, **SMALL | {"iterations": 30})
    assert np.array_equal(ars.load("s/noise=0.2/seed-0").params, alone.policy.params)
    assert [row["iteration"] for row in metrics("s/noise=0.2/seed-0")] == list(range(1, 31))


def test_a_grid_spans_tasks_each_with_its_own_preset_and_threshold():
    grid = ars.sweep(
        grid={"env": ["MountainCar-v0", "Pendulum-v1"]}, seeds=[0], final_episodes=1, directions=2, **SMALL
    )
    targets = {label: cell.target for label, cell in grid.cells.items()}
    assert targets == {"env=MountainCar-v0": -110, "env=Pendulum-v1": None}
    assert [run.config["episodes_per_direction"] for run in grid.runs] == [1, 4] and os.listdir() == []


def test_a_setting_goes_to_the_algorithms_that_have_it(capsys):
    grid = ars.sweep(Aim, grid=["algo=ars,es", "top=1,2"], seeds=[0], final_episodes=1, directions=2, **SMALL)
    assert list(grid.cells) == ["algo=ars, top=1", "algo=ars, top=2", "algo=es"]
    assert "--top is left out for es" in capsys.readouterr().err


def test_values_that_no_folder_can_spell_stay_apart_and_inside():
    values = ["../a", "../b", ".. a", "x" * 200, "x" * 201]
    ars.sweep(AIM, grid={"env.fails_while": values}, seeds=[0], final_episodes=1, directions=1, logdir="s", **SMALL)
    assert os.listdir() == ["s"]
    assert sorted(ars.load_run(f"s/{run}").config["env_kwargs"]["fails_while"] for run in runs_in("s")) == sorted(
        values
    )


def test_an_argument_joins_those_of_a_config_file():
    Path("c.toml").write_text("env_kwargs = {pause = 0.0}")
    (run,) = ars.sweep(Aim, grid="env.fails_while=x", config="c.toml", seeds=[0], directions=1, **SMALL).runs
    assert run.config["env_kwargs"] == {"pause": 0.0, "fails_while": "x"}


def test_commas_inside_a_value_do_not_divide_it():
    words = ["hidden=[64,64], [32],none", 'env.a=1,0.2:1,"x,y",{"b":[1,2]},true', "step-size=0.1"]
    assert read_grid(words) == {
        "hidden": ["[64,64]", "[32]", "none"],
        "env.a": [1, "0.2:1", "x,y", {"b": [1, 2]}, True],
        "step_size": ["0.1"],
    }


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        *(({"grid": grid}, "such as algo=ars,es") for grid in ("algo", "noise=", "=1", "hidden=[3,4", {"noise": 1})),
        ({"grid": ["noise=1", "noise=2"]}, "given once for noise"),
        ({"grid": "nosie=1,2"}, "Did you mean noise"),
        ({"grid": "algo=ars,ess"}, "Did you mean es"),
        ({"grid": "top=1,9", "directions": 2}, "for top=9: "),
        ({"grid": "noise=1,2", "noise": 1}, "also fixed"),
        ({"grid": "env=CartPole-v1"}, "also fixed"),
        ({"grid": "env.pause=0", "env_kwargs": {"pause": 1}}, "also fixed"),
        ({"grid": "env.paws=0"}, "does not take 'paws'"),
        ({"grid": "seed=1,2"}, "--seeds"),
        ({"grid": "quiet=0,1"}, "whole sweep"),
        ({"grid": "noise=1,2", "trials": 3}, "Keep one"),
        ({"grid": {"shaping": [lambda *step: 0, lambda *step: 1]}}, "Rename one"),
        ({"grid": {"directions": range(1, 10**15)}}, "1,000 combinations"),
        ({"grid": {"directions": range(1, 101)}, "seeds": "0-100"}, "10,100 runs"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(keywords, message):
    with pytest.raises(ars.InputError, match=message):
        ars.sweep(Aim, logdir="s", workers=0, **keywords)
    assert os.listdir() == []


def test_a_sweep_keeps_the_preset_that_it_began_with(monkeypatch):
    tables = copy.deepcopy(presets.preset_tables("ars"))
    tables["auto"]["Acrobot"] = {"directions": 2, "top": 1, "iterations": 2}  # Six inputs, so the noise shrinks.
    monkeypatch.setattr(presets, "preset_tables", lambda algo: tables)
    settings = {"engine": "gym", "episode_length": 5, "workers": 0, "quiet": True}
    ars.train("Acrobot-v1", seed=0, logdir="alone", **settings)
    settings |= {"logdir": "s", "final_episodes": 1}
    ars.sweep("Acrobot-v1", seeds=[1], **settings)
    tables["auto"]["Acrobot"] = {"directions": 4, "noise": 0.7, "hidden": [2], "iterations": 2}
    ars.sweep("Acrobot-v1", seeds=[0, 1], **settings)
    later = ars.sweep("Acrobot-v1", seeds=[0, 1, 2], **settings).runs[2]
    assert policy_bytes("s/seed-0") == policy_bytes("alone")
    assert (later.config["noise"], later.config["directions"], len(later.history)) == (0.082, 2, 2)
    with pytest.raises(ars.InputError, match="episode_length was 5"):
        ars.sweep("Acrobot-v1", seeds=[0], **{name: settings[name] for name in settings.keys() - {"episode_length"}})


def test_a_grid_of_format_version_2_goes_on():
    shutil.copytree(ROOT / "tests" / "fixtures" / "sweep-format-2", "s")
    setting = {"preset": "none", "directions": 2, "final_episodes": 2, **SMALL}
    grid = ars.sweep("Pendulum-v1", grid="env.g=9,10", seeds=[0], logdir="s", **setting)
    assert grid.cells["env.g=9"].scores == {0: -1188.1951671149207} != grid.cells["env.g=10"].scores

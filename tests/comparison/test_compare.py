import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from support import HELPERS, ROOT, call_ars
from sweep_envs import Aim

import ars

AIM = f"{HELPERS}/sweep_envs.py:Aim"
SMALL = {
    "engine": "gym",
    "iterations": 4,
    "directions": 2,
    "eval_every": 1,
    "eval_episodes": 1,
    "workers": 0,
    "quiet": True,
}


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid") / "s"
    axes = {"env": ["CartPole-v1", "Pendulum-v1"], "algo": ["ars", "es"]}
    setting = {"preset": "none", "episode_length": 30, **SMALL}
    return ars.sweep(grid=axes, seeds="0-2", final_episodes=3, logdir=folder, **setting)


def table(runs, **keywords):
    return {row["name"]: row for row in ars.compare(runs, workers=0, **keywords).rows}


def test_the_command_compares_within_each_task_and_gives_each_its_threshold(grid):
    rows = json.loads(
        call_ars("compare", grid.logdir, "--json", "--target", "Pendulum-v1=-1e6", "--out", "t.md").stdout
    )
    assert [(row["name"], row["runs"], row["against"], row["target"], row["reached"]) for row in rows] == [
        ("CartPole-v1, ars", 3, None, 475, 0),
        ("CartPole-v1, es", 3, "CartPole-v1, ars", 475, 0),
        ("Pendulum-v1, ars", 3, None, -1e6, 3),
        ("Pendulum-v1, es", 3, "Pendulum-v1, ars", -1e6, 3),
    ]
    for row, cell in zip(rows, grid.cells.values(), strict=True):
        assert row["scores"] == list(cell.scores.values()) and row["mean"] == pytest.approx(np.mean(row["scores"]))
        assert row["low"] <= row["mean"] <= row["high"] and "too narrow" in row["note"]
    assert rows[3]["p_better"] == pytest.approx(np.mean(np.greater.outer(rows[3]["scores"], rows[2]["scores"])))
    assert "| Pendulum-v1, es | 3 |" in (text := Path("t.md").read_text()) and "over 2 tasks, es beats ars" in text
    assert ars.compare(grid, target={"Pendulum-v1": -1e6}).rows == rows


def test_a_score_comes_from_fresh_episodes_of_the_last_policy_on_the_stock_environment(grid):
    run = ars.train("Pendulum-v1", preset="none", episode_length=30, seed=0, logdir="r", **SMALL | {"engine": "auto"})
    assert run.config["engine_used"] == "twin"
    (row,) = table("r").values()
    assert row["mean"] == ars.evaluate(run, episodes=100, engine="gym", workers=0).mean and row["low"] is None
    assert row["mean"] not in [logged["eval_return"] for logged in run.history]
    cell = grid.cells["env=Pendulum-v1, algo=es"]
    again = table(grid.logdir, episodes=5)["Pendulum-v1, es"]["scores"]
    assert again == [ars.evaluate(run, episodes=5, workers=0).mean for run in cell.runs.values()]


def test_a_run_that_trained_on_after_its_sweep_is_scored_again():
    result = ars.sweep(AIM, seeds=[0], logdir="s", **SMALL)
    run = ars.resume("s/seed-0", iterations=9)
    assert table("s")["ars"]["mean"] == ars.evaluate(run, episodes=100, workers=0).mean != result.scores[0]


def test_runs_that_never_reach_the_target_count_as_the_slowest():
    runs = [ars.train(Aim, seed=seed, **SMALL) for seed in range(3)]
    for run, returns in zip(runs, [(0, 5, 5, 9), (0, 0, 0, 5), (0, 0, 0, 0)], strict=True):
        for row, value in zip(run.history, returns, strict=True):
            row["eval_return"] = value
    row, last = table(runs, target=5, episodes=1)["ars"], runs[1].history[-1]
    assert (row["reached"], row["runs"], row["steps"]) == (2, 3, last["timesteps"]) and row["seconds"] > 0
    comparison = ars.compare(runs, target=9, episodes=1, workers=0)
    assert comparison.rows[0]["steps"] is None and "1 of 3" in str(comparison)


def test_ten_runs_need_no_caution_and_the_target_of_the_sweep_is_kept():
    ars.sweep(AIM, seeds="0-9", final_episodes=1, target=-9, logdir="s", **SMALL | {"iterations": 1})
    comparison = ars.compare("s")
    assert "narrow" not in str(comparison) and (comparison.rows[0]["target"], comparison.rows[0]["reached"]) == (-9, 10)


def test_groups_go_by_name_and_by_the_settings_that_were_chosen():
    changes = [{}, {"seed": 1, "eval_every": 2}, {"directions": 4}, {"iterations": 2}, {"name": "mine"}]
    runs = [ars.train(Aim, **SMALL | {"seed": 0} | change) for change in changes]
    rows = table(runs, episodes=1, against="mine")
    assert {name: row["runs"] for name, row in rows.items()} == {
        "ars, directions=2, iterations=4": 2,
        "ars, directions=4, iterations=4": 1,
        "ars, directions=2, iterations=2": 1,
        "mine": 1,
    }
    assert [row["against"] for row in rows.values()] == ["mine", "mine", "mine", None]


def test_other_arguments_are_another_task_and_each_is_scored_with_its_own():
    setting = {"episode_length": 9, "preset": "none", "seed": 0, **SMALL}
    runs = [ars.train("Pendulum-v1", env_kwargs={"g": g}, **setting) for g in (2, 20)]
    rows = ars.compare(runs, episodes=2, workers=1).rows
    assert [(row["name"], row["against"]) for row in rows] == [("ars, env.g=2", None), ("ars, env.g=20", None)]
    assert [row["mean"] for row in rows] == [ars.evaluate(run, episodes=2, workers=0).mean for run in runs]


def test_names_stay_text_in_every_format():
    name = "=1+1 | 50% of a_b & \\x <b>"
    run = ars.train(Aim, name=name, **SMALL)
    for suffix in "csv", "md", "tex", "json":
        comparison = ars.compare(run, f"t.{suffix}", episodes=1, workers=0)
    assert next(csv.DictReader(Path("t.csv").read_text().splitlines()))["name"] == "'" + name
    assert r"| =1+1 \| 50% of a\_b \& \\x \<b\> | 1 |" in Path("t.md").read_text()
    assert (
        r"=1+1 \textbar{} 50\% of a\_b \& \textbackslash{}x \textless{}b\textgreater{} & 1" in Path("t.tex").read_text()
    )
    assert json.loads(Path("t.json").read_text())[0]["name"] == name and "<b>" not in comparison._repr_html_()


def test_pandas_takes_the_rows_as_they_are(grid):
    frame = pandas.DataFrame(ars.load_runs(grid.logdir))
    assert frame.groupby(["env", "algo"]).size().tolist() == [3, 3, 3, 3] and len(frame.drop_duplicates()) == 12
    assert frame.score.tolist() == [
        score for seed in range(3) for score in [c.scores[seed] for c in grid.cells.values()]
    ]
    history = pandas.DataFrame(ars.load_runs(grid.logdir, history=True))
    assert history.iteration.tolist() == [1, 2, 3, 4] * 12
    assert history.eval_return[3::4].tolist() == frame.eval_return.tolist()


def test_a_plot_has_the_groups_of_the_table_and_panels_for_each_task(grid):
    figure = ars.plot(grid.logdir, x="seconds", metric=["eval_return", "train_length"], csv="c.csv", out="c.png")
    assert [axes.get_title() for axes in figure.axes] == ["CartPole-v1", "", "Pendulum-v1", ""]
    ars.plot(grid.logdir, csv="c.csv")
    assert list(dict.fromkeys(pandas.read_csv("c.csv").label)) == list(table(grid.logdir))


def test_a_released_sweep_is_compared_by_its_own_scores():
    shutil.copytree(ROOT / "tests" / "fixtures" / "sweep-format-1", "s")
    assert table("s")["ars"]["mean"] == ars.load_runs("s")[0]["score"] == -973.7502599619788


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"against": "ess"}, "Did you mean es"),
        ({"target": "Pendulum=3"}, "Did you mean Pendulum-v1"),
        ({"target": "high"}, "such as Hopper-v5=3000"),
        ({"out": "t.docx"}, "must end in"),
        ({"episodes": 0}, "at least 1"),
        ({"runs": "."}, "run"),
    ],
)
def test_bad_input_is_refused(grid, keywords, message):
    with pytest.raises(ars.InputError, match=message):
        ars.compare(**{"runs": grid.logdir} | keywords)


def test_what_is_missing_is_named(monkeypatch):
    ars.train(Aim, logdir="r", **SMALL)
    with pytest.raises(ars.InputError, match=r"for r: .* Give it with --env"):
        ars.compare("r")
    assert table("r", env=Aim, episodes=1)["ars"]["mean"] < 0
    monkeypatch.setitem(sys.modules, "scipy.stats", None)
    with pytest.raises(ars.InputError, match="`stats` extra"):
        ars.compare("r")

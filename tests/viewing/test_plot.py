import csv
import json
import sys
from pathlib import Path

import pytest
from support import call_ars, run_ars
from visible_envs import Fader

import ars
from ars.viewing.plotting import plot

pytest.importorskip("matplotlib")
SMALL = {"engine": "gym", "directions": 2, "workers": 0, "eval_every": 2, "eval_episodes": 1, "quiet": True}


@pytest.fixture(scope="module")
def run():
    return ars.train(Fader, iterations=4, seed=0, **SMALL)


@pytest.fixture
def write_run(run):
    def write(name, points, **settings):
        Path(name).mkdir(parents=True)
        Path(name, "config.json").write_text(json.dumps(run.config | settings))
        rows = [
            {"iteration": n, "timesteps": x, "episodes": 4 * n, "seconds": n / 2, "train_return": -n, "eval_return": y}
            for n, (x, y) in enumerate(points, start=1)
        ]
        Path(name, "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    return write


def table(runs, **options):
    assert plot(runs, csv="t.csv", **options) is None
    return [[label, *map(float, rest)] for label, *rest in list(csv.reader(Path("t.csv").read_text().splitlines()))[1:]]


def test_seeds_become_a_median_with_quartiles_where_all_have_values(write_run):
    write_run("all/a", [(10, 0), (30, 20)], seed=1)
    write_run("all/b", [(10, 4), (20, 4), (30, 4), (40, 99)], seed=2, iterations=77, workers=8)
    write_run("all/deep/c", [(10, 8), (30, 40)], seed=3)
    assert table("all") == [["ars", 3, 10, 4, 2, 6], ["ars", 3, 20, 10, 7, 17], ["ars", 3, 30, 20, 12, 30]]
    assert {row[0] for row in table("all", x="time")} == {"ars, workers=0", "ars, workers=8"}
    axes = plot(["all", "all/a"]).axes[0]
    assert len(axes.collections) == 1 and list(axes.lines[-1].get_ydata()) == [4, 10, 20]


def test_other_settings_make_other_curves(write_run):
    write_run("a", [(10, 1)], noise=0.5)
    write_run("b", [(10, 2)], noise=0.25)
    write_run("c", [(10, 3)], noise=0.25, changes=[{"from_iteration": 5, "previous": {"top": 1}, "settings": {}}])
    labels = ["ars, noise=0.5", "ars, noise=0.25", "ars, noise=0.25, top before iteration 5=1"]
    assert [row[0] for row in table(["a", "b", "c"])] == labels


@pytest.mark.parametrize("count", [1, 30])
def test_the_legend_leaves_the_curves_their_room(write_run, count):
    for number in range(count):
        write_run(f"all/{number}", [(10, 1), (20, number)], noise=1 + number)
    figure = plot("all")
    figure.draw_without_rendering()
    curves, legend = figure.axes[0].get_window_extent(), figure.legends[0].get_window_extent()
    assert 0 <= legend.y0 < legend.y1 < curves.y0 and 3 < curves.height / figure.dpi < 4


def test_seeds_with_nothing_in_common_are_drawn_alone(write_run):
    write_run("a", [(10, 1)], seed=1)
    write_run("b", [(11, 2)], seed=2)
    assert [row[:4] for row in table(["a", "b"])] == [["a", 1, 10, 1], ["b", 1, 11, 2]]


def test_a_run_that_has_barely_begun(write_run, capsys):
    write_run("empty", [])
    write_run("young", [(10, None), (20, None)])
    with open("young/metrics.jsonl", "a") as file:
        file.write('{"iteration": 3, "timest')
    assert [row[2:4] for row in table(["empty", "young"], x="episodes")] == [[4, -1], [8, -2]]
    assert "this is train_return" in (said := capsys.readouterr().err) and "empty has no train_return" in said
    with pytest.raises(ars.InputError, match="not finished an iteration"):
        plot("empty")


def test_the_command_plots_a_run_whose_trainer_holds_it():
    with ars.Trainer(Fader, logdir="run", **SMALL) as trainer:
        rows = trainer.run(iterations=9)
        seen = [next(rows) for _ in range(3)]
        result = run_ars("plot", "run", "--metric", "train_return", "--out", "c.png", "--csv", "c.csv")
        rows.close()
    assert result.stdout == "Wrote c.png\nWrote c.csv\n" and Path("c.png").read_bytes().startswith(b"\x89PNG")
    written = csv.DictReader(Path("c.csv").read_text().splitlines())
    assert [float(row["train_return"]) for row in written] == [row["train_return"] for row in seen]


def test_a_run_in_memory_plots_itself(run):
    (line,) = run.plot("c.svg").axes[0].lines
    assert line.get_xydata().tolist() == [[row["timesteps"], row["eval_return"]] for row in run.history[1::2]]
    assert "<svg" in Path("c.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metric": "eval_retrun"}, "Did you mean eval_return"), ({"x": "days"}, "--x"), ({"out": "c.doc"}, r"\.png")],
)
def test_bad_plots_are_refused(run, options, message):
    with pytest.raises(ars.InputError, match=message):
        run.plot(**options)


def test_only_the_figure_needs_matplotlib(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ars.InputError, match="`viz` extra"):
        run.plot()
    assert len(table(run)) == 2
    assert run._repr_html_().count("<polyline") == 2
    assert f"input 1, output 0: {run.policy.params[1]:.3g}<" in run.policy._repr_html_()


def test_each_of_several_metrics_is_drawn_and_tabled(write_run):
    write_run("a", [(10, 5)])
    call_ars("plot", "a", "--metric", "eval_return", "--metric", "train_return", "--csv", "t.csv")
    first, second = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert (first["eval_return"], first["train_return"], second["train_return_q75"]) == ("5.0", "", "-1.0")
    figure = plot("a", metric=["eval_return", "train_return"])
    drawn = {axes.get_ylabel(): axes.lines[0].get_ydata().tolist() for axes in figure.axes}
    assert drawn == {"eval_return": [5], "train_return": [-1]}

"""A project as release 0.1.0 left it, on another machine: a sweep and its run on a task of the user's, and a search.

The expected numbers are those that the release reaches.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import ars

SWEEP = {"grid": {"env.gain": [2]}, "iterations": 2, "directions": 2, "final_episodes": 2, "eval_episodes": 1}
RUN = "sweep/env.gain=2/seed-0"
SCORE = -0.38304268941283226


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("ars.training.session.probe", lambda workers, *args, **options: workers)  # For speed.
    shutil.copytree(ROOT / "tests" / "fixtures" / "project-format-2", "project")


def test_its_run_goes_on_exactly_from_outside_the_project(capsys):
    assert ars.evaluate(f"project/{RUN}", episodes=2, workers=0).mean == pytest.approx(SCORE)
    assert ars.resume(f"project/{RUN}", iterations=4, workers=0).policy.params == pytest.approx(
        [0.01044137, 0.19900907]
    )
    assert "set aside" not in capsys.readouterr().err


def test_its_sweep_goes_on_but_not_with_an_edited_task(monkeypatch):
    monkeypatch.chdir("project")
    source = Path("dial.py").read_text()
    Path("dial.py").write_text(source.replace("-self.gain", "self.gain"))
    with pytest.raises(ars.InputError, match=r"dial\.py changed"):
        ars.sweep("dial.py:Dial", seeds=[0, 1], logdir="sweep", workers=0, **SWEEP)
    Path("dial.py").write_text(source)
    (cell,) = ars.sweep("dial.py:Dial", seeds=[0, 1], logdir="sweep", workers=0, **SWEEP).cells.values()
    assert list(cell.scores) == [0, 1] and cell.scores[0] == SCORE


def test_its_search_goes_on_exactly():
    settings = {"iterations": 4, "directions": 2, "workers": 0, "logdir": "project/search"}
    best = ars.maximize(lambda x: -np.sum((x - 1) ** 2), np.zeros(2), **settings)
    assert best.value == pytest.approx(-1.6304685791664806) and len(best.history) == 4

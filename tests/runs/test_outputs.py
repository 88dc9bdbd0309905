"""What a command writes replaces nothing that a run needs, and holds the user's text as text."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import ars

QUICK = {"workers": 0, "directions": 2, "iterations": 1, "eval_episodes": 1, "quiet": True}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_output_replaces_a_runs_files_or_sources():
    Path("sprig.py").write_text("from toy_envs import Point\nMODEL = 'sprig.xml'")
    Path("sprig.xml").write_text('<mujoco><asset><texture file="skin.png"/></asset></mujoco>')
    Path("skin.png").write_text("pixels")
    Path("unrelated.py").write_text("GAIN = 2")
    np.savetxt("mean.txt", [0.0])
    sweep = ars.sweep("sprig.py:Point", seeds=[0], final_episodes=1, logdir="s", **QUICK)
    ars.maximize(np.sum, [0.0], iterations=1, workers=0, logdir="search")
    policy = sweep.runs[0].policy
    policy.save("lone.npy")
    Path("link").symlink_to("s/seed-0")
    Path("s/seed-0/snapshots").mkdir()
    before = contents()
    for write, names in [
        (lambda out: ars.export("s/seed-0", out, "python"), "sprig.py sprig.xml skin.png s/seed-0/metrics.jsonl"),
        (lambda out: ars.export("lone.npy", out), "sprig.py unrelated.py lone.npy search/x.npy"),
        (lambda out: ars.export("lone.npy", out, obs_mean="mean.txt"), "mean.txt"),
        (lambda out: ars.compare("s", out), "s/sweep.json s/best_config.json link/config.json"),
        (lambda out: ars.evaluate(policy, record=out), "link/state.npz link/state.previous.npz search/search.npz"),
        (sweep.runs[0].plot, "skin.png"),
        (policy.save, "s/seed-0/best.npy link/../seed-0/policy.npy link/snapshots/policy-000001.npy sprig.py"),
    ]:
        for name in names.split():
            with pytest.raises(ars.InputError, match="would replace"):
                write(name)
    assert contents() == before


def test_an_earlier_output_is_replaced_even_in_a_run_folder():
    pytest.importorskip("scipy")
    shutil.copytree(ROOT / "tests" / "fixtures" / "sweep-format-1", "s")
    for _ in range(2):
        assert "def act" in ars.export("s/seed-0", "s/seed-0/policy.py").read_text()
        ars.load("s/seed-0").save("s/seed-0/mine.npy")
        ars.compare("s", "sweep.json")
    assert Path("sweep.json").read_text().startswith("[")


def test_a_name_with_line_breaks_stays_in_its_cell():
    pytest.importorskip("scipy")
    run = ars.train("toy_envs:Point", name='\r=a\rb\r\nc\u2028d,"e', **QUICK)
    ars.compare(run, "table.csv", episodes=1, workers=0)
    ars.plot(run, csv="curves.csv")
    for name in ("table.csv", "curves.csv"):
        header, row = csv.reader(Path(name).read_text().splitlines())
        assert len(row) == len(header) and row[0] == "' =a b c d,\"e"

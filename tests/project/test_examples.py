"""The examples that put the twin under another library, at a small size."""

import re
import runpy
from pathlib import Path

import gymnasium
import pytest
from support import ROOT

from ars.pool import opening

pytest.importorskip("mujoco")
pytest.importorskip("matplotlib").use("agg")


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]


def test_the_fit_recovers_the_masses(capsys):
    example("fit_model")()
    errors = [float(error) for error in re.findall(r"\(([-+][\d.]+)%\)", capsys.readouterr().out)]
    assert len(errors) == 5 and max(map(abs, errors[:4])) < 2
    assert Path("fit_model.png").exists()


def test_planning_keeps_the_hopper_up_and_moves_it(capsys, monkeypatch):
    monkeypatch.setattr(gymnasium.spec("Hopper-v5"), "max_episode_steps", 200)
    example("sampling_mpc")()
    steps, total = re.match(r"(\d+) steps, no fall, return (\d+)", capsys.readouterr().out).groups()
    assert int(steps) == 200 and int(total) > 260  # Standing still would earn 200.
    assert Path("sampling_mpc.png").exists()


def test_the_archive_gets_several_gaits(capsys, monkeypatch):
    pytest.importorskip("ribs")  # It is not in the dev extra, since its Numba would decide the version of llvmlite.
    monkeypatch.setattr(opening, "usable_cores", lambda: 1)
    example("gait_archive")(1)
    assert int(re.search(r"(\d+) gaits", capsys.readouterr().out)[1]) > 5
    assert Path("gait.npy").exists() and Path("gait_archive.png").exists()

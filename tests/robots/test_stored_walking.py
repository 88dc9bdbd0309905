"""A walking sweep, its run and a subclass's policy, as release 0.1.0 left them. The numbers are that release's.

Their robot has what later versions of the task change: straight legs, speed limits, an impossible inertia, and a link
with no mass.
"""

import shutil
import sys
from dataclasses import replace

import pytest
from support import ROOT

import ars

pytest.importorskip("mujoco")

RUN, RETURNS = "sweep/seed-0", [76.21502684093875, 77.88152733271977]
SHORT = {"iterations": 1, "directions": 2, "eval_episodes": 1, "episode_length": 40, "engine": "gym", "workers": 0}


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("ars.training.session.probe", lambda workers, *args, **options: workers)  # For speed.
    shutil.copytree(ROOT / "tests" / "fixtures" / "walking-version-1", "project")
    monkeypatch.chdir("project")


def test_its_policies_keep_their_scores_even_when_saved_again():
    ars.load(RUN).save("again.npy")
    for policy in RUN, "again.npy":
        assert ars.evaluate(policy, episodes=2, workers=0).returns == pytest.approx(RETURNS)
    subclass = ars.evaluate("quiet.npy", "quiet.py:Quiet", episodes=2, workers=0)
    assert subclass.returns == pytest.approx([76.1291320412741, 77.79321069821759])


def test_its_run_and_its_sweep_go_on_with_their_task():
    shutil.copytree("sweep", "copy")
    run = ars.resume("copy/seed-0", iterations=2, closing_episodes=1, workers=0)
    assert run.config["task_version"] == 1 and run.policy.params.sum() == pytest.approx(-0.4267992618340823)
    sweep = ars.sweep(
        "dog.urdf", seeds=[0, 1], logdir="sweep", final_episodes=1, env_kwargs={"randomize": True}, **SHORT
    )
    assert sweep.scores == pytest.approx({0: RETURNS[0], 1: 76.25416498133976})


def test_a_new_run_has_the_latest_task_unless_it_starts_from_an_old_one():
    settings = SHORT | {"closing_episodes": 1}
    assert ars.load(ars.train("dog.urdf", logdir="new", **settings).logdir).task_version == 2
    assert ars.train(policy=RUN, adapt="none", **settings).policy.task_version == 1
    with pytest.raises(ars.InputError, match="no task version 9"):
        ars.evaluate(replace(ars.load(RUN), task_version=9), workers=0)

"""A user's pickle of what release 0.1.0 returned still loads, although the modules that it names have moved."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

import ars

PICKLE = ROOT / "tests" / "fixtures" / "release-0.1.0.pickle"


@pytest.fixture(scope="module")
def saved():
    return pickle.loads(PICKLE.read_bytes())


def test_a_run_and_its_policy_act_score_and_train_on(saved):
    run, settings = saved["run"], {"workers": 0, "engine": "gym"}
    assert type(run) is ars.Run and type(saved["policy"]) is ars.Policy
    assert saved["policy"].act(np.array([1.0, 0, 0.5])) == pytest.approx(saved["action"])
    assert ars.evaluate(run, episodes=2, **settings).returns == pytest.approx(saved["evaluation"].returns)
    assert ars.train(policy=run.policy, iterations=1, **settings).policy.obs_count > run.policy.obs_count


def test_the_other_results_algorithms_and_functions_load(saved):
    assert type(saved["evaluation"]) is ars.Evaluation and type(saved["sweep"]) is ars.Sweep
    assert [len(run.history) for run in saved["sweep"].runs.values()] == [2, 2]
    assert saved["maximum"].value == -(saved["maximum"].x ** 2).sum()
    assert saved["playback"].mean == 1.5
    assert [type(one) for one in saved["algorithms"]] == [
        ars.ARS,
        ars.ES,
        ars.NES,
        ars.CMA,
        ars.SVRPG,
        ars.GPOMDP,
        ars.DDPG,
    ]
    assert saved["algorithms"][0].values() == ars.ARS(directions=6, top=3).values()
    assert len(saved["names"]) > 20
    assert saved["names"] == {name: getattr(ars, name) for name in saved["names"]}


def test_a_moved_class_loads_before_ars_is_imported():
    script = "import pickle; print(pickle.loads(b'cars.sweeping.result\\nSweep\\n.').__name__)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "Sweep\n"

"""Which engine trains, evaluates and scores. A stand-in twin that overpays shows which of them played."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT

import ars
from ars.config import presets
from ars.engines import bullet, selection
from ars.engines.base import Unsupported
from ars.rollout.jobs import STOCK_TERMS
from ars.sweeps.baseline import Baseline
from ars.training.periodic_evaluation import differ_significantly

ENV = "InvertedPendulumBulletEnv-v0"
# No pole falls in five steps, so the stock return is 5.
QUICK = {"directions": 2, "episode_length": 5, "eval_episodes": 3, "seed": 0, "workers": 0, "quiet": True}
BONUS = 100


class Overpaying:
    width, remark, findings = 4, "", ()

    def __init__(self, env, precision, info_keys=(), term_keys=(), horizon=None):
        if not set(info_keys) <= set(STOCK_TERMS):
            raise Unsupported("it has no such term")
        self.precision, self._stock = precision or "single", bullet.build(env)

    def run(self, *arguments):
        episodes = self._stock.run(*arguments)
        episodes.returns[:] += BONUS
        return episodes

    def audit(self, *arguments):
        return ""


@pytest.fixture(autouse=True)
def twin(monkeypatch):
    monkeypatch.setattr(selection, "twin", package := SimpleNamespace(build=Overpaying))
    return package


@pytest.fixture
def twin_preset(monkeypatch):
    own = {"iterations": 1, "noise": 0.5, "twin": {"iterations": 2, "starts": 2, "reward_weights": {"alive": 0}}}
    tables = {"auto": {"default": {"bias": True}, "InvertedPendulumBulletEnv": own}}
    monkeypatch.setattr(presets, "preset_tables", lambda algo: tables)


def refuse(*arguments):
    raise Unsupported("a mass differs")


def train(**settings):
    return ars.train(ENV, **{"preset": "none", "iterations": 2, "eval_every": 1} | QUICK | settings)


def test_the_closing_evaluation_is_the_stock_simulators_and_a_gap_gets_a_warning(capsys):
    run = train(logdir="run")
    first, last = run.history
    assert (first["eval_return"], last["eval_return"], last["twin_return"]) == (105, 5, 105)
    assert "twin_return" not in first and run.config["engine_used"] == "twin"
    assert "scores 105.0 on the twin and 5.0 in the stock simulator" in capsys.readouterr().err


def test_only_a_gap_beyond_chance_is_out_of_reach():
    rng = np.random.default_rng(0)
    for count in (2, 5, 30):
        pairs = rng.normal(2000, 300, (1000, 2, count))
        assert sum(differ_significantly(*pair) for pair in pairs) <= 20
    assert all(differ_significantly(twin + 500, stock) for twin, stock in pairs[:20])


def test_another_engine_can_evaluate():
    first, last = train(eval_engine="gym").history
    assert (first["train_return"], first["eval_return"], last["eval_return"], last["twin_return"]) == (105, 5, 5, 105)


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_a_target_ends_the_run_only_if_the_stock_simulator_meets_it_too(smoothing):
    rows = train(target=50, target_smoothing=smoothing, iterations=5, eval_every=2).history
    assert [row.get("stock_return") for row in rows] == [None, 5, None, 5, None]
    (row,) = train(target=5, target_smoothing=smoothing).history
    assert (row["eval_return"], row["twin_return"]) == (5, 105)


def test_after_a_failed_check_the_next_engine_runs_and_the_log_says_why(twin, capsys):
    twin.build = refuse
    assert train().config["engine_used"] == "bullet"
    assert "the twin engine is not used, since a mass differs" in capsys.readouterr().err
    with pytest.raises(ars.InputError, match=r"--engine twin is not possible: .* a mass differs"):
        train(engine="twin")
    with pytest.raises(ars.InputError, match=r"--eval-engine twin is not possible: .* a mass differs"):
        train(eval_engine="twin")


def test_a_term_that_the_twin_lacks_takes_the_gym_engine():
    assert train(reward_weights="alive=0").config["engine_used"] == "twin"
    assert train(log_info="height").config["engine_used"] == "gym"


def test_reported_scores_come_from_the_stock_simulator_unless_the_twin_is_named(twin):
    run, built = train(precision="double", logdir="run"), []
    twin.build = lambda env, precision, *_: built.append(precision) or Overpaying(env, precision)
    scores = [ars.evaluate("run", episodes=1, engine=name, workers=0).mean for name in ("auto", "fast", "twin")]
    assert scores == [5, 5, 105] and built == ["double"]
    assert ars.evaluate(run, episodes=1, workers=0).mean == 5
    assert selection.for_scoring("fast").names[-1] == "twin" and selection.for_scoring("fast").precision == "double"


def test_a_presets_twin_table_replaces_the_tasks_only_on_the_twin(twin, twin_preset):
    def chosen(**settings):
        config = ars.train(ENV, **QUICK | settings).config
        return config["engine_used"], config["iterations"], config["starts"], config["noise"], config["bias"]

    assert chosen(logdir="run") == ("twin", 2, 2, 0.03, True)
    assert chosen(policy="run")[:3] == ("twin", 2, 1)
    assert chosen(engine="bullet") == ("bullet", 1, 1, 0.5, True)
    twin.build = refuse
    assert chosen() == ("bullet", 1, 1, 0.5, True)


def test_a_run_resumes_in_its_precision_and_goes_on_without_a_twin_that_fails(twin, capsys):
    train(logdir="run")
    twin.build = lambda env, precision, *_: Overpaying(env, precision or "double")
    assert ars.resume("run", iterations=3).config["precision_used"] == "single"
    twin.build = refuse
    assert ars.resume("run", iterations=4).config["engine_used"] == "bullet"
    assert "used the twin engine and goes on with bullet" in capsys.readouterr().err


def test_the_twin_does_not_take_over_a_released_run():
    shutil.copytree(ROOT / "tests" / "fixtures" / "run-format-1-bullet", "run")
    assert ars.train(config="run/config.json", workers=0).config["engine_used"] == "bullet"
    with ars.Trainer.resume("run", workers=0, iterations=3) as trainer:
        trainer.set(eval_env_kwargs={}, engine="fast")
        list(trainer.run(iterations=4))
        run = trainer.result()
    # What the release itself reaches.
    assert (run.config["engine_used"], run.history[-1]["timesteps"]) == ("bullet", 437)
    assert ars.resume("run", iterations=5, engine="auto").config["engine_used"] == "twin"


def test_a_run_whose_engine_is_gone_resumes_on_the_nearest_and_says_so(capsys):
    train(engine="bullet", logdir="run")
    config = Path("run/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"engine": "auto", "engine_used": "retired"}))
    resumed = ars.resume("run", iterations=3).config
    assert (resumed["engine_used"], resumed["precision_used"]) == ("twin", "double")
    assert "retired engine, which this release no longer has, and goes on with twin" in capsys.readouterr().err


def test_a_sweep_plans_for_the_engine_that_its_runs_will_have(twin, twin_preset):
    def planned(**settings):
        baseline = Baseline(ENV, None, {"workers": 0} | settings)
        return baseline.keywords().get("engine"), baseline.keywords()["iterations"], baseline.identity()["engine"]

    assert planned() == (None, 2, "auto")
    shutil.copytree(ROOT / "tests" / "fixtures" / "run-format-1-bullet", "released/seed-0")
    assert planned(logdir="released") == ("bullet", 1, "auto")
    twin.build = refuse
    assert planned() == ("bullet", 1, "auto")

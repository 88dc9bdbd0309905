import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scored_tasks import Lottery
from toy_envs import Point

import ars
from ars.cli import main
from ars.training.intervals import Score, episodes_needed, student_quantile

QUICK = {"engine": "gym", "workers": 0, "seed": 0, "quiet": True, "episode_length": 1}


def test_the_interval_is_students_where_the_returns_are_symmetric():
    for freedom in (*range(1, 12), 30, 1000):
        assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-3)
    score = Score.of(np.array([1.0, 2, 3, 4, 5]))
    assert (score.mean, score.low, score.high) == pytest.approx((3, 1.037, 4.963), abs=1e-3)
    assert Score.of(np.full(7, 0.1)) == Score(0.1, 7, 0.1, 0.1)
    assert Score.of(np.array([2.0])) == Score(2.0, 1)
    assert episodes_needed(np.array([90.0, 100, 110]), 0.02) == pytest.approx(96.04, abs=0.01)


def test_the_interval_holds_the_mean_of_returns_with_a_long_tail():
    scores = [Score.of(-returns) for returns in np.random.default_rng(0).exponential(size=(2000, 16))]
    assert np.mean([score.low <= -1 <= score.high for score in scores]) > 0.93  # Student's alone gives 0.91.


def test_a_lucky_evaluation_does_not_meet_the_target():
    rows = ars.train(Lottery, target=115, eval_every=1, eval_episodes=1, iterations=30, **QUICK).history
    assert len(rows) == 30
    assert sum(row["eval_return"] >= 115 for row in rows) > 3
    assert not any(row.get("target_met") for row in rows)


def test_a_target_that_is_met_ends_the_run_and_closes_on_episodes_that_chose_nothing(monkeypatch):
    monkeypatch.setattr("ars.workers.repeats.RepeatCheck.sample", lambda *_: None)  # Its replays also reset.
    Lottery.seeds.clear()
    run = ars.train(Lottery, target=90, eval_every=1, directions=500, logdir="run", **QUICK)
    last = run.history[-1]
    assert last["target_met"] and last["target_episodes"] >= 32
    assert last["eval_low"] < 100 < last["eval_high"]
    closing = Lottery.seeds[-last["eval_episodes"] :]
    plays = 1 + (not np.array_equal(run.best.params, run.policy.params))
    assert not set(closing) & set(Lottery.seeds[: -plays * len(closing)])
    assert len(ars.resume("run", Lottery).history) == len(run.history)


@pytest.mark.parametrize(
    ("std", "settings", "least", "most"),
    [(0, {}, 16, 16), (8, {}, 40, 90), (90, {}, 200, 200), (90, {"closing_episodes": 3}, 3, 3)],
)
def test_the_closing_evaluation_has_as_many_episodes_as_the_spread_needs(std, settings, least, most):
    (row,) = ars.train(Lottery, env_kwargs={"std": std}, directions=1000, iterations=1, **QUICK, **settings).history
    assert least <= row["eval_episodes"] <= most


def test_the_score_of_the_best_policy_is_not_the_one_that_chose_it():
    rows = ars.train(Lottery, eval_every=1, eval_episodes=1, iterations=30, **QUICK).history
    assert rows[-1]["eval_best_low"] < 100 < rows[-1]["eval_best_high"] < max(row["eval_return"] for row in rows)


@pytest.mark.parametrize(
    ("budget", "hint"),
    [
        ("--iterations 2", "--iterations 4"),
        ("--timesteps 50", "--timesteps 100"),
        ("--timesteps 50 --iterations 2", "--iterations 4 --timesteps 100"),
        ("--target 0 --eval-every 1", "--timesteps 64"),
        ("--minutes 1e-9", "--minutes "),
    ],
)
def test_the_hint_to_train_on_is_in_the_budgets_own_unit_and_works(budget, hint, capsys):
    main(f"train scored_tasks:Lottery --engine gym --workers 0 --seed 0 --logdir run {budget}".split())
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Train on:")]
    assert f"ars resume run {hint}" in line
    before = len(ars.load_run("run").history)
    main(line.split()[3:])
    assert len(ars.load_run("run").history) > before


def test_an_export_says_which_policy_it_wrote_and_both_scores(capsys):
    ars.train(Point, engine="gym", eval_every=1, iterations=6, logdir="run", workers=0, seed=0)
    row = ars.resume("run", Point, step_size=30, iterations=8).history[-1]
    assert row["eval_best"] > row["eval_return"]
    for flags, which in (([], "last"), (["--best"], "best")):
        capsys.readouterr()
        main(["export", "run", "--out", "policy.py", *flags])
        _, choice, last, best = capsys.readouterr().out.splitlines()
        assert choice.startswith(f"This is the run's {which} policy.")
        for line, mean in ((last, row["eval_return"]), (best, row["eval_best"])):
            assert float(line.split()[1]) == pytest.approx(mean, rel=0.01) and "95% interval" in line


def test_an_export_from_a_run_without_closing_scores_says_what_its_numbers_are(capsys):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/run-format-2", "run")
    main(["export", "run", "--out", "policy.py"])
    output = capsys.readouterr().out
    assert "(one evaluation)" in output and "partly luck" in output

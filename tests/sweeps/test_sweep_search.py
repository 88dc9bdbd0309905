import json
import os
import sys
from pathlib import Path

import pytest
from support import call_ars, policy_bytes
from sweep_envs import Aim

import ars
from ars.algorithms import ALGORITHMS
from ars.runs.ledger import LedgerEntry
from ars.sweeps.api import sweep
from ars.sweeps.baseline import Baseline
from ars.sweeps.dispatch import is_weak
from ars.sweeps.space import NumberRange, search_space

QUICK = {"engine": "gym", "workers": 0, "final_episodes": 4, "quiet": True}


def test_a_search_prunes_and_beats_a_poor_setting():
    Path("poor.toml").write_text("step_size = 0.001\ndirections = 4")
    space = {"step_size": {"low": 1e-4, "high": 0.1, "log": True}}
    result = sweep(Aim, trials=12, space=space, config="poor.toml", timesteps=800, seeds="0-2", **QUICK)
    steps = {
        status: {t["timesteps"] for t in result.trials if t["status"] == status} for status in ("finished", "pruned")
    }
    assert steps["finished"] == {800} and steps["pruned"] and steps["pruned"] <= {200, 400}
    assert min(result.scores.values()) > max(result.untuned.scores.values())
    assert result.best["step_size"] > 0.01
    assert ars.train(**result.best, seed=1, workers=0).policy.params.tolist() == result.runs[1].policy.params.tolist()
    assert os.listdir() == ["poor.toml"]


def test_train_takes_the_winners_file():
    Path("space.toml").write_text("directions = [2, 4, 8]\ntop = {low = 1, high = 8}\nhidden = [[], [4]]")
    flags = [
        "--trials",
        4,
        "--timesteps",
        "2e4",
        "--seeds",
        3,
        "--space",
        "space.toml",
        "--logdir",
        "s",
        "--workers",
        0,
    ]
    result = call_ars("sweep", "Pendulum-v1", *flags)
    assert "0 failed" in result.stdout and "ars train --config s/best_config.json" in result.stdout
    ars.train(config="s/best_config.json", seed=3, workers=0, logdir="again")
    (winner,) = Path("s").glob("winner-*/seed-3")
    assert policy_bytes("again") == policy_bytes(winner)


def test_an_extended_search_equals_one_made_at_once_and_iterations_become_timesteps():
    settings = QUICK | {"iterations": 3, "seeds": [0]}
    sweep(Aim, trials=4, logdir="s", **settings)
    extended = sweep(Aim, trials=10, logdir="s", **settings)
    assert extended.trials == sweep(Aim, trials=10, **settings).trials
    assert extended.best["timesteps"] == 3 * 32 * 5 and "iterations" not in extended.best
    assert "env" not in json.loads(Path("s/best_config.json").read_text())
    with pytest.raises(ars.InputError, match="space was"):
        sweep(Aim, trials=10, logdir="s", space={"noise": [0.1, 0.2]}, **settings)


def test_a_budget_below_one_iteration_is_warned_of(capsys):
    sweep(Aim, trials=1, space={"directions": [16]}, timesteps=100, seeds=[0], **QUICK)
    assert "took 160 steps on a budget of 100" in capsys.readouterr().err


def test_pruning_compares_like_with_like():
    peers = [LedgerEntry(checks=[score, 100.0]) for score in (1.0, 2.0, 3.0, 4.0)]
    assert is_weak(LedgerEntry(checks=[2.4]), peers) and not is_weak(LedgerEntry(checks=[2.5]), peers)
    assert not is_weak(LedgerEntry(checks=[0.0]), peers[:3])
    assert not is_weak(LedgerEntry(checks=[9.0, 0.0]), [*peers[:3], LedgerEntry(checks=[1.0])])


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_has_a_default_space_that_trains(algo):
    result = sweep(Aim, algo, trials=2, timesteps=100, seeds=[0], **QUICK)
    assert [trial["status"] for trial in result.trials] == ["finished"] * 2 and result.scores
    space = search_space(None, Baseline(Aim, algo, {"engine": "gym", "workers": 0}), ())
    assert len(space) >= 2 and all(result.trials[0][name] is not None for name in space)


def test_the_default_space_surrounds_the_setting_and_leaves_flags_alone():
    space = search_space(None, Baseline(Aim, "ars", {"preset": "none", "noise": 0.1}), {"noise"})
    assert space == {
        "directions": NumberRange(4, 64, log=True, whole=True),
        "step_size": NumberRange(0.0025, 0.16, log=True),
        "top": NumberRange(0.125, 1, share_of="directions"),
    }


def test_the_default_space_follows_a_preset_that_shrinks_for_a_wide_network():
    keywords = {"hidden": (400,), "workers": 0}
    space = search_space(None, Baseline(Aim, "ars", keywords), keywords)
    noise = 0.1 * (4 / 400) ** 0.5
    assert (space["noise"].low, space["noise"].high) == pytest.approx((noise / 5, noise * 5))


def test_the_default_space_leaves_the_batch_minimums_alone():
    space = search_space(None, Baseline(Aim, "es", {"preset": "paper", "workers": 0}), ())
    assert space.keys() == {"directions", "noise", "step_size"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to search"),
        ("noise = [", "cannot read space.toml as TOML"),
        ("nosie = [1]", "Did you mean noise"),
        ("noise = 0.1", "must be a list of values"),
        ("noise = [0.1, -1]", "must be above 0"),
        ("noise = {low = 0.1}", "needs a low and a high"),
        ("noise = {low = 2, high = 1}", "low below high"),
        ("noise = {low = 1, hihg = 2}", "Did you mean high"),
        ("step_size = {low = 0, high = 1, log = true}", "must be above 0"),
        ("directions = {low = 1.5, high = 4}", "a whole number"),
        ("activation = {low = 1, high = 2}", "is not a number"),
        ('top = {low = 0.5, high = 2, share_of = "directions"}', "share of top must be at most 1"),
        ('top = {low = 0.5, high = 1, share_of = "noise"}', "ties one count to another"),
        ("top = [20]\ndirections = [4, 8]", "no combination can be trained"),
        ("timesteps = [1, 2]", "must be alike in all trials"),
        ("shift = [0, 1]", "also fixed by --shift"),
    ],
)
def test_a_bad_space_is_refused_before_anything_runs(text, message):
    Path("space.toml").write_text(text)
    with pytest.raises(ars.InputError, match=message):
        sweep(Aim, trials=2, space="space.toml", shift=1, logdir="s", **QUICK)
    assert os.listdir() == ["space.toml"]


def test_only_a_search_needs_optuna(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ars.InputError, match="the `tune` extra"):
        sweep(Aim, trials=2, logdir="s", **QUICK)
    assert sweep(Aim, seeds=[0], iterations=1, **QUICK).scores and os.listdir() == []


def test_the_trials_do_not_depend_on_optunas_defaults(monkeypatch):
    import optuna

    from ars.runs.ledger import FINISHED, LedgerEntry
    from ars.sweeps.sampler import Sampler
    from ars.sweeps.space import NumberRange

    sampler = Sampler({name: NumberRange(0.0, 1.0) for name in "ab"})
    points = [{"a": n / 12, "b": n * 5 % 12 / 12} for n in range(12)]
    earlier = [LedgerEntry(point=point, status=FINISHED, score=point["a"] * point["b"]) for point in points]
    proposed = sampler.propose(earlier, 0, print)
    original, others = optuna.samplers.TPESampler, {"multivariate": False, "n_ei_candidates": 2}
    monkeypatch.setattr(optuna.samplers, "TPESampler", lambda **given: original(**others | given))
    assert sampler.propose(earlier, 0, print) == proposed

"""Several searches as one run."""

import json

import numpy as np
import pytest
from support import ROOT, metrics, policy_bytes
from toy_envs import Point

import ars
from ars.runs.checkpoint import read_checkpoint
from ars.training.starts import TRIAL_EPISODES

# Each search takes 40 steps an iteration, so a round is two iterations.
RACE = {"engine": "gym", "directions": 2, "seed": 5, "workers": 0, "quiet": True, "starts": 5, "round_timesteps": 80}


class Dial(Point):
    """Pays the action itself, whatever the state, so a policy's worth can be read from its weights."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(2), {}

    def step(self, action):
        *_, truncated, _ = super().step(action)
        return np.ones(2), float(action.sum()), False, truncated, {}


def test_the_worse_half_goes_after_each_round_and_every_step_counts():
    rows = ars.train(Point, iterations=8, **RACE).history
    assert [row["live_starts"] for row in rows] == [5, 3, 3, 2, 2, 1, 1, 1]
    trial = 10 * TRIAL_EPISODES
    steps = np.diff([0, *(row["timesteps"] for row in rows)]).tolist()
    assert steps == [200, 200 + 5 * trial, 120, 120 + 3 * trial, 80, 80 + 2 * trial, 40, 40]
    assert [row["iteration"] for row in rows if "trial_score" in row] == [2, 4, 6]


def test_the_best_searches_survive_and_a_run_that_stops_ends_on_the_leader(tmp_path):
    def worths(name, **changes):
        ars.train(Dial, preset="none", normalize=False, iterations=2, logdir=name, **RACE | changes)
        searches = read_checkpoint(tmp_path / name / "state.npz").searches
        return [10 * search.state.policy.params.sum() for search in searches]

    everyone, survivors = worths("open", round_timesteps=1000), worths("judged")
    assert len(set(everyone)) == 5 and survivors == sorted(everyone, reverse=True)[:3]
    assert 10 * ars.load("judged/policy.npy").params.sum() == survivors[0]
    assert metrics("judged")[-1]["trial_score"] == pytest.approx(survivors[0], rel=1e-5)


def test_each_search_keeps_its_own_clock_and_the_first_is_the_run_with_one_start(tmp_path):
    schedules = {"iterations": 3, "step_size_decay": 0.5, "decay_timesteps": 400, "round_timesteps": 1000}
    alone = ars.train(Point, **RACE | schedules | {"starts": 1})
    raced = ars.train(Point, logdir="run", **RACE | schedules)
    assert [row["step_size"] for row in raced.history] == [row["step_size"] for row in alone.history]
    first = next(search for search in read_checkpoint(tmp_path / "run/state.npz").searches if search.number == 0)
    assert first.state.policy.params.tobytes() == alone.policy.params.tobytes()


def test_a_run_of_format_version_2_goes_on_in_mid_race():
    fixture = ROOT / "tests" / "fixtures" / "run-format-2"
    expected = json.loads((fixture.parent / "run-format-2-expected.json").read_text())
    run = ars.resume(fixture, logdir="fork", iterations=6)
    assert [row["live_starts"] for row in run.history] == [4, 2, 2, 1, 1, 1]
    assert run.policy.params == pytest.approx(expected["params_at_iteration_6"], rel=1e-4)


def test_a_race_does_not_depend_on_workers_or_evaluation_and_its_size_is_fixed():
    ars.train(Point, iterations=7, logdir="plain", **RACE)
    ars.train(Point, iterations=7, logdir="other", **RACE | {"workers": 2, "eval_every": 1, "eval_episodes": 2})
    assert policy_bytes("plain") == policy_bytes("other")
    with pytest.raises(ars.InputError, match="--starts cannot change"):
        ars.resume("plain", Point, starts=2)


def test_the_progress_line_says_that_episodes_are_cut_and_how_many_starts_live(capsys):
    ars.train(Point, iterations=2, horizon_start=4, **RACE | {"quiet": False, "round_timesteps": 30})
    last = capsys.readouterr().err.splitlines()[-1]
    assert "in the first 4 steps" in last and "3 of 5 starts" in last

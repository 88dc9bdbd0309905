import numpy as np
from pytest import approx
from search_tasks import drive, linear_policy, started

import ars
from ars.algorithms.ranks import log_rank_utilities


def test_utilities_of_twenty_members():
    utilities = log_rank_utilities(-np.arange(20.0))
    assert utilities[:4] == approx([0.2202, 0.1421, 0.0964, 0.0640], abs=5e-5)
    assert utilities[10:] == approx(-0.05) and utilities.sum() == approx(0)


def test_two_updates_by_hand():
    nes = ars.NES(directions=2, step_size=0.5, noise=0.1)
    best, runner_up = 0.730423, 0.269577  # ln 3 and ln 1.5, over their sum.
    first, [batch] = drive(nes, started(nes, [1, 2]), [5, 1, 2, 4])
    velocity = 0.1 * (best * batch.deltas[0] - runner_up * batch.deltas[1]) / 0.4
    assert first.state.policy.params == approx([1, 2] + 0.5 * velocity)

    second, [batch] = drive(nes, first.state, [0, 7, 7, 0], seed=1)  # The two best share their utilities.
    velocity = 0.9 * velocity + 0.1 * 0.5 * (batch.deltas[1] - batch.deltas[0]) / 0.4
    assert second.state.policy.params == approx(first.state.policy.params + 0.5 * velocity)


def test_a_flat_reward_gives_no_step():
    update, _ = drive(ars.NES(), started(ars.NES(), [1, 2]), [-200] * 20)
    assert update.state.policy.params.tolist() == [1, 2] and "same score" in update.warning


def test_initial_parameters_are_small_normals():
    params = ars.NES().initial_params(linear_policy(np.zeros(10_000)), np.random.default_rng(0))
    assert (params.mean(), params.std()) == approx((0, 0.1), abs=0.003)


def test_a_generation_starts_from_one_reset(monkeypatch):
    monkeypatch.setattr("ars.workers.repeats.RepeatCheck.sample", lambda *_: None)  # Its replays are shaped too.
    seen = []

    def shaping(observation, action, reward, info):
        seen.append(observation[0])  # CartPole's first position does not depend on the action.
        return reward

    settings = {"preset": "paper", "iterations": 2, "episode_length": 1, "workers": 0, "quiet": True}
    ars.train("CartPole-v1", "nes", shaping=shaping, **settings)
    assert len(set(seen[-40:-20])) == len(set(seen[-20:])) == 1 and seen[-1] != seen[-21]


def test_the_paper_preset_balances_past_cartpoles_own_limit():
    history = ars.train("CartPole-v1", "nes", preset="paper", seed=0, workers=0, quiet=True).history
    assert history[-2]["eval_average"] < 500 <= history[-1]["eval_average"]
    assert max(row["eval_length"] for row in history) == 700

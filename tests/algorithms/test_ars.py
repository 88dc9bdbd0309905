import numpy as np
import pytest
from gymnasium import Env, spaces
from toy_envs import Flat, Point

import ars
from ars.algorithms.deltas import orthogonalized, weighted_sum
from ars.algorithms.steps import Clock, Outcome, State
from ars.engines.verify import zero_policy
from ars.policy.normalizer import Moments
from ars.policy.spaces import unbounded_box
from ars.rollout.jobs import expand_deltas


class FixedDeltas:
    def standard_normal(self, shape):
        return np.array([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]])


def one_step(algorithm, scores, clock=None):
    state = State(zero_policy(unbounded_box(2), unbounded_box(1)))
    step = algorithm.step(state, clock or Clock(), FixedDeltas())
    batch = next(step)
    with pytest.raises(StopIteration) as finished:
        step.send(Outcome(np.array(scores, float), Moments.empty(2), None))
    return batch, finished.value.value


def test_one_update_equals_the_hand_computed_one():
    batch, update = one_step(ars.ARS(directions=3, top=2, step_size=0.1, noise=0.5), [6, 2, 1, 3, 0, 8])
    # The best are direction 2 (0, 8) and direction 0 (6, 2). Their four returns have mean 4 and variance 10.
    # The sum is -8 * (1, 1) + 4 * (1, 0).
    assert update.state.policy.params == pytest.approx(0.1 / (2 * 10**0.5) * np.array([-4, -8]), abs=1e-15)
    assert batch.directions.tolist() == [1, -1] * 3
    assert batch.groups.tolist() == [0, 0, 1, 1, 2, 2]
    assert batch.noise == 0.5


def test_without_top_every_direction_counts():
    _, update = one_step(ars.ARS(directions=3, top=3, step_size=0.3), [1, -1, -1, 1, 1, -1])
    assert update.state.policy.params == pytest.approx(0.3 / 3 * np.array([4, -2]))


@pytest.mark.parametrize(("timesteps", "step_size", "noise"), [(0, 0.2, 0.4), (50, 0.11, 0.3), (900, 0.02, 0.2)])
def test_schedules_follow_their_own_length(timesteps, step_size, noise):
    algorithm = ars.ARS(3, 3, 0.2, 0.4, step_size_decay=0.1, noise_decay=0.5, decay_timesteps=100)
    batch, update = one_step(algorithm, [1, -1, -1, 1, 1, -1], Clock(timesteps=timesteps))
    assert batch.noise == pytest.approx(noise)
    assert update.state.policy.params == pytest.approx(step_size / 3 * np.array([4, -2]))


def test_equal_returns_leave_the_weights_alone_with_one_warning(capsys):
    run = ars.train(Flat, iterations=4, workers=0, seed=0)
    assert not run.policy.params.any()
    assert capsys.readouterr().err.count("warning:") == 1


def test_seeded_deltas_sum_as_their_rows_do():
    seeds, weights = np.array([5, 2**62, 7]), np.array([0.5, -2.0, 0.0])
    assert weighted_sum(weights, seeds, 9) == pytest.approx(weights @ expand_deltas(seeds, 9))


def test_orthogonal_directions_keep_their_lengths_and_start_again_when_the_space_is_full():
    deltas = np.array([[3.0, 4.0], [0.0, 2.0], [-1.0, 1.0]])
    assert orthogonalized(deltas) == pytest.approx(np.array([[3, 4], [-1.6, 1.2], [-1, 1]]))
    state = State(zero_policy(unbounded_box(5), unbounded_box(1)))
    drawn = next(ars.ARS(directions=4, orthogonal=True).step(state, Clock(), np.random.default_rng(0))).deltas
    assert np.triu(drawn @ drawn.T, 1) == pytest.approx(0, abs=1e-12)


class Bandit(Env):
    """Two steps on a fixed observation, each paying 5 plus the action."""

    observation_space = spaces.Box(-9, 9, (1,), np.float64)
    action_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        return np.array([2.0]), {}

    def step(self, action):
        return np.array([2.0]), 5 + action[0], False, False, {}


def test_a_whole_iteration_by_hand(monkeypatch):
    monkeypatch.setattr("ars.workers.repeats.RepeatCheck.sample", lambda *_: None)  # Its replays also step.
    # With one direction, sigma is half the difference, so the step is 2 * step_size * |delta|, uphill.
    seen = []

    class Watched(Bandit):
        def step(self, action):
            seen.append(action[0])
            return super().step(action)

    settings = {"directions": 1, "noise": 0.25, "step_size": 0.1, "episode_length": 2, "eval_episodes": 1}
    run = ars.train(Watched, engine="gym", preset="none", normalize=False, iterations=1, workers=0, seed=3, **settings)
    plus, _, minus, _, evaluated, _ = seen[-8:-2]  # One more episode closes the run.
    delta = plus / (2 * 0.25)
    assert minus == -plus
    assert run.policy.params == pytest.approx([0.2 * abs(delta)])
    assert evaluated == pytest.approx(0.4 * abs(delta))
    row = run.history[0]
    assert (row["timesteps"], row["episodes"], row["train_return"]) == (4, 2, pytest.approx(10))
    assert row["eval_return"] == pytest.approx(10 + 2 * evaluated)


def test_the_clip_comes_after_the_shift_and_neither_is_reported():
    common = {"preset": "none", "normalize": False, "episode_length": 2, "iterations": 1, "workers": 0, "seed": 0}
    clipped_flat = ars.train(Bandit, clip_reward=1, **common)
    shifted_first = ars.train(Bandit, clip_reward=1, shift=5, **common)
    assert not clipped_flat.policy.params.any()
    assert shifted_first.policy.params[0] > 0
    assert shifted_first.history[0]["train_return"] == pytest.approx(10)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("top", [4, 8])
def test_each_of_the_four_variants_learns(normalize, top):
    run = ars.train(Point, normalize=normalize, directions=8, top=top, step_size=0.2, iterations=40, workers=0, seed=0)
    assert run.history[0]["train_return"] < -7
    assert run.history[-1]["eval_return"] > -2.5
    assert run.policy.obs_count == (run.history[-1]["timesteps"] if normalize else 0)


@pytest.mark.parametrize("hidden", ["8", "40,40"])  # The larger one's deltas travel as seeds.
def test_an_mlp_learns(hidden):
    run = ars.train(Point, hidden=hidden, directions=8, iterations=50, workers=0, seed=0)
    assert run.history[-1]["eval_return"] > -3

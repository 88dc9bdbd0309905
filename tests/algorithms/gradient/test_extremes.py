"""The gradient learners at the edges: saved policies, wide observations and rewards of any size."""

import gymnasium as gym
import numpy as np
import pytest
from toy_envs import Point

import ars
from ars.algorithms.gradient.estimators import _iterative_fit

SMALL = {"workers": 0, "seed": 0, "eval_episodes": 1, "quiet": True}


def scaled(factor):
    return lambda: gym.wrappers.TransformReward(Point(), lambda reward: factor * reward)


@pytest.mark.parametrize("algo", ["gpomdp", "svrpg"])
def test_rewards_that_adam_cannot_follow_are_reported(algo, capsys):
    with pytest.raises(ars.RunError, match="gradient overflowed"):
        ars.train(scaled(1e160), algo, trajectories=4, iterations=1, **SMALL)
    ars.train(scaled(1e-160), algo, trajectories=4, iterations=1, **SMALL)
    assert "rewards are too small" in capsys.readouterr().err


def test_the_iterative_baseline_is_least_squares():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(200, 20)) * np.logspace(-3, 3, 20), rng.normal(size=200)
    features[:, 5] = 0
    assert _iterative_fit(features, targets) == pytest.approx(
        np.linalg.lstsq(features, targets, rcond=None)[0], abs=1e-6
    )
    assert not _iterative_fit(features, 0 * targets).any()


class Wide(Point):
    def __init__(self):
        super().__init__(size=30_000)
        self.action_space = gym.spaces.Box(-1, 1, (1,))


@pytest.mark.parametrize(("algo", "more"), [("gpomdp", {}), ("svrpg", {"inner_steps": 1, "minibatch": 2})])
def test_a_baseline_on_30000_observations_is_fitted(algo, more):
    run = ars.train(Wide, algo, hidden=(), baseline=True, trajectories=2, iterations=2, **SMALL, **more)
    assert run.policy.params.any()


def test_recorded_observations_count_towards_the_memory_limit():
    with pytest.raises(ars.InputError, match=r"recorded.*22\.4 GiB.*--trajectories"):
        ars.train(Wide, "svrpg", hidden=(), trajectories=100, iterations=1, **SMALL)


def test_a_saved_actor_waits_for_its_critic_even_across_a_resume():
    start = ars.train("toy_envs:Point", iterations=2, **SMALL).policy
    settings = {"warmup": 0, "critic_warmup": 60, "minibatch": 4, "critic_hidden": 4, "logdir": "run"}
    ars.train(algo="ddpg", policy=start, iterations=2, **settings, **SMALL)
    waiting = ars.resume("run", iterations=4)
    assert waiting.history[-1]["updates"] == 60
    assert np.array_equal(waiting.policy.params, start.params)
    assert 1e-7 < abs(ars.resume("run", iterations=5).policy.params - start.params).max() < 1e-3


def test_the_pull_towards_the_saved_actor_grows_with_the_distance_and_the_value():
    np.savetxt("start.txt", [0.25, 0, 0, 0.25])
    algorithm = ars.DDPG(critic_hidden=())
    learner = algorithm.learner(algorithm.start(ars.load("start.txt", Point), np.random.default_rng(0)))
    learner.arrays["critic"][-1] = -8  # The bias: Q is -8 everywhere.
    learner.arrays["actor"][0] = 0.75
    gradient = learner.actor_gradient(np.array([[1, 0]], np.float32), pull=0.5)
    assert gradient.tolist() == [0.5 * 8 * (0.75 - 0.25) / 2, 0, 0, 0]

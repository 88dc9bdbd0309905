from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gradient_tasks import QUIET, Target, drive, policy_for
from support import metrics, run_ars

import ars
from ars.algorithms.gradient.estimators import JoinedSteps
from ars.algorithms.gradient.gpomdp import GPOMDP, theta_of
from ars.algorithms.gradient.svrpg import SVRPG, WILD_WEIGHTS, Correction
from ars.policy.normalizer import Normalizer
from ars.rollout.episodes import Trajectory

CARTPOLE = "ars:ContinuousCartPole-v0"

# The task with a known gradient: the observation is 1, the action N(w, s^2), and each step's reward -(a - 1)^2.
POLICY = replace(policy_for(inputs=1, mapping="clip", bias=False), params=np.zeros(1))
STEPS, DISCOUNT = 4, 0.9
SNAPSHOT, NEARBY = np.array([0.0, -0.5]), np.array([0.04, -0.48])


def true_gradient(theta):
    return -2 * np.array([theta[0] - 1, np.exp(2 * theta[1])]) * (DISCOUNT ** np.arange(STEPS)).sum()


def trajectories(theta, count, rng):
    actions = theta[0] + np.exp(theta[1]) * rng.standard_normal((count, STEPS, 1))
    return [Trajectory(np.ones((STEPS + 1, 1)), row, -((row[:, 0] - 1) ** 2)) for row in actions]


def paths_at(theta, count, seed=0):
    return JoinedSteps(POLICY, trajectories(theta, count, np.random.default_rng(seed)), DISCOUNT)


def player(seed=0):
    rng = np.random.default_rng(seed)
    return lambda batch: trajectories([*batch.policy.params, *batch.exploration.log_std], len(batch.groups), rng)


def started(algorithm):
    return algorithm.start(POLICY, np.random.default_rng(0))


def assert_mean_is(rows, expected):
    assert (abs(rows.mean(axis=0) - expected) < 4 * rows.std(axis=0) / np.sqrt(len(rows))).all()


def test_gradients_and_weights_by_hand():
    # The action 3 lies outside the Box, and is scored unclipped.
    path = Trajectory(np.array([[1.0], [2.0], [9.0]]), np.array([[3.0], [-1.0]]), np.array([1.0, 4.0]))
    paths, zero = JoinedSteps(POLICY, [path, path], 0.5), np.zeros(2)
    # The scores are (3, 8) and (-2, 0); the discounted rewards from there are 3 and 2.
    assert paths.gradients(zero).tolist() == [[5.0, 24.0]] * 2
    # With w = 1 the residuals are 2 and -3, against 3 and -1.
    weights = paths.importance_weights(np.array([1.0, 0.0]), zero)
    assert np.log(weights) == pytest.approx([2.5, -1.5] * 2)
    assert paths.gradients(zero, weights=np.array([2.0, 3.0] * 2)).tolist() == [[3 * 8 - 2 * 6, 8 * 8]] * 2
    assert paths.gradients(zero, baseline=np.array([1.0, 2.0] * 2)).tolist() == [[3 * 2 - 2 * 1, 8 * 2]] * 2


@pytest.mark.parametrize("self_normalize", [False, True])
@pytest.mark.parametrize("baseline", [0.0, np.linspace(-3, 1, 10 * STEPS)])
def test_at_the_snapshot_the_correction_is_exactly_zero(self_normalize, baseline):
    correction = Correction.of(paths_at(SNAPSHOT, 10), SNAPSHOT, SNAPSHOT.copy(), baseline, self_normalize)
    assert correction.fresh.all() and not correction.rows().any()
    assert correction.omega == 10  # Not the sum over steps too, which would double the estimate.


@pytest.mark.parametrize("with_baseline", [False, True])
def test_near_the_snapshot_the_estimate_is_unbiased_and_steadier_than_a_minibatch(with_baseline):
    repeats, large, small = 200, 100, 10
    at_snapshot, nearby = paths_at(SNAPSHOT, repeats * large), paths_at(NEARBY, repeats * small, seed=1)
    gradients = at_snapshot.gradients(SNAPSHOT, at_snapshot.cross_fitted_baseline() if with_baseline else 0.0)
    baseline = nearby.baseline(at_snapshot.fitted_baseline()) if with_baseline else 0.0
    correction = Correction.of(nearby, NEARBY, SNAPSHOT, baseline, False)
    assert_mean_is(gradients, true_gradient(SNAPSHOT))
    # Tight enough to tell the two points' gradients apart.
    assert_mean_is(correction.rows(), true_gradient(NEARBY) - true_gradient(SNAPSHOT))
    assert correction.rows().mean(axis=0)[0] < -0.15

    mu, minibatch, change = (
        rows.reshape(repeats, -1, 2).mean(axis=1) for rows in (gradients, correction.fresh, correction.rows())
    )
    assert_mean_is(mu + change, true_gradient(NEARBY))
    assert (mu + change).var(axis=0).sum() < 0.25 * minibatch.var(axis=0).sum()


def test_the_baseline_lowers_the_variance():
    paths = paths_at(SNAPSHOT, 2000)
    assert paths.baseline(paths.fitted_baseline())[STEPS - 1] == pytest.approx(-1 - np.exp(-1), abs=0.1)
    variances = [paths.gradients(SNAPSHOT, b).var(axis=0).sum() for b in (0.0, paths.cross_fitted_baseline())]
    assert variances[1] < 0.7 * variances[0]


def test_self_normalization_divides_by_whole_trajectory_weights():
    paths = paths_at(NEARBY, 10)
    correction = Correction.of(paths, NEARBY, SNAPSHOT, 0.0, True)
    omega = paths.importance_weights(SNAPSHOT, NEARBY)[STEPS - 1 :: STEPS].sum()
    assert correction.omega == pytest.approx(omega) and omega != 10
    expected = correction.fresh.mean(axis=0) - correction.reweighted.sum(axis=0) / omega
    assert correction.rows().mean(axis=0) == pytest.approx(expected)


def test_an_epoch_by_hand():
    algorithm = SVRPG(trajectories=30, minibatch=5, inner_steps=1, discount=DISCOUNT, step_size=0.1)
    update, _ = drive(algorithm, started(algorithm), player())
    rng, snapshot = np.random.default_rng(0), np.zeros(2)
    large = JoinedSteps(POLICY, trajectories(snapshot, 30, rng), DISCOUNT).gradients(snapshot)
    theta = 0.1 * np.sign(large.mean(axis=0))  # Adam's first step.
    small = JoinedSteps(POLICY, trajectories(theta, 5, rng), DISCOUNT)
    per_decision = small.importance_weights(snapshot, theta)
    g, h, weights = small.gradients(theta), small.gradients(snapshot, 0.0, per_decision), per_decision[3::4]
    v = large.mean(axis=0) + (g - h).mean(axis=0)
    assert update.state.arrays["inner_adam_mean"] == pytest.approx(0.1 * v)
    assert theta_of(update.state) == pytest.approx(theta + 0.05 * np.sign(v))
    expected = {
        "minibatch_variance": np.trace(np.cov(g.T)) / 5,
        "gradient_variance": np.trace(np.cov((g - h).T)) / 5 + np.trace(np.cov(large.T)) / 30,
        "importance_mean": weights.mean(),
        "importance_max": weights.max(),
        "importance_ess": weights.sum() ** 2 / (weights @ weights),
        "omega": 5,
        "inner_steps": 1,
    }
    assert {name: update.metrics[name] for name in expected} == pytest.approx(expected)


def test_both_adams_keep_their_moments():
    algorithm = SVRPG(inner_steps=3, adaptive_epoch=False)
    state, play = started(algorithm), player()
    for _ in range(2):
        before, (update, batches) = state, drive(algorithm, state, play)
        state = update.state
    assert (state.arrays["adam_count"], state.arrays["inner_adam_count"]) == (2, 6)
    assert abs(batches[1].policy.params - before.policy.params) != pytest.approx(0.01, rel=1e-5)  # No sign step.


@pytest.mark.parametrize(("minibatch", "adaptive", "steps"), [(10, True, 6), (80, True, 1), (80, False, 6)])
def test_an_epoch_ends_when_inner_steps_cost_more_than_they_give(minibatch, adaptive, steps):
    # Inner steps have half the rate, so they pay only while the minibatch is under half the snapshot's batch.
    algorithm = SVRPG(minibatch=minibatch, inner_steps=6, adaptive_epoch=adaptive, step_size=1e-3)
    update, batches = drive(algorithm, started(algorithm), player())
    assert update.metrics["inner_steps"] == steps
    assert [len(batch.groups) for batch in batches] == [100] + [minibatch] * steps


def test_statistics_stand_still_for_an_epoch():
    algorithm = SVRPG(inner_steps=2, adaptive_epoch=False)
    state = algorithm.start(replace(POLICY, normalizer=Normalizer.identity(1)), np.random.default_rng(0))
    update, batches = drive(algorithm, state, player())
    assert [batch.policy.obs_count for batch in batches] == [0, 0, 0]
    assert update.state.policy.obs_count == 120 * (STEPS + 1)


@np.errstate(all="ignore")
def test_vanishing_weights_end_the_epoch_with_a_warning():
    algorithm = SVRPG(step_size=100, self_normalize=True)
    update, _ = drive(algorithm, started(algorithm), player())
    assert (update.warning, update.metrics["inner_steps"]) == (WILD_WEIGHTS, 0)
    assert np.isfinite(theta_of(update.state)).all()


def test_gpomdps_baseline_comes_from_the_batch_before():
    plain, based = GPOMDP(), GPOMDP(baseline=True)
    states = [started(plain), started(based)]
    for same in (True, False):
        states = [drive(a, s, player(same))[0].state for a, s in zip((plain, based), states, strict=True)]
        assert np.array_equal(*map(theta_of, states)) == same


@pytest.mark.parametrize("algo", ["gpomdp", "svrpg"])
@pytest.mark.parametrize(
    ("actions", "bins"),
    [
        (gymnasium.spaces.Discrete(3, start=-1), None),
        (gymnasium.spaces.MultiDiscrete([3, 2]), None),
        (gymnasium.spaces.MultiBinary(2), None),
        (gymnasium.spaces.Box(-1, 1, (2,)), 3),
    ],
)
def test_discrete_choices_are_learned(algo, actions, bins):
    settings = {"trajectories": 20, "step_size": 0.1, "timesteps": 6000, "action_bins": bins, "hidden": ()}
    run = ars.train(lambda: Target(actions), algo, bias=True, eval_every=0, **settings, **QUIET)
    assert run.history[-1]["eval_return"] > -1  # The first choice everywhere scores -10 or less.
    assert run.history[-1]["train_return"] > run.history[0]["train_return"]


@pytest.mark.parametrize("algo", ["gpomdp", "svrpg", "ddpg"])
def test_nonfinite_episodes_are_not_learned_from(algo):
    settings = {"warmup": 0, "hidden": (4,), "critic_hidden": (4,)} if algo == "ddpg" else {}
    run = ars.train(lambda: Target(poison=0.15), algo, trajectories=20, iterations=3, **settings, **QUIET)
    assert sum(row["nonfinite_episodes"] for row in run.history) > 0
    assert np.isfinite(run.policy.params).all()


def test_workers_do_not_share_a_random_stream():
    settings = {"reset_seed": "iteration", "iterations": 1, "seed": 0, "quiet": True}
    run = ars.train("gradient_tasks:Target", "gpomdp", workers=2, trajectories=2, **settings)
    assert run.history[0]["gradient_variance"] > 0  # Both episodes start alike, so only their noise can differ.


def test_it_balances_the_cart_pole():
    run = ars.train(CARTPOLE, "svrpg", target=990, iterations=15, **QUIET)
    assert run.history[-1]["target_met"] and run.history[-1]["episodes"] <= 2500


def test_it_starts_from_a_flat_text_vector():
    vector = np.random.default_rng(0).normal(0, 0.1, 49)
    np.savetxt("policy.txt", vector)
    flags = "--algo svrpg --policy policy.txt --hidden 8 --step-size 0 --iterations 1 --workers 0 --logdir run"
    run_ars("train", CARTPOLE, *flags.split(), "--engine", "gym")
    assert ars.load("run").params.tolist() == vector.tolist()
    assert metrics("run")[0]["policy_std"] == 1

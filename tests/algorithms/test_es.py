from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from search_tasks import ECHO, drive, linear_policy, started
from support import metrics, run_ars

import ars
from ars.algorithms.ranks import centred_ranks
from ars.policy.network import Network

START = np.array([3.0, -4.0])


def deltas_of(*batches):
    return np.array([np.random.default_rng(seed).standard_normal(2) for batch in batches for seed in batch.deltas])


def plain_sgd(**settings):
    return ars.ES(optimizer="sgd", momentum=0, step_size=1, weight_decay=0, **settings)


def test_ties_share_their_rank():
    assert centred_ranks(np.array([7.0, 1, 7, 9, 3])) == approx([0.125, -0.5, 0.125, 0.5, -0.25])


def test_two_updates_by_hand():
    es = ars.ES(directions=2, step_size=0.1, weight_decay=0.01)
    first, [batch] = drive(es, started(es, START), [5, 1, 2, 4])  # Ranks 1/2, -1/2, -1/6, 1/6.
    a, b = deltas_of(batch)
    gradient = (a - b / 3) / 4
    ascent = gradient - 0.01 * START
    middle = START + 0.1 * np.sign(ascent)
    assert first.state.policy.params == approx(middle)
    assert first.metrics == approx(
        {
            "train_std": 2.5**0.5,
            "score_mean": 3,
            "weight_norm": np.hypot(*middle),
            "gradient_norm": np.hypot(*gradient),
            "update_ratio": 0.1 * 2**0.5 / 5,
            "batch_episodes": 4,
            "batch_timesteps": 4,
        }
    )

    second, [batch] = drive(es, first.state, [0, 0, 0, 8], seed=1)  # Ranks -1/6, -1/6, -1/6, 1/2.
    later = -2 / 3 * deltas_of(batch)[1] / 4 - 0.01 * middle
    mean, square = (0.09 * ascent + 0.1 * later) / 0.19, (0.000999 * ascent**2 + 0.001 * later**2) / 0.001999
    assert second.state.policy.params == approx(middle + 0.1 * mean / np.sqrt(square))


@pytest.mark.parametrize(("fitness", "weights"), [("sign", [4, -2]), ("sign-rank", [1, -1 / 3])])
def test_sign_modes(fitness, weights):
    es = plain_sgd(directions=2, fitness=fitness)
    update, [batch] = drive(es, started(es, START), [5, 1, 2, 4])
    assert batch.sign_rewards
    assert update.state.policy.params == approx(START + weights @ deltas_of(batch) / 4)
    # Every reward in Echo is negative.
    [row] = ars.train(ECHO, es, iterations=1, workers=0, quiet=True).history
    assert row["score_mean"] == -row["train_length"]


def test_further_batches_fill_both_minimums_and_are_ranked_together():
    es = plain_sgd(directions=1, min_episodes=3, min_timesteps=55)
    update, batches = drive(es, started(es, START), [5, 0], [1, 2, 4, 3], length=10)
    assert update.state.policy.params == approx(START + [1, -0.2, 0.2] @ deltas_of(*batches) / 6)
    assert (update.metrics["batch_episodes"], update.metrics["batch_timesteps"]) == (6, 60)


def test_minimums_count_repeated_episodes():
    settings = {"directions": 1, "min_episodes": 20, "min_timesteps": 50, "episodes_per_direction": 3}
    [row] = ars.train(ECHO, "es", iterations=1, workers=0, quiet=True, **settings).history
    assert row["batch_episodes"] == row["episodes"] == 24 and row["batch_timesteps"] == row["timesteps"] >= 96


def test_an_episode_set_aside_is_the_worst_of_all_batches():
    es = plain_sgd(directions=1, min_episodes=4)
    update, batches = drive(es, started(es, START), [1, 2], [9, np.nan])  # Ranks -1/3, 1/6, 1/2, -1/3.
    assert update.state.policy.params == approx(START + [-1 / 2, 5 / 6] @ deltas_of(*batches) / 4)


def test_an_environment_that_gives_no_steps_ends_the_iteration():
    es = plain_sgd(directions=1, min_timesteps=1000)
    update, _ = drive(es, started(es, START), [np.nan, np.nan], length=0)
    assert update.state.policy.params.tolist() == START.tolist() and "same score" in update.warning


def test_initial_weights_have_fixed_norms():
    network = Network(3, 2, (5, 4), bias=True)
    params = ars.ES().initial_params(replace(linear_policy([0]), network=network), np.random.default_rng(0))
    for (weights, bias), norm in zip(network.layers(params), [1, 1, 0.01], strict=True):
        assert np.linalg.norm(weights, axis=1) == approx(norm) and not bias.any()


@pytest.mark.parametrize(("env", "matters"), [(ECHO, True), ("CartPole-v1", False)])
def test_action_noise_is_for_box_actions_in_training(env, matters):
    settings = {"iterations": 1, "seed": 0, "workers": 0, "quiet": True, "normalize": False, "engine": "gym"}
    quiet, noisy = (
        ars.train(env, ars.ES(directions=2, step_size=0, action_noise=noise), **settings).history[0] for noise in (0, 1)
    )
    assert (quiet["train_return"] != noisy["train_return"]) == matters
    assert quiet["eval_return"] == noisy["eval_return"]


def test_a_binned_head_learns_and_takes_only_its_values():
    settings = {"directions": 16, "step_size": 0.1, "noise": 0.2, "seed": 0, "workers": 0, "quiet": True}
    ars.train(ECHO, "es", action_bins=3, iterations=40, logdir="run", **settings)
    policy = ars.load("run")
    assert [policy.act(np.array([x, 0.0]))[0] for x in (-1, 0, 1)] == [-1, 0, 1]
    assert {policy.act(np.array([x, x]))[0] for x in np.linspace(-1, 1, 50)} == {-1, 0, 1}


def test_a_command_line_of_rays_example_runs_the_paper_preset():
    words = "--algo es --preset paper --env-name Pendulum-v1 --num-workers 1 --stepsize 0.02 --directions 2"
    run_ars("train", *words.split(), "--iterations", 1, "--episode-length", 5, "--engine", "gym", "--logdir", "run")
    policy = ars.load("run")
    assert (policy.network.hidden, policy.normalizer.clip, policy.normalizer.variance_floor) == ((256, 256), 5, 0.01)
    assert metrics("run")[0]["batch_timesteps"] == 40  # The minimums shrank with --directions.

"""Policies with memory: their mathematics, their file, and their training."""

import json
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces as gym
from support import ROOT, policy_bytes
from toy_envs import Point

import ars
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.network import Network
from ars.policy.normalizer import Normalizer
from policies import MEMORIES, episode, make_policy, samples

FIXTURES = ROOT / "tests" / "fixtures"
BLIND = f"{ROOT}/examples/blind_cartpole.py:BlindCartPole"
ALL = {"history": 2, "recurrent": 2, "action_filter": 0.3}


def tiny(params, actions=None, action_filter=0.0, **network):
    """A policy on one raw input."""
    line = spaces.unbounded_box(1)
    head = ActionMap(line if actions is None else spaces.describe(actions), filter=action_filter)
    shape = Network(1, head.outputs, **network)
    return ars.Policy(np.array(params, float), shape, Normalizer.identity(1, False), head, line)


def test_history_has_the_newest_first_and_begins_with_copies_of_the_first():
    assert episode(tiny([100, 10, 1], history=3), [1, 2, 3, 4]).ravel().tolist() == [111, 211, 321, 432]


def test_recurrent_units_read_the_observation_and_their_own_last_values():
    first = np.tanh(0.5 * 1 + 0.25)
    second = np.tanh(0.5 * 2 - 0.75 * first + 0.25)
    policy = tiny([2, 3, 1, 0.5, -0.75, 0.25], recurrent=1, bias=True)
    assert episode(policy, [1, 2]).ravel() == pytest.approx([2 + 3 * first + 1, 4 + 3 * second + 1])


def test_the_filter_mixes_clipped_actions_from_the_middle_of_the_range():
    policy = tiny([1], gym.Box(0, 8, (1,)), action_filter=0.75)
    assert episode(policy, [1, 50, -1]).ravel().tolist() == [5, 5.75, 4.3125]


def test_the_filter_delays_a_discrete_choice():
    assert episode(tiny([0, 1], gym.Discrete(2), action_filter=0.75), [4, -1, -1, -1]).tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_file_or_a_pickle_holds_the_policy_and_none_of_its_episode(memory):
    policy = make_policy(**MEMORIES[memory])
    expected = episode(policy, observations := samples(policy))
    policy.save("p.npy")
    assert json.loads(str(np.load("p.npy")["meta"]))["format_version"] == 2
    for copy in (ars.load("p.npy"), pickle.loads(pickle.dumps(policy))):
        assert np.array_equal([copy.act(one) for one in observations], expected)
    assert not np.array_equal(policy.act(observations[0]), expected[0])


def test_a_policy_without_memory_is_still_format_1():
    make_policy().save("p.npy")
    assert json.loads(str(np.load("p.npy")["meta"]))["format_version"] == 1


def test_the_fixtures_of_format_2_act_as_when_they_were_written():
    expected = json.loads((FIXTURES / "policy-format-2-expected.json").read_text())
    found = episode(ars.load(FIXTURES / "policy-format-2.npy"), expected["observations"])
    np.testing.assert_allclose(found, expected["actions"], rtol=1e-6)
    gait = runpy.run_path(str(ROOT / "examples/gait.py"))["Gait"]
    policy = ars.load(FIXTURES / "policy-format-2-controller.npy", controller=gait)
    assert policy.params.tolist() == expected["controller_params"]
    assert policy.act(np.zeros(8)).shape == (2,)


@pytest.mark.parametrize("damage", [{"history": 0}, {"history": 10**12}, {"recurrent": 4}, {"action_filter": 1}])
def test_damaged_memory_is_refused(damage):
    record = np.load(FIXTURES / "policy-format-2.npy")
    meta = json.loads(str(record["meta"]))
    meta["memory"] |= damage
    record["meta"] = json.dumps(meta, separators=(",", ":"))
    np.save("p.npy", record)
    with pytest.raises(ars.InputError, match=r"its memory is|do not fit|the limit is"):
        ars.load("p.npy")


def test_predict_keeps_each_environments_episode_apart():
    policy = make_policy(**MEMORIES["all"])
    steps, state, found = np.array(samples(policy, 12)).reshape(6, 2, 5), None, []
    for number, batch in enumerate(steps):
        actions, state = policy.predict(batch, state, np.array([False, number == 3]))
        found.append(actions)
    assert np.array_equal(np.array(found)[:, 0], episode(policy, steps[:, 0]))
    assert np.array_equal(np.array(found)[3:, 1], episode(policy, steps[3:, 1]))


@pytest.mark.parametrize(("env", "engine"), [("Pendulum-v1", "twin"), ("HopperBulletEnv-v0", "bullet")])
def test_an_engine_plays_as_act_does_and_forgets_between_episodes(env, engine):
    quick = {"episode_length": 10, "workers": 0}
    policy = ars.train(env, preset="none", iterations=1, engine=engine, seed=0, **ALL, **quick).policy
    policy = replace(policy, params=np.random.default_rng(0).normal(0, 0.1, policy.params.size))

    class Plain:
        reset, act = staticmethod(policy.reset), staticmethod(policy.act)

    expected = ars.evaluate(Plain(), env, 20, engine="gym", **quick).returns
    np.testing.assert_allclose(ars.evaluate(policy, env, 20, engine=engine, **quick).returns, expected, rtol=1e-4)


@pytest.mark.parametrize("algo", ["ars", "es", "nes", "cma", "pgpe"])
def test_every_search_trains_memory_and_resumes_exactly(algo):
    settings = ALL | {"preset": "none", "workers": 0, "seed": 2, "episode_length": 20, "eval_episodes": 1}
    ars.train("Pendulum-v1", algo, iterations=3, logdir="whole", **settings)
    early = ars.train("Pendulum-v1", algo, iterations=1, logdir="halves", **settings).policy
    late = ars.resume("halves", iterations=3).policy
    assert policy_bytes("halves") == policy_bytes("whole")
    assert (late.network.history, late.network.recurrent, late.actions.filter) == (2, 2, 0.3)
    assert (late.params != early.params).all()


def test_a_starting_policy_brings_its_memory_and_only_the_filter_can_change():
    start = FIXTURES / "policy-format-2.npy"
    with ars.Trainer(policy=start, workers=0) as trainer:
        assert {name: trainer.config[name] for name in ALL} == ALL
        trainer.set(action_filter=0.5)
        assert trainer.policy.actions.filter == 0.5
        with pytest.raises(ars.InputError, match="--history cannot change"):
            trainer.set(history=3)
    with pytest.raises(ars.InputError, match="Leave --history and --recurrent out"):
        ars.train(policy=start, recurrent=5, workers=0)


@pytest.mark.parametrize(("algo", "name"), list(zip(["ddpg", "gpomdp", "svrpg"], ALL, strict=True)))
def test_gradient_learners_refuse_memory(algo, name):
    with pytest.raises(ars.InputError, match=f"--algo {algo} cannot train a policy with --history"):
        ars.train(Point, algo, workers=0, logdir="run", **{name: ALL[name]})
    assert not Path("run").exists()


@pytest.mark.parametrize("memory", [{"history": 2}, {"recurrent": 4}], ids=str)
def test_memory_balances_a_pole_whose_velocities_are_hidden(memory):
    run = ars.train(BLIND, target=500, timesteps=1e6, seed=1, workers=0, **memory)
    assert ars.evaluate(run, seed=1000, workers=0).mean >= 475

"""The PyBullet engine against the stock environments."""

import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401
import pytest

from ars.engines import bullet
from ars.engines.base import Unsupported
from ars.engines.bullet.tasks import TASKS
from ars.engines.verify import compare, verify, zero_policy
from ars.envs.contract import read_spaces
from ars.policy.network import Network
from ars.rollout.episodes import TERMINATED
from ars.rollout.jobs import STOCK_TERMS, Rollout

WALKERS = ["Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid"]
NAMES = [*WALKERS, "InvertedPendulum", "InvertedPendulumSwingup", "InvertedDoublePendulum", "Reacher"]
ENDLESS = {"HalfCheetah", "InvertedPendulumSwingup", "Reacher"}


@pytest.fixture
def make():
    made = []

    def make(name):
        made.append(gymnasium.make(f"{name}BulletEnv-v0").unwrapped)
        return made[-1]

    yield make
    for env in made:
        env.close()


def random_policy(env, rng, scale, hidden=()):
    policy = zero_policy(*read_spaces(env))
    network = Network(policy.network.inputs, policy.network.outputs, hidden, bias=True)
    return replace(policy, network=network, params=scale * rng.standard_normal(network.size))


def played(engine, rollout, params, seeds):
    """Each episode, as bytes."""
    episodes = engine.run(rollout, params, seeds, None)
    return [t.observations.tobytes() + t.rewards.tobytes() for t in episodes.trajectories]


def stock_terms(name, rewards):
    if name in WALKERS:
        return rewards[0], rewards[1], sum(rewards[2:])
    if name in ("Reacher", "InvertedPendulumSwingup"):
        return 0.0, rewards[0], sum(rewards[1:])
    return rewards[0], sum(rewards[1:]), 0.0


class Witness:
    """A stock environment that notes which of its rules came into play."""

    def __init__(self, env):
        self.env, self.reset, self.seen = env, env.reset, set()

    def step(self, action):
        result = self.env.step(action)
        robot = self.env.robot
        events = {
            "end": result[2],
            "fall": getattr(self.env, "_alive", 0) < 0,
            "limit": getattr(robot, "joints_at_limit", 0) or abs(getattr(robot, "gamma", 0)) > 0.99,
            "contact": np.any(getattr(robot, "feet_contact", 0)),
        }
        self.seen |= {event for event, happened in events.items() if happened}
        return result


@pytest.mark.parametrize("name", NAMES)
def test_whole_episodes_match_the_stock_environment(make, name):
    engine, stock = bullet.build(make(name)), make(name)
    stock.reset(seed=0)
    witness, rng = Witness(stock), np.random.default_rng(0)
    for seed, (scale, hidden, noise) in enumerate([(0, (), 1), (0.1, (), 0), (1, (), 0), (1, (8,), 0)] * 3):
        policy = random_policy(stock, rng, scale, hidden)
        outputs = noise * rng.standard_normal((100, policy.network.outputs))
        assert compare(engine, witness, Rollout(policy, 100, record=True), seed, outputs) is None
    expected = {"fall", "limit", "contact"} if name in WALKERS else {"limit"} if name == "Reacher" else set()
    assert witness.seen == expected | (set() if name in ENDLESS else {"end"})


@pytest.mark.parametrize("name", NAMES)
def test_steps_match_exactly_and_their_terms_add_up(make, name):
    """It plays on after a fall, where speeds are clipped and costs are large."""
    env, stock = make(name), make(name)
    bullet.build(env)
    simulator = TASKS[env.spec.entry_point](env)
    stock.reset(seed=0)
    np.testing.assert_array_equal(simulator.reset(2**40), stock.reset(seed=2**40)[0])
    actions = np.random.default_rng(0).normal(0, 2, (150, *env.action_space.shape)).clip(-1, 1)
    for action in actions.astype(np.float32):
        observation, reward, terminated, _, info = simulator.step(action)
        stock_observation, _, stock_terminated, _, _ = stock.step(action)
        np.testing.assert_array_equal(observation, stock_observation)
        assert terminated is stock_terminated
        terms = [info[term] for term in STOCK_TERMS]
        assert sum(terms) == pytest.approx(reward, abs=1e-12)
        assert terms == pytest.approx(stock_terms(name, stock.rewards), abs=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_an_episode_does_not_depend_on_what_ran_before(make, name):
    env, rng = make(name), np.random.default_rng(1)
    engine, other = bullet.build(env), bullet.build(make(name))
    rollout = Rollout(zero_policy(*read_spaces(env)), 80, record=True)
    params = rng.standard_normal((12, rollout.policy.params.size)) * rng.choice([0.03, 0.3, 2], (12, 1))
    seeds = np.arange(12) // 2
    expected = played(other, rollout, params, seeds)
    verify(engine, env)
    order = rng.permutation(12)
    assert played(engine, rollout, params[order], seeds[order]) == [expected[row] for row in order]
    assert name in ENDLESS | {"Ant"} or TERMINATED in engine.run(rollout, params, seeds, None).endings


@pytest.mark.parametrize("seed", [30, 103, 646, 996])  # The foot starts on the floor.
def test_contacts_left_near_the_start_pose_are_forgotten(make, seed):
    env = make("Hopper")
    engine = bullet.build(env)
    rollout = Rollout(zero_policy(*read_spaces(env)), 5, record=True)
    params, seeds = rollout.policy.params[None], np.array([seed])
    expected = played(engine, rollout, params, seeds)
    for steps in range(1, 15):
        engine.run(replace(rollout, horizon=steps), params, seeds, None)
        assert played(engine, rollout, params, seeds) == expected


def test_a_tangled_humanoid_does_not_depend_on_what_ran_before(make):
    env = make("Humanoid")
    bullet.build(env)
    simulator = TASKS[env.spec.entry_point](env)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (20, 120, 17)).astype(np.float32)

    def last_observation(seed):
        simulator.reset(seed)
        for action in actions[seed]:
            observation = simulator.step(action)[0]
        return observation.tobytes()

    forwards = [last_observation(seed) for seed in range(20)]
    assert [last_observation(seed) for seed in reversed(range(20))] == forwards[::-1]


def test_a_subclass_is_refused(make):
    subclass = type("HopperBulletEnv", (type(make("Hopper")),), {})
    with pytest.raises(Unsupported, match="not one of the stock"):
        bullet.build(subclass())


def test_a_task_that_is_not_modelled_is_refused(make):
    env = make("HumanoidFlagrun")
    assert not bullet.models(env.spec.entry_point)
    with pytest.raises(Unsupported, match="HumanoidFlagrunBulletEnv"):
        bullet.build(env)


@pytest.mark.parametrize(
    ("name", "method", "replacement"),
    [
        ("Hopper", "alive_bonus", lambda height, pitch: 3),
        ("Reacher", "calc_potential", lambda: 0.0),
        ("InvertedPendulum", "apply_action", lambda action: None),
    ],
)
def test_the_start_up_check_rejects_altered_behaviour(make, name, method, replacement):
    env = make(name)
    setattr(env.robot, method, replacement)
    with pytest.raises(Unsupported, match="does not match"):
        verify(bullet.build(env), env)


def test_altered_settings_are_honoured(make):
    env = make("Hopper")
    env.electricity_cost, env.robot.power, env.robot.walk_target_y = -5.0, 0.5, 300
    verify(bullet.build(env), env)


def test_models_answers_without_importing_pybullet():
    entry_points = [gymnasium.spec(f"{name}BulletEnv-v0").entry_point for name in NAMES]
    script = (
        "import sys; from ars.engines.bullet import models; "
        f"assert all(map(models, {entry_points})); assert 'pybullet' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

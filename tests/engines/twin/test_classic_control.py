from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from ars.engines import twin
from ars.engines.loop import LoopEngine
from ars.engines.verify import compare, verify, zero_policy
from ars.envs.contract import GymSimulator, read_spaces
from ars.envs.terms import step_with_terms
from ars.rollout.episodes import TERMINATED, TRUNCATED
from ars.rollout.jobs import STOCK_TERMS, LearningReward, Rollout

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

# Weights that pump energy into each task, so that it meets its walls and speed limits.
PUMPS = {
    "CartPole": [0, 0, 0, 0, 0, 0, 30, 10],
    "Pendulum": [0, 0, 5],
    "MountainCar": [0, -1e3, 0, 0, 0, 1e3],
    "MountainCarContinuous": [0, 1e3],
    "Acrobot": [0, 0, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1],
}
CASES = [
    ("CartPole-v0", {}),
    ("CartPole-v1", {}),
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {}),
    ("Pendulum-v1", {"g": 3.7}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"goal_velocity": 0.01}),
    ("MountainCarContinuous-v0", {}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.01}),
    ("Acrobot-v1", {}),
]


def make(env_id, **kwargs):
    env = gymnasium.make(env_id, **kwargs).unwrapped
    return env, twin.build(env), zero_policy(*read_spaces(env))


def checked_episode(env_id, kwargs, seed, strength):
    env, engine, policy = make(env_id, **kwargs)
    policy = replace(policy, params=strength * np.array(PUMPS[env_id.split("-")[0]], float))
    rollout = Rollout(policy, 500, record=True)
    noise = np.random.default_rng(seed).standard_normal((1, 500, policy.network.outputs))
    assert compare(engine, env, rollout, seed, noise[0]) is None
    episodes = engine.run(rollout, policy.params[None], np.array([seed]), noise)
    return episodes.endings[0], episodes.trajectories[0].observations


@pytest.mark.parametrize(("env_id", "kwargs"), CASES)
def test_matches_the_stock_task_through_endings(env_id, kwargs):
    env, engine, _ = make(env_id, **kwargs)
    verify(engine, env)
    endings = {checked_episode(env_id, kwargs, seed, seed % 2)[0] for seed in (0, 1, 2, 3, 4, 5, 2**40)}
    assert endings == ({TRUNCATED} if env_id == "Pendulum-v1" else {TRUNCATED, TERMINATED})


@pytest.mark.parametrize(
    ("env_id", "kwargs", "column", "limits"),
    [
        ("Pendulum-v1", {}, 2, [8.0]),
        ("MountainCar-v0", {"goal_velocity": 1}, 0, [1.2, 0.6]),
        ("MountainCarContinuous-v0", {"goal_velocity": 1}, 0, [1.2, 0.6]),
        ("MountainCarContinuous-v0", {"goal_velocity": 1}, 1, [0.07]),
    ],
)
def test_matches_at_the_limits(env_id, kwargs, column, limits):
    seen = np.concatenate([checked_episode(env_id, kwargs, seed, 1)[1][:, column] for seed in range(4)])
    assert np.isin(np.float32(limits), np.abs(seen)).all()


def test_matches_at_the_acrobots_speed_limits():
    env, _, policy = make("Acrobot-v1")
    env.MAX_VEL_1, env.MAX_VEL_2 = 1.0, 2.0  # The stock limits are seldom met before the goal.
    engine = twin.build(env)
    rollout = Rollout(replace(policy, params=np.array(PUMPS["Acrobot"], float)), 300, record=True)
    assert compare(engine, env, rollout, 0) is None
    seen = engine.run(rollout, rollout.policy.params[None], np.array([0]), None).trajectories[0].observations
    assert np.abs(seen[:, 4:]).max(axis=0).tolist() == [1.0, 2.0]


def test_matches_when_the_cart_leaves_the_track():
    env, engine, policy = make("CartPole-v1")
    policy = replace(policy, params=np.array([0, 0, 0, 0, -0.2, 0, 3, 1.0]))
    assert compare(engine, env, Rollout(policy, 2000, record=True), 0) is None
    assert abs(env.state[0]) > env.x_threshold


@pytest.mark.parametrize("env_id", sorted({env_id for env_id, _ in CASES}))
def test_the_terms_are_those_of_the_environments_own_step(env_id):
    env, other = (gymnasium.make(env_id).unwrapped for _ in range(2))
    engine, policy = twin.build(other, term_keys=STOCK_TERMS), zero_policy(*read_spaces(env))
    own = LoopEngine(simulator := GymSimulator(env), policy.observations)
    simulator.step = step_with_terms(env)
    rollout = Rollout(policy, 30, reward=LearningReward({"alive": 2.0, "progress": 5.0, "cost": 3.0}))
    jobs = policy.params[None], np.array([0]), np.ones((1, 30, policy.network.outputs))
    assert engine.run(rollout, *jobs).scores == pytest.approx(own.run(rollout, *jobs).scores)


@pytest.mark.parametrize(
    ("env_id", "name", "value"),
    [("Acrobot-v1", "torque_noise_max", 0.1), ("CartPole-v1", "kinematics_integrator", "semi")],
)
def test_an_attribute_that_is_set_later_is_honoured(env_id, name, value):
    env, engine, policy = make(env_id)
    setattr(env, name, value)
    assert compare(engine, env, Rollout(policy, 60, record=True), 0) is None

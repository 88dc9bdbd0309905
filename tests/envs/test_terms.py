"""The stock tasks' reward terms: a task's goal is never in `cost`."""

import gymnasium
import numpy as np
import pytest
from support import ROOT

import ars
from ars.envs.building import build_env
from ars.envs.naming import find_env
from ars.envs.terms import step_with_terms

# Each task's pay for surviving, and its charge for an action of 0.25 everywhere, from its manual.
TASKS = {
    "Pendulum-v1": (0, 0.001 / 16),
    "MountainCarContinuous-v0": (0, 0.1 / 16),
    "Reacher-v5": (0, 2 / 16),
    "Reacher-v4": (0, 2 / 16),
    "Pusher-v5": (0, 0.7 / 16),
    "HumanoidStandup-v5": (1, 1.7 / 16),
    "HumanoidStandup-v4": (1, 1.7 / 16),
    "HalfCheetah-v4": (0, 0.6 / 16),
    "Hopper-v4": (1, 0.003 / 16),
    "Hopper-v5": (1, 0.003 / 16),
    "Ant-v4": (1, 4 / 16),
    "InvertedDoublePendulumBulletEnv-v0": (10, 0),
    "Acrobot-v1": (0, 0),
    "MountainCar-v0": (0, 0),
}


def first_step(env, action):
    step = step_with_terms(env)
    env.reset(seed=0)
    _, reward, _, _, info = step(action)
    env.close()
    return reward, info


@pytest.mark.parametrize("name", TASKS)
def test_cost_is_the_charge_for_effort_and_the_goal_is_progress(name):
    env = build_env(find_env(name), {}).env
    reward, info = first_step(env, np.full(env.action_space.shape, 0.25) if env.action_space.shape else 0)
    alive, cost = TASKS[name]
    assert (info["alive"], info["cost"]) == pytest.approx((alive, info.get("reward_impact", 0) - cost))
    assert info["progress"] == pytest.approx(reward - info["alive"] - info["cost"])


def test_a_wrapper_may_change_the_action_and_add_a_goal():
    env = gymnasium.make("MountainCarContinuous-v0")
    env = gymnasium.wrappers.TransformAction(env, lambda choice: np.array([choice / 2]), gymnasium.spaces.Discrete(3))
    _, info = first_step(gymnasium.wrappers.TransformReward(env, lambda reward: reward + 7), 1)
    assert (info["progress"], info["cost"]) == pytest.approx((7, -0.025))


@pytest.mark.parametrize("engine", ["twin", "gym"])
def test_a_released_run_keeps_the_meaning_of_its_weights_until_they_are_changed(engine):
    """Pendulum with cost=0.5,progress=3, from when `cost` was its whole reward. That release gave 1.5262."""
    ars.resume(ROOT / "tests" / "fixtures" / "run-former-terms", iterations=2, logdir="run", engine=engine)
    anew = ars.resume("run", iterations=3, logdir="anew", reward_weights="cost=0.5,progress=2")
    assert ars.resume("run", iterations=3).history[-1]["top_return_std"] == pytest.approx(1.5262374)
    assert anew.history[-1]["top_return_std"] == pytest.approx(4 * 1.526, rel=0.02)

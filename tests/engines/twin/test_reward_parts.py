"""The alive bonus and the costs, as the twin finds them in a reward that names none."""

import gymnasium as gym
import numpy as np
import pytest

from ars.engines import twin
from ars.engines.verify import zero_policy
from ars.rollout.jobs import LearningReward, Rollout
from benchmarks.disguise import REWARD_UNIT, disguised


class Walker(gym.Env):
    """Its reward is built up in branches, and scaled as a whole."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.1, 0.1)
        return np.array([self.x]), {}

    def step(self, action):
        self.x += 0.1 * action[0]
        reward = -((self.x - 3) ** 2) - 0.5 * np.sum(action**2)
        if self.x > 0.4:
            reward += 100
        fell = self.x < -0.5
        if not fell:
            reward += 2
        return np.array([self.x]), reward / 4, fell, False, {}


def score_lost(engine, actions, term, seeds, horizon):
    policy = zero_policy(engine.plain.observations, engine.plain.actions.space)
    noise = np.broadcast_to(actions, (len(seeds), horizon, policy.network.outputs)).copy()
    rollout = Rollout(policy, horizon, reward=LearningReward({term: 0.0}))
    played = engine.run(rollout, np.zeros((len(seeds), policy.params.size)), np.array(seeds), noise)
    return played.returns - played.scores


def test_a_goal_and_a_distance_are_neither_bonus_nor_cost():
    engine = twin.build(Walker())
    assert score_lost(engine, [0.8, 0.6], "traced_alive", [1], 10) == pytest.approx([10 * 2 / 4])
    assert score_lost(engine, [0.8, 0.6], "traced_cost", [1], 10) == pytest.approx([10 * -0.5 / 4])


def test_an_episode_that_python_plays_loses_the_same_bonus():
    parts = twin.build(Walker()).traced.reward_parts
    assert parts.without_trace(LearningReward({"traced_alive": 0.2}, shift=1)).shift == pytest.approx(1 + 0.8 * 0.5)


def test_a_disguised_hopper_has_the_parts_that_its_source_gives():
    engine = twin.build(disguised("Hopper-v5"))
    found = [score_lost(engine, [0.1, 0, 0], term, [1], 5)[0] / REWARD_UNIT for term in ("traced_alive", "traced_cost")]
    assert found == pytest.approx([5 * 1.0, 5 * -1e-3 * 0.1**2], rel=1e-3)


def test_staying_alive_is_no_bonus_where_it_is_the_task():
    class Upright(Walker):
        def step(self, action):
            observation, _, fell, *_ = super().step(action)
            return observation, 1.0 - 0.1 * action[0] ** 2, fell, False, {}

    assert twin.build(Upright()).traced.reward_parts.found.keys() == {"traced_cost"}

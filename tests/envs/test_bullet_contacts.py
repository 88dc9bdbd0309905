"""Bullet's walkers on the gym engine forget the previous episode's contacts."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from pybullet_envs_gymnasium.gym_locomotion_envs import HopperBulletEnv

from ars.engines.loop import LoopEngine
from ars.engines.verify import zero_policy
from ars.envs.building import build_env
from ars.envs.contract import GymSimulator, read_spaces
from ars.envs.naming import find_env
from ars.rollout.jobs import Rollout


class Subclass(HopperBulletEnv):
    pass


class Nudged(HopperBulletEnv):
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.ordered_joints[0].reset_current_position(-0.5, 0)
        return self.robot.calc_state(), {}


class Littering(HopperBulletEnv):
    def reset(self, seed=None, options=None):
        result = super().reset(seed=seed)
        self._p.createMultiBody(1, self._p.createCollisionShape(self._p.GEOM_SPHERE), basePosition=(5, 5, 1))
        return result


def wrapped():
    return gymnasium.wrappers.ClipAction(gymnasium.make("HopperBulletEnv-v0"))


@pytest.mark.parametrize("source", ["HopperBulletEnv-v0", Subclass, wrapped])
def test_contacts_left_near_the_start_pose_are_forgotten(source):
    built = build_env(find_env(source), {})
    policy = zero_policy(*read_spaces(built.env))
    engine, rollout = LoopEngine(GymSimulator(built.env), policy.observations), Rollout(policy, 5, record=True)

    def play(seed, steps):
        episodes = engine.run(replace(rollout, horizon=steps), policy.params[None], np.array([seed]), None)
        return episodes.trajectories[0].observations.tobytes()

    for seed in (30, 103, 646, 996):  # The foot starts on the floor.
        expected = play(seed, 5)
        for steps in range(1, 15):
            play(seed, steps)
            assert play(seed, 5) == expected
    built.close()


def test_the_first_episode_starts_where_a_subclass_put_the_robot():
    ours, stock = build_env(find_env(Nudged), {}).env, Nudged()
    np.testing.assert_array_equal(ours.reset(seed=1)[0], stock.reset(seed=1)[0])
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 3)):
        np.testing.assert_array_equal(ours.step(action)[0], stock.step(action)[0])


def test_a_subclass_may_add_bodies():
    env = build_env(find_env(Littering), {}).env
    env.reset(seed=1)
    assert env.step(np.zeros(3))[0].shape == (15,)

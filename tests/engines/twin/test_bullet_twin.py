"""The twin of PyBullet's tasks against PyBullet itself."""

from functools import cache

import gymnasium
import numpy as np
import pybullet_envs_gymnasium  # noqa: F401  Registers the Bullet tasks.
import pytest
from twin_parity import (
    assert_same_mean_return,
    most,
    random_errors,
    random_policy,
    shipped,
    traced_task,
    trained_errors,
    twin_episodes,
)

from ars.engines import twin
from ars.engines.base import Unsupported
from ars.engines.bullet.world import body_of
from ars.rollout.episodes import NONFINITE

WALKERS = ("HalfCheetah", "Hopper", "Walker2D", "Ant")
PENDULUMS = ("InvertedPendulum", "InvertedPendulumSwingup", "InvertedDoublePendulum")


@pytest.fixture
def make():
    made = []

    def make(name):
        made.append(gymnasium.make(f"{name}BulletEnv-v0").unwrapped)
        made[-1].reset(seed=0)  # The first episode differs from all later ones.
        return made[-1]

    yield make
    for env in made:
        env.close()


@cache
def policy_of(name):
    return shipped(f"{name}BulletEnv-v0")


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("name", WALKERS + PENDULUMS)
def test_single_steps_match(make, name, precision):
    env = make(name)
    task = traced_task(env, precision)
    runs = [random_errors(task, env, 400), *([trained_errors(task, policy_of(name))] if name in WALKERS else [])]
    for errors in runs:
        assert errors.first_observation.max() < 1e-5
        if precision == "double":
            assert errors.state.max() < 1e-9
            assert max(errors.observation.max(), errors.reward.max()) < 1e-5  # PyBullet's tasks round to float32.
            assert not errors.ending.any()
    if precision == "single":
        assert most(np.concatenate([errors.state for errors in runs])) < 1e-3


def test_the_humanoid_matches_with_its_self_contacts(make):
    env = make("Humanoid")
    errors = random_errors(traced_task(env, "double"), env, 400)
    assert np.median(errors.state) < 1e-9 and most(errors.state) < 1e-3 and most(errors.reward) < 1e-3


@pytest.mark.parametrize("name", WALKERS)
def test_a_shipped_policy_has_the_same_mean_return(make, name):
    env = make(name)
    assert_same_mean_return(traced_task(env), env, policy_of(name))


@pytest.mark.parametrize("name", ["Hopper", "InvertedPendulum"])
def test_the_audit_fails_on_a_wrong_mass(make, name):
    env = make(name)
    engine, jobs = twin.build(env), (random_policy(env, 1.0), np.arange(5), 100)
    assert not engine.audit(*jobs)
    body = body_of(next(iter(env.robot.jdict.values())))
    masses = [env._p.getDynamicsInfo(body, link)[0] for link in range(env._p.getNumJoints(body))]
    env._p.changeDynamics(body, int(np.argmax(masses)), mass=1.1 * max(masses))
    assert engine.audit(*jobs).startswith("the state of the physics is")


def test_wrappers_and_a_subclass_compose_over_the_port(make):
    class Frugal(type(make("Hopper"))):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward + 9 * self.rewards[2], *rest

    class Twice(gymnasium.Wrapper):
        def step(self, action):
            first = self.env.step(2 * action)
            return first if first[2] or action[0] > 0 else self.env.step(action)

    env = gymnasium.wrappers.FrameStackObservation(Twice(Frugal()), 2)
    errors = random_errors(traced_task(env, "double"), env)
    env.close()
    assert max(errors.observation.max(), errors.reward.max()) < 1e-5 and not errors.ending.any()


def test_what_the_port_cannot_follow_is_refused(make):
    stock = type(make("Hopper"))

    class NeverDone(stock):
        def _isDone(self):
            return False

    class High(stock):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.robot.body_xyz[2], *rest

    class Drawn(stock):
        def reset(self, seed=None, options=None):
            self.electricity_cost = -1.0 - seed % 3
            return super().reset(seed, options)

    for kind, reason in (
        (NeverDone, "NeverDone._isDone"),
        (High, "body_xyz.* does not keep"),
        (Drawn, "takes to be fixed"),
    ):
        with pytest.raises(Unsupported, match=reason), kind() as env:
            twin.build(env)


def test_a_diverged_lane_is_set_aside_and_disturbs_no_neighbour(make):
    class Spoiled(gymnasium.Wrapper):
        victim = -1

        def reset(self, *, seed=None, options=None):
            self.gain = np.float32(np.nan if seed == self.victim else 1)
            return self.env.reset(seed=seed)

        def step(self, action):
            return self.env.step(self.gain * action)

    env, runs, spoiled = Spoiled(make("Hopper")), [], np.arange(20) == 3
    for env.victim in -1, 3:
        runs.append(twin_episodes(traced_task(env), random_policy(env), range(20), 50))
    before, after = runs
    assert np.array_equal(after.endings == NONFINITE, spoiled)
    assert np.array_equal(after.returns[~spoiled], before.returns[~spoiled])
    assert np.array_equal(after.obs_m2[~spoiled], before.obs_m2[~spoiled])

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
    trained_errors,
    twin_episodes,
)

from ars.engines import twin
from ars.engines.base import Unsupported
from ars.engines.bullet.world import body_of
from ars.engines.twin.check import check
from ars.engines.twin.task import traced_task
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
    runs = [random_errors(task, env, 400), *([trained_errors(task, env, policy_of(name))] if name in WALKERS else [])]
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
def test_the_start_up_check_fails_on_a_wrong_mass(make, name):
    env = make(name)
    task = traced_task(env)
    check(task, env)
    body = body_of(next(iter(env.robot.jdict.values())))
    masses = [env._p.getDynamicsInfo(body, link)[0] for link in range(env._p.getNumJoints(body))]
    env._p.changeDynamics(body, int(np.argmax(masses)), mass=1.1 * max(masses))
    with pytest.raises(Unsupported, match="does not match the installed environment"):
        check(task, env)


def test_a_subclass_is_refused(make):
    class Mine(type(make("Hopper"))):
        pass

    with pytest.raises(Unsupported, match="Mine"):
        twin.build(Mine())


def test_a_diverged_lane_is_set_aside_and_disturbs_no_neighbour(make, monkeypatch):
    env = make("Hopper")
    task, policy, seeds = traced_task(env), random_policy(env), range(20)
    before, starts = twin_episodes(task, policy, seeds, 50), task.task.starts
    spoiled = np.arange(20) == 3
    monkeypatch.setattr(task.task, "starts", lambda seeds: np.where(spoiled[:, None], np.inf, starts(seeds)))
    after = twin_episodes(task, policy, seeds, 50)
    assert np.array_equal(after.endings == NONFINITE, spoiled)
    assert np.array_equal(after.returns[~spoiled], before.returns[~spoiled])
    assert np.array_equal(after.obs_m2[~spoiled], before.obs_m2[~spoiled])

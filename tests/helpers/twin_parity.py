"""What the tests of the twin's tasks share."""

from typing import NamedTuple

import numpy as np
import pytest
from support import ROOT

import ars
from ars.compiler.native import Native
from ars.engines.twin import task as tasks
from ars.engines.twin.audit import Audit
from ars.engines.twin.lanes import Lanes
from ars.engines.twin.plain import PlainTask
from ars.engines.verify import zero_policy
from ars.envs.contract import read_spaces
from ars.rollout.jobs import Rollout


def shipped(env_id):
    return ars.load(ROOT / "policies" / f"{env_id}.npy")


def traced_task(env, precision=None, width=None, **keys):
    return tasks.traced_task(PlainTask(env, **keys), precision, width)


class Errors(NamedTuple):
    """The largest difference at each step. Observations and rewards are relative where they are above 1."""

    first_observation: np.ndarray  # For each episode.
    observation: np.ndarray
    reward: np.ndarray  # With its terms.
    ending: np.ndarray
    state: np.ndarray  # Of the physics.


def step_errors(task, seeds, steps, act):
    audit = Audit(task, Native(task.program))
    assert not any(audit.play(seed, act, steps) for seed in seeds)
    real, twin = (np.nan_to_num([getattr(step, side) for step in audit.steps]) for side in ("real", "twin"))
    gaps, is_step = np.abs(real - twin), np.array([step.number > 0 for step in audit.steps])
    relative, reward = gaps / np.maximum(1, np.abs(real)), audit.observed + len(task.observation)
    observation = relative[:, audit.observed : reward].max(axis=1)
    terms = np.delete(relative[is_step, reward:], [1, 2], axis=1).max(axis=1)
    physical = ["physics" in audit.name_of(column) for column in range(audit.observed)]
    state = gaps[is_step, : audit.observed][:, physical].max(axis=1, initial=0)
    return Errors(observation[~is_step], observation[is_step], terms, gaps[is_step, reward + 1], state)


def random_errors(task, env, steps=150):
    """Single steps under random actions, from as many episodes as that takes."""
    rng, space = np.random.default_rng(0), env.action_space
    act = lambda _: rng.uniform(space.low, space.high).astype(space.dtype)  # noqa: E731
    episodes = 2
    while len((errors := step_errors(task, range(episodes), steps, act)).state) < steps:
        episodes *= 4
    return errors


def trained_errors(task, policy, steps=400):
    policy.reset()
    return step_errors(task, [0], steps, policy.act)


def most(errors):
    """The error that 99% of steps keep within."""
    return np.quantile(errors, 0.99, method="lower")


def twin_episodes(task, policy, seeds, horizon, **rules):
    params = np.tile(policy.params, (len(seeds), 1))
    return Lanes(task).run(Rollout(policy, horizon, **rules), params, np.array(seeds), None)


def stock_return(env, policy, seed, horizon):
    observation, total = env.reset(seed=seed)[0], 0.0
    policy.reset()
    for _ in range(horizon):
        observation, reward, terminated, _, _ = env.step(policy.act(observation))
        total += reward
        if terminated:
            break
    return total


def random_policy(env, size=0.05):
    policy = zero_policy(*read_spaces(env))
    policy.params[:] = np.random.default_rng(0).normal(0, size, policy.params.size)
    return policy


def assert_same_mean_return(task, env, policy, horizon=1000, stock_episodes=5):
    """The typical return agrees within 3%. A rare fall would swamp a mean, so falls are counted apart."""
    twin = twin_episodes(task, policy, range(32), horizon).returns
    typical = np.median([stock_return(env, policy, seed, horizon) for seed in range(stock_episodes)])
    assert np.median(twin) == pytest.approx(typical, rel=0.03)
    assert np.mean(twin < 0.8 * typical) <= 0.25

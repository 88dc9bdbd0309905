"""The start-up check: an engine may stand in only for an environment that it is seen to match."""

from __future__ import annotations

from typing import Any

import numpy as np

from ars.engines.base import Engine, Unsupported
from ars.envs.contract import read_spaces
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Normalizer
from ars.rollout.episodes import TERMINATED
from ars.rollout.jobs import Rollout

TOLERANCE = 1e-6
_STEPS = 40
_SEEDS = (1, 2)


def zero_policy(observations: spaces.Space, actions: spaces.Space) -> Policy:
    action_map = ActionMap(actions)
    network = Network(spaces.flat_size(observations), action_map.outputs)
    return Policy(np.zeros(network.size), network, Normalizer.identity(network.inputs), action_map, observations)


def verify(engine: Engine, env: Any) -> None:
    """Play short random episodes on the engine, and raise `Unsupported` unless `env` does the same."""
    policy = zero_policy(*read_spaces(env))
    noise = np.random.default_rng(0).standard_normal((len(_SEEDS), _STEPS, policy.network.outputs))
    for seed, episode_noise in zip(_SEEDS, noise, strict=True):
        if difference := compare(engine, env, Rollout(policy, _STEPS, record=True), seed, episode_noise):
            raise Unsupported(f"it does not match the installed environment ({difference})")


def compare(engine: Engine, env: Any, rollout: Rollout, seed: int, noise: Any = None) -> str | None:
    """Replay one of the engine's episodes, action by action, on `env`. Say where they first differ."""
    policy = rollout.policy
    episodes = engine.run(rollout, policy.params[None], np.array([seed]), None if noise is None else noise[None])
    trajectory, decode = episodes.trajectories[0], policy.actions.decoder()
    length = len(trajectory.rewards)
    observation, _ = env.reset(seed=seed)
    if not _close(observation, trajectory.observations[0]):
        return "the first observation differs"
    for step, outputs in enumerate(trajectory.outputs, start=1):
        observation, reward, terminated, truncated, _ = env.step(decode(outputs))
        if not _close(observation, trajectory.observations[step]):
            return f"the observation differs at step {step}"
        if not _close(reward, trajectory.rewards[step - 1]):
            return f"the reward differs at step {step}"
        if truncated or bool(terminated) != (step == length and episodes.endings[0] == TERMINATED):
            return f"the ending differs at step {step}"
    if length < rollout.horizon and episodes.endings[0] != TERMINATED:
        return f"the engine stopped at step {length}"
    return None


def _close(expected: Any, found: Any) -> bool:
    return np.shape(expected) == np.shape(found) and bool((np.abs(expected - found) <= TOLERANCE).all())

"""Tiny tasks and policies for the gradient learners' tests."""

import gymnasium
import numpy as np

from ars.algorithms.steps import Clock, Outcome
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.spaces import describe, unbounded_box
from ars.rollout.episodes import TERMINATED, Episodes

QUIET = {"seed": 0, "workers": 0, "quiet": True}
UNIT_BOX = gymnasium.spaces.Box(-1, 1, (1,))


class Target(gymnasium.Env):
    """Each of 5 steps costs the action's squared distance from 1."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)

    def __init__(self, actions=UNIT_BOX, poison=0.0):
        self.action_space, self.poison = actions, poison

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.poisoned = 5, self.np_random.random() < self.poison
        return self.np_random.uniform(-1, 1, 2), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.left -= 1
        reward = np.nan if self.poisoned else -float(np.sum((np.asarray(action, float) - 1) ** 2))
        return self.np_random.uniform(-1, 1, 2), reward, self.left == 0, False, {}


def policy_for(actions=UNIT_BOX, inputs=2, hidden=(), mapping="tanh", bias=True):
    action_map = ActionMap(describe(actions), mapping)
    network = Network(inputs, action_map.outputs, hidden, "tanh", bias)
    params = 0.5 * np.random.default_rng(1).standard_normal(network.size)
    return Policy(params, network, Normalizer.identity(inputs, False), action_map, unbounded_box(inputs))


def finite_differences(function, point, step=1e-6):
    return np.array([(function(point + d) - function(point - d)) / (2 * step) for d in step * np.eye(len(point))])


def drive(algorithm, state, play, clock=None, ending=TERMINATED):
    """One step, in which `play(batch)` gives the trajectories. Returns the update and the batches."""
    step, batches, outcome = algorithm.step(state, clock or Clock(), np.random.default_rng(0)), [], None
    while True:
        try:
            batch = step.send(outcome)
        except StopIteration as finished:
            return finished.value, batches
        batches.append(batch)
        if batch.meanwhile:
            batch.meanwhile()
        trajectories, size = play(batch), state.policy.network.inputs
        episodes = Episodes.blank(len(trajectories), size, ending=ending)
        for index, trajectory in enumerate(trajectories):
            episodes.trajectories[index] = trajectory
            episodes.lengths[index], episodes.returns[index] = len(trajectory.rewards), trajectory.rewards.sum()
        seen = Moments.of(np.concatenate([trajectory.observations for trajectory in trajectories]))
        outcome = Outcome(episodes.returns, seen, episodes)

"""Tiny tasks, and a way to drive an algorithm's step with scores of the test's choosing."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np

from ars.algorithms.steps import Clock, Outcome
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.policy.spaces import unbounded_box
from ars.rollout.episodes import NONFINITE, Episodes

ECHO = "search_tasks:Echo"


class Echo(gymnasium.Env):
    """Answer x with 0.8 x, for 4 to 8 steps. Doing nothing scores about -1.3, and the best is 0.

    The first process to reach its 150th step while the file `fuse` exists removes it and is killed.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, fuse=None):
        self.fuse, self.steps = fuse, 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(4, 9)
        return self._draw(), {}

    def step(self, action):
        self.steps += 1
        if self.fuse and self.steps == 150:
            try:
                Path(self.fuse).unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        reward = -float((action[0] - 0.8 * self.seen[0]) ** 2)
        self.left -= 1
        return self._draw(), reward, bool(self.left == 0), False, {}

    def _draw(self):
        self.seen = self.np_random.uniform(-1, 1, 2)
        return self.seen


def linear_policy(params):
    size = len(params)
    actions = ActionMap(unbounded_box(1))
    return Policy(np.array(params, float), Network(size, 1), Normalizer.identity(size), actions, unbounded_box(size))


def started(algorithm, params):
    return algorithm.start(linear_policy(params), np.random.default_rng(0))


def drive(algorithm, state, *answers, length=1, seed=0):
    """One step, whose batches get these lists of scores in turn. NaN marks an episode that was set aside."""
    step, batches = algorithm.step(state, Clock(), np.random.default_rng(seed)), []
    batch = next(step)
    for scores in map(np.array, answers):
        assert len(batch.groups) == len(scores)
        batches.append(batch)
        bad = np.isnan(scores)
        size = state.policy.network.inputs
        episodes = replace(Episodes.blank(len(scores), size), returns=scores.astype(float))
        episodes.lengths[:], episodes.endings[bad] = length, NONFINITE
        scores = np.where(bad, 0.0 if bad.all() else np.nanmin(scores), scores)
        try:
            batch = step.send(Outcome(scores, Moments.empty(size), episodes))
        except StopIteration as finished:
            assert len(batches) == len(answers)
            return finished.value, batches
    raise AssertionError(f"the step asked for another batch, of {len(batch.groups)}")

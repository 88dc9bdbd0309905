"""The twin against Python, on `step` functions that are written at random. No audit or replay stands between them."""

import numpy as np
from random_steps import random_environment
from twin_parity import traced_task

from ars.compiler.python.refusals import UNFORESEEN
from ars.engines.base import Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.twin.lanes import Lanes
from ars.engines.verify import zero_policy
from ars.envs.contract import GymSimulator, read_spaces
from ars.rollout.jobs import Rollout

EPISODES, STEPS = 16, 12


@np.errstate(all="ignore")
def episodes_that_agree(seed):
    """Any other episode has tripped a guard."""
    kind, text = random_environment(seed)
    policy, seeds = zero_policy(*read_spaces(kind())), np.arange(EPISODES)
    rollout, params = Rollout(policy, STEPS, record=True), np.zeros((EPISODES, policy.params.size))
    noise = np.random.default_rng(seed).normal(0, 0.6, (EPISODES, STEPS, 2))
    try:
        found = Lanes(traced_task(kind())).run(rollout, params, seeds, noise)
    except Unsupported as refusal:
        assert UNFORESEEN not in str(refusal), text
        return 0
    rows = np.flatnonzero(found.endings >= 0)
    expected = LoopEngine(GymSimulator(kind()), policy.observations).run(rollout, params[rows], rows, noise[rows])
    assert found.endings[rows].tolist() == expected.endings.tolist(), text
    for ours, plain in zip(found.trajectories[rows], expected.trajectories, strict=True):
        np.testing.assert_array_equal(ours.observations, plain.observations, text)
        np.testing.assert_array_equal(ours.rewards, plain.rewards, text)
    return len(rows)


def test_every_bit_agrees():
    assert sum(map(episodes_that_agree, range(5, 17))) >= 11 * EPISODES

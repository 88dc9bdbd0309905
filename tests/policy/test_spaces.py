"""Spaces keep their meaning in a policy and its file."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import ars
from ars.policy.actions import ActionMap
from ars.policy.spaces import describe, flattener, rebuild


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_an_unbounded_integer_box_takes_the_outputs_as_they_are(dtype):
    space = spaces.Box(-np.inf, np.inf, (4,), dtype)
    action = ActionMap(describe(space)).decoder()(np.array([-1.0, 2.6, 1e30, -1e30]))
    assert action[:2].tolist() == [-1, 3] and action[2] >= 127 and action[3] <= -128
    assert rebuild(describe(space)) == space
    with pytest.raises(ars.InputError, match="finite bounds"):
        ActionMap(describe(space), bins=3)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "expected"),
    [(0, 255, np.uint8, 255), (-128, 127, np.int8, 127), (0, 2**32 - 1, np.uint32, 1), (-65504, 65504, np.float16, 1)],
)
def test_a_dtypes_extreme_is_a_bound_only_in_narrow_integers(low, high, dtype, expected):
    assert ActionMap(describe(spaces.Box(low, high, (1,), dtype))).decoder()(np.ones(1)).tolist() == [expected]


def test_discrete_keeps_its_dtype():
    space = spaces.Discrete(3, start=-1, dtype=np.int8)
    action = ActionMap(describe(space)).decoder()(np.array([0.0, 0.0, 1.0]))
    assert (action, action.dtype, rebuild(describe(space)).dtype) == (1, np.int8, np.int8)


def test_text_is_flattened_in_gymnasiums_order():
    space = spaces.Dict(word=spaces.Text(4, charset="cab"))
    assert flattener(describe(space))({"word": "abc"}).tolist() == [1, 2, 0, 3]
    assert spaces.flatten(space, {"word": "abc"}).tolist() == [1, 2, 0, 3]


class Letter(gym.Env):
    """Pays the action."""

    observation_space = spaces.Text(1, charset="cab")
    action_space = spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        return "c", {}

    def step(self, action):
        return "c", float(action[0]), True, False, {}


def test_a_policy_that_learned_text_in_sorted_order_keeps_it():
    np.savetxt("one.txt", [1.0])
    policy = ars.load("one.txt", Letter)
    replace(policy, observations=policy.observations | {"charset": "abc"}).save("sorted.npy")
    assert ars.evaluate(policy, episodes=1, workers=0).returns == [0]
    assert ars.evaluate("sorted.npy", Letter, episodes=1, workers=0).returns == [2]
    with ars.Trainer(Letter, policy="sorted.npy", step_size=0, iterations=1, workers=0) as trainer:
        trainer.call("close")
        assert list(trainer.run())[-1]["eval_return"] == 2

"""Random policies of every kind, and episodes of observations for them."""

import numpy as np
from gymnasium import spaces as gym

import ars
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer

VECTOR = gym.Box(-3, 3, (5,))
UNEVEN = gym.Box(np.array([-2, 0, -np.inf, 1], np.float32), np.array([3, 0.1, np.inf, np.inf], np.float32))
ACTIONS = {
    "scale": (UNEVEN, "scale", None),
    "clip": (UNEVEN, "clip", None),
    "tanh": (UNEVEN, "tanh", None),
    "bins": (gym.Box(-1, 2, (2, 2)), "scale", 5),
    "whole bins": (gym.Box(0, 10, (2,), np.int32), "scale", 4),
    "whole": (gym.Box(-4, 9, (3,), np.int16), "scale", None),
    "double": (gym.Box(-0.1, 0.1, (2, 3), np.float64), "scale", None),
    "scalar": (gym.Box(-1, 1, ()), "scale", None),
    "discrete": (gym.Discrete(4, start=-1), "scale", None),
    "multi": (gym.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-2, 0]]), "scale", None),
    "bits": (gym.MultiBinary([2, 2]), "scale", None),
}
NETWORKS = {"linear": {}, "tanh": {"hidden": (7, 6), "bias": True}, "relu": {"hidden": (7,), "activation": "relu"}}
MEMORIES = {
    "history": {"history": 3},
    "recurrent": {"recurrent": 9, "bias": True},
    "filter": {"action_filter": 0.7},
    "all": {"history": 2, "recurrent": 3, "action_filter": 0.4, "hidden": (10,), "bias": True, "clip": 1.5},
}


def make_policy(actions="scale", observations=VECTOR, clip=None, action_filter=0.0, **network):
    rng = np.random.default_rng(0)
    space, mapping, bins = ACTIONS[actions]
    head, seen = ActionMap(spaces.describe(space), mapping, bins, filter=action_filter), spaces.describe(observations)
    size = spaces.flat_size(seen)
    std = rng.uniform(0.5, 2, size)
    std[1] = np.inf
    normalizer = Normalizer(Moments(9, rng.normal(size=size), np.ones(size)), std, clip=clip)
    shape = Network(size, head.outputs, **network)
    return ars.Policy(rng.normal(0, 0.5, shape.size), shape, normalizer, head, seen)


def samples(policy, count=40):
    space = policy.observation_space
    space.seed(0)
    return [space.sample() for _ in range(count)]


def episode(policy, observations):
    policy.reset()
    return np.array([policy.act(one) for one in observations])

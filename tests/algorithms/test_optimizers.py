import numpy as np
from pytest import approx

from ars.algorithms.optimizers import Adam, Momentum


def test_two_steps_of_adam():
    adam = Adam(0.1)
    first, memory = adam.step(np.array([2.0, -4.0]), adam.start(2))
    second, later = adam.step(np.array([1.0, 4.0]), memory)
    assert first == approx([0.1, -0.1])
    # The means are (.28, .04) / .19, and the squares (.004996, .031984) / .001999.
    assert adam.mean_gradient(later) == approx([1.473684, 0.210526], rel=1e-5)
    assert second == approx([0.0932180, 0.00526316], rel=1e-5)
    assert memory["adam_mean"] == approx([0.2, -0.4]) and memory["adam_count"] == 1


def test_two_steps_of_momentum():
    sgd = Momentum(0.5)
    first, memory = sgd.step(np.array([2.0]), sgd.start(1))
    second, _ = sgd.step(np.array([-1.0]), memory)
    assert (first[0], second[0]) == approx((0.1, 0.04))


def test_prefixes_keep_optimizers_apart():
    assert not Adam(1, prefix="actor").start(1).keys() & Adam(1, prefix="critic").start(1).keys()

import gymnasium
import numpy as np
import pytest
from gradient_tasks import finite_differences, policy_for

from ars.algorithms.gradient.backprop import Pass
from ars.algorithms.gradient.distributions import Gaussian, distribution_of, log_std_size
from ars.policy.actions import ActionMap
from ars.policy.core import forward_pass
from ars.policy.network import Network
from ars.policy.spaces import describe

CHOICES = [
    ActionMap(describe(gymnasium.spaces.Discrete(3, start=2))),
    ActionMap(describe(gymnasium.spaces.MultiDiscrete([2, 3]))),
    ActionMap(describe(gymnasium.spaces.MultiBinary(2))),
    ActionMap(describe(gymnasium.spaces.Box(-1, 1, (2,))), bins=2),
]


@pytest.mark.parametrize("hidden", [(), (4,), (5, 3)])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("bias", [False, True])
def test_gradients_match_finite_differences(hidden, activation, bias):
    rng, network = np.random.default_rng(0), Network(3, 2, hidden, activation, bias)
    params, inputs, upstream = (rng.standard_normal(shape) for shape in (network.size, (6, 3), (6, 2)))

    def value(params, inputs, rows=slice(None)):
        return (Pass(network, params, inputs.reshape(6, 3)).outputs * upstream)[rows].sum()

    forward, groups = Pass(network, params, inputs), [slice(0, 1), slice(1, 6)]
    for gradient, rows in zip(forward.param_gradients(upstream, groups), groups, strict=True):
        expected = finite_differences(lambda params, rows=rows: value(params, inputs, rows), params)
        assert gradient == pytest.approx(expected, abs=1e-6)
    expected = finite_differences(lambda inputs: value(params, inputs), inputs.ravel())
    assert forward.input_gradient(upstream).ravel() == pytest.approx(expected, abs=1e-6)


def test_the_forward_pass_is_the_policys():
    policy = policy_for(hidden=(4, 3))
    expected = forward_pass(policy, policy.params)(np.array([0.3, -2.0, 1.0]))
    assert Pass(policy.network, policy.params, np.array([[0.3, -2.0]])).outputs[0] == pytest.approx(expected)


@pytest.mark.parametrize("actions", [*CHOICES, ActionMap(describe(gymnasium.spaces.Box(-1, 1, (2,))))])
def test_the_score_is_the_log_densitys_gradient(actions):
    rng, size = np.random.default_rng(0), actions.outputs
    point, sample = rng.standard_normal(size + log_std_size(actions)), rng.standard_normal((1, size))
    score = np.hstack(distribution_of(actions, point[size:]).score(point[None, :size], sample))[0]
    expected = finite_differences(
        lambda p: distribution_of(actions, p[size:]).log_density(p[None, :size], sample)[0], point
    )
    assert score == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("actions", CHOICES)
def test_noisy_outputs_decode_to_actions_with_the_stated_chances(actions):
    rng, distribution = np.random.default_rng(0), distribution_of(actions, np.empty(0))
    outputs = np.tile(rng.standard_normal(actions.outputs), (5000, 1))
    samples = outputs + distribution.draw(rng, *outputs.shape)
    decoded = np.array(list(map(actions.decoder(), samples)))
    _, first, counts = np.unique(decoded, axis=0, return_index=True, return_counts=True)
    assert counts / 5000 == pytest.approx(np.exp(distribution.log_density(outputs, samples))[first], abs=0.025)


def test_the_gaussian_has_the_stated_spread_and_density():
    gaussian = Gaussian(np.log([0.5, 2.0]))
    assert gaussian.draw(np.random.default_rng(0), 5000, 2).std(axis=0) == pytest.approx([0.5, 2.0], rel=0.05)
    assert gaussian.log_density(np.zeros((1, 2)), np.array([[0.5, 0.0]])) == pytest.approx(-0.5 - np.log(2 * np.pi))

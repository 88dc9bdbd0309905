"""Policy gradients from recorded trajectories. Here theta is the network's parameters followed by the log-std."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ars.algorithms.gradient.backprop import Pass
from ars.algorithms.gradient.distributions import Distribution, distribution_of
from ars.algorithms.steps import Batch
from ars.common.arrays import Floats
from ars.policy.core import Policy
from ars.rollout.episodes import Trajectory

_BASELINE_CLIP = 10.0
_BASELINE_STEPS = 100.0  # The unit of time in its features.
# An exact fit takes the cube of the number of features in time, and its square in memory.
_MOST_EXACT_FEATURES = 1024
_FIT_ITERATIONS = 30


def sampling(policy: Policy, theta: Floats, count: int) -> Batch:
    """A request for `count` trajectories of the stochastic policy at `theta`."""
    params, distribution = _split(policy, theta)
    return Batch(replace(policy, params=params), np.arange(count), exploration=distribution, record=True)


def baseline_size(policy: Policy) -> int:
    return 2 * policy.network.inputs + 4


def variance_of_mean(rows: Floats) -> float:
    """tr Cov(row) / len(rows), over every parameter. One row cannot tell."""
    return float(rows.var(axis=0, ddof=1).sum()) / len(rows) if len(rows) > 1 else np.nan


class JoinedSteps:
    """One or more trajectories laid end to end, a row a step, as a policy with these statistics saw them."""

    def __init__(self, policy: Policy, trajectories: Sequence[Trajectory], discount: float) -> None:
        lengths = [len(trajectory.rewards) for trajectory in trajectories]
        self.spans = [slice(start, end) for start, end in pairwise(np.cumsum([0, *lengths]))]
        self._policy = policy
        self._observations = np.concatenate([trajectory.observations[:-1] for trajectory in trajectories])
        self._inputs = policy.normalizer.apply(self._observations)
        self._samples = np.concatenate([trajectory.outputs for trajectory in trajectories])
        self._rewards = np.concatenate([trajectory.rewards for trajectory in trajectories])
        self._times = np.concatenate([np.arange(length) for length in lengths])
        self._discount = discount

    @property
    def largest_reward(self) -> float:
        return float(np.abs(self._rewards).max())

    def gradients(self, theta: Floats, baseline: Floats | float = 0.0, weights: Floats | float = 1.0) -> Floats:
        """For each trajectory, sum_k psi_k(theta) sum_{t >= k} weight_t gamma^t r_t: GPOMDP, if the weights are 1.

        A baseline b turns r_t into r_t + gamma b_{t+1} - b_t. Unweighted, that takes gamma^k b_k off the inner sum.
        Weighted, it also keeps the weights' own noise from being multiplied by the whole return.
        """
        params, distribution = _split(self._policy, theta)
        forward = Pass(self._policy.network, params, self._inputs)
        next_baseline = np.roll(baseline * (self._times > 0), -1)  # 0 after each trajectory's end.
        gains = weights * self._discount**self._times * (self._rewards + self._discount * next_baseline - baseline)
        credit = np.concatenate([gains[span][::-1].cumsum()[::-1] for span in self.spans])
        by_outputs, by_log_std = (
            score * credit[:, None] for score in distribution.score(forward.outputs, self._samples)
        )
        log_std_gradients = np.array([by_log_std[span].sum(axis=0) for span in self.spans])
        return np.hstack([forward.param_gradients(by_outputs, self.spans), log_std_gradients])

    def importance_weights(self, target: Floats, behaviour: Floats) -> Floats:
        """For each step, how much likelier the trajectory up to there is under `target`."""
        log_ratios = self._log_densities(target) - self._log_densities(behaviour)
        return np.exp(np.concatenate([log_ratios[span].cumsum() for span in self.spans]))

    def baseline(self, coefficients: Floats) -> Floats:
        return self._features @ coefficients

    def fitted_baseline(self, steps: slice = slice(None)) -> Floats:
        """Least squares from the state and the time to the discounted return from there (Duan et al. 2016)."""
        features = self._features[steps]
        if features.shape[1] > _MOST_EXACT_FEATURES:
            return _iterative_fit(features, self._returns_to_come[steps])
        fit = np.linalg.lstsq(features.T @ features, features.T @ self._returns_to_come[steps], rcond=1e-12)
        return np.asarray(fit[0], np.float64)

    def cross_fitted_baseline(self) -> Floats:
        """Each half's baseline from a fit to the other: one that had seen a return would bias its gradient."""
        middle = self.spans[len(self.spans) // 2].start
        first, second = slice(middle), slice(middle, None)
        pairs = (first, second), (second, first)
        return np.concatenate([self._features[own] @ self.fitted_baseline(other) for own, other in pairs])

    @cached_property
    def _returns_to_come(self) -> Floats:
        to_come = self._rewards.tolist()
        for step in np.flatnonzero(self._times)[::-1].tolist():
            to_come[step - 1] += self._discount * to_come[step]
        return np.array(to_come)

    @cached_property
    def _features(self) -> Floats:
        # Raw observations, since the statistics may move between a fit and its use.
        state = self._observations.clip(-_BASELINE_CLIP, _BASELINE_CLIP)
        return np.hstack([state, state**2, np.vander(self._times / _BASELINE_STEPS, 4)])

    def _log_densities(self, theta: Floats) -> Floats:
        params, distribution = _split(self._policy, theta)
        return distribution.log_density(Pass(self._policy.network, params, self._inputs).outputs, self._samples)


def _iterative_fit(features: Floats, targets: Floats) -> Floats:
    """Least squares by conjugate gradients (Hestenes and Stiefel 1952), on columns scaled to unit length."""
    lengths = np.sqrt(np.einsum("ij,ij->j", features, features))
    scale = np.divide(1.0, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    fit, residual = np.zeros(len(scale)), targets
    direction = slope = scale * (residual @ features)
    settled = 1e-20 * (slope @ slope)
    for _ in range(_FIT_ITERATIONS):
        if not (steepness := slope @ slope) > settled:
            break
        change = features @ (scale * direction)
        distance = steepness / (change @ change)
        fit, residual = fit + distance * direction, residual - distance * change
        slope = scale * (residual @ features)
        direction = slope + (slope @ slope) / steepness * direction
    return scale * fit


def _split(policy: Policy, theta: Floats) -> tuple[Floats, Distribution]:
    size = policy.network.size
    return theta[:size], distribution_of(policy.actions, theta[size:])

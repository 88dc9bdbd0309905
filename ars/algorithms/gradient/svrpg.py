"""Stochastic variance-reduced policy gradient (Papini et al. 2018, arXiv:1806.05618)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ars.algorithms.gradient.estimators import JoinedSteps, sampling, variance_of_mean
from ars.algorithms.gradient.gpomdp import GPOMDP, NO_TRAJECTORIES, checked_step, moved_to, scale_warning, theta_of
from ars.algorithms.optimizers import Adam, Memory
from ars.algorithms.steps import Clock, State, Step, Update
from ars.common.arrays import Floats
from ars.common.options import option
from ars.policy.core import Policy

WILD_WEIGHTS = (
    "the importance weights overflowed or vanished, so an epoch ended early. "
    "If this keeps epochs short, lower --step-size or --inner-steps."
)


@dataclass(frozen=True)
class Correction:
    """What a minibatch from theta adds to the snapshot's gradient."""

    fresh: Floats  # g at theta, a row for each trajectory.
    reweighted: Floats  # h at the snapshot.
    weights: Floats  # Of whole trajectories.
    omega: float

    @staticmethod
    def of(
        paths: JoinedSteps, theta: Floats, snapshot: Floats, baseline: Floats | float, self_normalize: bool
    ) -> Correction:
        per_decision = paths.importance_weights(snapshot, theta)
        weights = per_decision[[span.stop - 1 for span in paths.spans]]
        omega = float(weights.sum()) if self_normalize else float(len(weights))
        fresh, reweighted = paths.gradients(theta, baseline), paths.gradients(snapshot, baseline, per_decision)
        return Correction(fresh, reweighted, weights, omega)

    def rows(self) -> Floats:
        """g - (B / Omega) h, whose mean is the correction."""
        return self.fresh - np.divide(len(self.weights), self.omega) * self.reweighted

    def diagnostics(self, snapshot_variance: float) -> dict[str, float]:
        return {
            "minibatch_variance": variance_of_mean(self.fresh),
            "gradient_variance": variance_of_mean(self.rows()) + snapshot_variance,
            "importance_mean": float(self.weights.mean()),
            "importance_max": float(self.weights.max()),
            "importance_ess": float(self.weights.sum() ** 2 / (self.weights**2).sum()),
            "omega": self.omega,
        }


@dataclass(frozen=True)
class SVRPG(GPOMDP):
    """An iteration is an epoch: a GPOMDP step from a large batch, then steps from small ones that correct it."""

    name: ClassVar[str] = "svrpg"

    trajectories: int = option(100, "Episodes in the snapshot's gradient.", least=1)
    step_size: float = option(0.01, "Adam's rate at the snapshot. Inner steps have half of it.", least=0)
    minibatch: int = option(10, "Episodes in an inner step.", least=1)
    inner_steps: int = option(20, "The most inner steps in an epoch.", least=0)
    adaptive_epoch: bool = option(True, "End an epoch once inner steps go less far per episode than the snapshot's.")
    self_normalize: bool = option(False, "Divide the correction by the sum of the importance weights.")

    def batch_size(self) -> int:
        return max(self.trajectories, self.minibatch)

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        state = super().start(policy, rng)
        arrays = {name: array for name, array in state.arrays.items() if name != "baseline"}
        return State(policy, arrays | self._inner_adam().start(theta_of(state).size))

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy, snapshot = state.policy, theta_of(state)  # The statistics stand still for the whole epoch.
        outer, inner = Adam(self.step_size), self._inner_adam()
        outcome = yield sampling(policy, snapshot, self.trajectories)
        if (paths := self._paths(policy, outcome)) is None:
            return Update(state, warning=NO_TRAJECTORIES)
        # The last epoch's baseline would be many steps stale, so this batch fits its own.
        gradients = paths.gradients(snapshot, paths.cross_fitted_baseline() if self.baseline else 0.0)
        fit = paths.fitted_baseline() if self.baseline else None
        mu, snapshot_variance = gradients.mean(axis=0), variance_of_mean(gradients)
        step, memory = checked_step(outer, mu, state.arrays)
        theta, arrays, seen = snapshot + step, state.arrays | memory, outcome.moments
        snapshot_pace = _effective_rate(outer, step, arrays) / self.trajectories
        snapshot_return = float(outcome.episodes.returns[outcome.episodes.sound].mean())

        logs: list[dict[str, float]] = []
        warning = scale_warning(paths)
        while len(logs) < self.inner_steps:
            outcome = yield sampling(policy, theta, self.minibatch)
            if (paths := self._paths(policy, outcome)) is None:
                break
            seen = seen.merged(outcome.moments)
            baseline = 0.0 if fit is None else paths.baseline(fit)
            correction = Correction.of(paths, theta, snapshot, baseline, self.self_normalize)
            estimate = mu + correction.rows().mean(axis=0)
            if not np.isfinite(estimate @ estimate):
                warning = WILD_WEIGHTS
                break
            step, memory = inner.step(estimate, arrays)
            theta, arrays = theta + step, arrays | memory
            inner_return = float(outcome.episodes.returns[outcome.episodes.sound].mean())
            logs.append({"inner_return": inner_return} | correction.diagnostics(snapshot_variance))
            if self.adaptive_epoch and _effective_rate(inner, step, arrays) / self.minibatch < snapshot_pace:
                break

        metrics = {"snapshot_return": snapshot_return, "gradient_norm": float(np.linalg.norm(mu))}
        return moved_to(policy, theta, arrays, seen, metrics | _summary(logs), warning)

    def _inner_adam(self) -> Adam:
        return Adam(self.step_size / 2, prefix="inner_adam")


def _effective_rate(adam: Adam, step: Floats, arrays: Memory) -> float:
    length = np.linalg.norm(adam.mean_gradient(arrays))
    return float(np.linalg.norm(step) / length) if length else 0.0


def _summary(logs: list[dict[str, float]]) -> dict[str, float]:
    summary: dict[str, float] = {"inner_steps": len(logs)}
    for name in logs[0] if logs else ():
        values = np.array([log[name] for log in logs])
        summary[name] = float(values.max() if name == "importance_max" else values.mean())
    return summary

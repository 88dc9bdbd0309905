"""GPOMDP (Baxter and Bartlett 2001) with Adam: the plain policy gradient that SVRPG is measured against."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ars.algorithms.base import SAFE_STRIDE, Algorithm, Tolerance
from ars.algorithms.gradient.backprop import refuse_memory
from ars.algorithms.gradient.distributions import log_std_size
from ars.algorithms.gradient.estimators import JoinedSteps, baseline_size, sampling, variance_of_mean
from ars.algorithms.optimizers import Adam, Memory
from ars.algorithms.steps import Clock, Outcome, State, Step, Update
from ars.common.arrays import Floats
from ars.common.errors import InputError, RunError
from ars.common.limits import MAX_BATCH_BYTES
from ars.common.options import option
from ars.policy.core import Policy, advanced
from ars.policy.normalizer import Moments

NO_TRAJECTORIES = "a batch had no sound episode, so the weights did not move."
_TINY_REWARDS = "the rewards are too small for Adam to move the weights. Scale them up."
_LEAST_REWARD = 1e-12


@dataclass(frozen=True)
class GPOMDP(Algorithm):
    """One step along the mean gradient of a batch of trajectories."""

    name: ClassVar[str] = "gpomdp"
    black_box: ClassVar[bool] = False

    trajectories: int = option(10, "Episodes in the gradient of an iteration.", least=1)
    step_size: float = option(0.01, "Adam's rate.", least=0)
    discount: float = option(0.99, "The discount of later rewards.", above=0, most=1)
    initial_std: float = option(1.0, "The Gaussian policy's standard deviation at the start.", above=0, fixed=True)
    baseline: bool = option(False, "Subtract a linear baseline in the state and the time.")

    def batch_size(self) -> int:
        return self.trajectories

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        refuse_memory(policy, self.name)
        if (size := 8 * self.batch_size() * policy.params.size) > MAX_BATCH_BYTES:
            raise InputError(
                f"a gradient for each episode of a batch would take {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_BATCH_BYTES // 2**30}. Lower --trajectories, or use smaller --hidden layers."
            )
        log_std = np.full(log_std_size(policy.actions), np.log(self.initial_std))
        arrays = {"log_std": log_std, "baseline": np.zeros(baseline_size(policy))}
        return State(policy, arrays | Adam(self.step_size).start(policy.params.size + log_std.size))

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        # Adam moves each parameter by about its rate.
        fitted = {"step_size": SAFE_STRIDE * tolerance.weight_noise(self.step_size / SAFE_STRIDE)}
        if log_std_size(policy.actions):
            fitted["initial_std"] = tolerance.output_noise(self.initial_std)
        return fitted

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        theta = theta_of(state)
        outcome = yield sampling(state.policy, theta, self.trajectories)
        if (paths := self._paths(state.policy, outcome)) is None:
            return Update(state, warning=NO_TRAJECTORIES)
        arrays = state.arrays
        gradients = paths.gradients(theta, paths.baseline(arrays["baseline"]) if self.baseline else 0.0)
        if self.baseline:  # For the next batch: a baseline that had seen these returns would bias their gradient.
            arrays = arrays | {"baseline": paths.fitted_baseline()}
        gradient = gradients.mean(axis=0)
        step, memory = checked_step(Adam(self.step_size), gradient, arrays)
        metrics = {"gradient_norm": float(np.linalg.norm(gradient)), "gradient_variance": variance_of_mean(gradients)}
        return moved_to(state.policy, theta + step, arrays | memory, outcome.moments, metrics, scale_warning(paths))

    def _paths(self, policy: Policy, outcome: Outcome) -> JoinedSteps | None:
        trajectories = outcome.episodes.trajectories[outcome.episodes.sound].tolist()
        return JoinedSteps(policy, trajectories, self.discount) if trajectories else None


def checked_step(adam: Adam, gradient: Floats, arrays: Memory) -> tuple[Floats, Memory]:
    """Once a square has overflowed, Adam divides by infinity and never moves again."""
    step, memory = adam.step(gradient, arrays)
    if not all(np.isfinite(array).all() for array in memory.values()):
        raise RunError(
            "the gradient overflowed, and the update was not applied. Scale down the environment's rewards, "
            "or give --clip-reward."
        )
    return step, memory


def scale_warning(paths: JoinedSteps) -> str | None:
    return _TINY_REWARDS if 0 < paths.largest_reward < _LEAST_REWARD else None


def theta_of(state: State) -> Floats:
    return np.concatenate([state.policy.params, state.arrays["log_std"]])


def moved_to(
    policy: Policy, theta: Floats, arrays: Memory, seen: Moments, metrics: dict[str, float], warning: str | None = None
) -> Update:
    params, log_std = np.split(theta, [policy.params.size])
    if log_std.size:
        metrics = metrics | {"policy_std": float(np.exp(log_std).mean())}
    return Update(State(advanced(policy, params, seen), arrays | {"log_std": log_std}), metrics, warning)

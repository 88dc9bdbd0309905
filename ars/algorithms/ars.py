"""Augmented Random Search (Mania, Guy and Recht 2018, arXiv:1803.07055, Algorithm 2)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ars.algorithms.base import SAFE_STRIDE, Algorithm, Tolerance
from ars.algorithms.deltas import LARGEST_SENT_WHOLE, draw_deltas, orthogonalized, weighted_sum
from ars.algorithms.steps import Batch, Clock, State, Step, Update
from ars.common.errors import InputError
from ars.common.options import option
from ars.policy.core import Policy

FLAT_RETURNS = (
    "both signs of every top direction had equal returns, so the weights did not move. Unless the task is "
    "already solved, try a larger --noise or a reward that varies more."
)


@dataclass(frozen=True)
class ARS(Algorithm):
    """V2-t by default. `top=directions` drops the "-t", and the run's `normalize=False` makes it V1."""

    name: ClassVar[str] = "ars"

    directions: int = option(16, "Directions in an iteration; each is tried with both signs.", least=1)
    top: int | None = option(
        None, "The best directions that make the update (default: half).", least=1, scales_with="directions"
    )
    step_size: float = option(0.02, "The step, in units of the returns' standard deviation.", least=0)
    noise: float = option(0.03, "The standard deviation of the perturbations.", above=0)
    step_size_decay: float = option(1.0, "The factor that the step size has reached after the decay.", least=0)
    noise_decay: float = option(1.0, "The factor that the noise has reached after the decay.", above=0)
    decay_timesteps: int = option(1_000_000, "The training steps over which both decay, linearly.", least=1)
    orthogonal: bool = option(
        False,
        f"Make the directions orthogonal. Beyond {LARGEST_SENT_WHOLE:,} parameters they nearly are, and stay as drawn.",
    )

    def check(self) -> None:
        if self.top is None:
            object.__setattr__(self, "top", max(1, self.directions // 2))
        elif self.top > self.directions:
            raise InputError(
                f"--top is {self.top}, above --directions, which is {self.directions}. "
                f"Lower --top to {self.directions} or less, or raise --directions."
            )

    def batch_size(self) -> int:
        return 2 * self.directions

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        noise = tolerance.weight_noise(self.noise)
        stride = math.sqrt(2 / (self.top or 1))  # How far a step of size 1 moves a parameter.
        return {"noise": noise, "step_size": SAFE_STRIDE * noise / stride}

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy = state.policy
        decayed = min(1.0, clock.timesteps / self.decay_timesteps)
        step_size = self.step_size * (1 + (self.step_size_decay - 1) * decayed)
        noise = self.noise * (1 + (self.noise_decay - 1) * decayed)

        deltas = draw_deltas(rng, self.directions, policy.params.size)
        if self.orthogonal and deltas.ndim == 2:
            deltas = orthogonalized(deltas)
        outcome = yield Batch.mirrored(policy, deltas, noise)

        returns = outcome.scores.reshape(-1, 2)
        best = np.argsort(-returns.max(axis=1), kind="stable")[: self.top]
        differences = returns[best, 0] - returns[best, 1]
        # A power of two changes no digit, and keeps the squares of huge or tiny returns in range.
        exponent = np.frexp(np.abs(returns[best]).max())[1]
        sigma = float(np.ldexp(np.ldexp(returns[best], -exponent).std(), exponent))
        params, warning = policy.params, None
        if differences.any() and sigma > 0:
            params = params + step_size / len(best) * weighted_sum(differences / sigma, deltas[best], params.size)
        else:
            warning = FLAT_RETURNS
        metrics = {"step_size": step_size, "noise": noise, "top_return_std": sigma}
        return Update(state.moved_to(params), metrics, warning)

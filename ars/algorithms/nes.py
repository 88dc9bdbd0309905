"""A natural evolution strategy with log-rank utilities and a fixed noise (Wierstra et al. 2014, JMLR 15)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ars.algorithms.base import SAFE_STRIDE, Algorithm, Tolerance
from ars.algorithms.deltas import draw_deltas, weighted_sum
from ars.algorithms.optimizers import Momentum
from ars.algorithms.ranks import ALL_TIED, log_rank_utilities
from ars.algorithms.steps import Batch, Clock, State, Step, Update
from ars.common.arrays import Floats
from ars.common.options import option
from ars.policy.core import Policy

_INITIAL_STD = 0.1


@dataclass(frozen=True)
class NES(Algorithm):
    """Mirrored samples, log-rank utilities, and SGD with momentum."""

    name: ClassVar[str] = "nes"

    directions: int = option(10, "Directions in an iteration; each is tried with both signs.", least=1)
    step_size: float = option(0.05, "The optimizer's learning rate.", least=0)
    noise: float = option(0.05, "The standard deviation of the perturbations.", above=0)
    momentum: float = option(0.9, "The past's weight in the moving average of gradients.", least=0, most=0.999)

    def batch_size(self) -> int:
        return 2 * self.directions

    def initial_params(self, policy: Policy, rng: np.random.Generator) -> Floats:
        return _INITIAL_STD * rng.standard_normal(policy.network.size)

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        return State(policy, Momentum(self.step_size).start(policy.params.size))

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        noise, members = tolerance.weight_noise(self.noise), self.batch_size()
        stride = math.sqrt(3 / members) / (members * noise)  # How far a step of size 1 moves a parameter.
        return {"noise": noise, "step_size": SAFE_STRIDE * noise / stride}

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy, size = state.policy, state.policy.params.size
        deltas = draw_deltas(rng, self.directions, size)
        outcome = yield Batch.mirrored(policy, deltas, self.noise)

        utilities = log_rank_utilities(outcome.scores)
        gradient = weighted_sum(utilities[0::2] - utilities[1::2], deltas, size) / (len(utilities) * self.noise)
        step, memory = Momentum(self.step_size, self.momentum).step(gradient, state.arrays)

        metrics = {"score_mean": float(outcome.scores.mean()), "gradient_norm": float(np.linalg.norm(gradient))}
        warning = None if np.ptp(outcome.scores) else ALL_TIED
        return Update(state.moved_to(policy.params + step, **memory), metrics, warning)

"""PGPE (Sehnke et al. 2010) with ClipUp (Toklu, Liskowski and Srivastava 2020, arXiv:2008.02387)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from ars.algorithms.base import SAFE_STRIDE, Algorithm, Tolerance
from ars.algorithms.deltas import draw_deltas, length
from ars.algorithms.optimizers import ClipUp
from ars.algorithms.population import Population, grown_population, pairs_short
from ars.algorithms.ranks import ALL_TIED, centred_ranks
from ars.algorithms.steps import Batch, Clock, State, Step, Update
from ars.common.arrays import Floats
from ars.common.options import option
from ars.policy.core import Policy
from ars.rollout.jobs import expand_deltas

_LARGEST_NOISE_CHANGE = 0.2  # In one step, as a share of that noise.
_NUMBERS_AT_ONCE = 2**20


@dataclass(frozen=True)
class PGPE(Algorithm):
    """Mirrored samples with a learned noise for each parameter, centred ranks, and steps of a limited length."""

    name: ClassVar[str] = "pgpe"

    directions: int = option(32, "Directions in an iteration; each is tried with both signs.", least=1)
    min_timesteps: int | None = option(
        None, "Add directions until an iteration has this many steps.", least=1, scales_with="directions"
    )
    max_growth: int = option(16, "The most times that an iteration plays its --directions, to reach that.", least=1)
    step_size: float = option(0.1, "ClipUp's top speed: the length of the longest step.", least=0)
    momentum: float = option(0.9, "The share of a step that the next one keeps.", least=0, most=0.999)
    radius: float = option(1.5, "The length of the perturbations at the start.", above=0, fixed=True)
    noise_rate: float = option(0.1, "The learning rate of each parameter's noise.", least=0)
    step_size_decay: float = option(1.0, "The factor that the step size has reached after the decay.", least=0)
    noise_decay: float = option(1.0, "The factor on the learned noise after the decay.", above=0)
    decay_timesteps: int = option(1_000_000, "The training steps over which both decay, linearly.", least=1)

    def batch_size(self) -> int:
        return 2 * self.directions * (self.max_growth if self.min_timesteps else 1)

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        size = policy.params.size
        return State(policy, {"noise": np.full(size, self.radius / math.sqrt(size))} | ClipUp(0.0).start(size))

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        root = math.sqrt(policy.params.size)
        radius = self.radius * (tolerance.weight_noise(self.radius / root) / (self.radius / root))
        return {"radius": radius, "step_size": SAFE_STRIDE * radius / 2}  # Momentum keeps the steps in line.

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy, learned = state.policy, state.arrays["noise"]
        decayed = min(1.0, clock.timesteps / self.decay_timesteps)
        top_speed = self.step_size * (1 + (self.step_size_decay - 1) * decayed)
        noise = learned * (1 + (self.noise_decay - 1) * decayed)

        def batch_of(pairs: int) -> Batch:
            return Batch.mirrored(policy, draw_deltas(rng, pairs, noise.size), noise)

        population = yield from grown_population(self.directions, batch_of, self._further_pairs)
        for_centre, for_noise = _gradients(population, noise.size)
        step, memory = ClipUp(top_speed, self.momentum).step(noise * for_centre, state.arrays)
        change = (self.noise_rate * for_noise).clip(-_LARGEST_NOISE_CHANGE, _LARGEST_NOISE_CHANGE)

        metrics = {
            "step_size": top_speed,
            "radius": length(noise),
            "batch_episodes": population.episodes,
            "batch_timesteps": population.timesteps,
        }
        warning = None if np.ptp(population.scores) else ALL_TIED
        return Update(state.moved_to(policy.params + step, **memory, noise=learned * (1 + change)), metrics, warning)

    def _further_pairs(self, pairs: int, episodes: int, timesteps: int) -> int:
        """In whole multiples of `directions`, since a small batch would leave lanes and workers idle."""
        multiples = math.ceil(pairs_short(self.min_timesteps, timesteps, pairs) / self.directions)
        return min(multiples * self.directions, self.max_growth * self.directions - pairs)


def _gradients(population: Population, size: int) -> tuple[Floats, Floats]:
    """With a perturbation of noise * e, the centre's and the noise's gradient, each divided by the noise."""
    plus, minus = centred_ranks(population.scores).reshape(-1, 2).T  # Their mean, the baseline, is zero.
    for_centre, for_noise, stride = np.zeros(size), np.zeros(size), max(1, _NUMBERS_AT_ONCE // size)
    weighted = partial(np.einsum, "i,ij->j")
    for rows in (slice(start, start + stride) for start in range(0, len(plus), stride)):
        deltas = expand_deltas(population.deltas[rows], size)
        for_centre += weighted((plus[rows] - minus[rows]) / 2, deltas)
        for_noise += weighted((plus[rows] + minus[rows]) / 2, deltas * deltas - 1)
    return for_centre / len(plus), for_noise / len(plus)

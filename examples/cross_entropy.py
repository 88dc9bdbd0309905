"""The cross-entropy method as an algorithm of your own.

ars train Hopper-v5 --algo examples/cross_entropy.py:CrossEntropy --elite 12 --shift 1 --iterations 100
"""

from collections.abc import Generator
from typing import Any

import numpy as np

import ars


class CrossEntropy(ars.Algorithm):
    population: int = 128  # Annotated attributes are settings: keywords, flags and keys of config.json.
    elite: int = 16
    noise: float = 0.1
    least_noise: float = 0.02

    def start(self, policy: ars.Policy, rng: np.random.Generator) -> ars.State:
        return ars.State(policy, {"spread": np.full(policy.params.size, self.noise)})

    def step(self, state: ars.State, clock: Any, rng: np.random.Generator) -> Generator[ars.Batch, Any, ars.Update]:
        draws = rng.standard_normal((self.population, state.params.size))
        candidates = state.params + state.arrays["spread"] * draws
        outcome = yield ars.Batch.of(state.policy, candidates)

        best = candidates[np.argsort(-outcome.scores, kind="stable")[: self.elite]]
        spread = np.maximum(best.std(axis=0), self.least_noise)
        return ars.Update(state.moved_to(best.mean(axis=0), spread=spread), {"spread": spread.mean()})

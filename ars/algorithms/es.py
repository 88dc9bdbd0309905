"""OpenAI's evolution strategy (Salimans, Ho, Chen, Sidor and Sutskever 2017, arXiv:1703.03864)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ars.algorithms.base import SAFE_STRIDE, Algorithm, Tolerance
from ars.algorithms.deltas import draw_seeds, length, weighted_sum
from ars.algorithms.optimizers import Adam, ClipUp, Momentum
from ars.algorithms.population import grown_population, pairs_short
from ars.algorithms.ranks import ALL_TIED, centred_ranks
from ars.algorithms.steps import Batch, Clock, State, Step, Update
from ars.common.arrays import Floats
from ars.common.limits import MAX_EPISODES_PER_BATCH
from ars.common.options import option
from ars.policy.core import Policy
from ars.rollout.jobs import GaussianNoise

_OPTIMIZERS: dict[str, type[Adam | Momentum | ClipUp]] = {"adam": Adam, "sgd": Momentum, "clipup": ClipUp}
_OUTPUT_NORM = 0.01
_MOST_FURTHER_PAIRS = 5000  # In one batch, so that a large minimum takes time and not memory.


@dataclass(frozen=True)
class ES(Algorithm):
    """Mirrored samples, centred ranks, and Adam with weight decay."""

    name: ClassVar[str] = "es"

    directions: int = option(32, "Directions in an iteration; each is tried with both signs.", least=1)
    min_episodes: int | None = option(
        None,
        "Add directions until an iteration has this many episodes.",
        least=1,
        most=MAX_EPISODES_PER_BATCH,
        scales_with="directions",
    )
    min_timesteps: int | None = option(
        None, "Add directions until an iteration has this many steps.", least=1, scales_with="directions"
    )
    step_size: float = option(0.01, "The optimizer's learning rate.", least=0)
    noise: float = option(0.02, "The standard deviation of the perturbations.", above=0)
    fitness: str = option(
        "rank",
        "What weights a member: its return's centred rank, the sum of its rewards' signs, or that sum's rank.",
        choices=("rank", "sign", "sign-rank"),
    )
    optimizer: str = option(
        "adam",
        "Adam, SGD with momentum, or ClipUp with the step size as its top speed.",
        choices=tuple(_OPTIMIZERS),
        fixed=True,
    )
    momentum: float = option(0.9, "The past's weight in the moving average of gradients.", least=0, most=0.999)
    weight_decay: float = option(0.005, "The L2 coefficient that pulls the weights to zero.", least=0)
    action_noise: float = option(0.01, "Gaussian noise on the outputs for Box actions, in training.", least=0)

    def batch_size(self) -> int:
        further = _MOST_FURTHER_PAIRS if self.min_episodes or self.min_timesteps else 0
        return 2 * max(self.directions, further)

    def initial_params(self, policy: Policy, rng: np.random.Generator) -> Floats:
        """Each unit's incoming weights have norm 1, or nearly none in the output layer. Biases are zero."""
        network = policy.network
        params, norms = np.zeros(network.size), [1.0] * len(network.hidden) + [_OUTPUT_NORM, 1.0]
        for layer, norm in zip((*network.stack, network.cell), norms, strict=True):
            weights, _ = layer.weights(params)
            drawn = rng.standard_normal(weights.shape)
            weights[:] = norm * drawn / np.sqrt(np.square(drawn).sum(axis=1, keepdims=True))
        return params

    def start(self, policy: Policy, rng: np.random.Generator) -> State:
        return State(policy, self._stepper().start(policy.params.size))

    def fitted_settings(self, policy: Policy, tolerance: Tolerance) -> dict[str, float]:
        noise = tolerance.weight_noise(self.noise)
        # How far a step of size 1 moves a parameter.
        strides = {"adam": 1.0, "sgd": 0.2 / math.sqrt(self.directions), "clipup": 2 / math.sqrt(policy.params.size)}
        return {
            "noise": noise,
            "step_size": SAFE_STRIDE * noise / strides[self.optimizer],
            "weight_decay": self.weight_decay * noise / self.noise,
            "action_noise": tolerance.output_noise(self.action_noise if policy.actions.kind == "Box" else 0.0),
        }

    def step(self, state: State, clock: Clock, rng: np.random.Generator) -> Step:
        policy, params = state.policy, state.policy.params
        sample = yield from grown_population(self.directions, partial(self._batch, policy, rng), self._further_pairs)

        weights = sample.scores if self.fitness == "sign" else centred_ranks(sample.scores)
        # As in the authors' code, there is no 1 / noise here, and the weight decay is scaled to suit.
        gradient = weighted_sum(weights[0::2] - weights[1::2], sample.deltas, params.size) / len(weights)
        step, memory = self._stepper().step(gradient - self.weight_decay * params, state.arrays)

        norm = length(params)
        metrics = {
            "train_std": float(sample.returns.std()) if sample.returns.size else math.nan,
            "score_mean": float(sample.scores.mean()),
            "weight_norm": length(params + step),
            "gradient_norm": length(gradient),
            "update_ratio": length(step) / norm if norm else math.nan,
            "batch_episodes": sample.episodes,
            "batch_timesteps": sample.timesteps,
        }
        warning = None if np.ptp(sample.scores) else ALL_TIED
        return Update(state.moved_to(params + step, **memory), metrics, warning)

    def _stepper(self) -> Adam | Momentum | ClipUp:
        return _OPTIMIZERS[self.optimizer](self.step_size, self.momentum)

    def _batch(self, policy: Policy, rng: np.random.Generator, pairs: int) -> Batch:
        has_box_actions = isinstance(policy, Policy) and policy.actions.kind == "Box"  # A `Search` has no actions.
        exploration = GaussianNoise(self.action_noise) if self.action_noise and has_box_actions else None
        batch = Batch.mirrored(policy, draw_seeds(rng, pairs), self.noise, exploration)
        return replace(batch, sign_rewards=self.fitness != "rank")

    def _further_pairs(self, pairs: int, episodes: int, timesteps: int) -> int:
        short = max(pairs_short(self.min_episodes, episodes, pairs), pairs_short(self.min_timesteps, timesteps, pairs))
        return min(_MOST_FURTHER_PAIRS, short)

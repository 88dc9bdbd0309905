"""Stochastic policies. Each is sampled by adding noise to the network's outputs, which every engine can do.

A sample is therefore the noisy outputs, before they are clipped or mapped to an action.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from ars.common.arrays import Floats
from ars.policy.actions import ActionMap
from ars.policy.spaces import flat_size
from ars.rollout.jobs import Exploration


class Distribution(Exploration, Protocol):
    def log_density(self, outputs: Floats, samples: Floats) -> Floats:
        """Of each row."""

    def score(self, outputs: Floats, samples: Floats) -> tuple[Floats, Floats]:
        """The gradient of each row's log density: by the outputs, and by the log-std (no columns if none)."""


@dataclass(frozen=True)
class Gaussian:
    log_std: Floats

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats:
        return np.exp(self.log_std) * rng.standard_normal((steps, outputs))

    def log_density(self, outputs: Floats, samples: Floats) -> Floats:
        standard = (samples - outputs) / np.exp(self.log_std)
        return -(standard**2 / 2 + self.log_std + np.log(2 * np.pi) / 2).sum(axis=1)

    def score(self, outputs: Floats, samples: Floats) -> tuple[Floats, Floats]:
        std = np.exp(self.log_std)
        standard = (samples - outputs) / std
        return standard / std, standard**2 - 1


@dataclass(frozen=True)
class Categorical:
    """Independent choices. The largest of some logits plus Gumbel noise is a draw from their softmax."""

    sizes: tuple[int, ...]

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats:
        return rng.gumbel(size=(steps, outputs))

    def log_density(self, outputs: Floats, samples: Floats) -> Floats:
        log_chances, chosen = self._read(outputs, samples)
        return (log_chances * chosen).sum(axis=1)

    def score(self, outputs: Floats, samples: Floats) -> tuple[Floats, Floats]:
        log_chances, chosen = self._read(outputs, samples)
        return chosen - np.exp(log_chances), outputs[:, :0]

    def _read(self, outputs: Floats, samples: Floats) -> tuple[Floats, Floats]:
        log_chances, chosen = np.empty_like(outputs), np.zeros_like(outputs)
        for start, end in pairwise(np.cumsum([0, *self.sizes])):
            logits = outputs[:, start:end]
            log_chances[:, start:end] = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
            chosen[np.arange(len(samples)), start + samples[:, start:end].argmax(axis=1)] = 1.0
        return log_chances, chosen


@dataclass(frozen=True)
class Bernoulli:
    """Independent bits. A logit plus logistic noise is positive with the chance of its sigmoid."""

    def draw(self, rng: np.random.Generator, steps: int, outputs: int) -> Floats:
        return rng.logistic(size=(steps, outputs))

    def log_density(self, outputs: Floats, samples: Floats) -> Floats:
        return -np.logaddexp(0.0, np.where(samples > 0, -outputs, outputs)).sum(axis=1)

    def score(self, outputs: Floats, samples: Floats) -> tuple[Floats, Floats]:
        return (samples > 0) - (1 + np.tanh(outputs / 2)) / 2, outputs[:, :0]


def log_std_size(actions: ActionMap) -> int:
    return actions.outputs if actions.kind == "Box" and not actions.bins else 0


def distribution_of(actions: ActionMap, log_std: Floats) -> Distribution:
    if log_std_size(actions):
        return Gaussian(log_std)
    if actions.kind == "MultiBinary":
        return Bernoulli()
    if actions.bins:
        return Categorical((actions.bins,) * flat_size(actions.space))
    return Categorical(tuple(np.ravel(actions.space.get("nvec", actions.outputs)).tolist()))

"""Running observation statistics (Welford 1962; merged as in Chan, Golub and LeVeque 1979)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ars.common.arrays import Floats, Ints

# With no variance floor, an input that varies less than this is switched off, as in the ARS paper's code.
# Where all the observations are small, so is the threshold.
CONSTANT_STD = 1e-7
# About a hundred roundings. An input that has hardly varied must not magnify what tells the twin from the real step.
SINGLE_RESOLUTION = 1e-5


@dataclass(frozen=True)
class Moments:
    """The count, the mean and the summed squared deviations (M2) of some observations."""

    count: int
    mean: Floats
    m2: Floats

    @staticmethod
    def empty(size: int) -> Moments:
        return Moments(0, np.zeros(size), np.zeros(size))

    @staticmethod
    def of(observations: Floats) -> Moments:
        mean = observations.sum(axis=0) / len(observations)
        deviations = observations - mean
        return Moments(len(observations), mean, np.einsum("ij,ij->j", deviations, deviations))

    @staticmethod
    def pooled(counts: Ints, means: Floats, m2s: Floats) -> Moments:
        """Merge many groups at once, one a row. The rows' order fixes the result to the last bit."""
        total = int(counts.sum())
        if total == 0:
            return Moments.empty(means.shape[1])
        weights = counts[:, None]
        # Measuring from one group's mean keeps the digits that a large common offset would take.
        origin = means[counts.argmax()]
        offsets = means - origin
        shift = (weights * offsets).sum(axis=0) / total
        return Moments(total, origin + shift, (m2s + weights * (offsets - shift) ** 2).sum(axis=0))

    def merged(self, other: Moments) -> Moments:
        if other.count == 0:
            return self
        if self.count == 0:
            return other
        count = self.count + other.count
        gap = other.mean - self.mean
        m2 = self.m2 + other.m2 + gap**2 * (self.count * other.count / count)
        return Moments(count, self.mean + gap * (other.count / count), m2)


@dataclass(frozen=True)
class Normalizer:
    """Maps an observation to `(observation - mean) / std`, clipped to `clip` if that is set."""

    moments: Moments
    std: Floats  # The divisor as used. Infinity switches an input off.
    enabled: bool = True  # False keeps the statistics as they are for good.
    variance_floor: float = 0.0
    clip: float | None = None
    resolution: float = 0.0  # The least divisor, as a share of the mean. It is the engine's, so no file holds it.

    @staticmethod
    def identity(size: int, enabled: bool = True, variance_floor: float = 0.0, clip: float | None = None) -> Normalizer:
        return Normalizer(Moments.empty(size), np.ones(size), enabled, variance_floor, clip)

    @property
    def mean(self) -> Floats:
        return self.moments.mean

    def updated(self, seen: Moments) -> Normalizer:
        """A new normalizer that has also seen these observations."""
        if not self.enabled or seen.count == 0:
            return self
        moments = self.moments.merged(seen)
        std = np.sqrt(np.maximum(moments.m2 / moments.count, self.variance_floor))
        if self.variance_floor == 0:
            std[std <= CONSTANT_STD * np.minimum(1.0, np.maximum(std.max(), np.abs(moments.mean)))] = np.inf
        return replace(self, moments=moments, std=np.maximum(std, self.resolution * np.abs(moments.mean)))

    def primed(self, seen: Moments) -> Normalizer:
        """One that goes by these observations until its first update, and then forgets them."""
        known = self.updated(seen)
        return replace(known, moments=replace(self.moments, mean=known.mean))

    def apply(self, observations: Floats) -> Floats:
        scaled = (observations - self.mean) / self.std
        return scaled if self.clip is None else np.minimum(np.maximum(scaled, -self.clip), self.clip)

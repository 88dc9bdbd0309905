"""Observation statistics that a user gives beside another tool's weights."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.common.errors import InputError
from ars.common.files import read_bytes, user_path
from ars.common.limits import MAX_POLICY_FILE_BYTES
from ars.common.options import read_text
from ars.policy.normalizer import CONSTANT_STD, Moments, Normalizer
from ars.policy.npy import Unreadable, parse_numbers
from ars.policy.sb3 import read_vecnormalize

STATISTICS_SETTINGS = ("obs_mean", "obs_std", "obs_var", "vecnormalize", "normalize", "estimate_statistics")

# These statistics come with no count. With none, the first batch would overwrite them.
_ASSUMED_COUNT = 1_000_000
# The ARS paper switches an input off under CONSTANT_STD, and saves each std with this added.
_PAPER_EPSILON = 1e-8

Given = str | list[float] | None


def read_path(value: Any) -> str:
    """Absolute, so that a run's config.json means the same in any folder."""
    return os.path.abspath(os.path.expanduser(read_text(value)))


def read_path_or_numbers(value: Any) -> Given:
    try:
        return read_path(value) if isinstance(value, str | os.PathLike) else np.asarray(value, float).ravel().tolist()
    except (TypeError, ValueError):
        raise ValueError("a file, or a list of numbers") from None


@dataclass(frozen=True)
class Statistics:
    obs_mean: Given = None
    obs_std: Given = None
    obs_var: Given = None
    vecnormalize: str | None = None
    normalize: bool = True
    estimate_statistics: bool = False

    def __post_init__(self) -> None:
        spreads = (self.obs_std is not None) + (self.obs_var is not None)
        if spreads != (self.obs_mean is not None):
            raise InputError("give --obs-mean together with either --obs-std or --obs-var.")
        if self.estimate_statistics and (self.given or not self.normalize):
            raise InputError("--estimate-statistics is for statistics that are lost. Leave it out, or the others.")
        if spreads and self.vecnormalize:
            raise InputError("--vecnormalize has a mean and a variance of its own. Leave it or --obs-mean out.")

    @property
    def given(self) -> bool:
        return self.obs_mean is not None or self.vecnormalize is not None

    def normalizer(self) -> Normalizer | None:
        """None stands for raw observations."""
        if self.obs_mean is None:
            return None if self.vecnormalize is None else read_vecnormalize(Path(self.vecnormalize))
        flag = "--obs-var" if self.obs_std is None else "--obs-std"
        mean, spread = _vector(self.obs_mean, "--obs-mean"), _vector(self.obs_std or self.obs_var, flag)
        if mean.size != spread.size:
            raise InputError(
                f"--obs-mean has {mean.size} numbers and {flag} has {spread.size}. Each needs one per input."
            )
        if not (spread >= 0).all():
            raise InputError(f"{flag} holds NaN or a negative number. Check that it is not the mean's file.")
        if not np.isfinite(mean).all():
            raise InputError("--obs-mean holds NaN or infinity. Check the file.")
        return normalizer_of(mean, np.sqrt(spread) if self.obs_std is None else spread)


def normalizer_of(mean: Floats, std: Floats) -> Normalizer:
    constant = (std < CONSTANT_STD + _PAPER_EPSILON) | np.isinf(std)
    moments = Moments(_ASSUMED_COUNT, mean, np.where(constant, 0.0, std) ** 2 * _ASSUMED_COUNT)
    return Normalizer(moments, np.where(constant, np.inf, std))


def refuse_other_width(normalizer: Normalizer, inputs: int) -> None:
    if normalizer.std.size != inputs:
        raise InputError(
            f"the observation statistics have {normalizer.std.size} numbers, but the policy has {inputs} inputs. "
            "Give those that were saved with it, with no index column or header of numbers."
        )


def _vector(given: Given, flag: str) -> Floats:
    if not isinstance(given, str):
        return np.array(given or (), float)
    try:
        numbers = parse_numbers(read_bytes(user_path(given, flag), f"{flag} file", MAX_POLICY_FILE_BYTES))
        if numbers.size not in numbers.shape:
            raise Unreadable(f"it is a table of shape {numbers.shape}")
    except Unreadable as reason:
        raise InputError(
            f"cannot read {flag} {given}: {reason}. Give one row or one column of numbers with decimal points, "
            "as text or .npy."
        ) from None
    return numbers.ravel()

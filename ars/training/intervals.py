"""A mean return with its 95% interval, and how many episodes a narrow one takes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ars.common.arrays import Floats
from ars.common.messages import short

_NORMAL_QUANTILE = 1.959963984540054
_FIRST_QUANTILES = (12.7062, 4.3027, 3.1824)  # Student's, for the degrees of freedom at which the series is poor.


@dataclass(frozen=True)
class Score:
    """One episode gives no interval."""

    mean: float
    episodes: int
    low: float | None = None
    high: float | None = None

    @staticmethod
    @np.errstate(all="ignore")
    def of(returns: Floats) -> Score:
        """Student's interval, made longer on the side of the returns' tail, where rare falls would make it miss."""
        count = len(returns)
        if not np.ptp(returns):  # A sum's rounding must not take a perfect score under its target.
            value = float(returns[0])
            return Score(value, count, *((value, value) if count > 1 else ()))
        mean, std = float(returns.mean()), float(returns.std(ddof=1))
        if not 0 < std < math.inf:
            return Score(mean, count)
        error, quantile = std / math.sqrt(count), student_quantile(count - 1)
        standard = (returns - mean) / std
        skew = float((standard * standard * standard).mean())
        shift = skew * (2 * quantile**2 + 1) / (6 * math.sqrt(count))  # Johnson 1978, JASA 73.
        return Score(mean, count, mean - error * (quantile - min(shift, 0)), mean + error * (quantile + max(shift, 0)))

    def __str__(self) -> str:
        if self.low is None:
            return f"{short(self.mean)} ({self.episodes:,} fresh episode{'s' * (self.episodes > 1)}, so no interval)"
        return (
            f"{short(self.mean)} (95% interval {short(self.low)} to {short(self.high)}, "
            f"{self.episodes:,} fresh episodes)"
        )


def student_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, to three decimals (Abramowitz and Stegun, 26.7.5). SciPy is only an extra."""
    if freedom <= len(_FIRST_QUANTILES):
        return _FIRST_QUANTILES[freedom - 1]
    z = _NORMAL_QUANTILE
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, start=1))


@np.errstate(all="ignore")
def episodes_needed(returns: Floats, precision: float) -> float:
    """For returns like these, the count at which the interval reaches only this share of the mean to either side."""
    if not np.ptp(returns):
        return 0.0
    needed = float(np.square(_NORMAL_QUANTILE * returns.std(ddof=1) / (precision * returns.mean())))
    return math.inf if math.isnan(needed) else needed

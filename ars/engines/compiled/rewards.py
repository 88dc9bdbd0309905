"""The learning reward, in compiled code."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np

from ars.engines.base import Unsupported
from ars.engines.compiled.arithmetic import clip
from ars.engines.compiled.cache import inlined
from ars.engines.compiled.pointers import Pointer
from ars.engines.compiled.task import ALIVE, PROGRESS, REWARD
from ars.rollout.jobs import STOCK_TERMS, LearningReward


class FlatReward(NamedTuple):
    extra_alive: float  # Each term's weight, less the once that the reward already counts it.
    extra_progress: float
    extra_cost: float
    shift: float
    clip: float
    sign: bool


def flat_reward(reward: LearningReward) -> FlatReward:
    for term in reward.weights:
        if term not in STOCK_TERMS:
            raise Unsupported(f"it has no reward term {term!r}, only {', '.join(STOCK_TERMS)}")
    alive, progress, cost = (float(reward.weights.get(term, 1.0)) - 1.0 for term in STOCK_TERMS)
    limit = inf if reward.clip is None else float(reward.clip)
    return FlatReward(alive, progress, cost, float(reward.shift), limit, bool(reward.sign))


@inlined
def learning_reward(rule: FlatReward, outcome: Pointer) -> float:
    reward, alive, progress = outcome[REWARD], outcome[ALIVE], outcome[PROGRESS]
    cost = reward - (progress + alive)
    weighted = reward + rule.extra_alive * alive + rule.extra_progress * progress + rule.extra_cost * cost
    clipped = clip(weighted - rule.shift, -rule.clip, rule.clip)
    return np.sign(clipped) if rule.sign else clipped

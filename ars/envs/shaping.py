"""Rewards to learn from in place of the environment's own. Reported returns never see them."""

from collections.abc import Callable
from typing import Any

# (the observation after the step, the action, the environment's reward, info) -> the reward to learn from.
Shaping = Callable[[Any, Any, float, dict[str, Any]], float]


def _mountain_car(observation: Any, action: Any, reward: float, info: dict[str, Any]) -> float:
    """Time on the goal's slope is free, so that a search sees progress before it ever reaches the flag."""
    return 0.0 if observation[0] > -0.1 else reward


SHAPINGS: dict[str, Shaping] = {"mountain-car": _mountain_car}

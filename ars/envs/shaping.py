"""Rewards to learn from in place of the environment's own. Reported returns never see them."""

from collections.abc import Callable
from typing import Any

from ars.common.errors import InputError

# (the observation after the step, the action, the environment's reward, info) -> the reward to learn from.
Shaping = Callable[[Any, Any, float, dict[str, Any]], float]


def _mountain_car(observation: Any, action: Any, reward: float, info: dict[str, Any]) -> float:
    """Time on the goal's slope is free, so that a search sees progress before it ever reaches the flag."""
    return 0.0 if observation[0] > -0.1 else reward


def _muscle_run(observation: Any, action: Any, reward: float, info: dict[str, Any]) -> float:
    """The environment works it out, since the observation may be the features, which hide the pelvis's speed."""
    if "shaped_reward" not in info:
        raise InputError(
            'the shaping "muscle-run" reads info["shaped_reward"], which this environment does not give. '
            "Train on ars:MuscleRun-v0, or leave out --shaping."
        )
    return info["shaped_reward"]


SHAPINGS: dict[str, Shaping] = {"mountain-car": _mountain_car, "muscle-run": _muscle_run}

"""PyBullet's stock tasks, played in the same simulation through a few batched calls."""

from typing import Any

from ars.common.chatter import silenced
from ars.engines.base import Engine, Unsupported
from ars.engines.bullet.tasks import TASKS
from ars.engines.loop import LoopEngine
from ars.policy import spaces


def models(entry_point: str) -> bool:
    """Whether this Gymnasium entry point is one of the engine's tasks."""
    return entry_point in TASKS


def build(env: Any) -> Engine:
    """An engine for an unwrapped stock environment, which stays usable between the engine's episodes."""
    kind = type(env)
    task = TASKS.get(f"{kind.__module__}:{kind.__qualname__}")
    if task is None:
        raise Unsupported(f"{kind.__name__} is not one of the stock PyBullet tasks that it models")
    with silenced():
        env.reset(seed=0)  # The first reset loads the scene, and differs from all later ones.
        simulator = task(env)
    return LoopEngine(simulator, spaces.describe(env.observation_space))

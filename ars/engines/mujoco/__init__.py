"""Gymnasium's MuJoCo tasks, with the whole episode in compiled code around MuJoCo's own step."""

from typing import Any

from ars.engines.base import Engine
from ars.engines.compiled.stock import stock_entry_point
from ars.engines.mujoco.tasks import TASKS, describe


def models(entry_point: str) -> bool:
    return entry_point in TASKS


def build(env: Any) -> Engine:
    """An engine for this unwrapped stock environment. Raises `Unsupported` for any other."""
    entry_point = stock_entry_point(env, TASKS)

    from mujoco import MjData

    from ars.engines.mujoco.engine import MujocoEngine

    data = MjData(env.model)  # The engine's own, so that the environment stays usable.
    return MujocoEngine(env, data, describe(entry_point, env, data))

"""The stock environments that have a twin. Listing them loads none of their code."""

from __future__ import annotations

import pkgutil
from typing import Any, NamedTuple

from ars.engines.base import Unsupported


class Entry(NamedTuple):
    maker: str  # "module:name" in this package. It is called with the environment, while a program is traced.
    precision: str = "single"

    def make(self, env: Any) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.maker}")(env)


_BULLET = "pybullet_envs_gymnasium.gym_{}_envs:{}BulletEnv".format
_MUJOCO = {
    "swimmer": "Swimmer",
    "half_cheetah": "HalfCheetah",
    "hopper": "Hopper",
    "walker2d": "Walker2d",
    "ant": "Ant",
    "humanoid": "Humanoid",
    "humanoidstandup": "HumanoidStandup",
    "reacher": "Reacher",
    "inverted_pendulum": "InvertedPendulum",
    "inverted_double_pendulum": "InvertedDoublePendulum",
}

# By Gymnasium's entry point.
TASKS = {
    **{
        _BULLET("locomotion", name): Entry("bullet_walkers:Walker")
        for name in ("Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid")
    },
    _BULLET("pendulum", "InvertedPendulum"): Entry("bullet_pendulums:Pendulum"),
    _BULLET("pendulum", "InvertedPendulumSwingup"): Entry("bullet_pendulums:Swingup"),
    _BULLET("pendulum", "InvertedDoublePendulum"): Entry("bullet_pendulums:DoublePendulum"),
    **{
        f"gymnasium.envs.mujoco.{module}_v{version}:{name}Env": Entry(f"mujoco_tasks:{name}")
        for module, name in _MUJOCO.items()
        for version in (4, 5)
    },
}


def entry_for(env: Any) -> Entry:
    """By the exact class, since a subclass may change anything."""
    kind = type(env)
    if (entry := TASKS.get(f"{kind.__module__}:{kind.__qualname__}")) is None:
        raise Unsupported(f"it does not model {kind.__module__}.{kind.__qualname__}")
    return entry

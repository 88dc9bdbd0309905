"""The environments that have a twin. Listing them loads none of their code."""

from __future__ import annotations

import pkgutil
from typing import Any, NamedTuple

from ars.engines.base import Unsupported


class Entry(NamedTuple):
    maker: str  # "module:name" in this package. It is called with the environment, while a program is traced.
    precision: str = "single"
    checker: str = "check:check"  # It is called with the traced task and the environment.

    def make(self, env: Any) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.maker}")(env)

    def check(self, task: Any, env: Any) -> None:
        pkgutil.resolve_name(f"{__package__}.{self.checker}")(task, env)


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
_CLASSIC = {
    "cartpole:CartPoleEnv": "cartpole",
    "pendulum:PendulumEnv": "pendulum",
    "acrobot:AcrobotEnv": "acrobot",
    "mountain_car:MountainCarEnv": "mountain_car",
    "continuous_mountain_car:Continuous_MountainCarEnv": "continuous_car",
}

# The classes that users derive from. The twin traces a subclass's own methods.
BASES = {
    "ars.tasks.simulator:Simulator": Entry("simulator:SimulatorTask", "double", "simulator_check:check"),
    "ars.tasks.robot.environment:Robot": Entry("robot:RobotTask", "single", "robot:check"),
}

# By Gymnasium's entry point.
TASKS = {
    **BASES,
    **{
        f"gymnasium.envs.classic_control.{stock}": Entry(f"classic_control:{name}", "double")
        for stock, name in _CLASSIC.items()
    },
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


def base_of(env: Any) -> str | None:
    """The nearest of `BASES` that the environment derives from."""
    return next((name for name in map(_name, type(env).__mro__) if name in BASES), None)


def entry_for(env: Any) -> Entry:
    """A stock environment goes by its exact class, since a subclass may change anything."""
    kind = type(env)
    if (entry := TASKS.get(base_of(env) or _name(kind))) is None:
        raise Unsupported(f"it does not model {kind.__module__}.{kind.__qualname__}")
    return entry


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"

"""Gymnasium's classic-control tasks, with the whole episode in compiled code."""

from importlib import import_module
from typing import Any

from ars.engines.base import Engine, Unsupported
from ars.engines.compiled.stock import refuse_other_kwargs, stock_entry_point

# Each entry point's module here, which has `describe(env) -> Task` and the `KWARGS` that it honours.
_TASKS = {
    "ars.tasks.continuous_cartpole:ContinuousCartPoleEnv": "continuous_cartpole",
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": "acrobot",
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": "cartpole",
    "gymnasium.envs.classic_control.continuous_mountain_car:Continuous_MountainCarEnv": "continuous_car",
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": "mountain_car",
    "gymnasium.envs.classic_control.pendulum:PendulumEnv": "pendulum",
}


def models(entry_point: str) -> bool:
    return entry_point in _TASKS


def build(env: Any) -> Engine:
    """An engine for this unwrapped stock environment. Raises `Unsupported` for any other."""
    module = import_module(f"{__name__}.{_TASKS[stock_entry_point(env, _TASKS)]}")
    refuse_other_kwargs(env, module.KWARGS)
    try:
        task = module.describe(env)
    except (AttributeError, TypeError, ValueError) as error:
        raise Unsupported(f"it cannot read the environment's settings ({error})") from None

    from ars.engines.compiled.engine import CompiledEngine

    return CompiledEngine(task, env)

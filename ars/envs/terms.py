"""The stock tasks' reward terms under one set of names, for episodes that use their own `step`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Step = Callable[[Any], Any]

# Gymnasium's names for the alive bonus and for forward progress, which vary with the task and version.
_ALIVE_KEYS = ("reward_survive", "reward_alive")
_PROGRESS_KEYS = ("reward_forward", "reward_run", "reward_fwd", "reward_linvel")


def step_with_terms(env: Any) -> Step | None:
    """`env.step` with `alive`, `progress` and `cost` added to `info`, or None for an unknown task."""
    core = getattr(env, "unwrapped", env)
    classes = [f"{base.__module__}.{base.__name__}" for base in type(core).__mro__]
    split = next((split for name in classes for prefix, split in _SPLITS if name.startswith(prefix)), None)
    if split is None:
        return None

    def step(action: Any) -> Any:
        observation, reward, terminated, truncated, info = env.step(action)
        alive, progress = split(core, float(reward), info)
        terms = {"alive": alive, "progress": progress, "cost": float(reward) - alive - progress}
        return observation, reward, terminated, truncated, terms | info

    return step


def _mujoco(env: Any, reward: float, info: dict[str, Any]) -> tuple[float, float]:
    alive = next((info[key] for key in _ALIVE_KEYS if key in info), getattr(env, "healthy_reward", 0.0))
    unnamed = info.get("x_velocity", 0.0) * getattr(env, "_forward_reward_weight", 1.0)
    return float(alive), float(next((info[key] for key in _PROGRESS_KEYS if key in info), unnamed))


_BULLET = "pybullet_envs_gymnasium."
_SPLITS: list[tuple[str, Callable[[Any, float, dict[str, Any]], tuple[float, float]]]] = [
    (_BULLET + "gym_locomotion_envs", lambda env, *_: (env.rewards[0], env.rewards[1])),
    (_BULLET + "gym_pendulum_envs.InvertedPendulumSwingup", lambda env, *_: (0.0, env.rewards[0])),
    (_BULLET + "gym_pendulum_envs", lambda env, *_: (env.rewards[0], 0.0)),
    (_BULLET + "gym_manipulator_envs", lambda env, *_: (0.0, env.rewards[0])),
    ("gymnasium.envs.mujoco.inverted_pendulum_v4", lambda *_: (1.0, 0.0)),
    ("gymnasium.envs.mujoco.inverted_double_pendulum_v4", lambda *_: (10.0, 0.0)),
    ("gymnasium.envs.mujoco", _mujoco),
    ("gymnasium.envs.classic_control.cartpole", lambda env, reward, info: (reward, 0.0)),
    ("gymnasium.envs.classic_control", lambda *_: (0.0, 0.0)),
]

"""The stock tasks' reward terms under one set of names: `alive`, `progress` and `cost`, which add up to the reward.

`alive` is the pay for each step survived, and `cost` the charge for effort and impact. All the rest is `progress`,
so no weight on `cost` touches a task's goal, even one that a subclass or a wrapper has added.

A split reads the unwrapped environment just after its step. It keeps no state, so that it can be traced.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Step = Callable[[Any], Any]
Info = dict[str, Any]
# (the unwrapped environment, the action that it got, reward, terminated, info) -> (alive, cost)
Split = Callable[[Any, Any, Any, Any, Info], tuple[Any, Any]]

# Gymnasium's names for the terms, which vary with the task and version.
_ALIVE_KEYS = ("reward_survive", "reward_alive")
_TRAVEL_KEYS = ("reward_forward", "reward_run", "reward_fwd", "reward_linvel")
_COST_KEYS = ("reward_ctrl", "reward_quadctrl", "reward_contact", "reward_impact")


def split_of(core: Any) -> Split | None:
    """None for a task that is not a stock one, or a subclass of one."""
    for base in type(core).__mro__:
        for prefix, split in _SPLITS:
            if f"{base.__module__}.{base.__name__}".startswith(prefix):
                return partial(_former, split) if has_former_terms(core) else split
    return None


def keep_former_terms(core: Any) -> None:
    """For a run that was recorded when `progress` was only travel, and `cost` held all the rest."""
    for one in getattr(core, "envs", [core]):
        with contextlib.suppress(AttributeError):  # Then it is no stock task.
            getattr(one, "unwrapped", one)._ars_former_terms = True


def has_former_terms(core: Any) -> bool:
    return getattr(core, "_ars_former_terms", False)


def terms(split: Split, core: Any, action: Any, reward: Any, terminated: Any, info: Info) -> Info:
    alive, cost = split(core, action, reward, terminated, info)
    alive, cost = float(alive), float(cost)
    return {"alive": alive, "progress": float(reward) - alive - cost, "cost": cost}


def step_with_terms(env: Any) -> Step | None:
    """`env.step` with the terms added to `info`, or None for an unknown task."""
    core = getattr(env, "unwrapped", env)
    if (split := split_of(core)) is None:
        return None
    own_step, own_action = core.step, None

    def noting_step(action: Any) -> Any:
        nonlocal own_action
        own_action = action
        return own_step(action)

    def step(action: Any) -> Any:
        observation, reward, terminated, truncated, info = env.step(action)
        found = terms(split, core, own_action, reward, terminated, info)
        return observation, reward, terminated, truncated, found | info

    core.step = noting_step  # A wrapper may change the action.
    return step


def _alive(env: Any, info: Info) -> Any:
    for key in _ALIVE_KEYS:
        if key in info:
            return info[key]
    return getattr(env, "healthy_reward", 0.0)


def _effort(env: Any) -> Any:
    return np.sum(np.square(env.data.ctrl))


def _mujoco(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    cost = 0.0
    for key in _COST_KEYS:
        if key in info:
            cost = cost + float(info[key])
    return _alive(env, info), cost


def _walker_v4(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    """Their `info` leaves the costs out, or in Ant's case misnames them."""
    contact = env.contact_cost if getattr(env, "_use_contact_forces", False) else 0.0
    return _alive(env, info), -env._ctrl_cost_weight * _effort(env) - contact


def _pusher_v4(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 0.0, -0.1 * _effort(env)  # Its `info` has the cost without the weight.


def _standup(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 1.0, _mujoco(env, action, reward, terminated, info)[1]


def _double_pendulum(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    spins = env.data.qvel
    return info.get("reward_survive", 10.0), -(1e-3 * spins[1] ** 2 + 5e-3 * spins[2] ** 2)


def _only_alive(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return reward, 0.0


def _only_progress(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 0.0, 0.0


def _pole_v4(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 1.0, 0.0


def _pendulum(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 0.0, -0.001 * float(np.clip(action[0], -env.max_torque, env.max_torque)) ** 2


def _continuous_car(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 0.0, -0.1 * float(action[0]) ** 2


def _bullet_walker(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return env.rewards[0], sum(env.rewards[2:])


def _bullet_pole(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return env.rewards[0], 0.0


def _bullet_reach(env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    return 0.0, sum(env.rewards[1:])


def _former(split: Split, env: Any, action: Any, reward: Any, terminated: Any, info: Info) -> tuple[Any, Any]:
    alive = 0.0 if split is _standup else float(split(env, action, reward, terminated, info)[0])
    travel = info.get("x_velocity", 0.0) * getattr(env, "_forward_reward_weight", 1.0)
    for key in _TRAVEL_KEYS:
        travel = info.get(key, travel)
    if split in (_bullet_walker, _bullet_reach):
        travel = env.rewards[1 if split is _bullet_walker else 0]
    return alive, float(reward) - alive - float(travel)


_BULLET, _MUJOCO, _CLASSIC = "pybullet_envs_gymnasium.", "gymnasium.envs.mujoco.", "gymnasium.envs.classic_control."
_SPLITS: list[tuple[str, Split]] = [
    (_BULLET + "gym_locomotion_envs", _bullet_walker),
    (_BULLET + "gym_pendulum_envs.InvertedPendulumSwingup", _bullet_reach),
    (_BULLET + "gym_pendulum_envs", _bullet_pole),
    (_BULLET + "gym_manipulator_envs", _bullet_reach),
    (_MUJOCO + "inverted_pendulum_v4", _pole_v4),
    (_MUJOCO + "inverted_double_pendulum", _double_pendulum),
    (_MUJOCO + "humanoidstandup", _standup),
    (_MUJOCO + "pusher_v4", _pusher_v4),
    (_MUJOCO + "hopper_v4", _walker_v4),
    (_MUJOCO + "walker2d_v4", _walker_v4),
    (_MUJOCO + "ant_v4", _walker_v4),
    (_MUJOCO, _mujoco),
    (_CLASSIC + "cartpole", _only_alive),
    (_CLASSIC + "pendulum", _pendulum),
    (_CLASSIC + "continuous_mountain_car", _continuous_car),
    (_CLASSIC, _only_progress),
]

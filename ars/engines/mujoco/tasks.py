"""The observation, reward and ending of each stock task. `data` is the engine's own `MjData`."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any

import gymnasium

from ars.engines.base import Unsupported
from ars.engines.compiled.stock import refuse_other_kwargs
from ars.engines.mujoco.description import (
    COSINE,
    FINITE,
    SINE,
    Alive,
    Description,
    Observed,
    Penalty,
    Progress,
    Within,
    exclusive,
)

_TEN = (-10.0, 10.0)


def _swimmer(env: Any, data: Any, version: int) -> Description:
    return Description(
        observation=[_positions(env, data, hidden=2), Observed(data.qvel)],
        reset_noise=env._reset_noise_scale,
        progress=Progress(data.qpos[None], env._forward_reward_weight),
        action_cost=env._ctrl_cost_weight,
    )


def _half_cheetah(env: Any, data: Any, version: int) -> Description:
    return Description(
        observation=[_positions(env, data, hidden=1), Observed(data.qvel)],
        reset_noise=env._reset_noise_scale,
        normal_velocities=True,
        progress=Progress(data.qpos[None], env._forward_reward_weight),
        action_cost=env._ctrl_cost_weight,
    )


def _walker(env: Any, data: Any, version: int, *conditions: Within) -> Description:
    height = Within(data.qpos[1:2], exclusive(env._healthy_z_range))
    pitch = Within(data.qpos[2:3], exclusive(env._healthy_angle_range))
    return Description(
        observation=[_positions(env, data, hidden=1), Observed(data.qvel, _TEN)],
        reset_noise=env._reset_noise_scale,
        progress=Progress(data.qpos[None], env._forward_reward_weight),
        alive=_health(env, version, height, pitch, *conditions),
        action_cost=env._ctrl_cost_weight,
    )


def _hopper(env: Any, data: Any, version: int) -> Description:
    bounds = exclusive(env._healthy_state_range)
    return _walker(env, data, version, Within(data.qpos[2:], bounds), Within(data.qvel, bounds))


def _ant(env: Any, data: Any, version: int) -> Description:
    if version == 4:
        body, speed_weight, forces = "torso", 1.0, data.cfrc_ext
        sees_forces = pays_for_forces = env._use_contact_forces
    else:
        body, speed_weight, forces = env._main_body, env._forward_reward_weight, data.cfrc_ext[1:]
        sees_forces, pays_for_forces = env._include_cfrc_ext_in_observation, True
    observation = [_positions(env, data, hidden=2), Observed(data.qvel)]
    if sees_forces:
        observation.append(Observed(forces, env._contact_force_range))
    contact = Penalty(data.cfrc_ext, env._contact_cost_weight, clip=env._contact_force_range)
    height = Within(data.qpos[2:3], env._healthy_z_range)
    return Description(
        observation=observation,
        reset_noise=env._reset_noise_scale,
        normal_velocities=True,
        progress=Progress(data.body(body).xpos[None], speed_weight),
        alive=_health(env, version, height, Within(data.qpos, FINITE), Within(data.qvel, FINITE)),
        action_cost=env._ctrl_cost_weight,
        penalties=[contact] if pays_for_forces else [],
    )


def _humanoid(env: Any, data: Any, version: int) -> Description:
    observation = [_positions(env, data, hidden=2), Observed(data.qvel)]
    penalties = [Penalty(data.ctrl, env._ctrl_cost_weight)]
    # v5 leaves out the rows of the world body and of the free joint.
    for name, left_out in ("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1):
        if version == 4:
            observation.append(Observed(getattr(data, name)))
        elif getattr(env, f"_include_{name}_in_observation"):
            observation.append(Observed(getattr(data, name)[left_out:]))
    if version == 5:
        penalties.append(Penalty(data.cfrc_ext, env._contact_cost_weight, limits=env._contact_cost_range))
    return Description(
        observation=observation,
        reset_noise=env._reset_noise_scale,
        progress=Progress(data.xipos, env._forward_reward_weight, env.model.body_mass),
        alive=_health(env, version, Within(data.qpos[2:3], exclusive(env._healthy_z_range))),
        penalties=penalties,
    )


def _inverted_pendulum(env: Any, data: Any, version: int) -> Description:
    upright = [Within(data.qpos[1:2], (-0.2, 0.2)), Within(data.qpos, FINITE), Within(data.qvel, FINITE)]
    return Description(
        observation=[Observed(data.qpos), Observed(data.qvel)],
        reset_noise=0.01 if version == 4 else env._reset_noise_scale,
        alive=Alive(upright, bonus=1.0, always_paid=version == 4),
    )


def _inverted_double_pendulum(env: Any, data: Any, version: int) -> Description:
    tip_x, tip_height = data.site_xpos[0, :1], data.site_xpos[0, 2:]
    return Description(
        observation=[
            Observed(data.qpos[:1]),
            Observed(data.qpos[1:], function=SINE),
            Observed(data.qpos[1:], function=COSINE),
            Observed(data.qvel, _TEN),
            Observed(data.qfrc_constraint if version == 4 else data.qfrc_constraint[:1], _TEN),
        ],
        reset_noise=0.1 if version == 4 else env._reset_noise_scale,
        normal_velocities=True,
        alive=Alive(
            [Within(tip_height, exclusive((1.0, inf)))],
            bonus=10.0 if version == 4 else env._healthy_reward,
            always_paid=version == 4,
        ),
        penalties=[
            Penalty(tip_x, 0.01),
            Penalty(tip_height, 1.0, target=2.0),
            Penalty(data.qvel[1:2], 1e-3),
            Penalty(data.qvel[2:3], 5e-3),
        ],
    )


def _positions(env: Any, data: Any, hidden: int) -> Observed:
    return Observed(data.qpos[hidden if env._exclude_current_positions_from_observation else 0 :])


def _health(env: Any, version: int, *conditions: Within) -> Alive:
    terminates = bool(env._terminate_when_unhealthy)
    return Alive(conditions, env._healthy_reward, terminates, always_paid=terminates and version == 4)


_FAMILIES = {
    ("swimmer", "SwimmerEnv"): _swimmer,
    ("half_cheetah", "HalfCheetahEnv"): _half_cheetah,
    ("hopper", "HopperEnv"): _hopper,
    ("walker2d", "Walker2dEnv"): _walker,
    ("ant", "AntEnv"): _ant,
    ("humanoid", "HumanoidEnv"): _humanoid,
    ("inverted_pendulum", "InvertedPendulumEnv"): _inverted_pendulum,
    ("inverted_double_pendulum", "InvertedDoublePendulumEnv"): _inverted_double_pendulum,
}

TASKS: dict[str, tuple[str, int, Callable[..., Description]]] = {
    f"gymnasium.envs.mujoco.{family}_v{version}:{class_name}": (family, version, describer)
    for (family, class_name), describer in _FAMILIES.items()
    for version in (4, 5)
}

_KWARGS = frozenset().union(
    ("xml_file", "frame_skip", "reset_noise_scale", "main_body", "forward_reward_weight", "ctrl_cost_weight"),
    ("contact_cost_weight", "contact_cost_range", "contact_force_range", "use_contact_forces"),
    ("healthy_reward", "healthy_state_range", "healthy_z_range", "healthy_angle_range"),
    ("terminate_when_unhealthy", "exclude_current_positions_from_observation"),
    (f"include_{name}_in_observation" for name in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")),
    ("width", "height", "camera_id", "camera_name", "default_camera_config", "max_geom", "visual_options"),
)


def describe(entry_point: str, env: Any, data: Any) -> Description:
    family, version, describer = TASKS[entry_point]
    refuse_other_kwargs(env, _KWARGS)
    assets = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
    stock_files = [(assets / name).resolve() for name in (f"{family}.xml", f"{family}_v5.xml")]
    if Path(env.fullpath).resolve() not in stock_files:
        raise Unsupported("it does not model a custom xml_file")
    try:
        return describer(env, data, version)
    except (AttributeError, LookupError, TypeError) as error:
        raise Unsupported(f"it cannot read the environment's settings ({error})") from None

"""Gymnasium's MuJoCo tasks, v5 and v4. Their models and settings are read from the environment."""

from __future__ import annotations

import math
import operator
import re
from functools import reduce
from typing import Any

import numpy as np

from ars.arrays import Floats, Ints
from ars.compiler.functions import clip, sincos
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Mask, Scalar, invert, real, where
from ars.engines.base import Unsupported
from ars.engines.twin.starts import drawn_starts
from ars.engines.twin.task import Transition
from ars.envs.terms import has_former_terms
from ars.physics.mujoco import api as mj
from ars.physics.vectors import Vector, each, join, norm

Terms = dict[str, Scalar]

# A later Gymnasium may add an argument whose effect the short start-up check never meets.
_KNOWN_ARGUMENTS = re.compile(
    r"""xml_file | frame_skip | reset_noise_scale | main_body | terminate_when_unhealthy | use_contact_forces
    | (forward_reward|(ctrl|contact|impact|uph)_cost|reward_(dist|control))_weight | healthy_reward
    | (contact_(cost|force)|impact_cost|healthy_(state|z|angle))_range | exclude_current_positions_from_observation
    | include_(cinert|cvel|qfrc_actuator|cfrc_ext)_in_observation
    | render_mode | width | height | camera_(id|name) | default_camera_config | max_geom | visual_options""",
    re.VERBOSE,
)


class Readings:
    """The inputs and the derived fields, as `MjData` has them together."""

    def __init__(self, data: mj.Data, derived: mj.Evaluation, stepped: bool = True) -> None:
        self.qpos, self.qvel, self.ctrl = (data.read(name) for name in ("qpos", "qvel", "ctrl"))
        self._derived, self._stepped = derived, stepped

    def __getattr__(self, name: str) -> Any:
        if name == "cfrc_ext" and not self._stepped:  # Gymnasium has MuJoCo compute them only after a step.
            return np.full((self._derived.model.nbody, 6), 0.0, object)
        return getattr(self._derived, name)


class _Task:
    """`_judge` gives the alive bonus, the progress and the costs, under the names that Gymnasium's `info` has."""

    _normal_velocities = False  # Else a reset's velocities are uniform, like its positions.
    _reset_noise = 0.01  # Where the environment has no such setting.

    def __init__(self, env: Any) -> None:
        for name in env.spec.kwargs if env.spec else ():
            if not _KNOWN_ARGUMENTS.fullmatch(name):
                raise Unsupported(f"it does not model the argument {name}")
        self._env, self._v4 = env, type(env).__module__.endswith("_v4")
        self._model = mj.Model(env.model)
        self._data = mj.Data(self._model)
        self.start_size, self.action_size = env.model.nq + env.model.nv, env.model.nu

    def starts(self, seeds: Ints) -> Floats:
        return drawn_starts(seeds, self._draw)

    def reset(self, start: Vector, lanes: Scalar) -> Vector:
        positions = self._env.model.nq
        mj.reset_data(self._model, self._data, lanes)
        self._data.inputs["qpos"].write(start[:positions], only=lanes)
        self._data.inputs["qvel"].write(start[positions:], only=lanes)
        data = Readings(self._data, mj.forward(self._model, self._data), stepped=False)
        self._begin(data, lanes)
        return self._observe(data)

    def step(self, action: Vector) -> Transition:
        self._data.inputs["ctrl"].write(action)
        data = Readings(self._data, mj.step(self._model, self._data, self._env.frame_skip))
        observation, (reward, terms, ends) = self._observe(data), self._judge(data)
        if has_former_terms(self._env) and "x_velocity" not in terms:
            alive = 0.0 if "reward_linup" in terms else terms["alive"]
            terms |= {"alive": alive, "progress": 0.0, "cost": reward - alive}
        return Transition(observation, reward, terms, ends)

    def state_of(self, env: Any) -> list[tuple[Slots, Floats]]:
        return [(self._data.inputs[name], getattr(env.data, name).copy()) for name in ("qpos", "qvel", "act")]

    def _draw(self, rng: np.random.Generator) -> Floats:
        env, scale = self._env, getattr(self._env, "_reset_noise_scale", self._reset_noise)
        qpos, nv = env.init_qpos + rng.uniform(-scale, scale, env.model.nq), env.model.nv
        noise = scale * rng.standard_normal(nv) if self._normal_velocities else rng.uniform(-scale, scale, nv)
        return np.concatenate([qpos, env.init_qvel + noise])

    def _begin(self, data: Readings, lanes: Scalar) -> None:
        """Remember what the first step's reward needs."""

    def _observe(self, data: Readings) -> Vector:
        raise NotImplementedError

    def _judge(self, data: Readings) -> tuple[Scalar, Terms, Scalar]:
        """The reward, its terms, and whether the episode ends."""
        raise NotImplementedError


def _summed(alive: Scalar, progress: Scalar, cost: Scalar, **info: Scalar) -> tuple[Scalar, Terms]:
    return alive + progress + cost, {"alive": alive, "progress": progress, "cost": cost, **info}


def _squares(values: Any) -> Scalar:
    return values.ravel() @ values.ravel()


def _clipped(values: Any, bounds: Any) -> Vector:
    return each(lambda value: clip(value, *map(float, bounds)), values.ravel())


def _between(values: Any, bounds: Any) -> Mask:
    low, high = map(float, bounds)
    return reduce(operator.and_, [(low < value) & (value < high) for value in values])


class _Runner(_Task):
    """It is paid for its speed along x, and for staying healthy if it can fall."""

    _hidden = 1  # The coordinates that say where it is, which the policy does not see.

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._earlier_place = Slots(self._hidden, Type.DOUBLE)

    def _begin(self, data: Readings, lanes: Scalar) -> None:
        self._earlier_place.write(self._place(data), only=lanes)

    def _place(self, data: Readings) -> Vector:
        return data.qpos[: self._hidden]

    def _positions(self, data: Readings) -> Vector:
        return data.qpos[
            self._hidden if getattr(self._env, "_exclude_current_positions_from_observation", True) else 0 :
        ]

    def _observe(self, data: Readings) -> Vector:
        return join(self._positions(data), data.qvel)

    def _healthy(self, data: Readings) -> Mask | None:
        return None

    def _contact_cost(self, data: Readings) -> Scalar | None:
        return None

    def _judge(self, data: Readings) -> tuple[Scalar, Terms, Scalar]:
        env, place = self._env, self._place(data)
        velocity = (place - self._earlier_place.read()) / env.dt
        self._earlier_place.write(place)
        progress = velocity[0] * getattr(env, "_forward_reward_weight", 1.0)
        control = -env._ctrl_cost_weight * _squares(data.ctrl)
        info = {"reward_forward": progress, "reward_ctrl": control}
        # v4 reports the place that it is paid for, and v5 the root's.
        for axis, position, speed in zip("xy", place if self._v4 else data.qpos, velocity, strict=False):
            info |= {f"{axis}_position": position, f"{axis}_velocity": speed}
        if len(place) == 2:
            info["distance_from_origin"] = norm(place if self._v4 else data.qpos[:2])

        alive: Scalar = 0.0
        ends: Mask = False
        if (healthy := self._healthy(data)) is not None:
            can_end = bool(env._terminate_when_unhealthy)
            alive = info["reward_survive"] = where(healthy | (self._v4 and can_end), float(env._healthy_reward), 0.0)
            ends = invert(healthy) & can_end
        if (contact := self._contact_cost(data)) is not None:
            info["reward_contact"] = -contact
        return *_summed(alive, progress, control + info.get("reward_contact", 0.0), **self._renamed(info)), ends

    def _v4_names(self) -> dict[str, str]:
        """From v4's names for the terms of the reward to v5's."""
        return {}

    def _renamed(self, info: Terms) -> Terms:
        if not self._v4:
            return info
        others = {name: value for name, value in info.items() if not name.startswith("reward_")}
        return others | {old: info[new] for old, new in self._v4_names().items()}


class Swimmer(_Runner):
    _hidden = 2

    def _v4_names(self) -> dict[str, str]:
        return {"reward_fwd": "reward_forward", "forward_reward": "reward_forward", "reward_ctrl": "reward_ctrl"}


class HalfCheetah(_Runner):
    _normal_velocities = True

    def _v4_names(self) -> dict[str, str]:
        return {"reward_run": "reward_forward", "reward_ctrl": "reward_ctrl"}


class Walker2d(_Runner):
    def _observe(self, data: Readings) -> Vector:
        return join(self._positions(data), _clipped(data.qvel, (-10, 10)))

    def _healthy(self, data: Readings) -> Mask:
        env = self._env
        return _between(data.qpos[1:2], env._healthy_z_range) & _between(data.qpos[2:3], env._healthy_angle_range)


class Hopper(Walker2d):
    def _healthy(self, data: Readings) -> Mask:
        return super()._healthy(data) & _between(join(data.qpos[2:], data.qvel), self._env._healthy_state_range)


class Ant(_Runner):
    _hidden, _normal_velocities = 2, True

    def _v4_names(self) -> dict[str, str]:
        control = "reward_contact" if self._env._use_contact_forces else "reward_ctrl"  # As v4 misnames it.
        same = {name: name for name in ("reward_forward", "reward_survive")}
        return same | {"forward_reward": "reward_forward", "reward_ctrl": control}

    def _place(self, data: Readings) -> Vector:
        return data.xpos[self._env.model.body("torso" if self._v4 else self._env._main_body).id, :2]

    def _observe(self, data: Readings) -> Vector:
        env = self._env
        if not (env._use_contact_forces if self._v4 else env._include_cfrc_ext_in_observation):
            return super()._observe(data)
        return join(super()._observe(data), _clipped(data.cfrc_ext[0 if self._v4 else 1 :], env._contact_force_range))

    def _healthy(self, data: Readings) -> Mask:
        low, high = map(float, self._env._healthy_z_range)
        return (low <= data.qpos[2]) & (data.qpos[2] <= high)

    def _contact_cost(self, data: Readings) -> Scalar | None:
        env = self._env
        if self._v4 and not env._use_contact_forces:
            return None
        return env._contact_cost_weight * _squares(_clipped(data.cfrc_ext, env._contact_force_range))


class Humanoid(_Runner):
    _hidden = 2

    def _v4_names(self) -> dict[str, str]:
        return {
            "reward_linvel": "reward_forward",
            "forward_reward": "reward_forward",
            "reward_quadctrl": "reward_ctrl",
            "reward_alive": "reward_survive",
        }

    def _place(self, data: Readings) -> Vector:
        return data.subtree_com[0, :2]

    def _observe(self, data: Readings) -> Vector:
        parts = [super()._observe(data)]
        # v5 leaves out the rows of the world and of the free joint.
        for name, left_out in ("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1):
            if self._v4 or getattr(self._env, f"_include_{name}_in_observation") is True:
                parts.append(getattr(data, name)[0 if self._v4 else left_out :].ravel())
        return join(*parts)

    def _healthy(self, data: Readings) -> Mask:
        return _between(data.qpos[2:3], self._env._healthy_z_range)

    def _contact_cost(self, data: Readings) -> Scalar | None:
        env = self._env
        return None if self._v4 else clip(env._contact_cost_weight * _squares(data.cfrc_ext), *env._contact_cost_range)


class HumanoidStandup(Humanoid):
    def _judge(self, data: Readings) -> tuple[Scalar, Terms, Scalar]:
        env = self._env
        rise = data.qpos[2] / env.model.opt.timestep
        control = -getattr(env, "_ctrl_cost_weight", 0.1) * _squares(data.ctrl)
        impact = getattr(env, "_impact_cost_weight", 5e-7) * _squares(data.cfrc_ext)
        impact = -clip(impact, *getattr(env, "_impact_cost_range", (-math.inf, 10.0)))
        info = {"reward_linup": rise, "reward_quadctrl": control, "reward_impact": impact}
        return *_summed(1.0, rise, control + impact, **info), False


class Reacher(_Task):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._earlier_distance = Slots(1)

    def _draw(self, rng: np.random.Generator) -> Floats:
        env = self._env
        qpos = rng.uniform(-0.1, 0.1, env.model.nq) + env.init_qpos
        while math.hypot(*(goal := rng.uniform(-0.2, 0.2, 2))) >= 0.2:
            pass
        qvel = env.init_qvel + rng.uniform(-0.005, 0.005, env.model.nv)
        return np.concatenate([qpos[:-2], goal, qvel[:-2], [0.0, 0.0]])

    def _miss(self, data: Readings) -> Vector:
        tip, target = (data.xpos[self._env.model.body(name).id] for name in ("fingertip", "target"))
        return each(real, tip - target)

    def _begin(self, data: Readings, lanes: Scalar) -> None:
        self._earlier_distance.write([norm(self._miss(data))], only=lanes)

    def _observe(self, data: Readings) -> Vector:
        sines, cosines = zip(*map(sincos, each(real, data.qpos[:2])), strict=True)
        return join(cosines, sines, data.qpos[2:], data.qvel[:2], self._miss(data)[: 3 if self._v4 else 2])

    def _judge(self, data: Readings) -> tuple[Scalar, Terms, Scalar]:
        earlier, self._earlier_distance[0] = self._earlier_distance[0], norm(self._miss(data))
        distance = -earlier if self._v4 else -self._env._reward_dist_weight * self._earlier_distance[0]
        control = -getattr(self._env, "_reward_control_weight", 1.0) * _squares(data.ctrl)
        return *_summed(0.0, distance, control, reward_dist=distance, reward_ctrl=control), False


class InvertedPendulum(_Task):
    def _observe(self, data: Readings) -> Vector:
        return join(data.qpos, data.qvel)

    def _judge(self, data: Readings) -> tuple[Scalar, Terms, Scalar]:
        fallen = abs(data.qpos[1]) > 0.2
        if self._v4:
            return *_summed(1.0, 0.0, 0.0), fallen
        alive = where(fallen, 0.0, 1.0)
        return *_summed(alive, 0.0, 0.0, reward_survive=alive), fallen


class InvertedDoublePendulum(_Task):
    _normal_velocities, _reset_noise = True, 0.1

    def _observe(self, data: Readings) -> Vector:
        sines, cosines = zip(*map(sincos, each(real, data.qpos[1:])), strict=True)
        forces = data.qfrc_constraint if self._v4 else data.qfrc_constraint[:1]
        return join(data.qpos[:1], sines, cosines, _clipped(join(data.qvel, forces), (-10, 10)))

    def _judge(self, data: Readings) -> tuple[Scalar, Terms, Scalar]:
        x, _, height = each(real, data.site_xpos[0])
        distance = -(0.01 * x * x + (height - 2) * (height - 2))
        velocity = -(1e-3 * data.qvel[1] * data.qvel[1] + 5e-3 * data.qvel[2] * data.qvel[2])
        if self._v4:
            return *_summed(10.0, distance, velocity), height <= 1
        alive = where(height <= 1, 0.0, float(self._env._healthy_reward))
        info = {"reward_survive": alive, "distance_penalty": distance, "velocity_penalty": velocity}
        return *_summed(alive, distance, velocity, **info), height <= 1

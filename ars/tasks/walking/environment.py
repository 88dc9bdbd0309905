"""`ars.Walking`: what the policy senses, what it drives, and what it is paid for."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ars.common.errors import InputError, did_you_mean
from ars.tasks import WALKING
from ars.tasks.robot.environment import Robot
from ars.tasks.walking.arguments import read_arguments

_PUSH_PERIOD, _PUSH_SECONDS = 3.0, 0.1
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))  # Between one shove's direction and the next's.
_START_NOISE = 0.03
_STEEPEST = math.cos(math.radians(50))
_COMMANDS = ("forward", "sideways", "turn")
# The greatest error of cheap sensors: gravity's direction, the gyroscope, joint angles, joint speeds.
_SENSOR_NOISE = (0.05, 0.2, 0.02, 1.5)
_SIZES = {
    "alive": 3.0,
    "speed": 1.5,
    "turn": 0.5,
    "gait": 1.0,
    "level": 4.0,
    "height": 4.0,
    "smooth": 2.0,
    "effort": 0.3,
}


class Walking(Robot):
    """The task of `ars train ROBOT.xml`: follow a commanded forward, sideways and turning speed.

    The keywords are those of `--env-arg`. To change the reward, derive from it, set `model`, and override `terms`.
    """

    episode_length = 500

    def __init__(
        self, model: str | os.PathLike[str] | None = None, render_mode: str | None = None, **arguments: Any
    ) -> None:
        from ars.tasks.walking.design import Design

        if model is not None:
            self.model = model
        self._arguments = read_arguments(arguments)
        self.self_contact = self.self_contact and self._arguments.self_contact
        self._design: Design
        self.frame_skip = round(1 / (self._arguments.rate * self.mj_model.opt.timestep))
        self.randomize = self._design.varied(self.mj_model, self._arguments, self.notes) | dict(self.randomize)
        super().__init__(render_mode)
        design = self._design
        low, high = (np.asarray(design.angles + sign * design.reach, np.float32) for sign in (-1, 1))
        self.action_space = spaces.Box(low, high)
        self._begin(np.random.default_rng(0))
        terms = self.terms(self.state, self._first_action, self.state)
        for name in self._arguments.weights.keys() - terms.keys():
            hint = did_you_mean(name, terms) or f" The terms are {', '.join(terms)}."
            raise InputError(f"`weights` has {name!r}, which is no term of the reward.{hint}")
        weighted = (
            f"{name} x {self._arguments.weights[name]:g}" if name in self._arguments.weights else name for name in terms
        )
        self.notes["reward"] = f"{', '.join(weighted)} [weights=TERM=FACTOR,...]"

    def initial_state(self, rng: np.random.Generator) -> Any:
        qpos, design = self._rest.copy(), self._design
        qpos[design.coordinates] += design.reach * _START_NOISE * rng.uniform(-1, 1, len(design.reach))
        return qpos, np.zeros(self.mj_model.nv)

    def draw(self, rng: np.random.Generator) -> Mapping[str, Any]:
        design, shares = self._design, rng.random(6)
        (low, high), (least, most) = design.commands, design.push
        drawn = {"command": low + (high - low) * shares[:3]}
        if most:  # How hard, from where, and when.
            drawn["push"] = np.array([least + (most - least) * shares[3], math.tau * shares[4], 0.5 + 2 * shares[5]])
        return drawn

    def control(self, state: Any, action: Any) -> Any:
        """The action is the legs' target angles. Other joints are held in the stance."""
        design, space = self._design, self.action_space
        targets = np.array(design.held)
        targets[design.driven] = np.clip(action, space.low.astype(float), space.high.astype(float))
        return targets

    def push(self, state: Any) -> Any:
        if "push" not in state.drawn:
            return np.zeros(3)
        speed, angle, first = state.drawn["push"]
        steps, since = max(1, round(_PUSH_SECONDS / self.dt)), state.time - first
        count = np.floor(since / _PUSH_PERIOD)
        pushing = (count >= 0) & (since - count * _PUSH_PERIOD < steps * self.dt)
        force, angle = (
            np.where(pushing, speed * self._design.mass / (steps * self.dt), 0.0),
            angle + count * _GOLDEN_ANGLE,
        )
        return force * np.array([np.cos(angle), np.sin(angle), 0.0])

    def observe(self, state: Any) -> Any:
        """Only what a real robot can sense, so not its speed over the ground. `describe_io` lists the items."""
        design, base = self._design, state.base
        senses = [
            design.axes[:2] @ base.gravity,
            design.axes @ base.local_angular_velocity,
            state.qpos[design.coordinates] - design.angles,
            state.qvel[design.dofs],
        ]
        if design.noise:
            errors = zip(senses, _SENSOR_NOISE, strict=True)
            senses = [s + design.noise * most * self.random.uniform(-1, 1, len(s)) for s, most in errors]
        sine, cosine = self._clock(state)
        command = state.drawn["command"] * design.command_gains
        scaled = [sense * gain for sense, gain in zip(senses, design.sense_gains, strict=True)]
        return np.concatenate([*scaled, [sine, cosine], command, command * sine, command * cosine])

    def terms(self, state: Any, action: Any, next_state: Any) -> dict[str, Any]:
        """The reward's named terms, before `weights`. Each is in units of the robot's own size."""
        design, base = self._design, next_state.base
        miss = (self._speeds(next_state) - next_state.drawn["command"]) / design.speed_units
        feet = [next_state.body(body) for body in design.feet]
        arms = [foot.rotation @ point for foot, point in zip(feet, design.foot_points, strict=True)]
        heights = np.array([foot.position[2] + arm[2] for foot, arm in zip(feet, arms, strict=True)])
        swing = np.maximum(self._clock(next_state)[0] * design.swing_signs, 0.0)
        sag = (base.position[2] - design.base_height) / design.height
        return {
            "alive": _SIZES["alive"],
            "speed": -_SIZES["speed"] * np.linalg.norm(miss[:2]),
            "turn": -_SIZES["turn"] * np.abs(miss[2]),
            "gait": -_SIZES["gait"] * np.mean(np.abs((heights - design.foot_heights) / design.lift - swing)),
            "level": -_SIZES["level"] * np.sum((design.axes[:2] @ base.gravity) ** 2),
            "height": -_SIZES["height"] * sag**2,
            "smooth": -_SIZES["smooth"] * np.mean(((action - state.last_action) / design.reach) ** 2),
            "effort": -_SIZES["effort"] * np.mean((next_state.torques[design.joints] / design.torque_units) ** 2),
        }

    def reward(self, state: Any, action: Any, next_state: Any) -> Any:
        weights = self._arguments.weights
        return {name: weights.get(name, 1.0) * term for name, term in self.terms(state, action, next_state).items()}

    def terminated(self, state: Any) -> Any:
        """It has fallen: it leans too far, or its base has come halfway to the floor."""
        design, base = self._design, state.base
        return (design.axes[2] @ base.gravity > -_STEEPEST) | (
            base.position[2] < design.base_height - design.height / 2
        )

    def info(self, state: Any) -> Mapping[str, Any]:
        return {f"{name}_speed": speed for name, speed in zip(_COMMANDS, self._speeds(state), strict=True)}

    def describe_io(self) -> dict[str, Any]:
        design = self._design
        servos = [design.servos[place] for place in design.driven]
        tilt, gyroscope, angle, speed = design.sense_gains
        axes = [_axis_name(row) for row in design.axes]
        units = ("m/s", "m/s, to the left", "rad/s, to the left")
        commands = [
            f"{gain:g} * {name} command ({unit}; trained on {low:g} to {high:g})"
            for name, unit, gain, low, high in zip(
                _COMMANDS, units, design.command_gains, *design.commands, strict=True
            )
        ]
        clock = 5 + 2 * len(servos)
        inputs = [
            *(f"{tilt:g} * the unit vector that points down, along the base's {axis}" for axis in axes[:2]),
            *(f"{gyroscope:g} * gyroscope (rad/s), about the base's {axis}" for axis in axes),
            *(
                f"{angle:g} * (position of {servo.name} {'-+'[bool(rest < 0)]} {abs(rest):g}) ({servo.unit})"
                for servo, rest in zip(servos, design.angles, strict=True)
            ),
            *(f"{speed:g} * velocity of {servo.name} ({servo.unit}/s)" for servo in servos),
            *(f"{wave}(2 pi * {design.frequency:g} * t), with t in seconds since the reset" for wave in ("sin", "cos")),
            *commands,
            *(f"input {clock + 2 + command} * input {clock + wave}" for wave in (0, 1) for command in range(3)),
        ]
        if type(self).observe is not Walking.observe:
            inputs = super().describe_io()["inputs"]
        outputs = [f"target of {_servo_line(servo)}" for servo in servos]
        held = [(servo, at) for servo, at in zip(design.servos, design.held, strict=True) if servo not in servos]
        if held:
            outputs[-1] += ". Hold the other joints: " + "; ".join(f"at {at:g}, {_servo_line(s)}" for s, at in held)
        return {"inputs": inputs, "outputs": outputs, "rate": self._arguments.rate}

    def _report(self) -> dict[str, Any]:
        return super()._report() | {"preset_task": WALKING}

    def _complete(self, spec: Any) -> None:
        from ars.tasks.walking.design import designed

        self.edit(spec)
        self._design = designed(spec, self._path, self._arguments, self.notes)

    @cached_property
    def _rest(self) -> Any:
        return self._design.qpos

    def _clock(self, state: Any) -> tuple[Any, Any]:
        phase = math.tau * self._design.frequency * state.time
        return np.sin(phase), np.cos(phase)

    def _speeds(self, state: Any) -> Any:
        axes, base = self._design.axes, state.base
        return np.concatenate([axes[:2] @ base.local_velocity, axes[2:] @ base.local_angular_velocity])


def _axis_name(direction: Any) -> str:
    if np.count_nonzero(direction) > 1:
        return f"direction ({', '.join(f'{item:.4g}' for item in direction)})"
    return f"{'-' * bool(direction.sum() < 0)}{'xyz'[np.abs(direction).argmax()]} axis"


def _servo_line(servo: Any) -> str:
    limits = f", torque up to {servo.torque:g}" * math.isfinite(servo.torque)
    limits += ", target clipped to {:g} to {:g}".format(*servo.travel) * math.isfinite(servo.travel[0])
    return f"{servo.name} ({servo.unit}), for a servo with kp {servo.kp:g}, kd {servo.kd:g}{limits}"

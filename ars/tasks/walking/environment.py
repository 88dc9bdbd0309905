"""`ars.Walking`: what the policy senses, what it drives, and what it is paid for."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ars.common.arrays import Floats
from ars.common.errors import InputError, did_you_mean
from ars.tasks import WALKING
from ars.tasks.robot.environment import EpisodeStart, Robot
from ars.tasks.walking import light
from ars.tasks.walking.arguments import read_arguments
from ars.tasks.walking.description import COMMANDS, described
from ars.tasks.walking.design import Design, designed
from ars.tasks.walking.firmware import traced_firmware
from ars.tasks.walking.gait import MIRRORED_COMMAND, MIRRORED_SPIN, MIRRORED_VECTOR, Stride
from ars.tasks.walking.trial import hold_the_stance, varied

_PUSH_PERIOD, _PUSH_SECONDS = 3.0, 0.1
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))  # Between one shove's direction and the next's.
_START_NOISE = 0.03
_STEEPEST = math.cos(math.radians(50))
_TURNS = 4  # An episode has this many commands, which then come round again.
_STANDING, _UNUSED = 0.1, 0.25  # How often a command is to stand, and how often each of its parts is zero.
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
# Two legs are safest on the spot, so they need more reason to leave it.
_BIPED_SIZES = _SIZES | {"alive": 4.0, "speed": 6.0, "turn": 1.0, "apart": 3.0}
_SOFT_SIZES = _BIPED_SIZES | {"gait": 5.0}  # On soft servos it would only shuffle.
_TERRAIN_SIZES = _SIZES | {"alive": 4.0, "speed": 6.0}  # Creeping is safest there.
_LEAST_GAP = 0.75  # Between two feet, as a share of the stance's.


class Walking(Robot):
    """The task of `ars train ROBOT.xml`: follow a commanded forward, sideways and turning speed.

    The keywords are those of `--env-arg`. To change the reward, derive from it, set `model`, and override `terms`.
    `state.drawn["command"]` is the present command.
    """

    episode_length = 500
    _design: Design
    _steered: Floats | None = None
    _light = ""  # What the model leaves out, once it is the light one.

    def __init__(
        self, model: str | os.PathLike[str] | None = None, render_mode: str | None = None, **arguments: Any
    ) -> None:
        if model is not None:
            self.model = model
        self._arguments = given = read_arguments({"task_version": self._version} | arguments)
        self._version, self.self_contact = given.task_version, self.self_contact and given.self_contact
        self.frame_skip = round(1 / (given.rate * self.mj_model.opt.timestep))
        trial = hold_the_stance(self.mj_model, self._design)
        rests = self._version > 1 and (trial.stands if given.rest is None else given.rest)
        self._design = design = replace(self._design, gait=replace(self._design.gait, rests=rests))
        if len(design.legs) == 2 and self._version > 1:
            self._sizes = _SOFT_SIZES if design.soft else _BIPED_SIZES
        else:
            self._sizes = _TERRAIN_SIZES if design.start_range else _SIZES
        self.notes["stands"] = trial.verdict
        self.notes["told zero"] = f"it {'stops and holds the stance' if rests else 'steps on the spot'} [rest=]"
        self.randomize = varied(design, trial.friction, given, self.notes) | dict(self.randomize)
        super().__init__(render_mode)
        low, high = (np.asarray(design.angles + sign * design.reach, np.float32) for sign in (-1, 1))
        self.action_space = spaces.Box(low, high)
        self._begin(np.random.default_rng(0))
        terms = self.terms(self.state, self._first_action, self.state)
        for name in given.weights.keys() - terms.keys():
            hint = did_you_mean(name, terms) or f" The terms are {', '.join(terms)}."
            raise InputError(f"`weights` has {name!r}, which is no term of the reward.{hint}")
        weighted = (f"{name} x {given.weights[name]:g}" if name in given.weights else name for name in terms)
        self.notes["reward"] = f"{', '.join(weighted)} [weights=TERM=FACTOR,...]"

    @property
    def command_ranges(self) -> Floats:
        """A row for each of forward, sideways and turn, with the least and the greatest that is drawn."""
        return self._design.commands.T.copy()

    def steer(self, command: Any) -> None:
        """From the next step on, follow this forward, sideways and turning speed. None returns to the drawn ones."""
        if command is not None and (np.shape(command) != (3,) or not np.isfinite(np.asarray(command, float)).all()):
            raise InputError(f"the command is {command!r:.80}. Give three numbers: forward, sideways and turn.")
        self._steered = None if command is None else np.array(command, float)

    def initial_state(self, rng: np.random.Generator) -> Any:
        qpos, design, places = self._design.places.qpos.copy(), self._design, self._design.places
        qpos[places.coordinates] += design.reach * _START_NOISE * rng.uniform(-1, 1, len(design.reach))
        feet = design.foot_places
        if design.start_range:
            place = np.append(rng.uniform(-design.start_range, design.start_range, 2), 0.0)
            qpos[places.root : places.root + 3] += place
            around = 0.1 * design.height * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
            feet = (feet[:, None] + around + place).reshape(-1, 3)
        qpos[places.root + 2] += design.ground.height(feet, np.inf).max()
        return qpos, np.zeros(self.mj_model.nv)

    def draw(self, rng: np.random.Generator) -> Mapping[str, Any]:
        """It is called again for each later `command` of the episode."""
        design, shares = self._design, rng.random(6)
        (low, high), (least, most) = design.commands, design.push
        drawn = {"command": low + (high - low) * shares[:3]}
        if self._version > 1:
            may_be_zero, chances = (low <= 0) & (high >= 0), rng.random(4)
            is_zero = (chances[:3] < _UNUSED) | (may_be_zero.all() & (chances[3] < _STANDING))
            drawn["command"] = np.where(may_be_zero & is_zero, 0.0, drawn["command"])
        if most:  # How hard, from where, and when.
            drawn["push"] = np.array([least + (most - least) * shares[3], math.tau * shares[4], 0.5 + 2 * shares[5]])
        return drawn

    def control(self, state: Any, action: Any) -> Any:
        """The legs' targets are the gait's reference, plus how far the action is from the stance. Others are held."""
        design, space = self._design, self.action_space
        asked = np.clip(action, space.low.astype(float), space.high.astype(float)) - design.angles
        offsets = design.gait.offsets(_stride(state), asked)
        targets = np.array(design.places.held)
        targets[design.places.driven] = design.angles + offsets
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
        design, base, stride = self._design, state.base, _stride(state)
        gait, phase = design.gait, stride.phase
        senses = [
            gait.seen(phase, design.axes[:2] @ base.gravity, MIRRORED_VECTOR[:2]),
            gait.seen(phase, design.axes @ base.local_angular_velocity, MIRRORED_SPIN),
            gait.swapped(phase, state.qpos[design.places.coordinates] - design.angles),
            gait.swapped(phase, state.qvel[design.places.dofs]),
        ]
        if design.noise:
            errors = zip(senses, _SENSOR_NOISE, strict=True)
            senses = [s + design.noise * most * self.random.uniform(-1, 1, len(s)) for s, most in errors]
        sine, cosine = gait.seen(phase, np.array(gait.clock(stride)), -1.0)
        command = gait.seen(phase, stride.command * design.command_gains, MIRRORED_COMMAND)
        scaled = [sense * gain for sense, gain in zip(senses, design.sense_gains, strict=True)]
        constant = [0.5] if self._version > 1 else []
        return np.concatenate([*scaled, [sine, cosine], command, command * sine, command * cosine, constant])

    def terms(self, state: Any, action: Any, next_state: Any) -> dict[str, Any]:
        """The reward's named terms, before `weights`. Each is in units of the robot's own size."""
        design, base, stride, last = self._design, next_state.base, _stride(next_state), _stride(state)
        gait, sizes = design.gait, self._sizes
        miss = (self._speeds(next_state) - stride.command) / gait.units
        frames = [next_state.body(leg.body) for leg in design.legs]
        feet = np.array([one.position + one.rotation @ leg.point for one, leg in zip(frames, design.legs, strict=True)])
        heights = feet[:, 2] - design.ground.height(feet, base.position[2]) - design.foot_places[:, 2]
        swing = np.maximum(gait.clock(stride)[0] * design.swing_signs, 0.0)
        change = gait.swapped(last.phase, action - design.angles)
        change = change - gait.swapped(last.last_phase, state.last_action - design.angles)
        terms = {
            "alive": sizes["alive"],
            "speed": -sizes["speed"] * np.linalg.norm(miss[:2]),
            "turn": -sizes["turn"] * np.abs(miss[2]),
            "gait": -sizes["gait"] * np.mean(np.abs(heights / design.lift - swing)),
            "level": -sizes["level"] * np.sum((design.axes[:2] @ base.gravity) ** 2),
            "height": -sizes["height"] * (self._sag(next_state) / design.height) ** 2,
            "smooth": -sizes["smooth"] * np.mean((change / design.reach) ** 2),
            "effort": -sizes["effort"] * np.mean((next_state.torques[design.places.joints] / design.torque_units) ** 2),
        }
        if "apart" in sizes:
            gap = (
                design.axes[1]
                @ ((feet[0] - feet[1]) @ base.rotation)
                / (design.foot_places[0] - design.foot_places[1])[1]
            )
            terms["apart"] = -sizes["apart"] * np.maximum(_LEAST_GAP - gap, 0.0)
        return terms

    def reward(self, state: Any, action: Any, next_state: Any) -> Any:
        weights = self._arguments.weights
        return {name: weights.get(name, 1.0) * term for name, term in self.terms(state, action, next_state).items()}

    def terminated(self, state: Any) -> Any:
        """It has fallen: it leans too far, or its base has come halfway to the ground."""
        return self._leans(state) | (self._sag(state) > self._design.height / 2)

    def info(self, state: Any) -> Mapping[str, Any]:
        return {f"{name}_speed": speed for name, speed in zip(COMMANDS, self._speeds(state), strict=True)}

    def describe_io(self) -> dict[str, Any]:
        return dict(self._io)

    @cached_property
    def _io(self) -> dict[str, Any]:
        io, plain = described(self._design), super().describe_io()
        if type(self).observe is not Walking.observe:
            io["inputs"] = plain["inputs"]
        if type(self).control is not Walking.control:
            io["outputs"], io["legend"] = plain["outputs"], [line for line in io["legend"] if "Target of" not in line]
        return io | {"rate": self._arguments.rate} | traced_firmware(self)

    def _report(self) -> dict[str, Any]:
        return super()._report() | {"preset_task": WALKING}

    def _complete(self, spec: Any) -> None:
        self.edit(spec)
        self._design = designed(spec, self._path, self._arguments, self.notes)

    def _lighten(self) -> str:
        """A subclass may read any joint or contact, so it keeps the whole model unless it is asked."""
        design, notes, wanted = self._design, dict(self.notes), self._arguments.light
        if wanted is None:
            wanted = type(self) is Walking and self._version > 1 and light.is_worth_it(self.mj_model, design)
        if not wanted:
            return super()._lighten()
        if not self._light:
            self._io  # noqa: B018  It describes the whole robot.
            keeps_timestep = self._arguments.timestep is not None
            model, places, self._light = light.light_model(self._spec(), self._path, design, keeps_timestep)
            for name in "mj_data", "_parts", "_rest", "_unvaried_model":
                vars(self).pop(name, None)
            self.mj_model, self.notes, self._design = model, notes, replace(design, places=places)
            self.frame_skip = round(self.dt / model.opt.timestep)
            self._begin(np.random.default_rng(0))
        return self._light

    @cached_property
    def _rest(self) -> Any:
        return self.initial_state(np.random.default_rng(0))[0]

    def _drawn_start(self, rng: np.random.Generator) -> EpisodeStart:
        start = super()._drawn_start(rng)
        commands, hold, held = [start.drawn["command"]], 1.0, 0.0
        if self._version > 1:
            commands += [self._converted("draw", self.draw(rng)["command"]) for _ in range(_TURNS - 1)]
            # The first is already part of the way through, so that short episodes see changes too.
            hold, held = rng.uniform(*self._arguments.hold), rng.uniform(0, 0.8)
        self._commands, self._hold, self._held = np.array(commands), hold, held
        return start

    def _begin(self, rng: np.random.Generator) -> None:
        self._last_stride = self._design.gait.start()
        super()._begin(rng)
        if self.mj_model.na:  # A servo with a time constant has already taken up the stance.
            self.mj_data.act = self._design.places.held[self.mj_model.actuator_actadr >= 0]

    def _drawn_at(self, steps: int) -> dict[str, Any]:
        command = self._commands[int(self._held + steps * self.dt / self._hold) % len(self._commands)]
        drawn = self._start.drawn | self._told(self._last_stride, command if self._steered is None else self._steered)
        self._last_stride = Stride.of(drawn["stride"])
        return drawn

    def _told(self, stride: Stride, command: Any) -> dict[str, Any]:
        return {"command": command, "stride": self._design.gait.advanced(stride, command).flat()}

    def _leans(self, state: Any) -> Any:
        return self._design.axes[2] @ state.base.gravity > -_STEEPEST

    def _sag(self, state: Any) -> Any:
        """How much nearer to the ground the base is than in the stance."""
        design, base = self._design, state.base.position
        return design.base_height - base[2] + design.ground.height(base[None], base[2])[0]

    def _speeds(self, state: Any) -> Any:
        axes, base = self._design.axes, state.base
        return np.concatenate([axes[:2] @ base.local_velocity, axes[2:] @ base.local_angular_velocity])


def _stride(state: Any) -> Stride:
    return Stride.of(state.drawn["stride"])

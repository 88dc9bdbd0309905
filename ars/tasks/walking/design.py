"""Fitting the walking task to one robot. Every guess is entered in the notes, with its argument in brackets.

One set of training settings serves all robots, since speeds, rates and lengths are scaled by dynamic similarity: to
the height h of the hips, the speed sqrt(g h) and the time sqrt(h / g).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats, Ints
from ars.common.errors import InputError
from ars.tasks.robot import scene
from ars.tasks.robot.files import compiled
from ars.tasks.robot.ranges import Range
from ars.tasks.walking.arguments import Arguments
from ars.tasks.walking.legs import NotLegged, posed, swing_signs
from ars.tasks.walking.servos import Servo, fit_servos
from ars.tasks.walking.stance import Stance, find_stance

_STRIDE_TIME = 2.4
_COMMANDS = np.array([[-0.36, -0.24, -0.17], [0.66, 0.24, 0.17]])
_REACH, _BIPED_REACH = 0.9, 0.5
# The inputs are scaled here and not by a normalizer, which would make as much of a tremor as of a command.
_COMMAND_GAINS = (1.0, 0.7, 0.7)  # What the fastest usual commands become.
_SENSE_GAINS = (1.0, 0.5, 0.3, 0.05)  # Of gravity's direction, the gyroscope, joint angles and joint speeds.
_STANDING_SECONDS = 3.0


@dataclass(frozen=True, eq=False)
class Design:
    qpos: Floats
    axes: Floats
    mass: float
    height: float
    base_height: float
    speed: float  # sqrt(g h).
    # For each foot.
    feet: list[int]
    foot_points: Floats
    foot_heights: Floats
    swing_signs: Floats
    # For each servo.
    servos: list[Servo]
    held: Floats
    # For each servo that the policy drives.
    driven: Ints
    joints: Ints  # Among the hinges and slides.
    coordinates: Ints
    dofs: Ints
    angles: Floats
    reach: Floats
    torque_units: Floats

    frequency: float
    lift: float
    commands: Floats  # A row of lower and a row of upper ends.
    speed_units: Floats
    command_gains: Floats
    sense_gains: tuple[float, ...]
    push: Range
    noise: float

    def varied(self, model: Any, arguments: Arguments, notes: dict[str, str]) -> dict[str, Range]:
        """The ranges for `Robot.randomize`. On the way, it notes whether the robot can stand."""
        friction, notes["stands"] = self._stand(model)
        usual = {
            "friction": (0.35, 1.25),
            "mass": (0.9, 1.1),
            "payload": (0.0, _rounded(self.mass / 4)),
            "strength": (0.85, 1.15),
            "delay": (0.0, min(0.02, 1 / arguments.rate)),
        }
        given = {name: getattr(arguments, name) or (usual[name] if arguments.randomize else None) for name in usual}
        ranges = {name: bounds for name, bounds in given.items() if bounds}
        shown = ranges | {"push": self.push, "noise": (self.noise, self.noise)}
        listed = ", ".join(f"{name} {_text(bounds)}" for name, bounds in shown.items() if bounds[1])
        notes["randomized"] = f"{listed or 'nothing'} [randomize=true, {'=, '.join([*usual, 'push', 'noise'])}=]"
        if bounds := ranges.get("friction"):
            if bounds[0] <= 0:
                raise InputError(f"the environment argument friction must be above 0, not {_text(bounds)}.")
            ranges["friction"] = bounds[0] / friction, bounds[1] / friction
        notes["floor"] += f", with a friction of {friction:g} [friction=]"
        return ranges

    def _stand(self, model: Any) -> tuple[float, str]:
        """The friction under its feet, and what becomes of it if the servos hold the stance."""
        data, base, friction = posed(model, self.qpos), model.body_rootid[self.feet[0]], None
        data.ctrl = self.held
        while data.time < _STANDING_SECONDS and not data.warning.number.any():
            mujoco.mj_step(model, data)
            pairs = model.body_weldid[model.geom_bodyid[data.contact.geom]]
            on_floor = pairs.min(axis=1) == 0
            if friction is None and on_floor.any():
                friction = float(data.contact.friction[on_floor, 0].max())
        if friction is None:
            raise InputError("the robot never touches the floor. Check its geoms' contype and conaffinity.")
        down = sorted(set(pairs[on_floor].max(axis=1).tolist()) - set(self.feet))
        sag, upright = self.base_height - data.xpos[base, 2], self.axes[2] @ data.xmat[base, 6:]
        if data.warning.number.any():
            return friction, "NO: the simulation blows up. Try a shorter `timestep`, or a lower `kp`"
        if upright < 0.9 or down or sag > self.height / 3:
            how = "falls over" if upright < 0.9 or not down else f"sinks onto `{model.body(down[0]).name}`"
            return friction, (
                f"NO: holding the stance, it {how}. Try another `pose` or `orientation`, or a higher `kp` or `torque`. "
                "A robot that has to balance may still learn to"
            )
        return friction, f"yes: holding the stance for {_STANDING_SECONDS:g} s, it sinks by {max(sag, 0) * 1e3:.0f} mm"


def designed(spec: Any, path: Path, arguments: Arguments, notes: dict[str, str]) -> Design:
    """Complete `spec`, and work out the task's numbers."""
    try:
        root = scene.base_of(spec)
        if any(joint.type != scene.FREE for joint in root.joints):
            names = ", ".join(joint.name for joint in root.joints if joint.name) or "joints"
            raise NotLegged(f"its base is tied to the world by {names}")
        freed, floored = scene.free(spec), scene.add_floor(spec)
        model = compiled(spec, path)
        if model.opt.gravity[2] >= 0:
            raise NotLegged("its gravity does not point down the z axis")
        stance = find_stance(model, root.id, arguments)
        notes["base"] = (
            f"`{root.name}`, {'set free' if freed else 'free in the file'}; {model.body_subtreemass[root.id]:.3g} kg "
            "in all, with x forward and z up [orientation=X,Y,Z]"
        )
        notes["floor"] = "added" if floored else "the file's"
        return _measured(spec, model, root.id, stance, arguments, notes)
    except NotLegged as reason:
        raise InputError(
            f"{path.name} is not a legged robot that the walking task can drive: {reason}. If it has legs, name its "
            "feet with --env-arg feet=A,B. For any other task, derive a class from ars.Robot (see docs/robots.md)."
        ) from None


def _measured(spec: Any, model: Any, base: int, stance: Stance, arguments: Arguments, notes: dict[str, str]) -> Design:
    legs, height, qpos = stance.legs, stance.height, stance.qpos.copy()
    places = model.jnt_qposadr[np.isin(model.jnt_type, (scene.HINGE, scene.SLIDE))]
    qpos[places] = qpos[places].round(3) + 0.0  # So that the notes and an exported header state it exactly.
    data, gravity = posed(model, qpos), -model.opt.gravity[2]
    speed, time, biped = math.sqrt(gravity * height), math.sqrt(height / gravity), len(legs) == 2
    frequency = arguments.frequency or _rounded(1 / (_STRIDE_TIME * time))
    lift = arguments.lift or _rounded(height * (0.1 if biped else 0.2))
    feet = np.array([leg.foot(data) for leg in legs])
    signs, names = swing_signs(feet), np.array([model.body(leg.body).name or str(leg.body) for leg in legs])
    notes["feet"] = f"{', '.join(names)} [feet=A,B,...]"
    angles = "; ".join(" ".join(f"{angle:g}" for angle in qpos[model.jnt_qposadr[leg.joints]]) for leg in legs)
    notes["stance"] = f"{stance.source}, with the hips {height:.3g} m up: {angles} [pose=]"
    notes["gait"] = (
        f"{' + '.join(names[signs > 0])}, then {' + '.join(names[signs < 0])}; {frequency:g} strides a second, "
        f"{lift:g} m high [frequency=, lift=]"
    )

    servos = fit_servos(spec, model, stance, frequency, arguments, notes)
    driven = np.flatnonzero([any(servo.joint in leg.joints for leg in legs) for servo in servos])
    joints = np.array([servo.joint for servo in servos])
    reach = arguments.action_range or (_BIPED_REACH if biped else _REACH)
    lengths = np.where(model.jnt_type[joints[driven]] == scene.SLIDE, height / 3, 1.0)
    others = f"; {len(servos) - len(driven)} other joints are held" * (len(servos) > len(driven))
    notes["control"] = (
        f"{len(driven)} targets at {arguments.rate:g} Hz, within {reach:g} rad of the stance{others} "
        "[rate=, action_range=]"
    )

    units = np.array([speed, speed, 1 / time])
    usual = np.vectorize(_rounded)(_COMMANDS * units * (0.5 if biped else 1))
    given = arguments.forward, arguments.sideways, arguments.turn
    commands = np.array([bounds or tuple(default) for bounds, default in zip(given, usual.T, strict=True)]).T
    notes["commands"] = "forward {} m/s, sideways {} m/s, turn {} rad/s [forward=, sideways=, turn=]".format(
        *map(_text, commands.T)
    )
    mass = float(model.body_subtreemass[base])
    push = arguments.push or (0.0, _rounded(0.3 * speed) * arguments.randomize)
    return Design(
        qpos=qpos,
        axes=stance.axes,
        mass=mass,
        height=height,
        base_height=float(data.xpos[base, 2]),
        speed=speed,
        feet=[leg.body for leg in legs],
        foot_points=np.array([leg.point for leg in legs]),
        foot_heights=feet[:, 2],
        swing_signs=signs,
        servos=servos,
        held=qpos[model.jnt_qposadr[joints]],
        driven=driven,
        joints=np.searchsorted(places, model.jnt_qposadr[joints[driven]]),
        coordinates=model.jnt_qposadr[joints[driven]],
        dofs=model.jnt_dofadr[joints[driven]],
        angles=qpos[model.jnt_qposadr[joints[driven]]],
        reach=reach * lengths,
        torque_units=np.array([servos[place].kp for place in driven]) * lengths / 2,
        frequency=frequency,
        lift=lift,
        commands=commands,
        speed_units=units * [1, 1, 0.17],
        command_gains=np.vectorize(_rounded)(np.array(_COMMAND_GAINS) / usual[1]),
        sense_gains=tuple(map(_rounded, np.multiply(_SENSE_GAINS, [1, time, 1, time]))),
        push=push,
        noise=float(arguments.randomize) if arguments.noise is None else arguments.noise,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _text(bounds: Any) -> str:
    return ":".join(dict.fromkeys(f"{end:g}" for end in bounds))

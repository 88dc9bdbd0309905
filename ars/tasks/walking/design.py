"""Fitting the walking task to one robot. Every guess is entered in the notes, with its argument in brackets.

One set of training settings serves all robots, since speeds, rates and lengths are scaled by dynamic similarity: to
the height h of the hips, the speed sqrt(g h) and the time sqrt(h / g).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.common.errors import InputError
from ars.tasks.robot import scene
from ars.tasks.robot.files import compiled, urdf_limits
from ars.tasks.robot.ranges import Range
from ars.tasks.robot.urdf import UrdfLimits
from ars.tasks.walking import gait as gaits
from ars.tasks.walking.arguments import Arguments
from ars.tasks.walking.drives import own_delay
from ars.tasks.walking.gait import Gait
from ars.tasks.walking.ground import LEVEL, Ground, floor_level, ground_of
from ars.tasks.walking.legs import Leg, NotLegged, posed, swing_signs
from ars.tasks.walking.mending import exclude_overlaps, mend_structure
from ars.tasks.walking.servos import Servo, fit_servos, rounded
from ars.tasks.walking.stance import Stance, find_stance
from ars.tasks.walking.terrain import add_terrain, start_range

_STRIDE_TIME, _EASING_TIME = 2.4, 1.2
_QUICKENING = 0.3  # The share by which the strides come faster, at the speed sqrt(g h).
_COMMANDS = np.array([[-0.36, -0.24, -0.17], [0.66, 0.24, 0.17]])
_BIPED_COMMANDS = {1: 0.5 * _COMMANDS, 2: _COMMANDS * [0.5, 0.5, 1]}  # By the task's version.
_REACH, _BIPED_REACH = 0.9, 0.5
_LIFT, _BIPED_LIFT, _TERRAIN_LIFT = 0.2, 0.1, 0.12  # The last is added, for each unit of roughness.
# The inputs are scaled here and not by a normalizer, which would make as much of a tremor as of a command.
_COMMAND_GAINS = (1.0, 0.7, 0.7)  # What the fastest usual commands become.
_SENSE_GAINS = (1.0, 0.5, 0.3, 0.05)  # Of gravity's direction, the gyroscope, joint angles and joint speeds.
_BIPED_SENSE_GAINS = (4.0, 1.5, 1.0, 0.2)  # It has to answer a small lean.


@dataclass(frozen=True, eq=False)
class Places:
    """Where a model keeps what the task needs. A light model has its own."""

    qpos: Floats  # The stance, on a floor at 0.
    root: int  # Where the base is in it.
    held: Floats  # The stance, for each servo.
    # For each servo that the policy drives.
    driven: Ints  # Among the servos.
    joints: Ints  # Among the hinges and slides.
    coordinates: Ints
    dofs: Ints

    @staticmethod
    def of(model: Any, qpos: Floats, base: int, servos: list[int], driven: list[int]) -> Places:
        """The last two are joints."""
        simple = np.flatnonzero(np.isin(model.jnt_type, (scene.HINGE, scene.SLIDE)))
        return Places(
            qpos,
            int(model.jnt_qposadr[model.body_jntadr[base]]),
            qpos[model.jnt_qposadr[servos]],
            np.array([servos.index(joint) for joint in driven]),
            np.searchsorted(simple, driven),
            model.jnt_qposadr[driven],
            model.jnt_dofadr[driven],
        )


@dataclass(frozen=True, eq=False)
class Design:
    places: Places
    axes: Floats
    mass: float
    height: float
    base_height: float  # Above the ground, as the feet's are.
    speed: float  # sqrt(g h).
    ground: Ground
    start_range: float
    # For each foot.
    legs: list[Leg]
    foot_places: Floats  # In the stance, from the point on the ground under the base.
    swing_signs: Floats
    servos: list[Servo]
    soft: bool  # A biped whose servos give way under its weight.
    # For each servo that the policy drives.
    angles: Floats
    reach: Floats
    torque_units: Floats

    gait: Gait
    lift: float
    commands: Floats  # A row of lower and a row of upper ends.
    command_gains: Floats
    sense_gains: tuple[float, ...]
    delay: float  # The file's own.
    push: Range
    noise: float


def designed(spec: Any, path: Path, arguments: Arguments, notes: dict[str, str]) -> Design:
    """Complete `spec`, and work out the task's numbers."""
    is_first = arguments.task_version == 1
    limits = UrdfLimits({}, {}) if is_first else urdf_limits(path)
    try:
        if not is_first:
            mend_structure(spec, path, limits, notes)
        root = scene.base_of(spec)
        if any(joint.type != scene.FREE for joint in root.joints):
            names = ", ".join(joint.name for joint in root.joints if joint.name) or "joints"
            raise NotLegged(f"its base is tied to the world by {names}")
        freed = scene.free(spec)
        level = None if is_first else floor_level(spec, path)
        floored = scene.add_floor(spec, level or 0.0)
        model = compiled(spec, path)
        if model.opt.gravity[2] >= 0:
            raise NotLegged("its gravity does not point down the z axis")
        stance = find_stance(model, root.id, arguments, arguments.task_version)
        axes = f"turned from the file's {stance.own_axes}" if stance.own_axes else "with x forward and z up"
        notes["base"] = (
            f"`{root.name}`, {'set free' if freed else 'free in the file'}; {model.body_subtreemass[root.id]:.3g} kg "
            f"in all, {axes} [orientation=X,Y,Z]"
        )
        notes["floor"] = "the file's" if not floored else "added" if level is None else "added under the file's ground"
        design = _measured(spec, model, root.id, stance, limits, arguments, notes)
    except NotLegged as reason:
        raise InputError(
            f"{path.name} is not a legged robot that the walking task can drive: {reason}. If it has legs, name its "
            "feet with --env-arg feet=A,B. For any other task, derive a class from ars.Robot (see docs/robots.md)."
        ) from None
    if is_first:
        return design
    exclude_overlaps(spec, model, root.id, stance.qpos, stance.linkage, notes)
    if arguments.terrain != "flat" and arguments.roughness:
        level = scene.floor_height(model, posed(model, stance.qpos))
        made = add_terrain(spec, arguments.terrain, arguments.roughness, arguments.curriculum, design.height, level)
        notes["terrain"] = f"{made} [terrain=, roughness=, curriculum=]"
        model, design = compiled(spec, path), replace(design, start_range=start_range(design.height))
    return replace(design, ground=ground_of(model, design.height))


def _measured(
    spec: Any, model: Any, base: int, stance: Stance, limits: UrdfLimits, arguments: Arguments, notes: dict[str, str]
) -> Design:
    legs, height, qpos = stance.legs, stance.height, stance.qpos.copy()
    simple = model.jnt_qposadr[np.isin(model.jnt_type, (scene.HINGE, scene.SLIDE))]
    qpos[simple] = qpos[simple].round(3) + 0.0  # So that the notes and an exported header state it exactly.
    if arguments.task_version > 1:
        qpos[model.jnt_qposadr[model.body_jntadr[base]] + 2] -= scene.floor_height(model, posed(model, qpos))
    data, gravity = posed(model, qpos), -model.opt.gravity[2]
    speed, time, biped = math.sqrt(gravity * height), math.sqrt(height / gravity), len(legs) == 2
    frequency = arguments.frequency or rounded(1 / (_STRIDE_TIME * time))
    clearing = _TERRAIN_LIFT * arguments.roughness * (arguments.terrain != "flat")
    lift = arguments.lift or rounded(height * ((_BIPED_LIFT if biped else _LIFT) + clearing))
    feet = np.array([leg.foot(data) for leg in legs])
    signs, names = swing_signs(feet), np.array([model.body(leg.body).name or str(leg.body) for leg in legs])
    notes["feet"] = f"{', '.join(names)} [feet=A,B,...]"
    angles = "; ".join(" ".join(f"{angle:g}" for angle in qpos[model.jnt_qposadr[leg.joints]]) for leg in legs)
    notes["stance"] = f"{stance.source}, with the hips {height:.3g} m up: {angles} [pose=]"

    servos = fit_servos(spec, model, stance, frequency, limits.speeds, arguments, notes)
    joints = [servo.joint for servo in servos]
    transmission = stance.linkage.transmission(qpos)[:, model.jnt_dofadr[joints]]
    in_legs = model.jnt_dofadr[np.concatenate([leg.joints for leg in legs])]
    driven = np.flatnonzero(np.abs(transmission[in_legs]).max(axis=0) > 0.05)
    places = Places.of(model, qpos, base, joints, [joints[place] for place in driven])
    weight, stiffness = model.body_subtreemass[base] * gravity, np.array([servos[place].kp for place in driven])
    balances = biped and arguments.task_version > 1
    soft = balances and bool(np.median(stiffness) < weight * height)
    reach = arguments.action_range or (_BIPED_REACH if biped and not soft else _REACH)
    lengths = np.array([height / 3 if servos[place].unit == "m" else 1.0 for place in driven])
    others = f"; {len(servos) - len(driven)} other joints are held" * (len(servos) > len(driven))
    notes["control"] = (
        f"{len(driven)} targets at {arguments.rate:g} Hz, within {reach:g} rad of the stance{others} "
        "[rate=, action_range=]"
    )

    units = np.array([speed, speed, 1 / time])
    gait = Gait(1 / arguments.rate, frequency, units * [1, 1, 0.17])
    if arguments.task_version > 1:
        jacobians, arms = gaits.foot_jacobians(model, data, legs, transmission[:, driven]), feet - feet.mean(axis=0)
        lifting, sweeping = gaits.reference(legs, jacobians, arms, signs, lift)
        if soft:
            bearing, passing = gaits.load_bearing(jacobians, signs, weight, stiffness)
            gait, lifting = replace(gait, bearing=bearing), lifting + passing
        gait = replace(
            gait,
            quickening=0.0 if arguments.frequency else rounded(_QUICKENING / speed),
            easing=rounded(1 - math.exp(-gait.dt / (_EASING_TIME * time))),
            first_phase=gaits.FIRST_PHASE,
            lifting=lifting,
            sweeping=sweeping,
            mirror=gaits.find_mirror(jacobians, arms, signs, height),
        )
    first, second = (" + ".join(names[half]) for half in (signs > 0, signs < 0))
    notes["gait"] = (
        f"{first}, then {second}{' as its mirror image' * bool(gait.mirror)}; "
        f"{frequency:g} strides a second{' and more at speed' * bool(gait.quickening)}, {lift:g} m high "
        "[frequency=, lift=]"
    )

    usual = np.vectorize(rounded)((_BIPED_COMMANDS[arguments.task_version] if biped else _COMMANDS) * units)
    given = arguments.forward, arguments.sideways, arguments.turn
    commands = np.array([bounds or tuple(default) for bounds, default in zip(given, usual.T, strict=True)]).T
    changes = arguments.task_version > 1 and bool(np.ptp(commands, axis=0).any())
    notes["commands"] = "forward {} m/s, sideways {} m/s, turn {} rad/s{} [forward=, sideways=, turn={}]".format(
        *map(range_text, commands.T),
        f", drawn anew every {range_text(arguments.hold)} s" * changes,
        ", hold=" * changes,
    )
    mass = float(model.body_subtreemass[base])
    sense_gains = _BIPED_SENSE_GAINS if balances else _SENSE_GAINS
    return Design(
        places=places,
        axes=stance.axes,
        mass=mass,
        height=height,
        base_height=float(data.xpos[base, 2]),
        speed=speed,
        ground=LEVEL,
        start_range=0.0,
        legs=legs,
        foot_places=feet,
        swing_signs=signs,
        servos=servos,
        soft=soft,
        angles=qpos[places.coordinates],
        reach=reach * lengths,
        torque_units=np.array([servos[place].kp for place in driven]) * lengths / 2,
        gait=gait,
        lift=lift,
        commands=commands,
        command_gains=np.vectorize(rounded)(np.array(_COMMAND_GAINS) / usual[1]),
        sense_gains=tuple(map(rounded, np.multiply(sense_gains, [1, time, 1, time]))),
        delay=own_delay(model) if arguments.task_version > 1 else 0.0,
        push=arguments.push or (0.0, rounded(0.3 * speed) * arguments.randomize),
        noise=float(arguments.randomize) if arguments.noise is None else arguments.noise,
    )


def range_text(bounds: Any) -> str:
    return ":".join(dict.fromkeys(f"{end:g}" for end in bounds))

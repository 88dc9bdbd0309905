"""Position servos that suit a robot, and a step of the physics that they are stable under.

Sizes follow from the robot's weight, the length of its legs, and the time sqrt(height / g) in which it would fall.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.common.arrays import Floats
from ars.tasks.robot.scene import HINGE, SLIDE, plain_actuator
from ars.tasks.walking.arguments import Arguments
from ars.tasks.walking.drives import Drive, move_to_joints, own_drive, own_gains
from ars.tasks.walking.legs import NotLegged, posed
from ars.tasks.walking.stance import Stance

_DAMPING_TIME, _ROTOR_TIME, _LONGEST_STEP = 0.15, 0.1, 1 / 30  # As shares of the time to fall.
_BANDWIDTH = 1.5  # A servo swings its limb at least this many times as fast as the gait asks.
_CHATTER, _SHORTEST_STEP = 2.0, 0.001  # Damping chatters if one step of it would take off twice a joint's speed.


class Servo(NamedTuple):
    joint: int
    name: str
    unit: str
    kp: float
    kd: float
    drive: Drive

    @property
    def torque(self) -> float:
        """Infinite if it has no limit."""
        return max(map(abs, self.drive.torques))


def fit_servos(
    spec: Any,
    model: Any,
    stance: Stance,
    frequency: float,
    speeds: dict[str, float],
    arguments: Arguments,
    notes: dict[str, str],
) -> list[Servo]:
    """Replace the actuators in `spec`, from which `model` was compiled. Servos that the file has keep their gains."""
    has_drag = np.ndim(spec.joints[0].damping) > 0
    driven = _driven_joints(model, stance)
    if arguments.task_version > 1:
        move_to_joints(spec, model, driven)
    data, base = posed(model, stance.qpos), model.body_rootid[stance.legs[0].body]
    gravity = float(np.linalg.norm(model.opt.gravity))
    fall, inertias = math.sqrt(stance.height / gravity), np.diag(_mass_matrix(model, data))
    span = np.mean([np.linalg.norm(leg.foot(data) - data.xanchor[leg.joints[0]]) for leg in stance.legs])
    carrying = model.body_subtreemass[base] * gravity * span * 4 / len(stance.legs)
    servos, rotors, own, guessed = [], {}, 0, set()
    for joint, actuator in driven.items():
        dof, slides = model.jnt_dofadr[joint], model.jnt_type[joint] == SLIDE
        kp = max(carrying * (4 / span**2 if slides else 1), inertias[dof] * (_BANDWIDTH * math.tau * frequency) ** 2)
        gains = own_gains(model, actuator)
        own += gains is not None
        kp = arguments.kp or (gains[0] if gains else rounded(kp))
        kd = gains[1] if gains else rounded(max(0.0, _DAMPING_TIME * fall * kp - model.dof_damping[dof]))
        if arguments.armature is not None or not model.dof_armature[dof]:
            guess = rounded(min(kp, carrying) * (_ROTOR_TIME * fall) ** 2)
            rotors[joint] = guess if arguments.armature is None else arguments.armature
        name, drive = (
            model.joint(joint).name or f"joint{joint}",
            own_drive(model, joint, actuator, arguments.task_version),
        )
        if arguments.torque:
            drive = drive._replace(torques=(-arguments.torque, arguments.torque))
        if has_drag and name in speeds:
            drive = drive._replace(speed=speeds[name])
        kd = kd if arguments.kd is None else arguments.kd
        if not gains and arguments.kd is None:
            guessed.add(joint)
        servos.append(Servo(joint, name, "m" if slides else "rad", kp, kd, drive))
    for joint, inertia in rotors.items():
        model.dof_armature[model.jnt_dofadr[joint]] = inertia
    mobilities = np.diag(np.linalg.inv(_mass_matrix(model, data))).astype(float)
    mobility = mobilities[model.jnt_dofadr[list(driven)]]
    step = _timestep(model, servos, mobilities, fall, arguments)
    damping_rate = float((mobility * [servo.kd for servo in servos]).max())
    if arguments.task_version > 1:
        servos, step = _without_chatter(servos, mobility, guessed, step, arguments)
    _replace_actuators(spec, servos, rotors, arguments.torque is not None)

    kps, kds, torques = (_span([getattr(servo, name) for servo in servos]) for name in ("kp", "kd", "torque"))
    source = "the file's" if own == len(servos) else "in place of the file's actuators" if model.nu else "added"
    notes["servos"] = (
        f"{len(servos)}, {source}: kp {kps}, kd {kds}, "
        f"torque {'unlimited' if torques == 'inf' else f'up to {torques}'} [kp=, kd=, torque=]"
    )
    _note_drives(servos, bool(speeds) and not has_drag, notes)
    if rotors:
        notes["rotors"] = f"an inertia of {_span(list(rotors.values()))} kg m^2 on {len(rotors)} joints [armature=]"
    _set_options(spec.option, step, damping_rate, notes)
    _limit_speeds(spec, model, data, servos)
    return servos


def _driven_joints(model: Any, stance: Stance) -> dict[int, int | None]:
    """Each with its actuator. In a file with none, that is all the robot's hinges and slides that mimic no other."""
    base = model.body_rootid[stance.legs[0].body]
    own = np.isin(model.jnt_type, (HINGE, SLIDE)) & (model.body_rootid[model.jnt_bodyid] == base)
    if not model.nu:
        return dict.fromkeys(np.flatnonzero(own & stance.linkage.driven).tolist())
    driven: dict[int, int | None] = {}
    for actuator, joint in enumerate(model.actuator_trnid[:, 0].tolist()):
        if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_JOINT or not own[joint]:
            name = model.actuator(actuator).name or actuator
            raise NotLegged(f"its actuator `{name}` drives something other than one of its hinges or slides")
        if joint not in driven or own_gains(model, actuator):
            driven[joint] = actuator
    if not all(driven.keys() & set(leg.joints.tolist()) for leg in stance.legs):
        raise NotLegged("one of its legs has no actuator")
    return driven


def _replace_actuators(spec: Any, servos: list[Servo], rotors: dict[int, float], lift_limits: bool) -> None:
    joints = {joint.id: joint for joint in spec.joints}
    for element in (*spec.sensors, *spec.keys, *spec.actuators):  # The first two may refer to actuators.
        spec.delete(element)
    for servo in servos:
        joint, (torques, travel, lag, _) = joints[servo.joint], servo.drive
        joint.name, joint.armature = servo.name, rotors.get(servo.joint, joint.armature)
        if lift_limits:
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator = plain_actuator(spec, servo.name)
        actuator.set_to_position(servo.kp, servo.kd)
        actuator.dyntype = mujoco.mjtDyn.mjDYN_FILTEREXACT if lag else mujoco.mjtDyn.mjDYN_NONE
        actuator.dynprm[0] = lag or 1.0
        actuator.ctrllimited, actuator.forcelimited = math.isfinite(travel[0]), math.isfinite(servo.torque)
        actuator.ctrlrange = travel if actuator.ctrllimited else (0, 0)
        actuator.forcerange = torques if actuator.forcelimited else (0, 0)


def _limit_speeds(spec: Any, model: Any, data: Any, servos: list[Servo]) -> None:
    """A drag takes all of a servo's torque at its top speed. It grows as the cube, so it is slight at usual speeds."""
    inertias = 1 / np.diag(np.linalg.inv(_mass_matrix(model, data)))
    for servo in servos:
        if math.isfinite(speed := servo.drive.speed):
            whole = (servo.torque if math.isfinite(servo.torque) else servo.kp) / speed
            # A light limb would pass the limit in one step from rest, unless some of the drag is linear.
            linear = max(0.0, whole - inertias[model.jnt_dofadr[servo.joint]] / spec.option.timestep)
            joint = spec.joint(servo.name)
            joint.damping[0], joint.damping[2] = max(joint.damping[0], linear), (whole - linear) / speed**2


def _note_drives(servos: list[Servo], unmodelled: bool, notes: dict[str, str]) -> None:
    lags = [servo.drive.lag for servo in servos if servo.drive.lag]
    speeds = [servo.drive.speed for servo in servos if math.isfinite(servo.drive.speed)]
    kept = [f"time constants of {_span(lags)} s"] if lags else []
    kept += [f"top speeds of {_span(speeds)} rad/s, as a drag"] if speeds else []
    if any(servo.drive.torques[0] != -servo.drive.torques[1] for servo in servos):
        kept.append("torques that differ by direction")
    if kept:
        notes["drives"] = f"as in the file: {'; '.join(kept)}"
    if unmodelled:
        notes["speed limits"] = "left out, since this MuJoCo has no polynomial damping. Upgrade it to have them"


def _timestep(model: Any, servos: list[Servo], mobilities: Floats, fall: float, arguments: Arguments) -> float:
    """A mobility is the acceleration that a unit of torque gives a degree of freedom."""
    own = model.opt.timestep
    stable = 1 / math.sqrt(max(servo.kp * mobilities[model.jnt_dofadr[servo.joint]] for servo in servos))
    if arguments.task_version > 1:  # A spring that the file can bear at its own step.
        springs = model.jnt_stiffness[model.dof_jntid] * mobilities
        stable = min(stable, max(own, 1.5 / math.sqrt(max(springs.max(), 1e-9))))
    return _dividing(arguments.timestep or min(stable, max(own, min(_LONGEST_STEP * fall, 0.005))), arguments.rate)


def _dividing(longest: float, rate: float) -> float:
    return 1 / (rate * math.ceil(1 / (rate * longest) - 1e-9))


def _without_chatter(
    servos: list[Servo], mobility: Floats, guessed: set[int], step: float, arguments: Arguments
) -> tuple[list[Servo], float]:
    """At its torque limit a servo's damping is explicit, and too much of it throws a light joint to and fro.

    Damping that was guessed is lowered to suit the step. For any other, the step is shortened.
    """
    limited = [(servo, own) for servo, own in zip(servos, mobility, strict=True) if math.isfinite(servo.torque)]
    kept = max((servo.kd * own for servo, own in limited if servo.joint not in guessed), default=0.0)
    if kept * step > _CHATTER and not arguments.timestep:
        step = _dividing(max(_CHATTER / kept, _SHORTEST_STEP), arguments.rate)
    most = {servo.joint: rounded(1 / (own * step)) for servo, own in limited if servo.joint in guessed}
    return [servo._replace(kd=min(servo.kd, most.get(servo.joint, math.inf))) for servo in servos], step


def _set_options(options: Any, step: float, damping_rate: float, notes: dict[str, str]) -> None:
    notes["physics"] = f"a step of {step * 1e3:.3g} ms (the file: {options.timestep * 1e3:.3g}) [timestep=]"
    options.timestep = step
    explicit = options.integrator in (mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtIntegrator.mjINT_RK4)
    if explicit and damping_rate * step > 1:
        options.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        notes["integrator"] = "implicitfast, since the file's would be unstable with this much damping"


def _mass_matrix(model: Any, data: Any) -> Floats:
    mujoco.mj_crb(model, data)
    columns = np.zeros((model.nv, model.nv))
    for column, unit in zip(columns, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    return columns


def rounded(value: float) -> float:
    """To two digits, which someone has to type into a motor's driver."""
    return float(f"{value:.2g}")


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (min(values), max(values))))

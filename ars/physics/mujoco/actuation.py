"""From the controls to forces on the joints, as `mj_fwdActuation`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ars.compiler.functions import clip, exp, maximum
from ars.compiler.tracer import Mask, Scalar, is_zero, where
from ars.physics.mujoco import probes
from ars.physics.mujoco.data import DerivedData, field, stage
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.muscles import Muscle, activation_rate
from ars.physics.mujoco.passive import Damper, qfrc_gravcomp
from ars.physics.mujoco.transmission import actuator_length, actuator_velocity, transmission
from ars.physics.vectors import Vector, add_scaled, vector, zeros

_LEAST = 1e-15  # mjMINVAL


@stage
def _controls(m: Model, d: DerivedData) -> Vector:
    limits = zip(d.input("ctrl"), m.actuator_ctrllimited, m.actuator_ctrlrange, strict=True)
    return vector(*(clip(own, *ends) if limited and m.enables("clampctrl") else own for own, limited, ends in limits))


@field("mj_fwdActuation")
def act_dot(m: Model, d: DerivedData) -> Vector:
    rates = zeros(m.na)
    for number in np.flatnonzero(m.actuator_actadr >= 0).tolist() if m.enables("actuation") else ():
        item, kind, dynprm = m.actuator_actadr[number], m.actuator_dyntype[number], m.actuator_dynprm[number]
        control, activation = _controls(m, d)[number], d.input("act")[item]
        if kind == "muscle":
            rates[item] = activation_rate(control, activation, dynprm)
        else:
            rates[item] = control if kind == "integrator" else (control - activation) / maximum(dynprm[0], _LEAST)
    return rates


def next_activations(m: Model, act: Vector, rates: Vector) -> Vector:
    result = act.copy()
    for number in np.flatnonzero(m.actuator_actadr >= 0).tolist() if m.enables("actuation") else ():
        item = m.actuator_actadr[number]
        seconds: Scalar = m.opt.timestep
        if m.actuator_dyntype[number] == "filterexact":
            lag = maximum(m.actuator_dynprm[number, 0], _LEAST)
            seconds = lag * (1.0 - exp(-seconds / lag))
        result[item] = act[item] + (0.0 if _is_off(m, number) else rates[item] * seconds)
        if m.actuator_actlimited[number]:
            result[item] = clip(result[item], *m.actuator_actrange[number])
    return result


@stage
def _unclamped(m: Model, d: DerivedData) -> list[tuple[Scalar, Scalar]]:
    """Each actuator's force, and its derivative by the actuator's velocity."""
    act, result = d.input("act"), []
    early = next_activations(m, act, act_dot(m, d)) if m.actuator_actearly.any() else act
    for number, (length, velocity) in enumerate(zip(actuator_length(m, d), actuator_velocity(m, d), strict=True)):
        state, item = vector(1.0, length, velocity), m.actuator_actadr[number]
        drive = _controls(m, d)[number] if item < 0 else (early if m.actuator_actearly[number] else act)[item]
        gainprm, biasprm = m.actuator_gainprm[number], m.actuator_biasprm[number]
        gain, gain_slope, bias, bias_slope = vector(gainprm[0], 0.0, 0.0, 0.0)
        if m.actuator_gaintype[number] == "affine":
            gain, gain_slope = gainprm[:3] @ state, gainprm[2]
        elif m.actuator_gaintype[number] == "muscle":
            gain, gain_slope = _muscle(m, number, gainprm).gain(length, velocity)
        if m.actuator_biastype[number] == "affine":
            bias, bias_slope = biasprm[:3] @ state, biasprm[2]
        elif m.actuator_biastype[number] == "muscle":
            bias = _muscle(m, number, biasprm).bias(length)
        result.append((0.0, 0.0) if _is_off(m, number) else (gain * drive + bias, gain_slope * drive + bias_slope))
    return result


def _is_off(m: Model, number: int) -> bool:
    group = int(m.actuator_group[number])
    return 0 <= group <= 30 and bool(m.opt.disableactuator >> group & 1)


def _muscle(m: Model, number: int, parameters: Vector) -> Muscle:
    return Muscle._make([*parameters[:9], m.actuator_lengthrange[number], m.actuator_acc0[number]])


@field("mj_fwdActuation")
def actuator_force(m: Model, d: DerivedData) -> Vector:
    if not m.enables("actuation"):
        return zeros(m.nu)
    forces = vector(*(force for force, _ in _unclamped(m, d)))
    for tendon in np.flatnonzero(m.tendon_actfrclimited).tolist():
        if not is_zero(total := sum(forces[m.actuators_on("tendon", tendon)])):
            allowed = clip(total, *m.tendon_actfrcrange[tendon])
            forces[m.actuators_on("tendon", tendon)] *= where((total == allowed) | (total == 0), 1.0, allowed / total)
    for number in np.flatnonzero(m.actuator_forcelimited):
        forces[number] = clip(forces[number], *m.actuator_forcerange[number])
    return forces


@field("mj_fwdActuation")
def qfrc_actuator(m: Model, d: DerivedData) -> Vector:
    forces = zeros(m.nv)
    if not m.enables("actuation"):
        return forces
    for own, force in zip(transmission(m, d), actuator_force(m, d), strict=True):
        add_scaled(forces, own.moment, force)
    for number, joint in enumerate(m.joints):
        if m.jnt_actgravcomp[number]:
            forces[joint.dofs] += qfrc_gravcomp(m, d)[joint.dofs]
        if m.jnt_actfrclimited[number]:
            forces[joint.dof] = clip(forces[joint.dof], *m.jnt_actfrcrange[number])
    return forces


def actuator_dampers(m: Model, d: DerivedData) -> Iterator[Damper]:
    """How fast each actuator's force falls with its velocity, as the implicit integrators reckon it."""
    for number, (_, slope) in enumerate(_unclamped(m, d) if m.enables("actuation") else ()):
        if is_zero(slope):
            continue
        target, is_on_tendon = int(m.actuator_trnid[number, 0]), m.actuator_trntype[number] == "tendon"
        if m.actuator_forcelimited[number] and probes.saturation_ends_damping(of_target=False):
            slope = where(_within(actuator_force(m, d)[number], m.actuator_forcerange[number]), slope, 0.0)
        if (limit := _target_limit(m, d, number)) and probes.saturation_ends_damping(of_target=True):
            slope = where(_within(*limit), slope, 0.0)
        yield Damper(transmission(m, d)[number].moment, -slope, target if is_on_tendon else None)


def _target_limit(m: Model, d: DerivedData, number: int) -> tuple[Scalar, Vector] | None:
    """If the joint or tendon that an actuator drives limits the force on it: that force, and its range."""
    kind, target = m.actuator_trntype[number], int(m.actuator_trnid[number, 0])
    if kind == "tendon" and m.tendon_actfrclimited[target]:
        return sum(_unclamped(m, d)[own][0] for own in m.actuators_on(kind, target)), m.tendon_actfrcrange[target]
    if kind.startswith("joint") and m.jnt_actfrclimited[target]:
        return qfrc_actuator(m, d)[m.jnt_dofadr[target]], m.jnt_actfrcrange[target]
    return None


def _within(value: Scalar, bounds: Vector) -> Mask:
    return (bounds[0] < value) & (value < bounds[1])

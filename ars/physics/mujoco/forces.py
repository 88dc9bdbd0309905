"""The forces that need no solver: actuators, springs, dampers and the fluid."""

from __future__ import annotations

import math

import numpy as np

from ars.compiler.functions import clip, maximum, sqrt
from ars.compiler.tracer import Scalar, is_zero, real, where
from ars.physics.kinematics import Frame
from ars.physics.model import Body, JointKind
from ars.physics.mujoco import probes
from ars.physics.mujoco.model import Fluid, MujocoModel, Range
from ars.physics.vectors import ZERO, Vector, each, join, quaternion_product, turn_of_quaternion, vector, zeros
from ars.physics.velocities import Motion


def actuator_forces(model: MujocoModel, qpos: Vector, qvel: Vector, controls: Vector) -> Vector:
    """Each actuator's own, before its gear."""
    forces = []
    for actuator, control in zip(model.actuators, controls, strict=True):
        joint, gear = actuator.joint, actuator.gear
        state = vector(1.0, real(qpos[joint.qpos]) * gear, qvel[joint.dof] * gear)
        force = (
            actuator.gain @ state * _clipped(control, actuator.control_range) + actuator.bias @ state
        ) * actuator.strength
        forces.append(_clipped(force, actuator.force_range))
    return vector(*forces)


def joint_actuation(model: MujocoModel, own_forces: Vector) -> Vector:
    forces = zeros(model.tree.nv)
    for actuator, force in zip(model.actuators, own_forces, strict=True):
        forces[actuator.joint.dof] += actuator.gear * force
    return vector(*(_clipped(force, model.actuation_ranges.get(dof)) for dof, force in enumerate(forces)))


def servo_damping(model: MujocoModel, own_forces: Vector, controls: Vector) -> Vector:
    """How fast the actuators' force on each degree of freedom falls with its speed, as `implicitfast` reckons it."""
    damping, totals = zeros(model.tree.nv), joint_actuation(model, own_forces)
    for actuator, force, control in zip(model.actuators, own_forces, controls, strict=True):
        dof, control = actuator.joint.dof, _clipped(control, actuator.control_range)
        slope = (actuator.gain[2] * control + actuator.bias[2]) * actuator.gear**2 * actuator.strength
        for of_joint, value, bounds in (
            (False, force, actuator.force_range),
            (True, totals[dof], model.actuation_ranges.get(dof)),
        ):
            if bounds and probes.saturation_ends_damping(of_joint):
                slope = where((bounds[0] < value) & (value < bounds[1]), slope, 0.0)
        damping[dof] -= slope
    return damping


def _clipped(value: Scalar, bounds: Range | None) -> Scalar:
    return clip(value, *bounds) if bounds else value


def passive_forces(model: MujocoModel, qpos: Vector, qvel: Vector) -> Vector:
    forces = -model.damping * qvel
    for spring in model.springs:
        position = qpos[spring.joint.coordinates]
        stretch = each(real, position - spring.rest)
        if spring.joint.kind in (JointKind.BALL, JointKind.FREE):
            turned = quaternion_product(spring.rest[-4:] * [1, -1, -1, -1], each(real, position[-4:]))
            stretch = join(stretch[:-4], turn_of_quaternion(turned))
        forces[spring.joint.dofs] -= stretch * spring.stiffness
    return forces


def fluid_forces(fluid: Fluid, body: Body, frame: Frame, centre: Vector, motion: Motion) -> tuple[Vector, Vector]:
    """The torque and the force on the box that has the body's mass and inertia."""
    if is_zero(body.mass) or not (fluid.density or fluid.viscosity):
        return ZERO, ZERO
    moments = body.principal_moments * body.inertia_scale
    sides = each(lambda moment: sqrt(maximum(moments.sum() - 2 * moment, 1e-15) * 6 / body.mass), moments)
    one, other, diameter = np.roll(sides, 1), np.roll(sides, 2), sides.sum() / 3
    axes = frame.rotation @ body.principal_axes
    spin, velocity = axes.T @ motion.spin, axes.T @ (motion.velocity_at(centre) - fluid.wind)
    turning_drag = fluid.density * sides * (np.square(one * one) + np.square(other * other)) / 64
    torque = spin * (abs(spin) * turning_drag + math.pi * diameter * diameter * diameter * fluid.viscosity)
    force = velocity * (abs(velocity) * (fluid.density * one * other / 2) + 3 * math.pi * diameter * fluid.viscosity)
    return -axes @ torque, -axes @ force

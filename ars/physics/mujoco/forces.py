"""The forces that need no solver: actuators, springs, dampers and the fluid."""

from __future__ import annotations

import math

import numpy as np

from ars.compiler.functions import clip
from ars.compiler.tracer import real
from ars.physics.kinematics import Frame
from ars.physics.model import Body, JointKind
from ars.physics.mujoco.model import Fluid, MujocoModel
from ars.physics.vectors import ZERO, Vector, each, join, quaternion_product, turn_of_quaternion, vector, zeros
from ars.physics.velocities import Motion


def actuator_forces(model: MujocoModel, qpos: Vector, qvel: Vector, controls: Vector) -> Vector:
    forces = zeros(len(qvel))
    for actuator, control in zip(model.actuators, controls, strict=True):
        joint, gear = actuator.joint, actuator.gear
        state = vector(1.0, real(qpos[joint.qpos]) * gear, qvel[joint.dof] * gear)
        if actuator.control_range:
            control = clip(control, *actuator.control_range)
        force = actuator.gain @ state * control + actuator.bias @ state
        forces[joint.dof] += gear * (clip(force, *actuator.force_range) if actuator.force_range else force)
    for dof, bounds in model.actuation_ranges.items():
        forces[dof] = clip(forces[dof], *bounds)
    return forces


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
    if not (fluid.density or fluid.viscosity):
        return ZERO, ZERO
    moments = body.principal_moments.astype(float)
    sides = np.sqrt(np.maximum(1e-15, moments.sum() - 2 * moments) * 6 / body.mass)
    one, other, diameter = np.roll(sides, 1), np.roll(sides, 2), float(sides.mean())
    axes = frame.rotation @ body.principal_axes
    spin, velocity = axes.T @ motion.spin, axes.T @ (motion.velocity_at(centre) - fluid.wind)
    turning_drag = fluid.density * sides * (np.square(one * one) + np.square(other * other)) / 64
    torque = spin * (abs(spin) * turning_drag + math.pi * diameter**3 * fluid.viscosity)
    force = velocity * (abs(velocity) * (fluid.density * one * other / 2) + 3 * math.pi * diameter * fluid.viscosity)
    return -axes @ torque, -axes @ force

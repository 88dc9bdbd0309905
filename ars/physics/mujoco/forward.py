"""Forward dynamics, as `mj_forward`: from a state and the controls to the acceleration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ars.compiler.memory import Slots, variables
from ars.compiler.tracer import is_zero
from ars.physics.crb import mass_matrix
from ars.physics.factor import Factor
from ars.physics.inertia import SpatialInertia, central_inertias
from ars.physics.kinematics import Pose
from ars.physics.model import Model as Tree
from ars.physics.mujoco.actuation import qfrc_actuator
from ars.physics.mujoco.articulated import ArticulatedSystem, has_long_chains
from ars.physics.mujoco.constraint import Constraints, make_constraint
from ars.physics.mujoco.data import DerivedData, field, stage
from ars.physics.mujoco.equality import equality
from ars.physics.mujoco.fusing import fused
from ars.physics.mujoco.islands import Islands
from ars.physics.mujoco.kinematics import com_vel, kinematics
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.noslip import remove_slip
from ars.physics.mujoco.passive import fluid_load, passive_gravcomp, qfrc_damper, qfrc_spring
from ars.physics.mujoco.solver import Solver
from ars.physics.mujoco.system import MatrixSystem, Spring, System
from ars.physics.mujoco.warmstart import Warmstart
from ars.physics.rne import bias_forces
from ars.physics.vectors import ZERO, Matrix, Vector, add_scaled, cross, mirrored, vector, zeros


class Solution(NamedTuple):
    """All of it is in memory, so it can be read after the loop that it was found in."""

    qacc: Slots
    constraints: Constraints
    soft_qacc: Slots  # Before `noslip`. The equalities keep the forces that they have at this one.


class _Masses(NamedTuple):
    tree: Tree
    pose: Pose
    inertias: list[Matrix]


@stage
def _masses(m: Model, d: DerivedData) -> _Masses:
    tree, pose = fused(m.tree), kinematics(m, d)
    centres = [frame.point(body.centre) for frame, body in zip(pose.frames, tree.bodies, strict=True)]
    return _Masses(tree, pose._replace(centres=centres), central_inertias(tree, pose))


def _armature(m: Model) -> Vector:
    return m.dof_armature + vector(*(m.reflected("joint", joint, m.actuator_armature) for joint in m.dof_jntid))


@stage
def crb(m: Model, d: DerivedData) -> Matrix:
    """The mass matrix's lower triangle. For a body whose part never changes, MuJoCo takes that from the model."""
    matrix = mass_matrix(*_masses(m, d))
    matrix[np.diag_indices(m.nv)] += _armature(m)
    for dof in np.flatnonzero(m.dof_simplenum):
        matrix[dof] = 0.0
        matrix[dof, dof] = m.dof_M0[dof]
    return matrix


def _is_articulated(m: Model) -> bool:
    return has_long_chains(m.tree, bool(m.neq or m.tendon_limited.any())) and all(map(is_zero, m.tendon_frictionloss))


def mass_system(m: Model, d: DerivedData, forces: Vector, extra: Vector) -> System:
    """M a = forces, with `extra` added to the diagonal, in the form that suits the tree."""
    if not _is_articulated(m):
        return MatrixSystem(m.tree.chains, crb(m, d) + np.diag(extra), forces)
    (tree, pose, inertias), simple = _masses(m, d), m.dof_simplenum > 0
    parts = zip(tree.bodies, pose.centres, pose.frames, inertias, strict=True)
    own = [SpatialInertia.of(body.mass, centre - frame.position, central) for body, centre, frame, central in parts]
    for body in m.dof_bodyid[simple]:
        own[body] = SpatialInertia(0.0, ZERO, zeros(3, 3))
    return ArticulatedSystem(m.tree, pose, own, np.where(simple, m.dof_M0, _armature(m)).astype(object) + extra, forces)


def solve_mass(m: Model, d: DerivedData, forces: Vector, extra: Vector) -> Vector:
    if not _is_articulated(m):
        return Factor(crb(m, d) + np.diag(extra)).solve(forces)
    (system := mass_system(m, d, forces, extra)).restore()
    return system.solution()


@field("mj_fwdVelocity")
def qfrc_bias(m: Model, d: DerivedData) -> Vector:
    tree, pose, inertias = _masses(m, d)
    return bias_forces(tree, pose, com_vel(m, d), inertias, lambda body: (ZERO, ZERO))


@field("mj_fwdAcceleration")
def qfrc_smooth(m: Model, d: DerivedData) -> Vector:
    """Loads on bodies go through the same pass as the bias forces."""
    applied = d.input("xfrc_applied").reshape(-1, 6)

    def load(body: int) -> tuple[Vector, Vector]:
        torque, force = fluid_load(m, d, body)
        force, arm = force + applied[body, :3], m.local_pose("body", body)[0] - tree.bodies[body].centre
        return torque + applied[body, 3:] + cross(pose.frames[body].rotation @ arm, force), force

    (tree, pose, inertias), motions = _masses(m, d), com_vel(m, d)
    forces = qfrc_actuator(m, d) + qfrc_damper(m, d) + qfrc_spring(m, d) + passive_gravcomp(m, d)
    return forces + d.input("qfrc_applied") - bias_forces(tree, pose, motions, inertias, load)


@field("mj_fwdAcceleration")
def qacc_smooth(m: Model, d: DerivedData) -> Vector:
    return solve_mass(m, d, qfrc_smooth(m, d), zeros(m.nv))


@stage
def solve(m: Model, d: DerivedData) -> Solution:
    system = mass_system(m, d, qfrc_smooth(m, d), zeros(m.nv))
    for row in equality(m, d):  # It is linear whatever the acceleration, so the solver need not know of it.
        system.tie(Spring(row.jacobian, row.weight, row.reference))
    if (warmstart := d.warmstart) is None:
        (warmstart := Warmstart(m)).forget(True)
    constraints = make_constraint(m, d, Solver(system, warmstart))
    acceleration = constraints.solver.solve()
    for contacts in constraints.contacts:
        contacts.remember()
    if not m.opt.noslip_iterations:
        return Solution(acceleration, constraints, acceleration)
    (mass := mass_system(m, d, zeros(m.nv), zeros(m.nv))).restore()
    change = remove_slip(m, d, constraints, acceleration, mass.factor(), Islands(m, np.diag(crb(m, d))))
    return Solution(variables(acceleration.read() + change), constraints, acceleration)


@field("mj_forward")
def qacc(m: Model, d: DerivedData) -> Vector:
    return solve(m, d).qacc.read()


@field("mj_forward")
def qfrc_constraint(m: Model, d: DerivedData) -> Vector:
    if m.opt.noslip_iterations:
        return mirrored(crb(m, d)) @ qacc(m, d) - qfrc_smooth(m, d)
    forces = solve(m, d).constraints.solver.joint_forces()
    for row in equality(m, d):
        add_scaled(forces, row.jacobian, row.force(qacc(m, d)))
    return forces

"""Forward dynamics, as `mj_forward`: from a state and the controls to the acceleration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ars.compiler.memory import Slots
from ars.physics.crb import mass_matrix
from ars.physics.factor import Factor
from ars.physics.mujoco.actuation import qfrc_actuator
from ars.physics.mujoco.constraint import Constraints, make_constraint
from ars.physics.mujoco.data import Evaluation, field, stage
from ars.physics.mujoco.equality import equality
from ars.physics.mujoco.kinematics import com_vel, inertias, kinematics
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.passive import fluid_load, passive_gravcomp, qfrc_damper, qfrc_spring
from ars.physics.mujoco.solver import Solver
from ars.physics.mujoco.warmstart import Warmstart
from ars.physics.rne import bias_forces
from ars.physics.vectors import ZERO, Matrix, Vector, add_outer, add_scaled


class Solution(NamedTuple):
    """All of it is in memory, so it can be read after the loop that it was found in."""

    qacc: Slots
    constraints: Constraints


@stage
def crb(m: Model, d: Evaluation) -> Matrix:
    """The mass matrix's lower triangle. For a body whose part never changes, MuJoCo takes that from the model."""
    matrix = mass_matrix(m.tree, kinematics(m, d), inertias(m, d))
    matrix[np.diag_indices(m.nv)] += m.dof_armature
    for dof in np.flatnonzero(m.dof_simplenum):
        matrix[dof] = 0.0
        matrix[dof, dof] = m.dof_M0[dof]
    return matrix


@field("mj_fwdVelocity")
def qfrc_bias(m: Model, d: Evaluation) -> Vector:
    return bias_forces(m.tree, kinematics(m, d), com_vel(m, d), inertias(m, d), lambda body: (ZERO, ZERO))


@field("mj_fwdAcceleration")
def qfrc_smooth(m: Model, d: Evaluation) -> Vector:
    """Loads on bodies go through the same pass as the bias forces."""
    applied = d.input("xfrc_applied").reshape(-1, 6)

    def load(body: int) -> tuple[Vector, Vector]:
        torque, force = fluid_load(m, d, body)
        return torque + applied[body, 3:], force + applied[body, :3]

    pose, motions, central = kinematics(m, d), com_vel(m, d), inertias(m, d)
    forces = qfrc_actuator(m, d) + qfrc_damper(m, d) + qfrc_spring(m, d) + passive_gravcomp(m, d)
    return forces + d.input("qfrc_applied") - bias_forces(m.tree, pose, motions, central, load)


@field("mj_fwdAcceleration")
def qacc_smooth(m: Model, d: Evaluation) -> Vector:
    return Factor(crb(m, d)).solve(qfrc_smooth(m, d))


@stage
def solve(m: Model, d: Evaluation) -> Solution:
    forces, matrix = qfrc_smooth(m, d).copy(), crb(m, d).copy()
    # An equality is linear whatever the acceleration, so it joins the mass matrix once and for all.
    for row in equality(m, d):
        add_outer(matrix, row.jacobian, row.weight)
        add_scaled(forces, row.jacobian, row.weight * row.reference)
    if (warmstart := d.warmstart) is None:
        (warmstart := Warmstart(m)).forget(True)
    constraints = make_constraint(m, d, Solver(m.tree, warmstart))
    return Solution(constraints.solver.solve(matrix, forces), constraints)


@field("mj_forward")
def qacc(m: Model, d: Evaluation) -> Vector:
    return solve(m, d).qacc.read()


@field("mj_forward")
def qfrc_constraint(m: Model, d: Evaluation) -> Vector:
    forces = solve(m, d).constraints.solver.joint_forces()
    for row in equality(m, d):
        add_scaled(forces, row.jacobian, row.force(qacc(m, d)))
    return forces

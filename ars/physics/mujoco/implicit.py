"""The acceleration that a step takes once damping is implicit, under Euler and `implicitfast`."""

from __future__ import annotations

import itertools

import numpy as np

from ars.compiler.tracer import is_zero
from ars.physics.factor import Factor
from ars.physics.inertia import SpatialInertia
from ars.physics.model import JointKind
from ars.physics.mujoco import probes
from ars.physics.mujoco.actuation import actuator_dampers
from ars.physics.mujoco.data import DerivedData
from ars.physics.mujoco.forward import crb, qacc, solve_mass
from ars.physics.mujoco.kinematics import com_vel, inertias, kinematics
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.passive import damping_of, damping_slope, passive_dampers
from ars.physics.vectors import Matrix, Vector, add_outer, cross, dot, join, mirrored, nonzero, vector, zeros

_OVERDAMPED = 100.0  # Of hB over M.


def implicit_acceleration(m: Model, d: DerivedData) -> Vector:
    """With B for how fast the forces fall with the velocity, (M + hB) a' = M a.

    Mostly a' = a - (M + hB)^-1 hB a is cheaper, but where damping stops a joint dead, that would cancel all its digits.
    """
    acceleration, damping = qacc(m, d), _damping(m, d) * m.opt.timestep
    result = acceleration.copy()

    def solved(forces: Vector) -> Vector:
        if all(map(is_zero, damping[np.tril_indices(m.nv, -1)])):
            return solve_mass(m, d, forces, np.diag(damping))
        return Factor(crb(m, d) + damping).solve(forces)

    if (m.stock.dof_damping * m.opt.timestep > _OVERDAMPED * m.stock.dof_M0).any():
        result = solved(_product(crb(m, d), acceleration))
    elif not all(map(is_zero, damping.flat)):
        result -= solved(_product(damping, acceleration))
    for body in _free_bodies(m) if m.opt.integrator == "implicitfast" else ():
        dofs = m.tree.chains[body]
        own = mirrored(damping[np.ix_(dofs, dofs)]) + _gyroscopic(m, d, body) * m.opt.timestep
        change = _solve(mirrored(crb(m, d)[np.ix_(dofs, dofs)]) + own, own @ acceleration[dofs])
        result[dofs] = acceleration[dofs] - change
    return result


def _product(lower: Matrix, values: Vector) -> Vector:
    return vector(*(dot(row, values) for row in mirrored(lower)))


def _damping(m: Model, d: DerivedData) -> Matrix:
    """Its lower triangle. MuJoCo drops what lies outside the pattern of the mass matrix."""
    matrix, is_euler = zeros(m.nv, m.nv), m.opt.integrator == "euler"
    for dof in range(m.nv) if m.enables("eulerdamp") or not is_euler else ():
        matrix[dof, dof] = damping_slope(damping_of(m, "dof", dof), d.qvel[dof])
    if is_euler:
        return matrix
    for damper in itertools.chain(actuator_dampers(m, d), passive_dampers(m, d)):
        dofs = nonzero(damper.jacobian) if damper.tendon is None else _dofs_of(m, damper.tendon)
        is_on_one_branch = not dofs or set(dofs) <= set(m.tree.chains[m.dof_bodyid[max(dofs)]])
        if is_on_one_branch or probes.damps_implicitly_across_branches():
            add_outer(matrix, damper.jacobian, damper.damping)
    simple = m.dof_simplenum > 0
    for dof, body in enumerate(m.dof_bodyid):
        kept = m.tree.chains[body] if not simple[dof] or body in _free_bodies(m) else [dof]
        matrix[dof, np.setdiff1d(np.arange(dof), kept)] = 0.0
    return matrix


def _dofs_of(m: Model, tendon: int) -> list[int]:
    """Those in MuJoCo's sparse Jacobian, which may have some that never stretch it."""
    if not hasattr(m.stock, "ten_J_colind"):
        return []
    return m.stock.ten_J_colind[m.stock.ten_J_rowadr[tendon] :][: m.stock.ten_J_rownnz[tendon]].tolist()


def _free_bodies(m: Model) -> list[int]:
    """Those with a free joint and no other joint in their tree."""
    free = [int(body) for body, joint in zip(m.jnt_bodyid, m.joints, strict=True) if joint.kind is JointKind.FREE]
    return [body for body in free if np.count_nonzero(m.body_rootid[m.dof_bodyid] == body) == 6]


def _gyroscopic(m: Model, d: DerivedData, body: int) -> Matrix:
    """The derivative of a free body's bias forces by its velocity. Only its spin matters."""
    pose, spin, inertia = kinematics(m, d), com_vel(m, d)[body].spin, SpatialInertia(0.0, zeros(3), zeros(3, 3))
    origin, axes = pose.frames[body]
    for part in np.flatnonzero(m.body_rootid == body):
        inertia += SpatialInertia.of(m.body_mass[part], pose.centres[part] - origin, inertias(m, d)[part])
    result = zeros(6, 6)
    for column, unit in enumerate(axes.T, start=3):
        force = cross(unit, cross(spin, inertia.moment)) + cross(spin, cross(unit, inertia.moment))
        torque = cross(unit, inertia.rotational @ spin) + cross(spin, inertia.rotational @ unit)
        result[:, column] = join(force, axes.T @ torque)
    return result


def _solve(matrix: Matrix, right: Vector) -> Vector:
    """By Gauss-Jordan elimination. The matrix is near a positive definite one, so it needs no pivoting."""
    system = np.column_stack([matrix, right])
    for pivot in range(len(right)):
        system[pivot] *= 1.0 / system[pivot, pivot]
        for row in range(len(right)):
            if row != pivot:
                system[row] -= system[pivot] * system[row, pivot]
    return system[:, -1]

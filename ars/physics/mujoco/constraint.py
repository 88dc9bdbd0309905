"""Limits, friction loss and contacts as rows for the solver, as `mj_makeConstraint`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ars.compiler.functions import maximum
from ars.compiler.guards import guard
from ars.compiler.tracer import Scalar, is_traced, is_zero, real, where
from ars.physics.model import JointKind
from ars.physics.mujoco.contact import Contacts, add_contacts
from ars.physics.mujoco.costs import ONE_SIDED, Coefficients, DryFriction
from ars.physics.mujoco.data import DerivedData
from ars.physics.mujoco.impedance import checked_invweight, solver_parameters, weight
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.solver import RowBatch, Solver
from ars.physics.mujoco.system import Constraint
from ars.physics.mujoco.tendon import tendon
from ars.physics.vectors import (
    TINY,
    Vector,
    dot,
    each,
    join,
    nonzero,
    norm,
    turn_of_quaternion,
    vector,
    zeros,
)


class Side(NamedTuple):
    """One end of a limit."""

    violation: Scalar  # Negative where it acts.
    direction: Scalar  # Of its force, along the joint or the tendon.
    jacobian: Vector


class Constraints(NamedTuple):
    solver: Solver
    limits: dict[tuple[str, int], list[RowBatch]]  # By "joint" or "tendon" and its number, a batch for each side.
    friction: list[RowBatch]  # Of the joints and then the tendons.
    tendon_friction: dict[int, RowBatch]
    contacts: list[Contacts]


def make_constraint(m: Model, d: DerivedData, solver: Solver) -> Constraints:
    result = Constraints(solver, {}, [], {}, [])
    if m.enables("constraint", "limit"):
        for element, limited, first in ("joint", m.jnt_limited, 0), ("tendon", m.tendon_limited, m.njnt):
            for number in np.flatnonzero(limited).tolist():
                sides = enumerate(_limit(m, d, element, number), 2 * (first + number))
                result.limits[element, number] = [solver.add(row, ONE_SIDED, side) for row, side in sides]
    if m.enables("constraint", "frictionloss"):
        for row, force in enumerate(join(m.dof_frictionloss, m.tendon_frictionloss)):
            if not is_zero(force) and (row < m.nv or nonzero(tendon(m, d, row - m.nv).jacobian)):
                batch = solver.add(solver.warmstart.first_friction + row, DryFriction(), _friction(m, d, row, force))
                result.friction.append(batch)
                if row >= m.nv:
                    result.tendon_friction[row - m.nv] = batch
    result.contacts.extend(add_contacts(m, d, solver))
    return result


def limit_sides(m: Model, d: DerivedData, element: str, number: int) -> list[Side]:
    """Where both ends can never act at once, one side serves for whichever is nearer."""
    if element == "tendon":
        (low, high), margin = m.tendon_range[number], m.tendon_margin[number]
        value, jacobian, _ = tendon(m, d, number)
    else:
        (low, high), margin, joint = m.jnt_range[number], m.jnt_margin[number], m.joints[number]
        value, jacobian = d.qpos[joint.qpos], zeros(m.nv)
        if joint.kind is JointKind.BALL:
            turn = turn_of_quaternion(each(real, d.qpos[joint.coordinates]))
            jacobian[joint.dofs] = turn * (-1.0 / maximum(norm(turn), TINY))
            return [Side(maximum(low, high) - norm(turn) - margin, -1.0, jacobian)]
        jacobian[joint.dof] = 1.0
    if not nonzero(jacobian):
        return []
    if is_traced(apart := high - low >= 2 * margin) or not apart:
        return [Side(real(value - low) - margin, 1.0, jacobian), Side(real(high - value) - margin, -1.0, -jacobian)]
    from_middle = real(value - (low + high) / 2)
    direction = where(from_middle < 0, 1.0, -1.0)
    return [Side((high - low) / 2 - margin - abs(from_middle), direction, jacobian * direction)]


def _limit(m: Model, d: DerivedData, element: str, number: int) -> list[Constraint]:
    if element == "tendon":
        solref, solimp, invweight = m.tendon_solref_lim, m.tendon_solimp_lim, m.tendon_invweight0[number]
    else:
        solref, solimp, invweight = m.jnt_solref, m.jnt_solimp, m.dof_invweight0[m.jnt_dofadr[number]]
    parameters = solver_parameters(m, solref[number], solimp[number])
    sides = limit_sides(m, d, element, number)
    if is_zero(invweight):  # As for a tendon that no joint stretches at `qpos0`. MuJoCo then makes the limit rigid.
        for side in sides:
            guard(side.violation < 0, f"{m.name(element, number)} reached a limit that MuJoCo takes as rigid")
        return []
    result = []
    for violation, _, jacobian in sides:
        impedance = parameters.impedance(violation)
        coefficients = Coefficients(where(violation < 0, weight(impedance, invweight), 0.0))
        reference = parameters.reference(impedance, violation, dot(jacobian, d.qvel))
        result.append(Constraint(coefficients, jacobian[None], vector(reference)))
    return result


def _friction(m: Model, d: DerivedData, row: int, force: Scalar) -> Constraint:
    """Of a degree of freedom, or past those, of a tendon."""
    if row < m.nv:
        jacobian = zeros(m.nv)
        jacobian[row], name = 1.0, m.name("joint", m.dof_jntid[row])
        solref, solimp, invweight = m.dof_solref[row], m.dof_solimp[row], m.dof_invweight0[row]
    else:
        jacobian, name = tendon(m, d, number := row - m.nv).jacobian, m.name("tendon", row - m.nv)
        solref, solimp, invweight = (
            m.tendon_solref_fri[number],
            m.tendon_solimp_fri[number],
            m.tendon_invweight0[number],
        )
    parameters = solver_parameters(m, solref, solimp)
    own = weight(parameters.d0, checked_invweight(invweight, name))
    coefficients = Coefficients(where(force > 0, own, 0.0), force / own, invweight)
    return Constraint(coefficients, jacobian[None], vector(dot(jacobian, d.qvel) * -parameters.damping))

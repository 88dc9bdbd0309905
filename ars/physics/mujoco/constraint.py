"""Limits, friction loss and contacts as rows for the solver, as `mj_makeConstraint`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ars.compiler.functions import maximum
from ars.compiler.guards import guard
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, table
from ars.compiler.tracer import Scalar, is_traced, is_zero, real, where
from ars.physics.model import JointKind
from ars.physics.mujoco.costs import Coefficients, Cost, DryFriction, Ellipse, Pyramid
from ars.physics.mujoco.data import Evaluation
from ars.physics.mujoco.impedance import SolverParameters, checked_invweight, solver_parameters, weight
from ars.physics.mujoco.kinematics import kinematics, tree, wrench_of
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.solver import Batch, Solver
from ars.physics.mujoco.system import Constraint
from ars.physics.mujoco.tendon import tendon
from ars.physics.vectors import (
    TINY,
    ZERO,
    Matrix,
    Vector,
    dot,
    each,
    join,
    norm,
    rows,
    turn_of_quaternion,
    vector,
    zeros,
)

if TYPE_CHECKING:
    from ars.physics.mujoco.collision import Contact, Group, Pair

_LEAST_FRICTION = 1e-5  # mjMINMU
_ONE_SIDED = Pyramid(1, normals=1)


class Side(NamedTuple):
    """One end of a limit."""

    violation: Scalar  # Negative where it acts.
    direction: Scalar  # Of its force, along the joint or the tendon.
    jacobian: Vector


class Contacts(NamedTuple):
    """A group's, and their rows in the same order."""

    group: Group
    batch: Batch


class Constraints(NamedTuple):
    solver: Solver
    limits: dict[tuple[str, int], list[Batch]]  # By "joint" or "tendon" and its number, a batch for each side.
    tendon_friction: dict[int, Batch]
    contacts: list[Contacts]


def make_constraint(m: Model, d: Evaluation, solver: Solver) -> Constraints:
    from ars.physics.mujoco.collision import collide  # It imports MuJoCo.

    result = Constraints(solver, {}, {}, [])
    if m.enables("constraint", "limit"):
        for element, limited, first in ("joint", m.jnt_limited, 0), ("tendon", m.tendon_limited, m.njnt):
            for number in np.flatnonzero(limited).tolist():
                sides = enumerate(_limit(m, d, element, number), 2 * (first + number))
                result.limits[element, number] = [solver.add(row, _ONE_SIDED, side) for row, side in sides]
    if m.enables("constraint", "frictionloss"):
        for row, force in enumerate(join(m.dof_frictionloss, m.tendon_frictionloss)):
            if not is_zero(force):
                batch = solver.add(solver.warmstart.first_friction + row, DryFriction(), _friction(m, d, row, force))
                if row >= m.nv:
                    result.tendon_friction[row - m.nv] = batch
    first_slot = 0
    for group in collide(tree(m, d), m.pairs, kinematics(m, d)) if m.pairs else ():
        batch = solver.new_batch(len(group.slots))
        batch.on_one_body = all(_moving_body(m, pair) for pair in group.slots)
        for slot, cost, constraint in _contacts(m, d, group):
            solver.push_contact(batch, first_slot + slot, cost, constraint)
        result.contacts.append(Contacts(group, batch))
        first_slot += len(group.slots)
    return result


def limit_sides(m: Model, d: Evaluation, element: str, number: int) -> list[Side]:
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
    if is_traced(apart := high - low >= 2 * margin) or not apart:
        return [Side(real(value - low) - margin, 1.0, jacobian), Side(real(high - value) - margin, -1.0, -jacobian)]
    from_middle = real(value - (low + high) / 2)
    direction = where(from_middle < 0, 1.0, -1.0)
    return [Side((high - low) / 2 - margin - abs(from_middle), direction, jacobian * direction)]


def _limit(m: Model, d: Evaluation, element: str, number: int) -> list[Constraint]:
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
    return [_one_sided(side.violation, parameters, invweight, side.jacobian[None], d.qvel) for side in sides]


def _friction(m: Model, d: Evaluation, row: int, force: Scalar) -> Constraint:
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
    coefficients = Coefficients(where(force > 0, own, 0.0), force / own)
    return Constraint(coefficients, jacobian[None], vector(dot(jacobian, d.qvel) * -parameters.damping))


def _contacts(m: Model, d: Evaluation, group: Group) -> Iterator[tuple[Scalar, Cost, Constraint]]:
    """A loop over the group's contacts. It gives each one's slot too."""
    chains, dofs, axes, qvel = m.tree.chains, np.arange(m.nv), kinematics(m, d).axes, d.qvel
    pairs = dict.fromkeys(group.slots)
    # A joint that carries both geoms moves neither against the other.
    signs = {p: 1.0 * np.isin(dofs, chains[p.geom2.bodyid]) - np.isin(dofs, chains[p.geom1.bodyid]) for p in pairs}
    settings = {pair: _contact_settings(m, pair) for pair in pairs}
    sign_table, setting_table = (_BySlot([own[pair] for pair in group.slots]) for own in (signs, settings))
    # A body whose centre of mass cannot move, such as a wheel on a fixed axle, has no inverse weight.
    rigid = ", or ".join([_names(m, pair) for pair in pairs if is_zero(settings[pair][0])][:3])
    bodies = table([_moving_body(m, pair) for pair in group.slots], Type.INDEX)
    for _, contact in group.contacts.items():
        invweight, *given = setting_table[contact.slot]
        if rigid:
            guard((contact.dist < 0) & (invweight == 0), f"{rigid} touched, and MuJoCo takes that contact as rigid")
        parameters, friction = SolverParameters(*given[:7]), vector(*given[7:])
        wrenches = _wrenches(contact, friction)
        moving = sign_table[contact.slot]
        jacobians = zeros(len(wrenches), m.nv)
        for dof in (dof for dof, sign in enumerate(moving) if not is_zero(sign)):
            jacobians[:, dof] = wrenches @ axes[dof] * moving[dof]
        kept = [n for n, jacobian in enumerate(jacobians) if n == 0 or not all(map(is_zero, jacobian))]
        cost: Cost = _ONE_SIDED
        mu_squared = friction[0] * friction[0] / maximum(m.opt.impratio, 1e-15) if len(friction) else 0.0
        if len(friction) and m.opt.cone == "pyramidal":
            cost = Pyramid(len(kept), normals=2 * (len(jacobians) - len(kept)))
            invweight = invweight * (2 * (1 + friction[0] * friction[0]) * mu_squared)
        elif len(kept) > 1:
            cost = Ellipse(len(kept))
        constraint = _one_sided(contact.dist, parameters, invweight, jacobians[kept], qvel, mu_squared)
        yield contact.slot, cost, constraint._replace(wrenches=wrenches[kept], body=bodies[contact.slot])


def _names(m: Model, pair: Pair) -> str:
    return f"{m.name('geom', pair.geom1.id)} and {m.name('geom', pair.geom2.id)}"


def _moving_body(m: Model, pair: Pair) -> int:
    """If joints move just one of the two, that one. Else 0."""
    moving = [geom.bodyid for geom in (pair.geom1, pair.geom2) if m.tree.chains[geom.bodyid]]
    return moving[0] if len(moving) == 1 else 0


def _contact_settings(m: Model, pair: Pair) -> list[Scalar]:
    """Its inverse weight, its solver parameters and its coefficients of friction."""
    invweight = m.body_invweight0[[pair.geom1.bodyid, pair.geom2.bodyid], 0].sum()
    parameters = solver_parameters(m, vector(*pair.solref.tolist()), vector(*pair.solimp.tolist()))
    friction = _varied_friction(m, pair) if m.replaced & {"geom_friction", "pair_friction"} else pair.friction
    return [invweight, *parameters, *(maximum(own, _LEAST_FRICTION) for own in friction[: len(pair.friction)])]


def _varied_friction(m: Model, pair: Pair) -> Vector:
    """A listed pair has its own. Else the geom of higher priority decides, or between equals, the rougher."""
    one, other = pair.geom1.id, pair.geom2.id
    for number in np.flatnonzero(np.isin(m.pair_geom1, (one, other)) & np.isin(m.pair_geom2, (one, other))):
        return m.pair_friction[number]
    deciding = [geom for geom in (one, other) if m.geom_priority[geom] == m.geom_priority[[one, other]].max()]
    return vector(*map(maximum, m.geom_friction[deciding[0]], m.geom_friction[deciding[-1]]))[[0, 0, 1, 2, 2]]


class _BySlot:
    """Rows of numbers, of which a contact's slot picks one. Items may differ by lane."""

    def __init__(self, members: list[Any]) -> None:
        items = np.array(members, object)
        traced = np.vectorize(is_traced, otypes=[bool])(items)
        self._by_lane = traced.any(axis=0)
        self._constants = Lookup(np.where(self._by_lane, 0.0, items))
        # Many slots share a value, which is stored once.
        distinct = {
            (is_traced(item), item.id if is_traced(item) else item): item for item in items[:, self._by_lane].flat
        }
        places = {key: place for place, key in enumerate(distinct)}
        self._values = Slots(len(distinct), temporary=True)
        self._values.write(distinct.values())
        keys = [(is_traced(item), item.id if is_traced(item) else item) for item in items[:, self._by_lane].flat]
        self._places = table([places[key] for key in keys], Type.INDEX)

    def __getitem__(self, slot: Scalar) -> Vector:
        result, count = self._constants[slot], int(self._by_lane.sum())
        result[self._by_lane] = [self._values[place] for place in self._places.read(slot * count, count)]
        return result


def _wrenches(contact: Contact, friction: Vector) -> Matrix:
    """Pushing, then sliding, spinning and rolling, each times its friction."""
    axes = contact.frame if len(friction) else [contact.normal]
    scaled = [axis * scale for axis, scale in zip(axes * 2, [1.0, *friction], strict=False)]
    return rows([*(wrench_of(contact.pos, way) for way in scaled[:3]), *(join(way, ZERO) for way in scaled[3:])], 6)


def _one_sided(
    violation: Scalar,
    parameters: SolverParameters,
    invweight: Scalar,
    jacobians: Matrix,
    qvel: Vector,
    mu_squared: Scalar = 0.0,
) -> Constraint:
    impedance = parameters.impedance(violation)
    references = vector(*(dot(row, qvel) for row in jacobians)) * -parameters.damping
    references[0] -= parameters.stiffness * impedance * violation
    coefficients = Coefficients(where(violation < 0, weight(impedance, invweight), 0.0), mu_squared)
    return Constraint(coefficients, jacobians, references)

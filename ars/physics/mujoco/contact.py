"""Contacts as rows for the solver, as `mj_instantiateContact`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ars.compiler.functions import maximum
from ars.compiler.guards import guard
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, table
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, is_traced, is_zero, where
from ars.physics.mujoco.costs import ONE_SIDED, Coefficients, Cost, Ellipse, Pyramid
from ars.physics.mujoco.data import DerivedData
from ars.physics.mujoco.impedance import SolverParameters, solver_parameters, weight
from ars.physics.mujoco.kinematics import kinematics, tree, wrench_of
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.packing import PackedContacts
from ars.physics.mujoco.solver import RowBatch, Solver
from ars.physics.mujoco.system import Constraint
from ars.physics.mujoco.warmstart import CONTACT_ROWS
from ars.physics.vectors import ZERO, Matrix, Vector, choose, dot, join, nonzero, rows, vector, zeros

if TYPE_CHECKING:
    from ars.physics.mujoco.collision import Contact, Group, Pair

_LEAST_FRICTION = 1e-5  # mjMINMU


class Touch(NamedTuple):
    """A contact, before its Jacobians."""

    coefficients: Coefficients
    wrenches: Matrix  # Of each row, on the second body and about the origin.
    damping: Scalar
    push: Scalar  # The acceleration that its depth asks for.


class Contacts:
    """One group's. `touches` has them in the group's order, each with its first row in the warm start."""

    cost: Cost

    def __init__(self, m: Model, d: DerivedData, group: Group, solver: Solver, first_slot: int) -> None:
        self.group, self._m, self._d, self._warmstart, self._first_slot = group, m, d, solver.warmstart, first_slot
        self.touches: Queue[tuple[Touch, Scalar]] = Queue(len(group.slots))
        self.touches.clear()
        self._pairs = list(dict.fromkeys(group.slots))
        chains, dofs = m.tree.chains, np.arange(m.nv)
        bodies = {(pair.geom1.bodyid, pair.geom2.bodyid) for pair in self._pairs}
        # A joint that carries both geoms moves neither against the other.
        signs = {(a, b): 1.0 * np.isin(dofs, chains[b]) - np.isin(dofs, chains[a]) for a, b in bodies}
        self._signs = np.array([signs[pair.geom1.bodyid, pair.geom2.bodyid] for pair in group.slots])
        self._places: Queue[Scalar] | None = None
        on_one_body = all(_moving_body(m, pair) for pair in self._pairs)
        if on_one_body and (solver.system.adds_to_bodies or m.geom_type[self._pairs[0].geom1.id] == "plane"):
            self._add_by_slot(solver, solver.new_batch(len(group.slots), on_one_body))
        else:
            self._add_packed(solver)

    def remember(self) -> None:
        """After the solve, bring the residuals of packed contacts back to their slots."""
        residuals, start = self._warmstart.residuals, self._packed_row(0)
        for number, place in self._places.items() if self._places else ():
            _, row = self.touches[number]
            residuals.write([residuals.gather(place * CONTACT_ROWS + (start + n)) for n in range(self.cost.size)], row)

    def _add_by_slot(self, solver: Solver, batch: RowBatch) -> None:
        signs, bodies = Lookup(self._signs), table([_moving_body(self._m, p) for p in self.group.slots], Type.INDEX)
        for slot, touch, row, is_new in self._each():
            constraint = self._rows(touch, signs[slot])._replace(body=bodies[slot])
            self._push(solver, batch, row, constraint, is_new, self._warmstart.residuals.read(row, self.cost.size))

    def _add_packed(self, solver: Solver) -> None:
        packed, self._places = PackedContacts(len(self.group.slots)), Queue(len(self.group.slots))
        self._places.clear()
        bodies = Lookup([(pair.geom1.bodyid, pair.geom2.bodyid) for pair in self.group.slots])
        for slot, touch, row, is_new in self._each():
            head = [*touch.coefficients[:2], touch.damping, touch.push, *bodies[slot], where(is_new, 1.0, 0.0)]
            numbers = join(head, self._warmstart.residuals.read(row, self.cost.size), touch.wrenches.ravel())
            self._places.push(packed.push(numbers, only=touch.coefficients.weight > 0))
        batch = solver.new_batch(packed.capacity)
        for place, own in packed.items(absent=join([0.0, 1.0], zeros(len(numbers) - 2))):
            (weight, threshold, damping, push, first, second, new), last, wrenches = np.split(
                own, [7, 7 + self.cost.size]
            )
            touch = Touch(Coefficients(weight, threshold), wrenches.reshape(-1, 6), damping, push)
            self._push(
                solver, batch, self._packed_row(place), self._rows(touch, self._signs_of(first, second)), new > 0, last
            )

    def _push(self, solver: Solver, batch: RowBatch, row: Scalar, own: Constraint, is_new: Mask, last: Vector) -> None:
        solver.push(batch, row, self.cost, own, choose(is_new, self.cost.new_guess(own.references), last))

    def _packed_row(self, place: Scalar) -> Scalar:
        return place * CONTACT_ROWS + (self._warmstart.first_packed + self._first_slot * CONTACT_ROWS)

    def _signs_of(self, first: Scalar, second: Scalar) -> Vector:
        varies = (self._signs != self._signs[0]).any(axis=0)
        return np.where(varies, dof_signs(self._m, first, second), self._signs[0].astype(object))

    def _rows(self, touch: Touch, signs: Vector) -> Constraint:
        jacobians, axes = zeros(len(touch.wrenches), self._m.nv), kinematics(self._m, self._d).axes
        for dof in nonzero(signs):
            jacobians[:, dof] = touch.wrenches @ axes[dof] * signs[dof]
        references = vector(*(dot(row, self._d.qvel) for row in jacobians)) * -touch.damping
        references[0] += touch.push
        return Constraint(touch.coefficients, jacobians, references, touch.wrenches)

    def _each(self) -> Iterator[tuple[Scalar, Touch, Scalar, Mask]]:
        """A loop over the slots that some lane has. With each come its first row, and whether it is new."""
        m, axes = self._m, kinematics(self._m, self._d).axes[self._signs.any(axis=0)]
        settings = {pair: _contact_settings(m, pair) for pair in self._pairs}
        by_slot = _BySlot([settings[pair] for pair in self.group.slots])
        # A body whose centre of mass cannot move, such as a wheel on a fixed axle, has no inverse weight.
        rigid = ", or ".join([_names(m, pair) for pair in self._pairs if is_zero(settings[pair][0])][:3])
        for _, contact in self.group.contacts.items():
            invweight, *given = by_slot[contact.slot]
            if rigid:
                guard((contact.dist < 0) & (invweight == 0), f"{rigid} touched, and MuJoCo takes that contact as rigid")
            parameters, friction = SolverParameters(*given[:7]), vector(*given[7:])
            wrenches = _wrenches(contact, friction)
            kept = [n for n, own in enumerate(wrenches) if n == 0 or any(not is_zero(own @ axis) for axis in axes)]
            if m.opt.noslip_iterations and m.opt.cone == "elliptic":  # Even an empty row then bears on the others.
                kept = list(range(len(wrenches)))
            mu_squared = friction[0] * friction[0] / maximum(m.opt.impratio, 1e-15) if len(friction) else 0.0
            self.cost = Ellipse(len(kept)) if len(kept) > 1 else ONE_SIDED
            if len(friction) and m.opt.cone == "pyramidal":
                self.cost = Pyramid(len(kept), normals=2 * (len(wrenches) - len(kept)))
                invweight, mu_squared = invweight * (2 * (1 + friction[0] * friction[0]) * mu_squared), 0.0
            impedance = parameters.impedance(contact.dist)
            coefficients = Coefficients(where(contact.dist < 0, weight(impedance, invweight), 0.0), mu_squared)
            touch = Touch(
                coefficients, wrenches[kept], parameters.damping, parameters.reference(impedance, contact.dist, 0.0)
            )
            row, is_new = self._warmstart.recall(contact.slot + self._first_slot, contact.dist < 0)
            self.touches.push((touch, row))
            yield contact.slot, touch, row, is_new


def add_contacts(m: Model, d: DerivedData, solver: Solver) -> list[Contacts]:
    from ars.physics.mujoco.collision import collide  # It imports MuJoCo.

    result, first_slot = [], 0
    for group in collide(tree(m, d), m.pairs, kinematics(m, d)) if m.pairs else ():
        result.append(Contacts(m, d, group, solver, first_slot))
        first_slot += len(group.slots)
    return result


def dof_signs(m: Model, first: Scalar, second: Scalar) -> Vector:
    """1 where a degree of freedom moves only the second body, and -1 where only the first."""
    signs = zeros(m.nv)
    for dof in range(m.nv):
        moved = [body for body, chain in enumerate(m.tree.chains) if dof in chain]  # They are numbered in one run.
        middle, reach = (moved[0] + moved[-1]) / 2, len(moved) / 2
        one, other = (where(abs(body - middle) < reach, 1.0, 0.0) for body in (first, second))
        signs[dof] = other - one
    return signs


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

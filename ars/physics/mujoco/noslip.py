"""`mj_solNoSlip`: after the main solver, a few sweeps of Gauss-Seidel make friction rigid. Normal forces stay.

The sweeps stop far short of converging, so their order, their count and their thresholds are all MuJoCo's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import clip, maximum, sqrt
from ars.compiler.guards import guard
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, variables
from ars.compiler.tracer import Mask, Scalar, double, invert, real, where
from ars.physics.factor import Factor
from ars.physics.mujoco.constraint import Constraints
from ars.physics.mujoco.contact import Contacts, Touch, dof_signs
from ars.physics.mujoco.contact_order import ContactOrder
from ars.physics.mujoco.costs import Coefficients, Cost, Ellipse
from ars.physics.mujoco.data import DerivedData
from ars.physics.mujoco.equality import equality
from ars.physics.mujoco.islands import Islands
from ars.physics.mujoco.kinematics import kinematics
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.system import Factorization
from ars.physics.vectors import Matrix, Vector, choose, each, join, nonzero, rows, vector, zeros

_MOST_CONTACTS = 128  # With friction, in one lane.
_MIN_VALUE, _SMALL, _NEWTON_STEPS = 1e-15, 1e-10, 20


class _Row(NamedTuple):
    """One direction of friction. All is zero in a lane that does not have it, but for `least_mobility`."""

    force: Scalar = 0.0
    bound: Scalar = 0.0  # On its force, or in an elliptic cone, on the length of them all.
    residual: Scalar = 0.0  # As the main solver left it.
    tree: Scalar = 0.0
    least_mobility: Scalar = 1.0
    mobility: Scalar = 0.0  # How far a unit of its force moves its residual.


_ROW, _SIDES = len(_Row._fields), 8  # A contact's row also has a wrench and two bodies.


def remove_slip(
    m: Model, d: DerivedData, constraints: Constraints, qacc: Slots, mass: Factorization, islands: Islands
) -> Vector:
    """The change in acceleration. From then on the solver gives the new forces."""
    if not constraints.friction and all(own.cost.size == 1 for own in constraints.contacts):
        return zeros(m.nv)
    sweeps = _Sweeps(m, d, constraints, islands)
    sweeps.note_constraints(qacc)
    sweeps.list_joint_friction()
    sweeps.list_contacts()
    sweeps.whiten(mass)
    change = sweeps.run()
    sweeps.hand_back_forces()
    return mass.outwards(change * each(sqrt, mass.inverse_diagonal))


class _Sweeps:
    """Each lane has its own list of rows: friction loss first, and then the same number for each of its contacts."""

    def __init__(self, m: Model, d: DerivedData, constraints: Constraints, islands: Islands) -> None:
        self._m, self._d, self._constraints, self._solver = m, d, constraints, constraints.solver
        self._groups = [own for own in constraints.contacts if own.cost.size > 1]
        self._order, self._islands = ContactOrder(m, self._groups), islands
        self._first, self._size = len(constraints.friction), max((own.cost.size - 1 for own in self._groups), default=0)
        self._slots = sum(len(own.group.slots) for own in self._groups)
        self._capacity = min(self._slots, _MOST_CONTACTS)
        most = self._first + self._size * self._capacity
        self._rows, self._sides, self._directions = (Slots(most * n, temporary=True) for n in (_ROW, _SIDES, m.nv))
        self._places = {own: Slots(len(own.group.slots), temporary=True) for own in self._groups}
        self._contacts = Slots(1, Type.INDEX, temporary=True)  # In the lane that has the most.
        self._total = variables(zeros(m.nv))  # The change in acceleration, where the mass matrix is the identity.

    def note_constraints(self, qacc: Slots) -> None:
        """Each one joins its trees, and the first sweep is credited with the cost of its softness."""

        def note(trees: Sequence[Scalar], weight: Scalar, squares: Scalar) -> None:
            if trees:
                self._islands.join(trees, weight > 0)
                self._islands.gain(trees[0], where(weight > 0, 0.5 * squares / weight, 0.0))

        for tie in equality(self._m, self._d):
            force = tie.force(qacc.read())
            note(self._islands.trees_of(nonzero(tie.jacobian)), tie.weight, force * force)
        limits = (side for sides in self._constraints.limits.values() for side in sides)
        for batch in (*self._constraints.friction, *limits):
            force, weight = self._solver.force(batch), batch.entries[0].constraint.coefficients.weight
            note(self._islands.trees_of(batch.dofs), weight, force * force)
        for own in self._constraints.contacts:
            for _, slot, touch, row in _touches(own):
                squares = self._squared_forces(own.cost, touch.coefficients, row)
                note(list(self._trees(own)[slot]), touch.coefficients.weight, squares)

    def _squared_forces(self, cost: Cost, coefficients: Coefficients, row: Scalar) -> Scalar:
        forces = self._solver.forces(cost, coefficients, row)
        if isinstance(cost, Ellipse):
            return forces[0] * forces[0] + coefficients.threshold * (forces[1:] @ forces[1:])
        return -coefficients.weight * (forces @ self._solver.residuals(cost, row))

    def _trees(self, own: Contacts) -> Lookup:
        """Of each slot's two bodies. One that cannot move counts as the other."""
        chains = self._m.tree.chains
        dofs = (chains[pair.geom1.bodyid][:1] + chains[pair.geom2.bodyid][:1] for pair in own.group.slots)
        return Lookup([(self._islands.trees_of(roots) * 2)[:2] for roots in dofs])

    def list_joint_friction(self) -> None:
        for item in repeat(self._first * self._m.nv):
            self._directions[item] = 0.0
        for place, batch in enumerate(self._constraints.friction):
            ((weight, reach, _), (jacobian,), *_), row = batch.entries[0]
            (residual,), tree = self._solver.residuals(batch.cost, row), self._islands.trees_of(batch.dofs)[0]
            self._rows.write(_Row(self._solver.force(batch), weight * reach, residual, tree), place * _ROW)
            for dof in nonzero(jacobian):
                self._directions[place * self._m.nv + dof] = jacobian[dof]

    def list_contacts(self) -> None:
        count, self._contacts[0] = variables([0.0]), 0
        for own in self._groups:
            for _, _, touch, _ in _touches(own):
                count[0] += where(touch.coefficients.weight > 0, 1.0, 0.0)
        if self._slots > self._capacity:
            guard(count[0] > self._capacity, f"more than {self._capacity} contacts were there at once, under `noslip`")
        for place in repeat(self._capacity, lambda: count[0] > real(self._contacts[0])):
            self._contacts[0] = place + 1
        for place in repeat(self._contacts[0] * self._size):
            self._rows.write(_Row(), (place + self._first) * _ROW)
            self._sides.write(zeros(_SIDES), place * _SIDES)
        for own in self._groups:
            self._list_group(own)
        for place in repeat(self._contacts[0] * self._size) if self._groups else ():
            *wrench, first, second = self._sides.read(place * _SIDES, _SIDES)
            jacobian = kinematics(self._m, self._d).axes @ vector(*wrench) * dof_signs(self._m, first, second)
            self._directions.write(jacobian, (place + self._first) * self._m.nv)

    def _list_group(self, own: Contacts) -> None:
        bodies = Lookup([(pair.geom1.bodyid, pair.geom2.bodyid) for pair in own.group.slots])
        for number, slot, touch, row in _touches(own):
            self._places[own][number] = mine = self._order.place(own, slot)
            listed = list(self._friction_of(own.cost, touch, row, self._trees(own)[slot][0]))
            for place in repeat(self._contacts[0]):
                with when(here := (touch.coefficients.weight > 0) & (mine == real(place))):
                    for way, (numbers, wrench) in enumerate(zip(listed, touch.wrenches[1:], strict=True)):
                        at = place * self._size + way
                        self._rows.write(numbers, (at + self._first) * _ROW, only=here)
                        self._sides.write(join(wrench, bodies[slot]), at * _SIDES, only=here)

    def _friction_of(self, cost: Cost, touch: Touch, row: Scalar, tree: Scalar) -> Iterator[_Row]:
        """In a pyramid, two opposite edges keep the sum of their forces, which bounds the difference."""
        forces, (normal, *ways) = self._solver.forces(cost, touch.coefficients, row), self._solver.residuals(cost, row)
        for way, (force, residual, wrench) in enumerate(zip(forces[1:], ways, touch.wrenches[1:], strict=True)):
            edges = maximum(-normal - residual, 0.0) + maximum(residual - normal, 0.0)
            bound = forces[0] if isinstance(cost, Ellipse) else touch.coefficients.weight * edges
            axis = wrench[3:] if way < 2 else wrench[:3]  # Its length is the coefficient of friction.
            yield _Row(force, bound, residual, tree, _SMALL * (axis @ axis))

    def whiten(self, mass: Factorization) -> None:
        nv, inverse_root = self._m.nv, each(sqrt, mass.inverse_diagonal)
        for place in repeat(self._contacts[0] * self._size + self._first):
            direction = mass.inwards(self._direction(place)) * inverse_root
            self._directions.write(direction, place * nv)
            self._rows[place * _ROW + _Row._fields.index("mobility")] = direction @ direction

    def run(self) -> Vector:
        stock, has_cones = self._m.stock, any(isinstance(own.cost, Ellipse) for own in self._groups)
        for _ in repeat(stock.opt.noslip_iterations, self._islands.any_goes_on):
            for place in repeat(self._first if has_cones else self._contacts[0] * self._size + self._first):
                self._relax_row(place)
            for contact in repeat(self._contacts[0]) if has_cones else ():
                self._relax_cone(contact * self._size + self._first)
            self._islands.end_iteration(stock.opt.noslip_tolerance)
        return self._total.read()

    def _row(self, place: Scalar) -> _Row:
        return _Row(*self._rows.read(place * _ROW, _ROW))

    def _direction(self, place: Scalar) -> Vector:
        return self._directions.read(place * self._m.nv, self._m.nv)

    def _relax_row(self, place: Scalar) -> None:
        row = self._row(place)
        with when(lanes := (row.bound > 0) & self._islands.goes_on(row.tree)):
            residual = row.residual + self._direction(place) @ self._total.read()
            wanted = where(row.mobility < _MIN_VALUE, 0.0, row.force - residual / row.mobility)
            change = where(lanes, clip(wanted, -row.bound, row.bound) - row.force, 0.0)
            self._islands.gain(row.tree, -change * (0.5 * change * row.mobility + residual))
            self._push(place, change)

    def _relax_cone(self, first: Scalar) -> None:
        """In double precision, or round-off would pass MuJoCo's test for a singular matrix."""
        own, places = self._row(first), [first + way for way in range(self._size)]
        with when(lanes := (own.bound > 0) & self._islands.goes_on(own.tree)):
            listed, directions = list(map(self._row, places)), rows(map(self._direction, places), self._m.nv)
            forces = vector(*(double(row.force) for row in listed))
            residuals = each(double, vector(*(row.residual for row in listed)) + directions @ self._total.read())
            matrix = (exact := rows((each(double, own) for own in directions), self._m.nv)) @ exact.T
            for way, row in enumerate(listed):
                matrix[way, way] = maximum(matrix[way, way], double(row.least_mobility))
            rolls = listed[-1].bound > 0 if self._size > 3 else False
            change = _within_cone(matrix, residuals - matrix @ forces, double(own.bound), rolls, lanes) - forces
            gain = -(change @ (matrix @ change * 0.5 + residuals))
            lanes &= gain >= -_SMALL
            self._islands.gain(own.tree, where(lanes, real(gain), 0.0))
            for place, item in zip(places, change, strict=True):
                self._push(place, where(lanes, real(item), 0.0))

    def _push(self, place: Scalar, change: Scalar) -> None:
        self._rows[place * _ROW] += change
        self._total.write(self._total.read() + self._direction(place) * change)

    def hand_back_forces(self) -> None:
        solver, changes = self._solver, Slots(len(self._solver.warmstart.residuals), temporary=True)
        for item in repeat(solver.warmstart.first_contact):
            changes[item] = 0.0
        for place, batch in enumerate(self._constraints.friction):
            changes[batch.entries[0].first_row] = self._row(place).force - solver.force(batch)
        for own in self._constraints.contacts:
            for number, _, touch, row in _touches(own):
                changes[row], before = 0.0, solver.forces(own.cost, touch.coefficients, row)
                for way in range(own.cost.size - 1):
                    force = self._rows.gather((self._places[own][number] * self._size + (self._first + way)) * _ROW)
                    changes[row + 1 + way] = where(touch.coefficients.weight > 0, force - before[1 + way], 0.0)
        solver.changes = changes


def _touches(own: Contacts) -> Iterator[tuple[Scalar, Scalar, Touch, Scalar]]:
    """A loop over a group's contacts: each one's number, its slot, and its first row in the warm start."""
    for number, (touch, row) in own.touches.items():
        yield number, own.group.contacts[number].slot, touch, row


def _within_cone(matrix: Matrix, slopes: Vector, radius: Scalar, rolls: Mask, lanes: Mask) -> Vector:
    """As `mju_QCQP`: the least x'Ax / 2 + b'x with |x| <= radius, by Newton's method on the multiplier."""
    size, backwards = len(slopes), matrix[::-1, ::-1]  # `Factor` starts from the last row.
    pivots = 1.0 / Factor(backwards).inverse_diagonal
    is_regular = reduce(lambda a, b: a & b, [pivot >= _SMALL for pivot in pivots], rolls)
    is_regular = (is_regular | (invert(rolls) & (np.prod(pivots) >= _SMALL))) & (radius >= _MIN_VALUE)
    best, multiplier = variables(zeros(size), Type.DOUBLE), variables([0.0], Type.DOUBLE)
    searching = variables([lanes & is_regular], Type.MASK)
    for _ in repeat(_NEWTON_STEPS, lambda: searching[0]):
        factor = Factor(backwards + np.diag([multiplier[0]] * size))
        point = factor.solve(-slopes[::-1])
        best.write(point[::-1], only=searching[0])
        excess = point @ point - radius * radius
        step = excess / (2.0 * (point @ factor.solve(point)))
        searching[0] &= (excess >= _SMALL) & (step >= _SMALL)
        multiplier.write([multiplier[0] + step], only=searching[0])
    point = best.read()
    return choose(multiplier[0] != 0, point * (radius / sqrt(maximum(point @ point, _MIN_VALUE))), point)

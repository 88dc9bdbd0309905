"""The solver's rows: joint limits, and each contact's normal and friction."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import minimum
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, current_trace, is_zero, real, where
from ars.physics.bullet.collision import Collisions, Contact
from ars.physics.bullet.manifolds import POINTS
from ars.physics.bullet.model import BulletModel, Limit
from ars.physics.factor import Factor
from ars.physics.kinematics import Pose
from ars.physics.vectors import Vector, choose, cross, normalized, vector, zeros

# The share of an error that one substep corrects.
_CONTACT_ERP, _LIMIT_ERP = 0.9, 0.2
_CONTACT_SLOP = 1e-5
_DEEPEST_PUSHED_LIMIT = float(np.float32(0.04))
# Without this, float32's round-off lifts a joint that rests on its limit off it.
_LIMIT_REACH_IN_SINGLE = 3e-8


class Row(NamedTuple):
    direction: Vector  # The whitened Jacobian.
    target: Scalar  # The change in velocity along it that the constraint asks for.
    mobility: Scalar  # The change that a unit of impulse makes.
    mass: Scalar  # Its inverse, or zero in the lanes that do not have this row.


class ContactRows(NamedTuple):
    normal: Row
    tangents: tuple[Row, ...]  # A planar robot has only one.
    friction: Scalar


class Constraints:
    def __init__(self, model: BulletModel, pose: Pose, factor: Factor, free_velocity: Vector) -> None:
        self._model, self._pose, self._factor, self._velocity = model, pose, factor, free_velocity
        self.inverse_root = factor.inverse_root()

    def limit(self, limit: Limit, qpos: Vector) -> Queue[Row]:
        rows: Queue[Row] = Queue(1)
        rows.clear()
        above_low, below_high = real(qpos[limit.joint.qpos] - limit.low), real(limit.high - qpos[limit.joint.qpos])
        room = minimum(above_low, below_high)
        reached = room <= (_LIMIT_REACH_IN_SINGLE if current_trace().program.real is Type.SINGLE else 0.0)
        with when(reached):
            jacobian = zeros(len(self._velocity))
            jacobian[limit.joint.dof] = where(above_low <= below_high, 1.0, -1.0)
            push = where(room > -_DEEPEST_PUSHED_LIMIT, room * (-_LIMIT_ERP / self._model.substep_seconds), 0.0)
            rows.push(self._row(reached, push, jacobian))
        return rows

    def contacts(self, collisions: Collisions) -> list[Queue[ContactRows]]:
        """Each body's contacts get code of their own, which knows their zeros, unless the robot can touch itself."""
        pairs = self._model.pairs
        if any(pair.second for pair in pairs):
            return [self._contacts_of(range(len(pairs)), collisions)]
        groups = itertools.groupby(range(len(pairs)), lambda number: pairs[number].bodies)
        return [self._contacts_of(list(numbers), collisions) for _, numbers in groups]

    def _contacts_of(self, numbers: Sequence[int], collisions: Collisions) -> Queue[ContactRows]:
        tree, pairs = self._model.tree, [self._model.pairs[number] for number in numbers]
        frictions = Lookup([[pair.friction] for pair in pairs])
        moved = Lookup([[np.isin(range(tree.nv), tree.chains[body]) for body in pair.bodies] for pair in pairs])
        rows: Queue[ContactRows] = Queue(POINTS * len(pairs))
        rows.clear()
        for member in repeat(len(pairs)):
            for contact in collisions.of_pair(numbers[0] + member):
                rows.push(self._contact(contact, *frictions[member], *moved[member]))
        return rows

    def _contact(self, contact: Contact, friction: Scalar, moves_first: Vector, moves_second: Vector) -> ContactRows:
        def jacobians(direction: Vector) -> list[Vector]:
            sides = (contact.on_first, moves_first), (contact.on_second, -moves_second)
            return [self._pose.jacobian(_nonzero(moves), point, direction) * moves for point, moves in sides]

        gap, rate = contact.distance + _CONTACT_SLOP, 1 / self._model.substep_seconds
        normal = self._row(contact.lanes, -gap * where(gap > 0, rate, _CONTACT_ERP * rate), *jacobians(contact.normal))
        sideways = [both for both in map(jacobians, _tangents(contact.normal)) if any(map(_nonzero, both))]
        return ContactRows(normal, tuple(self._row(contact.lanes, 0.0, *both) for both in sideways), friction)

    def _row(self, lanes: Mask, velocity: Scalar, *jacobians: Vector) -> Row:
        """Bullet adds up the mobilities of the two sides, even where they are parts of one robot."""
        sides = [self._factor.whiten(jacobian, self.inverse_root) for jacobian in jacobians]
        mobility = sum(side @ side for side in sides)
        return Row(
            sum(sides[1:], sides[0]),
            velocity - sum(jacobians) @ self._velocity,
            mobility,
            where(lanes, 1.0 / mobility, 0.0),
        )


def _nonzero(values: Vector) -> list[int]:
    return [place for place, value in enumerate(values) if not is_zero(value)]


def _tangents(normal: Vector) -> tuple[Vector, Vector]:
    """The two that btPlaneSpace1 picks."""
    x, y, z = normal
    first = normalized(choose(abs(z) > 0.5**0.5, vector(0.0, -z, y), vector(-y, x, 0.0)))
    return first, cross(normal, first)

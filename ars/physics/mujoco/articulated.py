"""The linear system of a Newton step by the articulated-body algorithm (Featherstone, chapter 7).

A contact with something fixed adds to its body's inertia, and a limit to its joint's. The work and the code then grow
with the number of bodies, where the mass matrix's factorization grows with the cube of a chain's length.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.memory import Slots
from ars.compiler.tracer import is_traced
from ars.physics.inertia import SpatialInertia
from ars.physics.kinematics import Pose
from ars.physics.model import Model
from ars.physics.mujoco.costs import Hessian
from ars.physics.mujoco.system import Constraint, Spring, System, columns
from ars.physics.vectors import IDENTITY, Matrix, Vector, add_outer, cross, join, mirrored, rows, zeros

_LOWER = np.tril_indices(6)
_ENTRIES = len(_LOWER[0])
# For each degree of freedom. Beyond them, factorizing the mass matrix takes longer than this algorithm does...
_MOST_PRODUCTS = 50
_MOST_WITH_TIES = 200  # ...unless joints are tied together, which costs more here.


def has_long_chains(tree: Model, has_ties: bool) -> bool:
    depths = {dof: depth for chain in tree.chains for depth, dof in enumerate(chain)}
    return (
        sum(depth * depth for depth in depths.values()) / 2
        > (_MOST_WITH_TIES if has_ties else _MOST_PRODUCTS) * tree.nv
    )


class ArticulatedSystem(System):
    """Each body's quantities are about its own frame's origin, which keeps the digits of a small one far out."""

    adds_to_bodies = True

    def __init__(
        self, tree: Model, pose: Pose, inertias: list[SpatialInertia], diagonal: Vector, right: Vector
    ) -> None:
        super().__init__(right)
        self._tree, self._pose, self._inertias, self._first_diagonal = tree, pose, inertias, diagonal.copy()
        self._diagonal = Slots(tree.nv, temporary=True, local=True)
        self._added = Slots(_ENTRIES * len(tree.bodies), temporary=True)
        self._origins = Slots(3 * len(tree.bodies), temporary=True)
        self._origins.write(join(*(frame.position for frame in pose.frames)))
        self._has_contacts = False

    def tie(self, spring: Spring) -> None:
        self.ties.append(spring)

    def restore(self) -> None:
        super().restore()
        self._diagonal.write(self._first_diagonal)
        for body in repeat(len(self._tree.bodies)):
            self._added.write(zeros(_ENTRIES), body * _ENTRIES)

    def takes(self, dofs: set[int], on_one_body: bool) -> bool:
        return on_one_body or len(dofs) <= 1

    def add_hessian(self, constraint: Constraint, hessian: Hessian) -> None:
        if not is_traced(constraint.body):
            for dof in columns(constraint.jacobians):
                self._diagonal[dof] += constraint.jacobians[:, dof] @ (hessian @ constraint.jacobians[:, dof])
            return
        origin, start = self._origins.read(constraint.body * 3, 3), constraint.body * _ENTRIES
        wrenches = rows((_moved(wrench, -origin) for wrench in constraint.wrenches), 6)
        self._added.write(self._added.read(start, _ENTRIES) + (wrenches.T @ (hessian @ wrenches))[_LOWER], start)
        self._has_contacts = True

    def factor(self) -> ArticulatedFactor:
        def inertia(body: int) -> Matrix:
            own, lower = self._inertias[body], zeros(6, 6)
            lower[:3, :3], lower[3:, 3:] = own.rotational, IDENTITY * own.mass
            lower[3:, :3] = rows((cross(own.moment, unit) for unit in IDENTITY), 3)
            if self._has_contacts:
                lower[_LOWER] += self._added.read(body * _ENTRIES, _ENTRIES)
            return lower

        return ArticulatedFactor(self._tree, self._pose, inertia, self._diagonal.read())


class ArticulatedFactor:
    """The same L'DL as `Factor`, with each row of L as a wrench that the joints nearer the root take their share of."""

    def __init__(self, tree: Model, pose: Pose, inertia: Callable[[int], Matrix], diagonal: Vector) -> None:
        """`inertia` gives the lower triangle of a body's own."""
        self._bodies = [
            (n, body.parent, tree.chains[n][len(tree.chains[body.parent]) :])
            for n, body in enumerate(tree.bodies)
            if tree.chains[n]
        ]
        self._arms = [
            frame.position - pose.frames[body.parent].position
            for body, frame in zip(tree.bodies, pose.frames, strict=True)
        ]
        self._axes, self._lower, self.inverse_diagonal = zeros(tree.nv, 6), zeros(tree.nv, 6), zeros(tree.nv)
        carried = [zeros(6, 6) for _ in tree.bodies]
        for body, parent, dofs in reversed(self._bodies):
            own = inertia(body) + carried[body]
            for dof in reversed(dofs):
                self._axes[dof] = axis = _motion_at(pose.axes[dof], pose.frames[body].position)
                momentum = mirrored(own) @ axis
                self.inverse_diagonal[dof] = inverse = 1.0 / (axis @ momentum + diagonal[dof])
                self._lower[dof] = momentum * inverse
                add_outer(own, momentum, -inverse)
            if tree.chains[parent]:
                half = rows((_moved(row, self._arms[body]) for row in mirrored(own)), 6)
                carried[parent] += rows((_moved(column, self._arms[body]) for column in half.T), 6)

    def inwards(self, values: Vector) -> Vector:
        x, wrenches = values.copy(), [zeros(6) for _ in self._arms]
        for body, parent, dofs in reversed(self._bodies):
            for dof in reversed(dofs):
                x[dof] -= self._axes[dof] @ wrenches[body]
                wrenches[body] += self._lower[dof] * x[dof]
            wrenches[parent] += _moved(wrenches[body], self._arms[body])
        return x

    def outwards(self, values: Vector) -> Vector:
        x, motions = values.copy(), [zeros(6) for _ in self._arms]
        for body, parent, dofs in self._bodies:
            motions[body] = _motion_at(motions[parent], self._arms[body])
            for dof in dofs:
                x[dof] -= self._lower[dof] @ motions[body]
                motions[body] += self._axes[dof] * x[dof]
        return x


def _moved(wrench: Vector, arm: Vector) -> Vector:
    """The same wrench, about a point from which the old one lies at `arm`."""
    return join(wrench[:3] + cross(arm, wrench[3:]), wrench[3:])


def _motion_at(motion: Vector, arm: Vector) -> Vector:
    return join(motion[:3], motion[3:] + cross(motion[:3], arm))

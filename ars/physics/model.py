"""A tree of rigid bodies: what never changes while it moves."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from functools import cached_property

from ars.compiler.tracer import Scalar
from ars.physics.vectors import IDENTITY, ZERO, Matrix, Vector


class Unmodelled(Exception):
    """A simulator's model has something that would move otherwise here. The message names it, as a clause."""


class JointKind(enum.Enum):
    HINGE = "hinge"
    SLIDE = "slide"
    BALL = "ball"  # Its position is a quaternion.
    FREE = "free"  # A point in the world and a quaternion. Its velocity is linear, then angular.


_DOFS = {JointKind.HINGE: 1, JointKind.SLIDE: 1, JointKind.BALL: 3, JointKind.FREE: 6}


@dataclass(frozen=True, eq=False)
class Joint:
    kind: JointKind
    qpos: int  # Where its position starts in the state...
    dof: int  # ...and where its velocity does.
    axis: Vector = field(default_factory=ZERO.copy)  # In the body's frame, of unit length.
    anchor: Vector = field(default_factory=ZERO.copy)
    reference: Scalar = 0.0  # The position at which the body is where the model puts it.
    axis_length: float = 1.0  # Bullet scales a hinge's velocity by this, but not its angle.
    world_axes: bool = False  # A free joint's angular velocity is in the world's axes, not the body's.

    @property
    def dofs(self) -> range:
        return range(self.dof, self.dof + _DOFS[self.kind])

    @property
    def coordinates(self) -> range:
        """Its part of the positions."""
        return range(self.qpos, self.qpos + _DOFS[self.kind] + (self.kind in (JointKind.BALL, JointKind.FREE)))


@dataclass(frozen=True, eq=False)
class Body:
    name: str
    parent: int
    position: Vector = field(default_factory=ZERO.copy)  # Of its frame in the parent's, before its joints move.
    rotation: Matrix = field(default_factory=IDENTITY.copy)
    joints: tuple[Joint, ...] = ()
    mass: Scalar = 0.0
    centre: Vector = field(default_factory=ZERO.copy)  # Of mass.
    principal_moments: Vector = field(default_factory=ZERO.copy)
    principal_axes: Matrix = field(default_factory=IDENTITY.copy)  # As columns.


@dataclass(frozen=True, eq=False)
class Model:
    bodies: tuple[Body, ...]  # The first is the world, and parents come before their children.
    gravity: Vector

    @cached_property
    def joints(self) -> list[Joint]:
        return [joint for body in self.bodies for joint in body.joints]

    @cached_property
    def nv(self) -> int:
        """The number of degrees of freedom."""
        return sum(len(joint.dofs) for joint in self.joints)

    @property
    def nq(self) -> int:
        return sum(len(joint.coordinates) for joint in self.joints)

    @cached_property
    def chains(self) -> list[list[int]]:
        """For each body, the degrees of freedom that move it, from the root outwards."""
        chains: list[list[int]] = [[]]
        for body in self.bodies[1:]:
            chains.append([*chains[body.parent], *(dof for joint in body.joints for dof in joint.dofs)])
        return chains

    def ancestors(self, body: int) -> list[int]:
        """From its parent to the world."""
        parent = self.bodies[body].parent
        return [parent, *self.ancestors(parent)] if body else []

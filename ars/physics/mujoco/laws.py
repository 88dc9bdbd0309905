"""How each kind of constraint pushes, given its slack: J a - reference, along each of its Jacobians.

Each force is minus the gradient of a convex cost. A contact's first Jacobian is its normal's, and the others are
scaled by their coefficients of friction.
"""

from __future__ import annotations

import abc
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ars.compiler.functions import clip, maximum, sqrt
from ars.compiler.tracer import Scalar, invert, where
from ars.physics.vectors import TINY, Matrix, Vector, choose, constant, join, vector, zeros

_ROUND_OFF = {"single": 1e-5, "double": 1e-13}


class Strength(NamedTuple):
    weight: Scalar  # The force for a unit of slack. Zero in the lanes that do not have the constraint.
    trait: Scalar = 0.0  # One more number, for the laws that need it.


class Linear(NamedTuple):
    """A law about one slack."""

    hessian: Matrix
    offset: Vector

    def force(self, slack: Vector) -> Vector:
        return self.offset - self.hessian @ slack


@dataclass(frozen=True)
class Law(abc.ABC):
    size: int  # How many Jacobians.

    def first_guess(self) -> Vector:
        """A slack at which it holds fast."""
        return join([-1.0], zeros(self.size - 1))

    def next_guess(self, strength: Strength, slack: Vector, trial: Vector) -> Vector:
        return trial

    def springs(self, strength: Strength, slack: Vector) -> tuple[Matrix, Vector]:
        """A contact's law about a slack, as springs: each one's mixture of the Jacobians, and their weights."""
        raise NotImplementedError

    @abc.abstractmethod
    def about(self, strength: Strength, slack: Vector) -> Linear: ...

    @abc.abstractmethod
    def error(self, strength: Strength, slack: Vector, trial: Vector) -> Scalar:
        """How wrong at `trial` the law about `slack` is, as an acceleration."""


@dataclass(frozen=True)
class Pyramid(Law):
    """Each edge is the normal plus or minus another Jacobian, and pushes where its slack is negative."""

    normals: int = 0  # Edges that are only the normal: a limit's one, or two for a direction in which nothing moves.

    def springs(self, strength: Strength, slack: Vector) -> tuple[Matrix, Vector]:
        edges = self._edges()
        repeats = [1.0] * (2 * self.size - 2) + [float(self.normals)]
        weights = [where(own < 0, strength.weight * n, 0.0) for own, n in zip(edges @ slack, repeats, strict=False)]
        return edges, vector(*weights)

    def about(self, strength: Strength, slack: Vector) -> Linear:
        edges, weights = self.springs(strength, slack)
        return Linear((edges.T * weights) @ edges, zeros(self.size))

    def error(self, strength: Strength, slack: Vector, trial: Vector) -> Scalar:
        edges = self._edges()
        return reduce(
            maximum, [where(old < 0, new, -new) for old, new in zip(edges @ slack, edges @ trial, strict=True)]
        )

    def _edges(self) -> Matrix:
        normal, *others = np.eye(self.size)
        return constant([normal + side * other for other in others for side in (1, -1)] + [normal] * (self.normals > 0))


@dataclass(frozen=True)
class Ellipse(Law):
    """An elliptic cone: apart, sliding or stuck. The trait is the friction squared, over `impratio`."""

    def springs(self, strength: Strength, slack: Vector) -> tuple[Matrix, Vector]:
        direction, pushing, across = self._stiffness(strength, slack)
        sideways = constant(np.eye(self.size)[1:]) - np.outer(direction, join([0.0], direction))
        return np.vstack([join([1.0], -direction), sideways]), vector(pushing, *[across] * len(direction))

    def about(self, strength: Strength, slack: Vector) -> Linear:
        direction, pushing, across = self._stiffness(strength, slack)
        hessian, along = zeros(self.size, self.size), pushing - across
        hessian[0, 0] = pushing
        hessian[0, 1:] = hessian[1:, 0] = -direction * pushing
        for i, j in zip(*np.tril_indices(self.size - 1), strict=True):
            hessian[i + 1, j + 1] = hessian[j + 1, i + 1] = direction[i] * along * direction[j] + across * float(i == j)
        return Linear(hessian, zeros(self.size))

    def error(self, strength: Strength, slack: Vector, trial: Vector) -> Scalar:
        unit = Strength(1.0, strength.trait)
        slip, stuck, slides = self._zones(unit, trial)
        push = where(slides, (slip - trial[0]) / (1.0 + unit.trait), 0.0)
        normal = where(stuck, -trial[0], push)
        force = join([normal], trial[1:] * -where(stuck, 1.0 / unit.trait, push / slip))
        wrong = reduce(maximum, abs(force - self.about(unit, slack).force(trial)))
        return wrong - (slip + abs(trial[0]) + normal) * _ROUND_OFF[wrong.type.value]

    def next_guess(self, strength: Strength, slack: Vector, trial: Vector) -> Vector:
        """A slide that turns back has most likely stopped."""
        turned = self._zones(strength, slack)[2] & (slack[1:] @ trial[1:] < 0) & self._zones(strength, trial)[2]
        return choose(turned, self.first_guess(), trial)

    def _stiffness(self, strength: Strength, slack: Vector) -> tuple[Vector, Scalar, Scalar]:
        """The direction of the slide, if there is one, and the weights against the normal and across the slide."""
        (weight, trait), (slip, stuck, slides) = strength, self._zones(strength, slack)
        inverse_slip, sliding = 1.0 / slip, where(slides, weight / (1.0 + trait), 0.0)
        direction = choose(slides, slack[1:] * inverse_slip, zeros(self.size - 1))
        across = where(slides, sliding - sliding * slack[0] * inverse_slip, 0.0)
        return direction, where(stuck, weight, sliding), where(stuck, weight / trait, across)

    @staticmethod
    def _zones(strength: Strength, slack: Vector) -> tuple[Scalar, Scalar, Scalar]:
        slip = sqrt(maximum(slack[1:] @ slack[1:], TINY))
        stuck = strength.trait * slack[0] + slip <= 0
        return slip, stuck, invert(stuck) & (slack[0] < slip)


@dataclass(frozen=True)
class DryFriction(Law):
    """A joint's friction loss. The trait is the slack at which it gives way."""

    size: int = 1

    def first_guess(self) -> Vector:
        return zeros(1)

    def about(self, strength: Strength, slack: Vector) -> Linear:
        (weight, reach), holds = strength, abs(slack[0]) < strength.trait
        offset = where(holds, 0.0, where(slack[0] < 0, weight * reach, -weight * reach))
        return Linear(vector(where(holds, weight, 0.0))[None], vector(offset))

    def error(self, strength: Strength, slack: Vector, trial: Vector) -> Scalar:
        reach = strength.trait
        return abs(self.about(Strength(1.0, reach), slack).force(trial)[0] + clip(trial[0], -reach, reach))

    def next_guess(self, strength: Strength, slack: Vector, trial: Vector) -> Vector:
        """A joint that turns back has most likely stopped."""
        return choose((abs(slack[0]) >= strength.trait) & (slack[0] * trial[0] < 0), self.first_guess(), trial)

"""Each kind of constraint's convex cost, as a function of its residual: J a - reference, for each of its rows.

Its force is minus the gradient. A contact's first row is its normal's, and the others are scaled by their coefficients
of friction.
"""

from __future__ import annotations

import abc
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from ars.compiler.functions import clip, maximum, minimum, sqrt
from ars.compiler.tracer import Mask, Scalar, invert, where
from ars.physics.vectors import TINY, Matrix, Vector, choose, constant, join, vector, zeros

_MOBILITY = 0.3  # About how far friction moves a slide, over a contact's softness. It only steers the guesses.
_ROUND_OFF = {"single": 1e-5, "double": 1e-13}


class Coefficients(NamedTuple):
    weight: Scalar  # MuJoCo's `efc_D`. Zero in the lanes that do not have the constraint.
    threshold: Scalar = 0.0  # Where friction stops holding. `Ellipse` and `DryFriction` say in what terms.
    mobility: Scalar = 0.0  # Of friction loss: about how far a unit of its force moves its residual.


@dataclass(frozen=True)
class ConeHessian:
    """An elliptic cone's. Multiplying by its parts takes half as long as by its entries."""

    direction: Vector  # Of the slide, or zero.
    pushing: Scalar
    across: Scalar

    def __matmul__(self, other: Vector) -> Vector:
        if other.ndim > 1:
            return np.array([self @ column for column in other.T], object).T
        along = self.direction @ other[1:]
        normal = self.pushing * (other[0] - along)
        return join([normal], other[1:] * self.across - self.direction * (normal + self.across * along))


Hessian: TypeAlias = "Matrix | ConeHessian"


class Linear(NamedTuple):
    """The force, as a linear function near one residual."""

    hessian: Hessian
    offset: Vector

    def force(self, residual: Vector) -> Vector:
        return self.offset - self.hessian @ residual


@dataclass(frozen=True)
class Cost(abc.ABC):
    size: int  # How many Jacobians.
    guesses: ClassVar[int] = 6  # The turns after which a line search is quicker.

    def first_guess(self) -> Vector:
        """A residual at which it holds fast."""
        return join([-1.0], zeros(self.size - 1))

    def new_guess(self, references: Vector) -> Vector:
        """For a contact that has just been made."""
        return self.first_guess()

    def next_guess(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Vector:
        return trial

    def springs(self, coefficients: Coefficients, residual: Vector) -> tuple[Matrix, Vector]:
        """A contact's cost about a residual, as springs: each one's mixture of the Jacobians, and their weights."""
        raise NotImplementedError

    @abc.abstractmethod
    def about(self, coefficients: Coefficients, residual: Vector) -> Linear: ...

    @abc.abstractmethod
    def error(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Scalar:
        """How wrong at `trial` the force about `residual` is, as an acceleration."""


@dataclass(frozen=True)
class Pyramid(Cost):
    """Each edge is the normal plus or minus another Jacobian, and pushes where its residual is negative."""

    normals: int = 0  # Edges that are only the normal: a limit's one, or two for a direction in which nothing moves.

    def springs(self, coefficients: Coefficients, residual: Vector) -> tuple[Matrix, Vector]:
        """Two opposite edges together are as good as a spring across the normal and one along it."""
        pushes, mixtures = self._pushes(residual, 1.0), constant(np.eye(self.size))
        plus, minus = pushes[: 2 * self.size - 2].reshape(-1, 2).T
        mixtures[1:, 0] = plus - minus
        return mixtures, join(
            [2.0 * sum(plus * minus) + sum(pushes[2 * self.size - 2 :])], plus + minus
        ) * coefficients.weight

    def about(self, coefficients: Coefficients, residual: Vector) -> Linear:
        edges = self._edges()
        return Linear((edges.T * self._pushes(residual, coefficients.weight)) @ edges, zeros(self.size))

    def new_guess(self, references: Vector) -> Vector:
        """The edges that would push if nothing accelerated."""
        return -references

    def _pushes(self, residual: Vector, weight: Scalar) -> Vector:
        repeats = [1.0] * (2 * self.size - 2) + [float(self.normals)]
        return vector(
            *(where(own < 0, weight * n, 0.0) for own, n in zip(self._edges() @ residual, repeats, strict=False))
        )

    def error(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Scalar:
        edges = self._edges()
        return reduce(
            maximum, [where(old < 0, new, -new) for old, new in zip(edges @ residual, edges @ trial, strict=True)]
        )

    def _edges(self) -> Matrix:
        normal, *others = np.eye(self.size)
        return constant([normal + side * other for other in others for side in (1, -1)] + [normal] * (self.normals > 0))


ONE_SIDED = Pyramid(1, normals=1)


@dataclass(frozen=True)
class Ellipse(Cost):
    """An elliptic cone: apart, sliding or stuck. The threshold is the friction squared, over `impratio`."""

    guesses = 8

    def springs(self, coefficients: Coefficients, residual: Vector) -> tuple[Matrix, Vector]:
        direction, pushing, across = self._stiffness(coefficients, residual)
        sideways = constant(np.eye(self.size)[1:]) - np.outer(direction, join([0.0], direction))
        return np.vstack([join([1.0], -direction), sideways]), vector(pushing, *[across] * len(direction))

    def about(self, coefficients: Coefficients, residual: Vector) -> Linear:
        return Linear(ConeHessian(*self._stiffness(coefficients, residual)), zeros(self.size))

    def error(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Scalar:
        unit = Coefficients(1.0, coefficients.threshold)
        slip, stuck, slides = self._zones(unit, trial)
        push = where(slides, (slip - trial[0]) / (1.0 + unit.threshold), 0.0)
        normal = where(stuck, -trial[0], push)
        force = join([normal], trial[1:] * -where(stuck, 1.0 / unit.threshold, push / slip))
        wrong = reduce(maximum, abs(force - self.about(unit, residual).force(trial)))
        return wrong - (slip + abs(trial[0]) + normal) * _ROUND_OFF[wrong.type.value]

    def next_guess(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Vector:
        """The slide that would be left if only its friction changed, from the linear force to one that it can have."""
        force = self.about(Coefficients(1.0, coefficients.threshold), residual).force(trial)
        free = trial[1:] - force[1:] * _MOBILITY
        softness, slip = coefficients.threshold + _MOBILITY, sqrt(maximum(free @ free, TINY))
        share = minimum(maximum(slip - trial[0], 0.0) / ((1.0 + softness) * slip), 1.0 / softness)
        return join(trial[:1], free * (1.0 - _MOBILITY * share))

    def _stiffness(self, coefficients: Coefficients, residual: Vector) -> tuple[Vector, Scalar, Scalar]:
        """The direction of the slide, if there is one, and the weights against the normal and across the slide."""
        (weight, threshold, _), (slip, stuck, slides) = coefficients, self._zones(coefficients, residual)
        inverse_slip, sliding = 1.0 / slip, where(slides, weight / (1.0 + threshold), 0.0)
        direction = choose(slides, residual[1:] * inverse_slip, zeros(self.size - 1))
        across = where(slides, sliding - sliding * residual[0] * inverse_slip, 0.0)
        return direction, where(stuck, weight, sliding), where(stuck, weight / threshold, across)

    @staticmethod
    def _zones(coefficients: Coefficients, residual: Vector) -> tuple[Scalar, Mask, Mask]:
        slip = sqrt(maximum(residual[1:] @ residual[1:], TINY))
        stuck = coefficients.threshold * residual[0] + slip <= 0
        return slip, stuck, invert(stuck) & (residual[0] < slip)


@dataclass(frozen=True)
class DryFriction(Cost):
    """A joint's friction loss. The threshold is the residual at which it gives way."""

    size: int = 1

    def first_guess(self) -> Vector:
        return zeros(1)

    def about(self, coefficients: Coefficients, residual: Vector) -> Linear:
        (weight, reach, _), holds = coefficients, abs(residual[0]) < coefficients.threshold
        offset = where(holds, 0.0, where(residual[0] < 0, weight * reach, -weight * reach))
        return Linear(vector(where(holds, weight, 0.0))[None], vector(offset))

    def error(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Scalar:
        reach = coefficients.threshold
        return abs(self.about(Coefficients(1.0, reach), residual).force(trial)[0] + clip(trial[0], -reach, reach))

    def next_guess(self, coefficients: Coefficients, residual: Vector, trial: Vector) -> Vector:
        """The residual that would be left if only its force changed, from the linear one to one that it can have."""
        weight, reach, mobility = coefficients
        free = trial[0] - mobility * self.about(coefficients, residual).force(trial)[0]
        return vector(free - mobility * weight * clip(free / (1.0 + mobility * weight), -reach, reach))

"""The bodies' inertias in the world's axes."""

from __future__ import annotations

from dataclasses import dataclass

from ars.compiler.tracer import Scalar, is_traced
from ars.physics.kinematics import Pose
from ars.physics.model import Model
from ars.physics.vectors import IDENTITY, Matrix, Vector, cross, join, symmetric, vector


@dataclass(frozen=True)
class SpatialInertia:
    """About the origin, so that those of several bodies simply add."""

    mass: Scalar
    moment: Vector  # The mass times the centre of mass.
    rotational: Matrix

    @staticmethod
    def of(mass: Scalar, centre: Vector, central: Matrix) -> SpatialInertia:
        """By the parallel axis theorem."""
        moment = centre * mass

        def entry(i: int, j: int) -> Scalar:
            if i != j:
                return central[i, j] - moment[i] * centre[j]
            return central[i, i] + moment[i - 1] * centre[i - 1] + moment[i - 2] * centre[i - 2]

        return SpatialInertia(mass, moment, symmetric(entry))

    def __add__(self, other: SpatialInertia) -> SpatialInertia:
        return SpatialInertia(self.mass + other.mass, self.moment + other.moment, self.rotational + other.rotational)

    def momentum(self, velocity: Vector) -> Vector:
        spin, linear = velocity[:3], velocity[3:]
        return join(self.rotational @ spin + cross(self.moment, linear), linear * self.mass - cross(self.moment, spin))


def central_inertias(model: Model, pose: Pose) -> list[Matrix]:
    """Each body's rotational inertia about its centre of mass."""
    return [
        _central(body.principal_moments, frame.rotation @ body.principal_axes)
        for body, frame in zip(model.bodies, pose.frames, strict=True)
    ]


def _central(moments: Vector, axes: Matrix) -> Matrix:
    # As a ball's plus what is left along each axis: a sphere then needs no axis at all, and a capsule only one.
    if any(map(is_traced, moments)):
        middle, rests = moments[1], list(moments - moments[1])
    else:
        middle = sorted(moments)[1]
        rests = [0.0 if abs(moment - middle) <= 1e-14 * middle else moment - middle for moment in moments]
    scaled = axes * vector(*rests)
    return symmetric(lambda i, j: sum((scaled[i, k] * axes[j, k] for k in range(3)), IDENTITY[i, j] * middle))

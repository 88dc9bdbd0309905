"""What Bullet knows of a robot beyond its tree of bodies."""

from __future__ import annotations

from dataclasses import dataclass

from ars.physics.model import Joint, Model
from ars.physics.vectors import Vector


@dataclass(frozen=True, eq=False)
class Capsule:
    body: int
    ends: tuple[Vector, Vector]  # In the body's frame. They are the same point in a sphere.
    radius: float

    @property
    def is_sphere(self) -> bool:
        return list(self.ends[0]) == list(self.ends[1])


@dataclass(frozen=True, eq=False)
class Pair:
    """Two shapes that can touch. A contact's normal points from the second to the first."""

    first: Capsule
    second: Capsule | None  # None is the floor.
    friction: float
    threshold: float  # A contact is kept while it has neither opened nor slid by more than this.

    @property
    def bodies(self) -> tuple[int, int]:
        return self.first.body, self.second.body if self.second else 0

    @property
    def reach(self) -> float:
        """The distance within which a new contact is made. Two spheres must touch."""
        return 0.0 if self.first.is_sphere and self.second and self.second.is_sphere else self.threshold


@dataclass(frozen=True, eq=False)
class Limit:
    joint: Joint
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class BulletModel:
    tree: Model  # Bullet's link i is body i + 2, and its base is body 1.
    rest_qpos: Vector
    limits: tuple[Limit, ...]  # These and the pairs are in the order in which Bullet solves them.
    pairs: tuple[Pair, ...]
    substeps: int
    substep_seconds: float
    sweeps: int


def body_of_link(link: int) -> int:
    return link + 2

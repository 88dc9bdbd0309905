"""Collision detection: shapes against the floor and against each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import maximum, minimum
from ars.compiler.ir import Type
from ars.compiler.memory import Slots, table
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, any_lane, double, is_traced, real, where
from ars.physics.bullet.manifolds import POINTS, Manifolds
from ars.physics.bullet.model import BulletModel, Capsule
from ars.physics.capsules import Segment, nearest_points
from ars.physics.kinematics import Frame, Pose
from ars.physics.vectors import IDENTITY, TINY, ZERO, Vector, choose, each, join, norm


class Contact(NamedTuple):
    lanes: Mask  # Those that have it. In the others, the rest is zero.
    on_first: Vector
    on_second: Vector
    normal: Vector
    distance: Scalar


class Collisions:
    """One substep's contacts. Making this finds them."""

    def __init__(self, model: BulletModel, pose: Pose, manifolds: Manifolds) -> None:
        self._model, self._pose, self._manifolds = model, pose, manifolds
        self._contacts: Queue[Contact] = Queue(POINTS * len(model.pairs))
        self._starts = Slots(len(model.pairs), Type.INDEX, temporary=True)
        self._contacts.clear()
        self._with_floor()
        if any(pair.second for pair in model.pairs):
            self._with_itself()

    def of_pair(self, pair: Scalar) -> Iterator[Contact]:
        for point in repeat(self._manifolds.most[pair]):
            yield self._contacts[self._starts[pair] + point]

    def _add(self, lanes: Mask, on_first: Vector, on_second: Vector, normal: Vector, distance: Scalar) -> None:
        def kept(value: Scalar) -> Scalar:  # An unused point may hold anything, even NaN.
            return where(lanes, value, 0.0) if is_traced(value) else value

        on_first, on_second, normal = (each(kept, part) for part in (on_first, on_second, normal))
        self._contacts.push(Contact(lanes, on_first, on_second, normal, kept(distance)))

    def _with_floor(self) -> None:
        pose, origin, height = self._pose, self._pose.origin[:2], real(self._pose.origin[2])
        near: Queue[tuple[Scalar, Frame, Vector, Scalar, Scalar]] = Queue(len(self._model.pairs))
        near.clear()
        number: Scalar
        for number, pair in enumerate(self._model.pairs):
            if pair.second is None:
                shape, frame = pair.first, pose.frames[pair.first.body]
                up = frame.rotation[2]
                rise_0, rise_1 = (up @ end for end in shape.ends)
                lowest = minimum(rise_0, rise_1) + frame.position[2] + (height - shape.radius)
                with when(any_lane(lowest < pair.threshold) | (self._manifolds.most[number] > 0)):
                    local = choose(rise_0 <= rise_1, *shape.ends) - up * shape.radius
                    near.push((number, frame, local, lowest, pair.threshold))

        for _, (number, frame, local, lowest, threshold) in near.items():

            def on_floor(point: Vector, frame: Frame = frame) -> Vector:
                return each(double, frame.point(point[:3])[:2]) + origin

            def measure(point: Vector, frame: Frame = frame) -> tuple[Scalar, Scalar]:
                slide = frame.point(point[:3])[:2] + each(real, origin - point[3:])
                return frame.point(point[:3])[2] + height, slide @ slide

            self._starts[number] = self._contacts.count
            new = join(local, on_floor(local))
            for lanes, point in self._manifolds.update(number, lowest < threshold, new, lowest, threshold, measure):
                self._add(lanes, frame.point(point[:3]), ZERO, IDENTITY[2], measure(point)[0])

    def _with_itself(self) -> None:
        """There are many pairs and few touch, so one loop looks each of them up in tables."""
        pairs = {number: pair for number, pair in enumerate(self._model.pairs) if pair.second}
        shapes = list(dict.fromkeys(shape for pair in pairs.values() for shape in (pair.first, pair.second) if shape))
        placed: Queue[tuple[Segment, Scalar, Frame]] = Queue(len(shapes))
        placed.clear()
        for shape in shapes:
            frame = self._pose.frames[shape.body]
            placed.push((_segment(shape, frame), shape.radius, frame))
        members = [(n, shapes.index(p.first), shapes.index(p.second or p.first)) for n, p in pairs.items()]
        indices, distances = table(members, Type.INDEX), table([(p.threshold, p.reach) for p in pairs.values()])

        for row in repeat(len(pairs)):
            number, first, second = indices.read(row * 3, 3)
            threshold, reach = distances.read(row * 2, 2)
            known = self._manifolds.most[number] > 0
            (a, radius_a, _), (b, radius_b, _) = placed[first], placed[second]
            between, bound = a.centre - b.centre, a.half_length + b.half_length + radius_a + radius_b + reach
            with when(any_lane(between @ between < bound * bound) | known):
                core_a, core_b = nearest_points(placed[first][0], placed[second][0])
                gap = norm(core_a - core_b)
                distance = gap - radius_a - radius_b
                with when(any_lane(distance < reach) | known):
                    normal = (core_a - core_b) * (1.0 / maximum(gap, TINY))
                    frames = placed[first][2], placed[second][2]
                    ends = core_a - normal * radius_a, core_b + normal * radius_b
                    new = join(frames[0].local(ends[0]), frames[1].local(ends[1]), normal)
                    self._between(number, frames, distance < reach, new, distance, threshold)

    def _between(
        self,
        number: Scalar,
        frames: tuple[Frame, Frame],
        found: Mask,
        new: Vector,
        distance: Scalar,
        threshold: Scalar,
    ) -> None:
        def ends(point: Vector) -> tuple[Vector, Vector]:
            return frames[0].point(point[:3]), frames[1].point(point[3:6])

        def measure(point: Vector) -> tuple[Scalar, Scalar]:
            gap, normal = np.subtract(*ends(point)), point[6:]
            slide = gap - normal * (gap @ normal)
            return gap @ normal, slide @ slide

        self._starts[number] = self._contacts.count
        for lanes, point in self._manifolds.update(number, found, new, distance, threshold, measure):
            self._add(lanes, *ends(point), point[6:], measure(point)[0])


def _segment(shape: Capsule, frame: Frame) -> Segment:
    half = (shape.ends[1] - shape.ends[0]) / 2
    direction = ZERO if shape.is_sphere else frame.rotation @ (half / norm(half))
    return Segment(frame.point(shape.ends[0] + half), direction, norm(half))

"""Persistent contact manifolds. Each pair of shapes keeps up to four points, and gains at most one in a substep."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ars.compiler.control import repeat, when
from ars.compiler.ir import Type
from ars.compiler.memory import Slots, variables
from ars.compiler.tracer import Mask, Scalar, invert, is_traced, real, where
from ars.physics.vectors import Vector, cross, vector

POINTS = 4

# From a point's numbers to its distance along the normal, and the square of how far it has slid.
Measure = Callable[[Vector], tuple[Scalar, Scalar]]


class Manifolds:
    def __init__(self, pairs: int) -> None:
        self.counts = Slots(pairs)  # Of points.
        self.most = Slots(pairs, Type.INDEX)  # At least the count in every lane.

    def clear(self, lanes: Scalar) -> None:
        for pair in repeat(len(self.counts)):
            self.counts[pair] = where(lanes, 0.0, self.counts[pair])

    def update(
        self, pair: Scalar, found: Mask, new: Vector, distance: Scalar, threshold: Scalar, measure: Measure
    ) -> Iterator[tuple[Mask, Vector]]:
        """Drop the points that no longer hold, and add `new` where one was `found`. Then loop over all of them.

        A point is any vector that starts with its place on the first shape. The loop gives the lanes that have it too.
        """
        points = _Points(new, len(self.counts), pair)
        count, most = variables([self.counts[pair]]), self.most[pair]
        _drop_broken(points, count, most, threshold, measure)
        with when(found):
            slot = _slot_for(points, count[0], most, new, threshold)
            with when(full := found & (slot[0] == POINTS)):
                slot[0] = where(full, _least_useful(points, new, distance, measure), slot[0])
            for place in repeat(where(most < POINTS, most + 1, POINTS)):
                points.write(place, new, found & (slot[0] == real(place)))
            count[0] = where(found & (slot[0] == count[0]), count[0] + 1.0, count[0])
        self.counts[pair], self.most[pair] = count[0], 0
        for place in repeat(POINTS, lambda: count[0] > real(self.most[pair])):
            self.most[pair] = place + 1
            yield count[0] > real(place), points[place]


class _Points:
    """One pair's points in memory. What is constant in a new point, such as y in a plane, is not stored."""

    def __init__(self, example: Vector, pairs: int, pair: Scalar) -> None:
        self._example, self._first = example, pair * POINTS
        self._columns = {n: Slots(pairs * POINTS, item.type) for n, item in enumerate(example) if is_traced(item)}

    def __getitem__(self, place: Scalar) -> Vector:
        point = self._example.copy()
        for number, column in self._columns.items():
            point[number] = column[self._first + place]
        return point

    def write(self, place: Scalar, point: Vector, lanes: Mask) -> None:
        for number, column in self._columns.items():
            column.write([point[number]], self._first + place, only=lanes)


def _drop_broken(points: _Points, count: Slots, most: Scalar, threshold: Scalar, measure: Measure) -> None:
    for later in repeat(most):
        place = most - 1 - later
        distance, slide = measure(points[place])
        holds = (distance <= threshold) & (slide <= threshold * threshold)
        with when(broken := (real(place) < count[0]) & invert(holds)):
            count[0] = where(broken, count[0] - 1.0, count[0])
            for step in repeat(later):  # The last point takes its place.
                last = place + 1 + step
                points.write(place, points[last], broken & (count[0] == real(last)))


def _slot_for(points: _Points, count: Scalar, most: Scalar, new: Vector, threshold: Scalar) -> Slots:
    """The nearest point's place if it is close enough to be the same contact, and else the first free one."""
    slot, nearest = variables([count]), variables([threshold * threshold])
    for place in repeat(most):
        gap = points[place][:3] - new[:3]
        closer = (real(place) < count) & (gap @ gap < nearest[0])
        slot[0], nearest[0] = where(closer, real(place), slot[0]), where(closer, gap @ gap, nearest[0])
    return slot


def _least_useful(points: _Points, new: Vector, distance: Scalar, measure: Measure) -> Scalar:
    """The point, other than the deepest, whose loss leaves the largest area."""
    old = [points[place] for place in range(POINTS)]
    deepest: Scalar = -1.0
    for place, point in enumerate(old):
        deeper = (depth := measure(point)[0]) < distance
        deepest, distance = where(deeper, float(place), deepest), where(deeper, depth, distance)
    best, largest = vector(0.0, -1.0)
    for place in range(POINTS):
        a, b, c = (point[:3] for other, point in enumerate(old) if other != place)
        normal = cross(new[:3] - a, c - b)
        area = where(deepest == place, 0.0, normal @ normal)
        best, largest = where(area > largest, float(place), best), where(area > largest, area, largest)
    return best

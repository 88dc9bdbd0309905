"""A box on a box: the axis along which they overlap least, and then two crossing edges or a clipped face."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import maximum, minimum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Mask, Scalar, current_trace, invert, where
from ars.physics.capsules import Segment, nearest_points
from ars.physics.kinematics import Frame
from ars.physics.mujoco.collision.primitive import Placed, largest, sign
from ars.physics.mujoco.collision.types import Found, round_off
from ars.physics.vectors import IDENTITY, TINY, ZERO, Matrix, Vector, choose, cross, each, vector

_ON_FACE = 12  # Two points on each side of one face, and the corners of the other. At most eight are contacts.
CANDIDATES = _ON_FACE + 1  # The last is for two edges.
_PARALLEL = {Type.SINGLE: 1e-6, Type.DOUBLE: 1e-16}  # The square of the sine, below which edges have no common normal.
_AROUND = ((1, 1), (-1, 1), (-1, -1), (1, -1))


def box_box(one: Placed, other: Placed, margin: Scalar, found: Found) -> Scalar:
    turn, centre = one.frame.rotation.T @ other.frame.rotation, one.frame.local(other.frame.position)
    gaps = abs(centre) - one.size - abs(turn) @ other.size, abs(centre @ turn) - other.size - one.size @ abs(turn)
    face_gap, faces = largest(np.concatenate(gaps))
    known = Slots(1, temporary=True)
    known[0] = face_gap
    with when(face_gap < margin):
        gap, widest, across, edges = _best_edges(turn, centre, one.size, other.size, face_gap)
        known[0] = widest
        # An edge's axis that is nearly the face's must be clearly better, or a stack would flit between the two.
        aligned = abs(across @ (faces[:3] + turn @ faces[3:])) > 0.99
        on_edges = (gap > face_gap) & invert(aligned & (gap < face_gap + 0.05 * abs(face_gap) + 1e-15))
        with when(lanes := (widest < margin) & on_edges):
            across = across * sign(across @ centre)
            corner = one.size * (1.0 - edges[:3]) * each(sign, across)
            other_corner = centre - turn @ (other.size * (1.0 - edges[3:]) * each(sign, across @ turn))
            point, other_point = nearest_points(
                Segment(corner, edges[:3], edges[:3] @ one.size),
                Segment(other_corner, turn @ edges[3:], edges[3:] @ other.size),
            )
            between = other_point - point
            # Within a margin, edges that pass each other's ends are further apart than their axis says.
            lanes &= (across @ between < 0) | (between @ between < margin * margin)
            pos = one.frame.point(0.5 * (point + other_point))
            found(_ON_FACE, across @ between, pos, one.frame.rotation @ across, lanes)
        with when(lanes := (widest < margin) & invert(on_edges)):
            _on_face(one, other, faces, lanes, found)
    return known[0]


def _best_edges(
    turn: Matrix, centre: Vector, size: Vector, other_size: Vector, gap: Scalar
) -> tuple[Scalar, Scalar, Vector, Vector]:
    """The gap that beats `gap` by more than a tie, the widest gap of all, the axis, and a mark for each box's edge."""
    widest, across, numbers = gap, ZERO, vector(0.0, 0.0)
    for i, j in itertools.product(range(3), repeat=2):
        own = cross(IDENTITY[i], turn[:, j])
        square = own @ own
        inverse = 1.0 / sqrt(maximum(square, TINY))
        others = sum(other_size[(j + k) % 3] * abs(turn[i, (j - k) % 3]) for k in (1, 2))
        apart = (abs(own @ centre) - abs(own) @ size - others) * inverse
        apart = where(square > _PARALLEL[current_trace().program.real], apart, -math.inf)
        better = apart - 1e-6 * abs(apart) > gap
        gap, widest = where(better, apart, gap), maximum(widest, apart)
        across, numbers = choose(better, own * inverse, across), choose(better, vector(float(i), float(j)), numbers)
    return gap, widest, across, vector(*(where(number == k, 1.0, 0.0) for number in numbers for k in range(3)))


def _on_face(one: Placed, other: Placed, faces: Vector, lanes: Mask, found: Found) -> None:
    """The face of one box that looks at the other's most squarely is cut to the outline of that."""
    first = sum(faces[:3]) > 0

    def either(a: Placed, b: Placed) -> tuple[Vector, Matrix, Vector]:
        rotation = choose(first, a.frame.rotation.ravel(), b.frame.rotation.ravel()).reshape(3, 3)
        return choose(first, a.frame.position, b.frame.position), rotation, choose(first, a.size, b.size)

    (origin, axes, size), (centre, other_axes, other_size) = either(one, other), either(other, one)
    order = _ending_with(faces[:3] + faces[3:])
    axes, size = axes @ order, size @ order
    axes[:, 2] *= sign(axes[:, 2] @ (centre - origin))
    frame = Frame(origin + axes[:, 2] * size[2], axes)  # On the face, with z outwards.
    sides = axes.T @ other_axes
    sides = (sides * other_size) @ _ending_with(largest(abs(sides[2]))[1])
    middle = frame.local(centre) - sides[:, 2] * sign(sides[2, 2])

    points = Slots(3 * _ON_FACE, temporary=True)
    for number, (point, counts) in enumerate(_overlap(middle, sides[:, 0], sides[:, 1], size[:2])):
        points.write([*point[:2], where(counts & lanes, point[2], math.inf)], 3 * number)
    normal = axes[:, 2] * where(first, 1.0, -1.0)
    for turn in repeat(_ON_FACE):
        point = points.read(turn * 3, 3)
        found(turn, point[2], frame.point(point * [1.0, 1.0, 0.5]), normal)


def _ending_with(marks: Vector) -> Matrix:
    """The permutation that puts the marked axis last."""
    return np.array([np.roll(marks, 1), np.roll(marks, 2), marks], object).T


def _overlap(middle: Vector, u: Vector, v: Vector, size: Vector) -> Iterator[tuple[Vector, Mask]]:
    """The corners of the part of a parallelogram that lies over a rectangle. Those that coincide count once."""
    slack = round_off() * sum(size)
    corners = [middle + u * x + v * y for x, y in _AROUND]
    for number, start in enumerate(corners):
        step, (enters, leaves) = corners[(number + 1) % 4] - start, vector(0.0, 1.0)
        for at, own, side in zip(start, step, size + slack, strict=False):
            inverse = 1.0 / maximum(abs(own), 1e-15)
            enters = maximum((-side - sign(own) * at) * inverse, enters)
            leaves = minimum((side - sign(own) * at) * inverse, leaves)
        length = abs(step[0]) + abs(step[1])
        yield start + step * enters, (enters <= leaves) & ((1.0 - enters) * length > 4 * slack)
        yield start + step * leaves, (leaves < 1.0) & ((leaves - enters) * length > 4 * slack)
    area = u[0] * v[1] - u[1] * v[0]
    inverse = 1.0 / area
    for x, y in _AROUND:
        dx, dy = size[0] * x - middle[0], size[1] * y - middle[1]
        along_u, along_v = (dx * v[1] - dy * v[0]) * inverse, (dy * u[0] - dx * u[1]) * inverse
        inside = [
            (1.0 - abs(along)) * abs(area) > 2 * slack * (abs(side[0]) + abs(side[1]))
            for along, side in ((along_u, v), (along_v, u))
        ]
        yield middle + u * along_u + v * along_v, inside[0] & inside[1]

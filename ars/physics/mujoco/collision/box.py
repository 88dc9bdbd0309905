"""A sphere or a capsule on a box. The work is done in the box's frame."""

from __future__ import annotations

import math
from functools import reduce

from ars.compiler.control import when
from ars.compiler.functions import clip, maximum, minimum, sqrt
from ars.compiler.memory import variables
from ars.compiler.tracer import Mask, Scalar, invert, where
from ars.physics.mujoco.collision.primitive import Placed, largest, outwards, sign
from ars.physics.mujoco.collision.types import Found, round_off
from ars.physics.vectors import IDENTITY, TINY, ZERO, Vector, choose, cross, each, vector


def sphere_box(sphere: Placed, box: Placed, margin: Scalar, found: Found) -> Scalar:
    dist, pos, normal = _ball(box.frame.local(sphere.capsule.centre), sphere.size[0], box.size)
    with when(dist < margin):
        found(0, dist, box.frame.point(pos), box.frame.rotation @ normal)
    return dist


def capsule_box(capsule: Placed, box: Placed, margin: Scalar, found: Found) -> Scalar:
    """A ball at the point of the axis that is nearest to the box, and another where the axis stops running along it."""
    centre, axis = box.frame.local(capsule.capsule.centre), box.frame.rotation.T @ capsule.capsule.axis
    radius, half = capsule.size[0], axis * capsule.size[1]
    apart, way_out = _separation(centre, axis, half, box.size)
    known = variables([apart - radius])
    with when(apart - radius < margin):
        # An axis that cuts the box is moved clear of it, and its contacts are then made that much deeper.
        shift = where(apart < 0, radius - apart, 0.0)
        centre = centre + way_out * shift
        first = _nearest(centre, half, box.size)
        second, has_second = _second(centre + half * first, first, axis, half, box.size)
        for number, (along, only) in enumerate([(first, True), (first + second, has_second)]):
            dist, pos, normal = _ball(centre + half * along, radius, box.size)
            pos = box.frame.point(pos - way_out * (0.5 * shift))
            found(number, dist - shift, pos, box.frame.rotation @ normal, only)
            known[0] = known[0] if number else dist - shift
    return known[0]


def _ball(centre: Vector, radius: Scalar, size: Vector) -> tuple[Scalar, Vector, Vector]:
    depth, way = outwards(abs(centre) - size)
    normal, dist = way * vector(*(where(item > 0, -1.0, 1.0) for item in centre)), depth - radius
    return dist, centre + normal * (radius + 0.5 * dist), normal


def _separation(centre: Vector, axis: Vector, half: Vector, size: Vector) -> tuple[Scalar, Vector]:
    """Of a segment from the box, along the best of the faces' normals and the directions across it and an edge."""
    best: Scalar = -math.inf
    way = ZERO
    for unit in IDENTITY:
        apart = abs(unit @ centre) - unit @ size - abs(unit @ half)
        best, way = maximum(apart, best), choose(apart > best, unit, way)
    for unit in IDENTITY:
        across = cross(unit, axis)
        square = across @ across
        across = across * (1.0 / sqrt(maximum(square, TINY)))
        apart = where(square > round_off() ** 2, abs(across @ centre) - abs(across) @ size, -math.inf)
        best, way = maximum(best, apart), choose(apart > best, across, way)
    return best, way * sign(way @ centre)


def _nearest(centre: Vector, half: Vector, size: Vector) -> Scalar:
    """Where on the segment, from -1 to 1. The squared distance's slope is linear between the planes of the faces."""

    def slope(along: Scalar) -> Scalar:
        point = centre + half * along
        return half @ (point - vector(*map(clip, point, -size, size)))

    low, high, low_slope, high_slope = vector(-1.0, 1.0, slope(-1.0), slope(1.0))
    at_start, at_end = low_slope >= 0, high_slope <= 0
    for middle, reach, side in zip(centre, half, size, strict=True):
        inverse = sign(reach) / maximum(abs(reach), 1e-15)
        for along in (side - middle) * inverse, (-side - middle) * inverse:
            own, inside = slope(along), (low < along) & (along < high)
            falls, rises = inside & (own < 0), inside & (own >= 0)
            low, low_slope = where(falls, along, low), where(falls, own, low_slope)
            high, high_slope = where(rises, along, high), where(rises, own, high_slope)
    return where(at_start, -1.0, where(at_end, 1.0, low + (high - low) * (low_slope / (low_slope - high_slope))))


def _second(point: Vector, first: Scalar, axis: Vector, half: Vector, size: Vector) -> tuple[Scalar, Mask]:
    """How far along the segment from `point` the second ball is, and whether there is one."""
    outside = each(lambda beyond: where(beyond > 0, 1.0, 0.0), abs(point) - size * (1.0 + round_off()))
    # At an edge that it runs along exactly, the signs say nothing, and it is as over a face.
    at_edge = (sum(outside) == 2) & (outside @ abs(axis) > round_off())
    # MuJoCo takes an edge for its corner if the segment's line comes nearest to it beyond that corner.
    towards, sideways = point - each(sign, point) * size, half * outside
    nearest = point - half * (1.0 - outside) * (towards @ sideways / maximum(sideways @ sideways, TINY))
    at_corner = (sum(outside) == 3) | (at_edge & ((1.0 - outside) @ (abs(nearest) - size) > 0))
    at_edge, outside = at_edge & invert(at_corner), choose(at_corner, ZERO + 1.0, outside)
    # Along each axis: 1 if going up the segment leads back towards the box, -1 if away, 0 if it is within the faces.
    inwards = outside * vector(*(where((h > 0) ^ (at > 0), 1.0, -1.0) for h, at in zip(half, nearest, strict=True)))
    balance = sum(inwards)

    # At a corner, one axis differs from the other two. It runs along that one's edge, or over the others' face.
    odd = each(lambda own: where(own * balance < 0, 1.0, 0.0), inwards)
    along_edge = odd @ (axis * axis) > 0.5
    steepest = largest(outside * (1.0 + abs(axis)))[1]
    crossed = choose(at_corner, choose(along_edge, odd, 1.0 - odd), choose(at_edge, steepest, ZERO))
    inverse = each(lambda own: 1.0 / maximum(abs(own), 1e-15), half)
    # Over a face it goes towards the segment's far end, unless it is at the rim already.
    within = 1.0 - outside
    rooms = [_room(point, half * way, size, inverse, within, 1.0 - way * first) for way in (1.0, -1.0)]
    way = where(at_corner | at_edge, sign(crossed @ inwards), sign(rooms[0] - rooms[1]))
    widths = [where(own > 0, 2.0 * side * rate, 2.0) for own, side, rate in zip(crossed, size, inverse, strict=True)]
    length = reduce(minimum, widths, where(way > 0, *rooms))
    return way * length, (at_corner & (abs(balance) < 2)) | (invert(at_corner) & (invert(at_edge) | (balance == 0)))


def _room(point: Vector, step: Vector, size: Vector, inverse: Vector, within: Vector, most: Scalar) -> Scalar:
    """How many steps it can take before it leaves the faces that it is within."""
    for at, own, side, rate, counts in zip(point, step, size, inverse, within, strict=True):
        most = minimum(most, where((counts > 0) & (abs(own) > round_off() * side), (side - sign(own) * at) * rate, 2.0))
    return most

"""The nearest points of two capsules. A sphere is a capsule of no length."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.functions import clip, maximum
from ars.compiler.tracer import Scalar
from ars.physics.vectors import Vector

_PARALLEL = 1e-12


class Segment(NamedTuple):
    centre: Vector
    direction: Vector  # Of unit length.
    half_length: Scalar


def nearest_points(a: Segment, b: Segment) -> tuple[Vector, Vector]:
    between, cosine = b.centre - a.centre, a.direction @ b.direction
    on_a, on_b = a.direction @ between, b.direction @ between
    # The nearest points of the two lines, then each in turn held to its segment.
    along_a = clip((on_a - cosine * on_b) / maximum(1.0 - cosine * cosine, _PARALLEL), -a.half_length, a.half_length)
    along_b = clip(cosine * along_a - on_b, -b.half_length, b.half_length)
    along_a = clip(on_a + cosine * along_b, -a.half_length, a.half_length)
    return a.centre + a.direction * along_a, b.centre + b.direction * along_b

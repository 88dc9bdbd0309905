"""A sphere on a height field, as a robot's foot on rough ground: MuJoCo's contacts, without its iteration.

Each triangle that the sphere reaches has a contact at its nearest point. If that is on an edge, and leans further over
it than the ground does, it is turned to the triangle's own normal, or left out.
"""

from __future__ import annotations

import itertools
import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import clip, floor, minimum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, table, variables
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, invert, where
from ars.physics.mujoco.collision.hfield import cell_sides, elevations, half_sides
from ars.physics.mujoco.collision.primitive import Placed
from ars.physics.mujoco.collision.types import Found, Geom, Pair, round_off
from ars.physics.vectors import Vector, choose, cross, norm, normalized, vector

MOST_CELLS = 4  # That a sphere reaches along each axis. A larger one is left to MuJoCo.
# Each of a cell's triangles, anticlockwise, and then the far corner of the triangle beyond each of its edges.
_TRIANGLES = (((0, 0), (1, 1), (0, 1), (1, 0), (1, 2), (-1, 0)), ((0, 0), (1, 0), (1, 1), (0, -1), (2, 1), (0, 1)))
# MuJoCo's tolerances: for a cosine, a slope or a length, and the share of the radius within which contacts are one.
_SLIGHT, _SAME = 1e-5, 1e-3


class _Touch(NamedTuple):
    dist: Scalar  # Infinite if there is none.
    pos: Vector
    normal: Vector


def cells_reached(hfield: Geom, sphere: Geom, margin: float) -> int:
    return math.floor(2 * (sphere.size[0] + margin) / cell_sides(hfield).min()) + 2


def hfield_sphere(
    pairs: list[Pair], row: Scalar, geoms: list[Placed], margin: Scalar, lanes: Mask, found: Found
) -> Mask:
    """For the pair that `row` names. Returns the lanes that it leaves out: those at the rim, or sunk to the middle."""
    field, centre = geoms[0].frame, geoms[1].frame.position
    spans = [cells_reached(pair.geom1, pair.geom2, pair.margin) for pair in pairs]
    side = max(spans) + 3  # Of the patch of heights, which has the neighbours too.
    grids = {pair.geom1: elevations(pair.geom1) for pair in pairs}
    starts = dict(zip(grids, np.cumsum([0, *(grid.size for grid in grids.values())]), strict=False))
    heights = table(np.concatenate([grid.ravel() for grid in grids.values()]))
    fields = {g: [starts[g], *grid.shape[::-1], *half_sides(g), *cell_sides(g)] for g, grid in grids.items()}
    own = Lookup([[*fields[p.geom1], p.geom2.size[0], span] for p, span in zip(pairs, spans, strict=True)])[row]
    start, counts, sides, cell, radius, span = own[0], own[1:3], own[3:5], own[5:7], own[7], own[8]

    local = field.local(centre)
    first = vector(
        *(floor((at + half - radius - margin) / size) for at, half, size in zip(local, sides, cell, strict=False))
    )
    within = (first[0] >= 1) & (first[1] >= 1) & (first[0] + span + 2 <= counts[0]) & (first[1] + span + 2 <= counts[1])
    patch, corner = Slots(side * side, temporary=True), start + (first[1] - 1.0) * counts[0] + (first[0] - 1.0)
    for y, x in itertools.product(range(side), repeat=2):
        patch[y * side + x] = heights.gather(corner + counts[0] * float(y) + float(x)) - local[2]
    origin = first * cell - sides - local[:2]  # From here on, the sphere's centre is at zero.

    # The cells that a smaller sphere can reach come first.
    cells = sorted(itertools.product(range(max(spans)), repeat=2), key=max)
    points = np.array([np.add(triangle, own[::-1]) for own in cells for triangle in _TRIANGLES])
    places, steps = table((points + 1) @ [1, side], Type.INDEX), table(points)
    sunk, dists = variables([False], Type.MASK), Slots(len(points), temporary=True)
    positions = Slots(3 * len(points), temporary=True)
    touches: Queue[tuple[Scalar, Vector]] = Queue(len(points))
    touches.clear()
    for number in repeat(table([2 * span * span for span in spans], Type.INDEX)[row]):
        a, b, c, *beyond = (
            vector(*(origin + steps.read(number * 12 + 2 * n, 2) * cell), patch[places[number * 6 + n]])
            for n in range(6)
        )
        normal = normalized(cross(b - a, c - a))
        aside = abs(a[:2] + 0.5 * cell) - 0.5 * cell
        reach = radius + margin
        with when(near := lanes & within & (-(normal @ a) < reach) & (aside[0] < reach) & (aside[1] < reach)):
            touch, below = _on_triangle([a, b, c], beyond, normal, radius, margin, round_off() * cell[0])
            sunk[0] |= near & below
            dist = variables([where(near, touch.dist, math.inf)])
            for place in repeat(touches.count):  # Of two at one point, the deeper stays.
                apart, earlier = positions.read(place * 3, 3) - touch.pos, dists[place]
                same = apart @ apart < _SAME**2 * radius * radius
                dists[place] = where(same & (dist[0] < earlier), math.inf, earlier)
                dist[0] = where(same & (earlier <= dist[0]), math.inf, dist[0])
            dists[touches.count] = dist[0]
            positions.write(touch.pos, touches.count * 3)
            touches.push((number, touch.normal), only=dist[0] < math.inf)
    done = within & invert(sunk[0])
    for own, (slot, normal) in touches.items():
        found(slot, dists[own], centre + field.rotation @ positions.read(own * 3, 3), field.rotation @ normal, done)
    return lanes & invert(done)


def _on_triangle(
    corners: list[Vector], beyond: list[Vector], up: Vector, radius: Scalar, margin: Scalar, slack: Scalar
) -> tuple[_Touch, Mask]:
    """Of a sphere at zero, and whether its centre is no higher than the triangle's nearest point."""
    edges = [end - start for start, end in zip(corners, [*corners[1:], corners[0]], strict=True)]
    outwards = [normalized(cross(edge, up)) for edge in edges]
    on_edges = [
        at + edge * clip(-(at @ edge) / (edge @ edge), 0.0, 1.0) for at, edge in zip(corners, edges, strict=True)
    ]
    nearest = reduce(lambda one, other: choose(other @ other < one @ one, other, one), on_edges)
    over = reduce(minimum, [at @ way for at, way in zip(corners, outwards, strict=True)]) >= 0
    nearest = choose(over, up * (up @ corners[0]), nearest)
    length = norm(nearest)
    normal, dist = nearest * (-1.0 / length), length - radius
    cosine = normal @ up

    leans: Mask = False
    flat: Mask = False
    for at, way, point, far in zip(corners, outwards, on_edges, beyond, strict=True):
        lean, run, rise = normal @ way, (far - at) @ way, (far - at) @ up
        own = ((point - nearest) @ (point - nearest) <= slack * slack) & (lean > 0) & (lean * run + cosine * rise > 0)
        leans |= own
        flat |= own & (rise > -_SLIGHT * run) & (run > (1 - _SLIGHT) * sqrt(run * run + rise * rise))
    leans &= cosine < 1 - _SLIGHT

    half = 0.5 * margin  # MuJoCo works on a sphere that is this much larger.
    tip, turned = normal * -(radius + half), (dist - half) * cosine
    on_ground = tip - up * turned
    off_face = [
        edge[1] * (on_ground - at)[0] - edge[0] * (on_ground - at)[1] > _SLIGHT * norm(edge[:2])
        for at, edge in zip(corners, edges, strict=True)
    ]
    # It reaches far deeper below the triangle's plane than into the triangle.
    grazes = radius + up @ corners[0] > 7 * (margin - dist) + _SLIGHT
    left_out = leans & (flat | grazes | (cosine <= 0) | off_face[0] | off_face[1] | off_face[2])
    counts, below = (dist < margin) & invert(left_out), invert(nearest[2] < -1e-3 * radius)
    normal, dist = choose(leans, up, normal), where(leans, turned + half, dist)
    return _Touch(where(counts, dist, math.inf), tip - normal * (0.5 * dist - half), normal), below

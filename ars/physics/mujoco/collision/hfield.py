"""Height fields: how far a geom is at least above the ground near it."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ars.common.arrays import Floats
from ars.compiler.functions import clip, floor, minimum
from ars.compiler.memory import Lookup, table
from ars.compiler.tracer import Scalar
from ars.physics.kinematics import Frame
from ars.physics.mujoco.collision.bounds import Solid, solid_around
from ars.physics.mujoco.collision.types import Geom, GeomType, Pair

_BLOCKS = 3  # A ceiling covers this many blocks of cells on each side of its own.


def elevations(hfield: Geom) -> Floats:
    """A row for each y."""
    m = hfield.model
    own = m.geom_dataid[hfield.id]
    shape = m.hfield_nrow[own], m.hfield_ncol[own]
    return (
        np.array(m.hfield_data[m.hfield_adr[own] :][: math.prod(shape)], float).reshape(shape) * m.hfield_size[own, 2]
    )


def half_sides(hfield: Geom) -> Floats:
    return np.array(hfield.model.hfield_size[hfield.model.geom_dataid[hfield.id], :2])


def cell_sides(hfield: Geom) -> Floats:
    m = hfield.model
    own = m.geom_dataid[hfield.id]
    return 2 * half_sides(hfield) / [m.hfield_ncol[own] - 1, m.hfield_nrow[own] - 1]


def ceiling_gap(pairs: list[Pair], row: Scalar, frames: list[Frame], solid: Solid) -> Scalar:
    """Of the second geom of the pair that `row` names. If the first is no height field, it is minus infinity."""
    ceilings, starts, rows = [np.array([math.inf])], dict[tuple[Geom, int], list[float]](), []
    for pair in pairs:
        if (hfield := pair.geom1).type is not GeomType.HFIELD:
            rows.append([0.0] * 8)
            continue
        sides, cell, own = half_sides(hfield), cell_sides(hfield), solid_around(pair.geom2)
        radius = np.linalg.norm(own.box.astype(float)) + own.ellipsoid.max() + own.radius
        block = 2 ** max(0, math.ceil(math.log2(1.25 * (radius + 2 * pair.margin) / (_BLOCKS * cell.min()))))
        if (hfield, block) not in starts:
            highest = _highest_near(elevations(hfield), block)
            starts[hfield, block] = [sum(map(len, ceilings)), *highest.shape[::-1]]
            ceilings.append(highest.ravel())
        rows.append([*starts[hfield, block], *sides, *1 / (block * cell), _BLOCKS * block * cell.min() - radius])
    start, columns, lines, half_x, half_y, per_x, per_y, sideways = Lookup(rows)[row]
    field, geom = frames
    x, y, z = field.local(geom.point(solid.centre))
    column, line = (
        clip(floor((x + half_x) * per_x), 0.0, columns - 1),
        clip(floor((y + half_y) * per_y), 0.0, lines - 1),
    )
    ceiling = table(np.concatenate(ceilings)).gather(start + line * columns + column)
    return minimum(z - solid.extent(geom.rotation.T @ field.rotation[:, 2]) - ceiling, sideways)


def _highest_near(heights: Floats, block: int) -> Floats:
    for _ in range(2):
        padded = np.pad(heights, [(_BLOCKS * block, (_BLOCKS + 1) * block), (0, 0)], "edge")
        heights = sliding_window_view(padded, (2 * _BLOCKS + 1) * block + 1, axis=0)[::block].max(axis=-1).T
    return heights

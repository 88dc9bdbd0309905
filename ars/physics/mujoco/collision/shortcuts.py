"""Common cases of the pairs that MuJoCo iterates on, traced. Each leaves its other lanes to MuJoCo's function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import mujoco

from ars.compiler.tracer import Mask, Scalar, invert
from ars.physics.mujoco.collision.functions import RELEASE
from ars.physics.mujoco.collision.primitive import Placed, sign
from ars.physics.mujoco.collision.terrain import MOST_CELLS, cells_reached, hfield_sphere
from ars.physics.mujoco.collision.types import Found, Geom, GeomType, Pair
from ars.physics.vectors import norm

_LEVEL = math.sin(0.0889)  # An edge that is tilted less against a face lies on it.
_INNER = math.cos(math.pi / 16)  # MuJoCo takes a cylinder's end for a polygon of 16 sides.
_FLAGS = [name for name in ("mjDSBL_NATIVECCD", "mjDSBL_MULTICCD") if hasattr(mujoco.mjtDisableBit, name)]

# It is given its pairs and which of them this is, their geoms, the margin and the lanes. It returns the lanes left.
Function = Callable[[list[Pair], Scalar, list[Placed], Scalar, Mask, Found], Mask]


class Shortcut(NamedTuple):
    function: Function
    most_contacts: int


def shortcut_of(geom1: Geom, geom2: Geom, margin: float) -> Shortcut | None:
    options = geom1.model.opt
    disabled = any(options.disableflags & int(getattr(mujoco.mjtDisableBit, name)) for name in _FLAGS)
    if RELEASE < (4, 2) or disabled or options.ccd_tolerance > 1e-6 or options.ccd_iterations < 10:
        return None
    if options.noslip_iterations:  # It needs the contacts in MuJoCo's order.
        return None
    match geom1.type, geom2.type:
        case GeomType.HFIELD, GeomType.SPHERE if (cells := cells_reached(geom1, geom2, margin)) <= MOST_CELLS:
            return Shortcut(hfield_sphere, 2 * cells * cells)
        case GeomType.CAPSULE, GeomType.CYLINDER if geom2.size[0] > 4 * sum(geom1.size[:2]):
            return Shortcut(_capsule_on_disc, 2)
    return None


def _capsule_on_disc(
    pairs: list[Pair], row: Scalar, geoms: list[Placed], margin: Scalar, lanes: Mask, found: Found
) -> Mask:
    """A wide cylinder is a floor or a table, away from its rim."""
    capsule, disc = (geom.capsule for geom in geoms)
    apart = capsule.centre - disc.centre
    up = disc.axis * sign(disc.axis @ apart)
    tilt, height = up @ capsule.axis, up @ apart - disc.half_length
    aside = norm(apart - up * (up @ apart)) + capsule.half_length + capsule.radius + margin
    done = lanes & (aside < _INNER * disc.radius) & (height - abs(tilt) * capsule.half_length > 1e-5)
    for number, end in enumerate((1.0, -1.0)):
        along = end * capsule.half_length
        dist = height + tilt * along - capsule.radius
        pos = capsule.centre + capsule.axis * along - up * (capsule.radius + 0.5 * dist)
        found(number, dist, pos, -up, done & (tilt * end < _LEVEL))
    return lanes & invert(done)

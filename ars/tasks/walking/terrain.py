"""Slopes, rough ground and steps, as one height field whose sizes follow from the height of the robot's hips.

The ground is a grid of square tiles, whose edges are all at the floor's level. Slopes and steps go up to a tile's
middle and down again. An episode starts anywhere on the sixteen central tiles. With a curriculum, the four in their
middle are gentler, so a policy that cannot yet cross the others still has episodes to learn from.
"""

from __future__ import annotations

import math
from typing import Any

import mujoco
import numpy as np

from ars.common.arrays import Floats
from ars.tasks.robot import scene

KINDS = ("slopes", "rough", "steps")
SLOPE, RISE = math.radians(15), 1 / 6  # At a roughness of 1. The second is a share of the hips' height.
NAME = "ars_terrain"
_TILE, _TILES, _START_TILES = 8.0, 12, 4  # A tile's side in hip heights, and tiles along each side.
_CELLS, _TREAD, _BUMP = 56, 8, 4  # Cells along a tile, a step and a bump.
_GENTLER = ((0.25, 0.5), (0.5, 0.75))
_ABOVE_FLOOR = 0.02  # In hip heights, so that a foot never touches both.
CONTACT_FIELDS = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin")
PAIR_FIELDS = ("condim", "friction", "solref", "solreffriction", "solimp", "margin")


def start_range(height: float) -> float:
    """How far from the origin an episode may start, along x and along y."""
    return _START_TILES / 2 * _TILE * height


def elevations(kind: str, curriculum: bool) -> Floats:
    """In hip heights, at a roughness of 1, with a row for each y. It is the same every time."""
    rng, cells = np.random.default_rng(0), np.arange(_CELLS + 1)
    to_edge = np.minimum(cells, _CELLS - cells)
    inward = np.minimum.outer(to_edge, to_edge)
    ground, middle = np.zeros((_TILES * _CELLS + 1,) * 2), _TILES // 2 - 1
    for row, column in np.ndindex(_TILES, _TILES):
        own = KINDS[(row + column) % len(KINDS)] if kind == "mixed" else kind
        if own == "slopes":
            tile = inward * (_TILE / _CELLS * math.tan(SLOPE))
        elif own == "steps":
            tile = (inward + _TREAD // 2) // _TREAD * RISE
            tile = tile.clip(max=3 * RISE)
        else:
            knots = np.arange(0, _CELLS + 1, _BUMP)
            spread = np.array([np.interp(cells, knots, unit) for unit in np.eye(len(knots))])
            tile = spread.T @ np.pad(rng.uniform(0, RISE, (len(knots) - 2,) * 2), 1) @ spread
        if curriculum and {row, column} <= {middle, middle + 1}:
            tile = tile * _GENTLER[row - middle][column - middle]
        ground[row * _CELLS :, column * _CELLS :][: _CELLS + 1, : _CELLS + 1] = tile
    return ground


def add_terrain(spec: Any, kind: str, roughness: float, curriculum: bool, height: float, level: float) -> str:
    """On the floor at `level`, whose contacts it copies. The result says what it is."""
    ground, half = elevations(kind, curriculum), _TILES * _TILE * height / 2
    size = [half, half, ground.max() * height * roughness, height]
    spec.add_hfield(name=NAME, nrow=len(ground), ncol=len(ground), size=size, userdata=ground.ravel())
    floor = next(geom for geom in spec.geoms if geom.type == scene.PLANE)
    spec.worldbody.add_geom(
        name=NAME,
        type=mujoco.mjtGeom.mjGEOM_HFIELD,
        hfieldname=NAME,
        pos=[0, 0, level + _ABOVE_FLOOR * height],
        rgba=[0.72, 0.68, 0.58, 1],
        group=0,
        **{name: getattr(floor, name) for name in CONTACT_FIELDS},
    )
    for pair in spec.pairs:
        if floor.name in (names := [pair.geomname1, pair.geomname2]):
            names.remove(floor.name)
            spec.add_pair(geomname1=NAME, geomname2=names[0], **{name: getattr(pair, name) for name in PAIR_FIELDS})
    slope, rise = math.degrees(math.atan(roughness * math.tan(SLOPE))), RISE * height * roughness
    parts = {
        "slopes": f"slopes of {slope:.0f} degrees",
        "rough": f"bumps of {rise:.2g} m",
        "steps": f"steps of {rise:.2g} m",
    }
    listed = ", ".join(parts.values()) if kind == "mixed" else parts[kind]
    return f"{listed}, on a square of {2 * half:.0f} m{', and gentler in its middle' * curriculum}"

"""Reading the pairs of geoms that can touch, and the parameters of their contacts."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import mujoco
import numpy as np

from ars.physics.model import Unmodelled
from ars.physics.mujoco.collision import plane, probes, stock
from ars.physics.mujoco.collision.functions import collider_of
from ars.physics.mujoco.collision.hulls import hull_vertices, read_hull
from ars.physics.mujoco.collision.shortcuts import shortcut_of
from ars.physics.mujoco.collision.types import Geom, GeomType, Hull, Pair
from ars.physics.vectors import constant, quaternion_rotation

MOST_PAIRS = 20_000  # Beyond this, reading them would take long, and their contacts' room too much memory.
_MOST_TRACED_VERTICES = 200  # Of a hull on a plane. Beyond them, MuJoCo's search along its edges is quicker.
_PLANE, _HFIELD, _MESH = (int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}")) for name in ("PLANE", "HFIELD", "MESH"))
_MIXED = ("priority", "condim", "solmix", "solref", "solimp", "friction", "margin")


def read_pairs(m: Any) -> list[Pair]:
    """They keep `m`, whose geoms must not change afterwards."""
    candidates = list(_candidates(m))
    if len(candidates) > MOST_PAIRS:
        raise Unmodelled(f"more than {MOST_PAIRS:,} pairs of geoms can touch")
    on_planes = {other for one, other, _ in candidates if m.geom_type[one] == _PLANE}
    geom, pairs = cache(lambda number: _geom(m, number, number in on_planes)), []
    # Most geoms have the same surface as an earlier one, so few mixtures need working out.
    surfaces = np.column_stack([getattr(m, f"geom_{name}") for name in _MIXED if hasattr(m, f"geom_{name}")])
    _, firsts, kinds = np.unique(surfaces, axis=0, return_index=True, return_inverse=True)
    alike, mixed = firsts[kinds.ravel()].tolist(), cache(lambda *both: _mixed(m, list(both)))
    for one, other, listed in candidates:
        dim, friction, margin, solref, solimp = mixed(alike[one], alike[other]) if listed < 0 else _given(m, listed)
        most, friction = _most_contacts(geom(one), geom(other), margin), tuple(friction[: dim - 1].tolist())
        pairs.append(Pair(geom(one), geom(other), float(margin), friction, solref, solimp, most))
    return pairs


def _candidates(m: Any) -> Iterator[tuple[int, int, int]]:
    """Two geoms, the simpler shape first as in MuJoCo, and their number among the listed pairs, or -1."""
    types, seen = m.geom_type.tolist(), set()
    listed = zip(m.pair_geom1.tolist(), m.pair_geom2.tolist(), range(m.npair), strict=True)
    geoms = np.flatnonzero(m.geom_contype | m.geom_conaffinity)
    geoms = geoms[np.argsort(m.geom_type[geoms], kind="stable")]
    generated = (
        (one, other, -1)
        for place, one in enumerate(geoms.tolist(), 1)
        for other in geoms[place:][_can_touch(m, one, geoms[place:])].tolist()
    )
    for one, other, number in itertools.chain(listed, generated):
        one, other = sorted((one, other), key=types.__getitem__)
        # Planes and height fields pass through each other.
        if types[other] > _HFIELD and (number >= 0 or frozenset((one, other)) not in seen):
            seen.add(frozenset((one, other)))
            yield one, other, number


def _can_touch(m: Any, one: int, others: Any) -> Any:
    low, high = (end(m.geom_bodyid[one], m.geom_bodyid[others]) for end in (np.minimum, np.maximum))
    first, second = m.body_weldid[low], m.body_weldid[high]
    adjacent = (first == m.body_weldid[m.body_parentid[second]]) | (second == m.body_weldid[m.body_parentid[first]])
    filters = not m.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    return (
        (m.geom_contype[one] & m.geom_conaffinity[others] | m.geom_contype[others] & m.geom_conaffinity[one] != 0)
        & (first != second)
        & ~(adjacent & (first > 0) & (second > 0) & filters)
        & ~np.isin((low << 16) + high, m.exclude_signature)
    )


def _geom(m: Any, number: int, on_plane: bool) -> Geom:
    shape = mujoco.mjtGeom(m.geom_type[number]).name.removeprefix("mjGEOM_")
    if shape not in GeomType.__members__:
        name = m.geom(number).name
        raise Unmodelled(f"geom {f'`{name}`' if name else number} is of type {shape.lower()}")
    mat, size = constant(quaternion_rotation(constant(m.geom_quat[number]))), m.geom_size[number].astype(object)
    hull = _hull(m, m.geom_dataid[number]) if on_plane and m.geom_type[number] == _MESH else None
    return Geom(m, number, GeomType[shape], int(m.geom_bodyid[number]), constant(m.geom_pos[number]), mat, size, hull)


def _hull(m: Any, mesh: int) -> Hull | None:
    traced = len(hull_vertices(m, mesh)) <= _MOST_TRACED_VERTICES and probes.meshes_rest_on_faces()
    return read_hull(m, mesh) if traced else None


def _most_contacts(geom1: Geom, geom2: Geom, margin: float) -> int:
    if geom1.type is GeomType.PLANE:
        return plane.most_contacts(geom2)
    if collider := collider_of(geom1, geom2):
        return collider.most_contacts
    shortcut = shortcut_of(geom1, geom2, margin)
    return (shortcut.most_contacts if shortcut else 0) + stock.most_contacts(geom1.model, geom1.id, geom2.id, margin)


def _given(m: Any, pair: int) -> tuple[Any, ...]:
    return m.pair_dim[pair], m.pair_friction[pair], m.pair_margin[pair], m.pair_solref[pair], m.pair_solimp[pair]


def _mixed(m: Any, both: list[int]) -> tuple[Any, ...]:
    """The geom of higher priority decides. Between equals, the stronger contact does, and softness is mixed."""
    deciding = [geom for geom in both if m.geom_priority[geom] == m.geom_priority[both].max()]
    shares = m.geom_solmix[deciding] if hasattr(m, "geom_solmix") else np.zeros(1)  # Later releases have none.
    solref, solimp = (
        np.average(field[deciding], 0, shares if shares.any() else None) for field in (m.geom_solref, m.geom_solimp)
    )
    if (m.geom_solref[deciding, 0] <= 0).any():
        solref = m.geom_solref[deciding].min(axis=0)
    margin = m.geom_margin[both].sum() if probes.margins_add() else m.geom_margin[both].max()
    return m.geom_condim[deciding].max(), m.geom_friction[deciding].max(axis=0)[[0, 0, 1, 2, 2]], margin, solref, solimp

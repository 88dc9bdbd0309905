"""Reading the pairs of geoms that can touch, and the parameters of their contacts."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import mujoco
import numpy as np

from ars.physics.model import Unmodelled
from ars.physics.mujoco.collision import probes
from ars.physics.mujoco.collision.hulls import hull_vertices, read_hull
from ars.physics.mujoco.collision.types import Geom, GeomType, Hull, Pair
from ars.physics.vectors import constant, quaternion_rotation

MOST_PAIRS = 2000  # Beyond this, compiling would take minutes.
MOST_HULL_VERTICES = 5000  # A step looks at each.
_ROUND = ("sphere", "capsule")
_Numbers = tuple[int, int]


def read_pairs(m: Any, self_contact: bool) -> tuple[tuple[Pair, ...], tuple[_Numbers, ...]]:
    """Those that are modelled, and without `self_contact`, the numbers of those between solids that are not."""
    axes, kept, dropped = _tumbled_axes(m), [], []
    for one, other, explicit in _candidates(m):
        if (reason := _unmodelled(m, one, other, axes)) is None:
            kept.append((one, other, explicit))
        elif self_contact or {_shape(m, one), _shape(m, other)} & {"plane", "height field"}:
            raise Unmodelled(reason)
        else:
            dropped.append((one, other))
        if len(kept) > MOST_PAIRS:
            raise Unmodelled(f"more than {MOST_PAIRS:,} pairs of geoms can touch")
    geom, pairs = cache(lambda number: _geom(m, number)), []
    for one, other, explicit in kept:
        size, friction, margin, solref, solimp = _mixed(m, [one, other]) if explicit is None else _given(m, explicit)
        pairs.append(Pair(geom(one), geom(other), float(margin), tuple(friction[: size - 1].tolist()), solref, solimp))
    return tuple(pairs), tuple(dropped)


def _candidates(m: Any) -> Iterator[tuple[int, int, int | None]]:
    """Two geoms, the simpler shape first as in MuJoCo, and the number of their explicit pair if they have one."""

    def ordered(geoms: Any) -> list[int]:
        return sorted(geoms.tolist(), key=lambda geom: (m.geom_type[geom], geom))

    explicit = [ordered(both) for both in np.column_stack([m.pair_geom1, m.pair_geom2])]
    for number, (one, other) in enumerate(explicit):
        yield one, other, number
    for one, other in itertools.combinations(ordered(np.flatnonzero(m.geom_contype | m.geom_conaffinity)), 2):
        if _can_touch(m, one, other) and [one, other] not in explicit:
            yield one, other, None


def _can_touch(m: Any, one: int, other: int) -> bool:
    low, high = sorted(m.geom_bodyid[[one, other]].tolist())
    first, second = m.body_weldid[low], m.body_weldid[high]
    adjacent = first == m.body_weldid[m.body_parentid[second]] or second == m.body_weldid[m.body_parentid[first]]
    return bool(
        (m.geom_contype[one] & m.geom_conaffinity[other] or m.geom_contype[other] & m.geom_conaffinity[one])
        and first != second
        and not (
            adjacent and first and second and not m.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
        )
        and (low << 16) + high not in m.exclude_signature
    )


def _name(m: Any, geom: int) -> str:
    return f"geom `{m.geom(geom).name}`" if m.geom(geom).name else f"geom {geom}"


def _shape(m: Any, geom: int) -> str:
    return mujoco.mjtGeom(m.geom_type[geom]).name.removeprefix("mjGEOM_").lower().replace("hfield", "height field")


def _unmodelled(m: Any, one: int, other: int, axes: Any) -> str | None:
    shapes = {geom: _shape(m, geom) for geom in (one, other)}
    on_plane = shapes[one] == "plane"
    for geom, partner in (one, other), (other, one):
        known = shapes[geom] in [shape.value for shape in GeomType]
        if not known or not (on_plane or shapes[geom] in _ROUND):
            what = f"{_name(m, geom)} is {'an' if shapes[geom][0] == 'e' else 'a'} {shapes[geom]}"
            return f"{what} that can touch {_name(m, partner)}" if known else what
    # Parallel capsules touch at two points. That is a fleeting case, unless their joints keep them so.
    if shapes[one] == "capsule" and abs(axes[one] @ axes[other]) > 1 - 1e-12:
        return f"{_name(m, one)} and {_name(m, other)} are always parallel"
    return None


def _tumbled_axes(m: Any) -> Any:
    data = mujoco.MjData(m)
    mujoco.mj_integratePos(m, data.qpos, np.random.default_rng(0).uniform(0.2, 1.0, m.nv), 1.0)
    mujoco.mj_kinematics(m, data)
    return data.geom_xmat[:, 2::3].copy()


def _geom(m: Any, number: int) -> Geom:
    shape, size = GeomType(_shape(m, number)), m.geom_size[number]
    hull = _hull(m, number) if shape is GeomType.MESH else None
    extent = np.abs(hull.vertices).max(axis=0) if hull else size[[0, 0, 1]] if shape is GeomType.CYLINDER else size
    return Geom(
        number,
        shape,
        int(m.geom_bodyid[number]),
        constant(m.geom_pos[number]),
        constant(quaternion_rotation(constant(m.geom_quat[number]))),
        extent.astype(object),
        float(size[0]) if shape.value in _ROUND else 0.0,
        float(size[1]) if shape is GeomType.CAPSULE else 0.0,
        hull,
    )


def _hull(m: Any, geom: int) -> Hull:
    mesh, name = m.geom_dataid[geom], _name(m, geom)
    if not probes.meshes_rest_on_faces():
        raise Unmodelled(f"{name} is a mesh, which needs MuJoCo 3.13 or later")
    if (count := len(hull_vertices(m, mesh))) > MOST_HULL_VERTICES:
        raise Unmodelled(
            f"{name} has a hull of {count:,} vertices, and `maxhullvert` must be {MOST_HULL_VERTICES:,} at most"
        )
    return read_hull(m, mesh)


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

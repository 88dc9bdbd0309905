"""Reading an `MjModel` into a `Model`. Nothing here is written for one robot."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from ars.physics.mujoco.collision import Pair, read_pairs
from ars.physics.mujoco.fields import Fields, Option, kinds_of
from ars.physics.mujoco.support import enum_name, refuse_unmodelled
from ars.physics.vectors import constant

if TYPE_CHECKING:
    from ars.physics.mujoco.model import Model

_COUNTS = {"jnt": "njnt", "dof": "nv", "tendon": "ntendon", "eq": "neq", "actuator": "nu", "sensor": "nsensor"}


def checked_copy(mj_model: Any) -> Any:
    refuse_unmodelled(mj_model)
    return copy.copy(mj_model)


def read_fields(target: Fields | Option, stock: Any) -> None:
    for name, kind in kinds_of(target).items():
        value = getattr(stock, name) if hasattr(stock, name) else _absent(stock, name, kind)
        if kind == "Names":
            value = [enum_name(name, item) for item in value]
        elif kind == "str":
            value = enum_name(name, value)
        elif kind in ("Vector", "Matrix"):
            value = constant(value)
        elif kind == "Ints":
            value = value.astype(np.int64)
        setattr(target, name, value)


def _absent(stock: Any, name: str, kind: str) -> Any:
    """An earlier MuJoCo lacks the fields of later features. These values turn those off."""
    count = getattr(stock, _COUNTS[name.partition("_")[0]])
    return np.full((count, 2) if kind == "Matrix" else count, -1 if name.endswith("id") else 0)


def disabled_flags(flags: int) -> frozenset[str]:
    bits = mujoco.mjtDisableBit.__members__.items()
    names = {name[7:].lower() for name, bit in bits if name.startswith("mjDSBL_") and flags & int(bit)}
    return frozenset(names)


def moving_pairs(m: Model) -> tuple[Pair, ...]:
    """The pairs of geoms that can touch, and that a force would move."""
    if not m.enables("constraint", "contact"):
        return ()
    for geom in np.flatnonzero(m.geom_sameframe):
        m.stock.geom_pos[geom], m.stock.geom_quat[geom] = m.local_pose("geom", int(geom))
    chains = m.tree.chains
    return tuple(p for p in read_pairs(m.stock) if chains[p.geom1.bodyid] or chains[p.geom2.bodyid])

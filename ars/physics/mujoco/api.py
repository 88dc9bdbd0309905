"""MuJoCo's functions over traced values. Importing this module enters every derived field in `FIELDS`."""

from __future__ import annotations

from ars.compiler.tracer import Scalar
from ars.physics.model import Unmodelled
from ars.physics.mujoco.data import FIELDS, Data, DerivedData
from ars.physics.mujoco.integrators import step
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.post_constraint import contact_wrenches
from ars.physics.mujoco.sensor import sensor

__all__ = [
    "FIELDS",
    "Data",
    "DerivedData",
    "Model",
    "Unmodelled",
    "contact_wrenches",
    "forward",
    "reset_data",
    "sensor",
    "step",
]


def reset_data(m: Model, d: Data, lanes: Scalar) -> None:
    """`mj_resetData` in these lanes. The solver also forgets its warm start."""
    d.reset(m, lanes)


def forward(m: Model, d: Data) -> DerivedData:
    """`mj_forward`. It changes nothing in `d`, and traces nothing until a field is read."""
    return DerivedData(m, d.read)

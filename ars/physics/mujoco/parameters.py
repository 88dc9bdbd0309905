"""Values that several kinds of element have in an `MjModel`."""

from __future__ import annotations

from typing import Any

import mujoco
import numpy as np

from ars.physics.model import Unmodelled
from ars.physics.mujoco.model import Softness
from ars.physics.vectors import Matrix, constant, quaternion_rotation


def disabled(m: Any, *flags: str) -> bool:
    return any(m.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")) for flag in flags)


def rotation_of(quaternion: Any) -> Matrix:
    return constant(quaternion_rotation(constant(quaternion)))


def read_softness(m: Any, name: str, solref: Any, solimp: Any, inverse_mass: float) -> Softness:
    first, last, _, midpoint, _ = np.clip(solimp, mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
    (time_constant, damping_ratio), width, power = solref.tolist(), float(solimp[2]), max(1.0, float(solimp[4]))
    if (time_constant > 0) != (damping_ratio > 0):
        raise Unmodelled(f"{name} has a solref of mixed signs")
    if time_constant > 0:
        if not disabled(m, "REFSAFE"):
            time_constant = max(time_constant, 2 * m.opt.timestep)
        stiffness, damping = 1 / (last * time_constant * damping_ratio) ** 2, 2 / (last * time_constant)
    else:  # It gives the stiffness and the damping directly, as negative numbers.
        stiffness, damping = -time_constant / last**2, -damping_ratio / last
    if width <= mujoco.mjMINVAL:
        first = last = (first + last) / 2
    if inverse_mass <= mujoco.mjMINVAL:
        raise Unmodelled(f"{name} acts on something that MuJoCo takes as infinitely heavy")
    return Softness(
        stiffness, damping, first, last, 1 / max(width, mujoco.mjMINVAL), midpoint, power, float(inverse_mass)
    )

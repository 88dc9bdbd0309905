"""From a constraint's `solref` and `solimp` to its weight and its reference acceleration, as `mj_makeImpedance`."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.functions import clip, exp, log, maximum, minimum
from ars.compiler.tracer import Scalar, is_traced, where
from ars.physics.model import Unmodelled
from ars.physics.mujoco.model import Model
from ars.physics.vectors import Vector, choose, vector

_LEAST, _IMPEDANCES = 1e-15, (0.0001, 0.9999)  # mjMINVAL, mjMINIMP and mjMAXIMP
_DEFAULT_SOLREF = vector(0.02, 1.0)


class SolverParameters(NamedTuple):
    stiffness: Scalar
    damping: Scalar
    d0: Scalar  # The impedance where the constraint starts to act...
    d_width: Scalar  # ...and from a width further on.
    inverse_width: Scalar
    midpoint: Scalar
    power: Scalar

    def impedance(self, violation: Scalar) -> Scalar:
        """It goes from the first value to the last along two power curves, which meet at the midpoint."""
        midpoint, power = self.midpoint, self.power
        depth = minimum(abs(violation) * self.inverse_width, 1.0)

        def curve(x: Scalar, reach: Scalar) -> Scalar:
            if not is_traced(power) and power in (1, 2):
                return x if power == 1 else x * x / reach
            return reach * exp(power * log(x / reach))

        share = where(depth > midpoint, 1.0 - curve(1.0 - depth, 1.0 - midpoint), curve(depth, midpoint))
        return self.d0 + share * (self.d_width - self.d0)

    def reference(self, impedance: Scalar, violation: Scalar, velocity: Scalar) -> Scalar:
        return velocity * -self.damping - self.stiffness * impedance * violation


def solver_parameters(m: Model, solref: Vector, solimp: Vector) -> SolverParameters:
    d0, d_width, _, midpoint, _ = (clip(item, *_IMPEDANCES) for item in solimp)
    time_constant, ratio = choose((solref[0] > 0) ^ (solref[1] > 0), _DEFAULT_SOLREF, solref)
    safe = maximum(time_constant, 2 * m.opt.timestep if m.enables("refsafe") else _LEAST)
    root = d_width * safe * ratio
    # Negative numbers give the stiffness and the damping directly.
    stiffness = where(time_constant > 0, 1.0 / maximum(root * root, _LEAST), -time_constant / (d_width * d_width))
    damping = where(time_constant > 0, 2.0 / (d_width * safe), -ratio / d_width)
    d0, d_width = (where(solimp[2] <= _LEAST, 0.5 * (d0 + d_width), end) for end in (d0, d_width))
    inverse_width = 1.0 / maximum(solimp[2], _LEAST)
    return SolverParameters(stiffness, damping, d0, d_width, inverse_width, midpoint, maximum(solimp[4], 1.0))


def weight(impedance: Scalar, invweight: Scalar) -> Scalar:
    """MuJoCo's `efc_D`: the force for a unit of residual."""
    return impedance / ((1.0 - impedance) * invweight)


def checked_invweight(invweight: Scalar, name: str) -> Scalar:
    if not is_traced(invweight) and invweight <= _LEAST:
        raise Unmodelled(f"{name} acts on something that MuJoCo takes as infinitely heavy")
    return invweight

"""MuJoCo's muscles: `mju_muscleGain`, `mju_muscleBias` and `mju_muscleDynamics`."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.functions import clip, maximum, minimum
from ars.compiler.tracer import Scalar, is_zero, where
from ars.physics.vectors import Vector

_LEAST = 1e-15  # mjMINVAL


class Muscle(NamedTuple):
    """An actuator's `gainprm` or `biasprm`, and what the compiler found out about it."""

    shortest: Scalar  # In optimal lengths, as `lmin` and `lmax` are.
    longest: Scalar
    force: Scalar
    scale: Scalar
    lmin: Scalar
    lmax: Scalar
    vmax: Scalar
    fpmax: Scalar
    fvmax: Scalar
    lengthrange: Vector
    acc0: Scalar

    def gain(self, length: Scalar, velocity: Scalar) -> tuple[Scalar, Scalar]:
        """The force at full activation, and its derivative by the velocity."""
        rate, plateau = 1.0 / maximum(self._optimal_length() * self.vmax, _LEAST), self.fvmax - 1.0
        speed = velocity * rate
        rising, left = maximum(speed + 1.0, 0.0), maximum(plateau - speed, 0.0)
        falling = left * (1.0 / maximum(plateau, _LEAST))
        peak = -self._peak_force() * self._bump(self._stretch(length))
        return (
            peak * where(speed <= 0, rising * rising, self.fvmax - left * falling),
            peak * where(speed <= 0, rising, falling) * (2.0 * rate),
        )

    def bias(self, length: Scalar) -> Scalar:
        """The passive force: a parabola from the optimal length, and then its tangent."""
        x = maximum(self._stretch(length) - 1.0, 0.0) * (1.0 / maximum(0.5 * (self.lmax - 1.0), _LEAST))
        return where(x <= 1, 0.5 * x * x, x - 0.5) * (-self._peak_force() * self.fpmax)

    def _bump(self, stretch: Scalar) -> Scalar:
        """It rises from `lmin` to 1 at the optimal length and falls to `lmax`, along two parabolas on each side."""
        widths = [1.0 / maximum(0.5 * width, _LEAST) for width in (1.0 - self.lmin, self.lmax - 1.0)]
        x = minimum(abs(stretch - 1.0) * where(stretch < 1, *widths), 2.0)
        return where(x <= 1, 1.0 - 0.5 * x * x, 0.5 * (2.0 - x) * (2.0 - x))

    def _peak_force(self) -> Scalar:
        return where(self.force < 0, self.scale / maximum(self.acc0, _LEAST), self.force)

    def _optimal_length(self) -> Scalar:
        return (self.lengthrange[1] - self.lengthrange[0]) / maximum(self.longest - self.shortest, _LEAST)

    def _stretch(self, length: Scalar) -> Scalar:
        return self.shortest + (length - self.lengthrange[0]) * (1.0 / maximum(self._optimal_length(), _LEAST))


def activation_rate(control: Scalar, activation: Scalar, dynprm: Vector) -> Scalar:
    """By Millard and others (2013): an active muscle is slower to tense further, and quicker to relax."""
    excess, factor = clip(control, 0.0, 1.0) - activation, 0.5 + 1.5 * clip(activation, 0.0, 1.0)
    tensing, relaxing, width = dynprm[0] * factor, dynprm[1] / factor, dynprm[2]
    if is_zero(width):
        return excess / maximum(where(excess > 0, tensing, relaxing), _LEAST)
    x = clip(excess / maximum(width, _LEAST) + 0.5, 0.0, 1.0)
    return excess / maximum(relaxing + (tensing - relaxing) * x * x * x * (10.0 + x * (6.0 * x - 15.0)), _LEAST)

"""The gait: a clock that follows the command, a reference motion of the feet, and the symmetry of left and right.

The policy adds to the reference. It learns only the first half of a stride, since the second is its mirror image.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.common.arrays import Floats, Ints
from ars.tasks.walking.legs import Leg

STILL, SLOW = 0.01, 0.08  # It stops once the command and the eased one are below these shares of their units.
FIRST_PHASE = 1e-3  # So that no step of a steady clock lands on a change of legs, where rounding would decide.
MIRRORED_VECTOR, MIRRORED_SPIN = np.array([1.0, -1.0, 1.0]), np.array([-1.0, 1.0, -1.0])
MIRRORED_COMMAND = np.array([1.0, -1.0, -1.0])
_SYMMETRIC = 0.2  # How much a joint's effect on its foot may differ from its partner's mirror image.


class Stride(NamedTuple):
    """What the gait remembers from step to step."""

    phase: Any  # The share of a stride that has passed.
    vigor: Any  # From 0, at rest, to 1.
    command: Any  # Eased, so that it never jumps.
    last_phase: Any

    def flat(self) -> Any:
        return np.array([self.phase, self.vigor, *self.command, self.last_phase])

    @staticmethod
    def of(flat: Any) -> Stride:
        return Stride(flat[0], flat[1], flat[2:5], flat[5])


class Mirror(NamedTuple):
    partners: Ints
    signs: Floats


@dataclass(frozen=True, eq=False)
class Gait:
    dt: float
    frequency: float  # On the spot.
    units: Floats  # Of the command.
    quickening: float = 0.0  # The share by which the frequency rises for each m/s.
    easing: float = 1.0  # The share of the way to the command that is gone in a step.
    rests: bool = False
    first_phase: float = 0.0
    lifting: Floats | None = None  # A row of angles for each half of the feet, which raise it by the full lift.
    sweeping: Floats | None = None  # For each command, the angles' rates that move the feet as it asks.
    mirror: Mirror | None = None
    bearing: Floats | float = 0.0  # The angles by which the servos give way under the robot's weight.

    def start(self) -> Stride:
        """Before an episode's first step."""
        if self.lifting is None:  # With no reference to ease in, the clock runs at once, from 0.
            return Stride(-self.dt * self.frequency, 1.0, np.zeros(3), 0.0)
        return Stride(self.first_phase, 0.0, np.zeros(3), 0.0)

    def advanced(self, stride: Stride, command: Any) -> Stride:
        eased = stride.command + self.easing * (command - stride.command)
        phase, vigor = (stride.phase + self.dt * self.rate(eased)) % 1.0, stride.vigor
        moving = np.any(np.maximum(np.abs(command) / STILL, np.abs(eased) / SLOW) > self.units) if self.rests else True
        vigor = np.clip(vigor + np.where(moving, 2.0, -1.0) * (self.dt * self.frequency), 0.0, 1.0)[()]
        phase = np.where(vigor > 0, phase, self.first_phase)[()]
        return Stride(phase, vigor, eased, stride.phase)

    def rate(self, command: Any) -> Any:
        """Strides in a second."""
        return self.frequency * (1 + self.quickening * np.sqrt(command[0] ** 2 + command[1] ** 2))

    def clock(self, stride: Stride) -> tuple[Any, Any]:
        return stride.vigor * np.sin(math.tau * stride.phase), stride.vigor * np.cos(math.tau * stride.phase)

    def seen(self, phase: Any, values: Any, signs: Any) -> Any:
        """As the policy sees them: with these signs in the second half of a stride."""
        return values if self.mirror is None else np.where(phase >= 0.5, signs * values, values)

    def swapped(self, phase: Any, values: Any) -> Any:
        """Likewise for a value of each joint, which changes places with its partner's. Twice is no change."""
        if self.mirror is None:
            return values
        return np.where(phase >= 0.5, self.mirror.signs * values[self.mirror.partners], values)

    def offsets(self, stride: Stride, asked: Any) -> Any:
        """From the stance to the targets, when the policy has `asked` for these."""
        if self.lifting is None:
            return asked
        sine, cosine = self.clock(stride)
        lift = np.maximum(np.array([sine, -sine]), 0.0) @ self.lifting
        sweep = (stride.command * (-cosine / (4 * self.rate(stride.command)))) @ self.sweeping
        return stride.vigor * (self.swapped(stride.phase, asked) + self.bearing) + lift + sweep


def foot_jacobians(model: Any, data: Any, legs: list[Leg], transmission: Floats) -> Floats:
    """For each foot, how its position and then its rotation follow each column of `transmission`."""
    jacobians = np.zeros((len(legs), 6, model.nv))
    for leg, both in zip(legs, jacobians, strict=True):
        mujoco.mj_jac(model, data, both[:3], both[3:], leg.foot(data), leg.body)
    return jacobians @ transmission


def reference(legs: list[Leg], jacobians: Floats, arms: Floats, signs: Floats, lift: float) -> tuple[Floats, Floats]:
    """`Gait.lifting` and `sweeping`. `arms` go from the middle of the feet to each. A flat foot stays level."""
    lifting, sweeping = np.zeros((2, jacobians.shape[2])), np.zeros((3, jacobians.shape[2]))
    for leg, jacobian, (x, y, _), sign in zip(legs, jacobians, arms, signs, strict=True):
        weights = np.array([1, 1, 1, *[0.1 * leg.length * leg.flat] * 3])
        weighted = weights[:, None] * jacobian
        damping = (0.01 * leg.length) ** 2 * np.eye(jacobian.shape[1])
        inverse = np.linalg.solve(weighted.T @ weighted + damping, weighted.T * weights)
        lifting[int(sign < 0)] += lift * inverse[:, 2]
        sweeping += sign * np.array([inverse[:, 0], inverse[:, 1], inverse @ [-y, x, 0, 0, 0, 1]])
    return lifting.round(3) + 0.0, sweeping.round(2) + 0.0


def load_bearing(jacobians: Floats, signs: Floats, weight: float, stiffness: Floats) -> tuple[Floats, Floats]:
    """`Gait.bearing`, and what to add to `lifting` so that the weight passes to the feet that are down."""
    each = -weight / len(signs) * jacobians[:, 2] / stiffness
    passed = -signs @ each
    return each.sum(axis=0).round(3) + 0.0, np.array([passed, -passed]).round(3) + 0.0


def find_mirror(jacobians: Floats, arms: Floats, signs: Floats, length: float) -> Mirror | None:
    """Partners move their feet as mirror images. None unless every joint has one, in the other half of the stride."""
    gaps = np.linalg.norm(arms[:, None] - MIRRORED_VECTOR * arms, axis=2)
    twins = gaps.argmin(axis=1)
    if gaps.min(axis=1).max() > _SYMMETRIC * length or (signs[twins] == signs).any():
        return None
    scaled = jacobians * np.repeat([1 / length, 1.0], 3)[:, None]
    images = scaled[twins] * np.concatenate([MIRRORED_VECTOR, MIRRORED_SPIN])[:, None]
    own, images = (columns.reshape(-1, jacobians.shape[2]).T for columns in (scaled, images))
    misses = np.array([np.linalg.norm(images[:, None] - sign * own, axis=2) for sign in (1, -1)])
    partners, joints = misses.min(axis=0).argmin(axis=1), np.arange(len(own))
    nearest = misses[:, joints, partners]
    if (nearest.min(axis=0) > _SYMMETRIC * np.linalg.norm(own, axis=1)).any() or (partners[partners] != joints).any():
        return None
    return Mirror(partners, 1.0 - 2 * nearest.argmin(axis=0))

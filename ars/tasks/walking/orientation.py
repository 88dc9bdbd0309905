"""Which way a robot's file has up and forward, told from how its legs hang."""

from __future__ import annotations

from typing import Any

import numpy as np

from ars.common.arrays import Floats
from ars.tasks.walking.legs import paired_limbs, posed

# By the axes that point up and forward: the degrees about x, y and z that turn those to z and x.
_TURNS = {
    "yz": (90, 0, 90),
    "yx": (90, 0, 0),
    "zy": (0, 0, -90),
    "xz": (180, -90, 0),
    "xy": (0, -90, -90),
}
_DOWNWARD = 0.6  # Legs hang along an axis if their mean direction has this much of it.


def guessed_orientation(model: Any, qpos: Floats, base: int) -> tuple[tuple[int, ...] | None, str]:
    """The turn, and a phrase for what the file has. It is None unless the legs clearly show other axes."""
    data, limbs = posed(model, qpos), paired_limbs(model, qpos, base)
    longest = max((limb.length for limb in limbs), default=0.0)
    if len(legs := [limb for limb in limbs if limb.length > 0.8 * longest]) < 2:
        return None, ""
    hips = np.array([data.xanchor[leg.joints[0]] for leg in legs])
    spans = np.array([leg.foot(data) for leg in legs]) - hips
    down = (spans / np.linalg.norm(spans, axis=1, keepdims=True)).mean(axis=0)
    up, spread = int(down.argmin()), np.ptp(hips, axis=0)
    if down[up] > -_DOWNWARD or spread[up] > 0.3 * spread.max():
        return None, ""
    # Most of a leg's hinges run from side to side, and two hips lie side by side.
    hinges = (np.abs(data.xaxis[np.concatenate([leg.joints for leg in legs])]) > 0.9).sum(axis=0)
    sideways = spread if len(legs) == 2 else hinges
    one, other = sorted({0, 1, 2} - {up})
    forward = other if sideways[one] > sideways[other] else one
    if len(legs) > 2 and up == 2 and spread[forward] < spread[1 - forward]:  # Legs that sprawl swing about x too.
        return None, ""
    return _TURNS.get("xyz"[up] + "xyz"[forward]), f"{'xyz'[up]} up and {'xyz'[forward]} forward"

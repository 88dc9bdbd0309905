"""The layout of the 41 observations, and what is derived from them."""

import numpy as np

from ars.common.arrays import Floats

STEP_SECONDS = 0.01
RAW_SIZE, FEATURE_SIZE = 41, 58

PELVIS_X, PELVIS_Y, PELVIS_SPEED, HEAD_X = 1, 2, 4, 22
_PELVIS, _PELVIS_VELOCITY = slice(1, 3), slice(4, 6)
_CENTRE, _CENTRE_VELOCITY = slice(18, 20), slice(20, 22)
_BODIES, _OBSTACLE = slice(22, 36), slice(38, 41)


def widen(raw: Floats, previous: Floats) -> Floats:
    """The 58 features, none of which depends on how far the runner has come."""
    rates = (raw - previous) / STEP_SECONDS
    centre, velocity = raw[_CENTRE], raw[_CENTRE_VELOCITY]
    relative = raw.copy()
    relative[_PELVIS] -= centre
    relative[_PELVIS_VELOCITY] -= velocity
    relative[_BODIES] -= np.tile(centre, 7)
    relative[_CENTRE.start] = 0.0  # The centre keeps its height and velocity, which nothing else tells.
    return np.concatenate([relative, rates[_BODIES] - np.tile(velocity, 7), rates[_OBSTACLE]])


def shaped_reward(raw: Floats) -> float:
    """Forward speed, less fines for crouching and leaning. The features would hide the speed, so not from them."""
    crouches = raw[PELVIS_Y] < 0.75
    leans = abs(raw[HEAD_X] - raw[PELVIS_X]) > 0.25
    return float(raw[PELVIS_SPEED] - 0.05 * crouches - 0.05 * leans)

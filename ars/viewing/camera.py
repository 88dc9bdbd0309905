"""Pictures of any environment, through its own `render`."""

from __future__ import annotations

import contextlib
import math
import numbers
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.common.errors import InputError, install_hint

DEFAULT_WIDTH = 480
_DEFAULT_FPS = 30


def simulator_size(width: int | None) -> tuple[int, int]:
    """The frame size for a simulator that can draw at any."""
    return width or DEFAULT_WIDTH, round((width or DEFAULT_WIDTH) * 3 / 4)


class Camera:
    """With `own_window`, the environment shows itself, and `show` takes the place of `frame`."""

    def __init__(self, env: Any, own_window: bool = False) -> None:
        self.env, self.own_window = env, own_window
        self.core = getattr(env, "unwrapped", env)

    @property
    def step_seconds(self) -> float:
        """The simulated time that a step takes."""
        fps = getattr(self.env, "metadata", {}).get("render_fps", 0)
        candidates = [1 / fps if _is_positive(fps) else None, getattr(self.core, "dt", None)]
        # Pendulum and Acrobot declare a rate that is not their own. In a stranger's code, `dt` may mean anything.
        if type(self.core).__module__.startswith("gymnasium.envs."):
            candidates.reverse()
        return float(next(filter(_is_positive, candidates), None) or 1 / _DEFAULT_FPS)

    def before_reset(self) -> None:
        """Take away whatever was added to the scene."""

    def show(self) -> None:
        """Bring the environment's own window up to date. By Gymnasium's convention, `step` has done that."""

    def frame(self) -> Array:
        """A (height, width, 3) array of bytes."""
        from gymnasium.error import DependencyNotInstalled

        picture = None
        try:
            with contextlib.suppress(NotImplementedError):
                picture = self.env.render() if hasattr(self.env, "render") else None
        except DependencyNotInstalled as error:
            fix = f"it needs the `viz` extra: {install_hint('viz')}" if "pygame" in str(error) else error
            raise InputError(f"the environment cannot draw itself: {fix}.") from None
        return _as_rgb(picture, type(self.core).__name__)


def _as_rgb(picture: Any, name: str) -> Array:
    pixels = np.asarray(picture)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "fiu" or not pixels.size:
        found = f"an array of shape {pixels.shape}" if pixels.ndim else f"{picture!r:.60}"
        raise InputError(
            f"{name} gives no picture: its render() returned {found}. With render_mode='rgb_array', "
            "make it return a (height, width, 3) array of uint8."
        )
    if pixels.dtype != np.uint8:
        fractions = pixels.dtype.kind == "f" and pixels.max() <= 1
        pixels = np.rint(pixels * 255.0 if fractions else pixels).clip(0, 255).astype(np.uint8)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < math.inf

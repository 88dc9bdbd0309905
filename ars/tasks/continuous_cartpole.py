"""The cart-pole with a continuous force that the SVRPG paper uses (Duan et al. 2016, arXiv:1604.06778)."""

from __future__ import annotations

import math
from typing import Any

import gymnasium
import numpy as np

from ars.arrays import Array
from ars.errors import InputError

_FRAME_HEIGHT, _FRAME_WIDTH, _PIXELS_PER_METRE = 240, 640, 120


class ContinuousCartPoleEnv(gymnasium.Env[Array, Array]):
    """Observations are the cart's position and speed, then the pole's angle from upright and its rate."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012  Gymnasium declares it so.

    cart_mass = 1.0
    pole_mass = 0.1
    pole_length = 1.0
    gravity = 10.0
    dt = 0.05
    max_force = 10.0
    max_x = 2.4
    max_angle = 0.2
    alive_bonus = 10.0
    force_cost = 1e-5
    start_range = (0.12, 0.2, 0.01, 0.2)

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"ContinuousCartPole has no render_mode {render_mode!r}. Use rgb_array.")
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,), np.float32)
        self.state = [0.0] * 4

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform(np.negative(self.start_range), self.start_range).tolist()
        return np.array(self.state, np.float32), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        x, speed, angle, spin = self.state
        force = self.max_force * min(max(float(action[0]), -1.0), 1.0)
        mass, arm = self.cart_mass + self.pole_mass, self.pole_length / 2
        sine, cosine = math.sin(angle), math.cos(angle)
        push = (force + self.pole_mass * arm * spin**2 * sine) / mass
        spin_rate = (self.gravity * sine - cosine * push) / (arm * (4 / 3 - self.pole_mass * cosine**2 / mass))
        # Semi-implicit Euler: the new speeds move the positions.
        speed += self.dt * (push - self.pole_mass * arm * spin_rate * cosine / mass)
        spin += self.dt * spin_rate
        x += self.dt * speed
        angle += self.dt * spin
        self.state = [x, speed, angle, spin]

        fell = abs(x) > self.max_x or abs(angle) > self.max_angle
        alive = 0.0 if fell else self.alive_bonus
        cost = 0.0 if fell else math.cos(angle) - 1 - self.force_cost * force**2
        terms = {"alive": alive, "progress": 0.0, "cost": cost}
        return np.array(self.state, np.float32), alive + cost, fell, False, terms

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        x, _, angle, _ = self.state
        # Each pixel's place in metres, from the middle of the track.
        across = (np.arange(_FRAME_WIDTH)[None, :] - _FRAME_WIDTH / 2) / _PIXELS_PER_METRE
        up = (0.75 * _FRAME_HEIGHT - np.arange(_FRAME_HEIGHT)[:, None]) / _PIXELS_PER_METRE
        along_pole = (across - x) * math.sin(angle) + up * math.cos(angle)
        beside_pole = (across - x) * math.cos(angle) - up * math.sin(angle)
        frame = np.full((_FRAME_HEIGHT, _FRAME_WIDTH, 3), 255, np.uint8)
        frame[(abs(up) < 0.01) & (abs(across) < self.max_x)] = 120, 120, 120
        frame[(abs(up) < 0.11) & (abs(across - x) < 0.22)] = 40, 70, 120
        frame[(along_pole > 0) & (along_pole < self.pole_length) & (abs(beside_pole) < 0.03)] = 220, 130, 50
        return frame

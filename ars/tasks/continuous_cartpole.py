"""The cart-pole with a continuous force that the SVRPG paper uses (Duan et al. 2016, arXiv:1604.06778)."""

from __future__ import annotations

import math
from typing import Any

import gymnasium
import numpy as np

from ars.common.arrays import Array
from ars.common.errors import InputError
from ars.envs.terms import has_former_terms
from ars.tasks.simulator import Simulator

_FRAME_HEIGHT, _FRAME_WIDTH, _PIXELS_PER_METRE = 240, 640, 120


class ContinuousCartPoleEnv(Simulator):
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

    def initial_state(self, rng: np.random.Generator) -> Array:
        reach = np.array(self.start_range)
        return 2 * reach * rng.random(4) - reach

    def dynamics(self, state: Array, action: Array) -> Any:
        x, speed, angle, spin = state
        mass, arm = self.cart_mass + self.pole_mass, self.pole_length / 2
        sine, cosine = np.sin(angle), np.cos(angle)
        push = (self._force(action) + self.pole_mass * arm * spin**2 * sine) / mass
        spin_rate = (self.gravity * sine - cosine * push) / (arm * (4 / 3 - self.pole_mass * cosine**2 / mass))
        # Semi-implicit Euler: the new speeds move the positions.
        speed += self.dt * (push - self.pole_mass * arm * spin_rate * cosine / mass)
        spin += self.dt * spin_rate
        return x + self.dt * speed, speed, angle + self.dt * spin, spin

    def reward(self, state: Array, action: Array, next_state: Array) -> dict[str, Any]:
        fell = self.terminated(next_state)
        progress, cost = np.cos(next_state[2]) - 1, -self.force_cost * self._force(action) ** 2
        if has_former_terms(self):
            progress, cost = 0.0, progress + cost
        terms = {"alive": self.alive_bonus, "progress": progress, "cost": cost}
        return {name: np.where(fell, 0.0, term) for name, term in terms.items()}

    def terminated(self, state: Array) -> Any:
        return (abs(state[0]) > self.max_x) | (abs(state[2]) > self.max_angle)

    def _force(self, action: Array) -> Any:
        return self.max_force * np.minimum(np.maximum(action[0], -1.0), 1.0)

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

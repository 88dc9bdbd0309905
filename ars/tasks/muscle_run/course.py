"""What chance decides in an episode: the obstacles and the strength of the hip flexors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Obstacle(NamedTuple):
    x: float
    y: float
    radius: float


class Course(NamedTuple):
    obstacles: tuple[Obstacle, ...] = ()  # Nearest first.
    psoas: tuple[float, ...] = (1.0, 1.0)  # Right, left.

    def next_obstacle(self, x: float) -> tuple[float, float, float]:
        """The distance, height and radius of the first obstacle that is not wholly behind `x`."""
        for obstacle in self.obstacles:
            if obstacle.x + obstacle.radius >= x:
                return obstacle.x - x, obstacle.y, obstacle.radius
        return 100.0, 0.0, 0.0


def draw_course(difficulty: int, rng: np.random.Generator) -> Course:
    if difficulty == 0:
        return Course()
    places = np.sort(rng.uniform(1, 5, 3))
    radii = 0.05 + rng.exponential(0.05, 3)
    heights = rng.uniform(-0.25, 0.25, 3) * radii
    obstacles = tuple(map(Obstacle, places.tolist(), heights.tolist(), radii.tolist()))
    if difficulty == 1:
        return Course(obstacles)
    return Course(obstacles, tuple(np.maximum(0.5, 1 - rng.normal(0, 0.1, 2)).tolist()))

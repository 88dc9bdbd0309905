"""The runner as a stick figure, seen from its right."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ars.common.errors import import_extra
from ars.tasks.muscle_run.course import Obstacle

Point = tuple[float, float]

_WIDTH, _HEIGHT, _GROUND_ROW, _PIXELS_PER_METRE = 640, 400, 350, 170
_OVERSAMPLING = 2  # Pillow does not smooth its edges.
_SKY, _EARTH, _INK, _OBSTACLE = "#f2f6fa", "#cfc8b8", "#2b303a", "#e08a2e"
_LEG_COLOURS = {"l": "#8fb0d6", "r": "#1f5fa8"}


def draw(points: Mapping[str, Point], obstacles: Sequence[Obstacle], seconds: float) -> np.ndarray[Any, Any]:
    camera = points["pelvis"][0]
    canvas = _Canvas(camera)
    for obstacle in obstacles:
        canvas.disc((obstacle.x, obstacle.y), obstacle.radius, _OBSTACLE)
    canvas.ground()
    _draw_leg(canvas, points, "l")
    canvas.stroke([points["pelvis"], points["torso"], points["head"]], 0.06, _INK)
    canvas.disc(points["head"], 0.1, _INK)
    _draw_leg(canvas, points, "r")
    labels = {(12.0, 10.0): f"{seconds:.2f} s    {camera:.2f} m"}
    for quarter in range(math.floor(4 * camera) - 8, math.ceil(4 * camera) + 9):
        x, whole = quarter / 4, quarter % 4 == 0
        canvas.stroke([(x, 0), (x, -0.1 if whole else -0.04)], 0.01, _INK)
        if whole:
            labels[canvas.pixel((x, 0))[0] / _OVERSAMPLING - 8, _GROUND_ROW + 22] = f"{x:g} m"
    return canvas.finish(labels)


def _draw_leg(canvas: _Canvas, points: Mapping[str, Point], side: str) -> None:
    colour = _LEG_COLOURS[side]
    hip, knee, ankle = (points[f"{body}_{side}"] for body in ("femur", "tibia", "talus"))
    heel, toe = points[f"{side}_heel"], points[f"{side}_toe"]
    canvas.stroke([points["pelvis"], hip, knee, ankle, heel, toe, ankle], 0.04, colour)
    for sole in (heel, toe):
        canvas.disc(sole, 0.05, colour)


class _Canvas:
    """Shapes are given in metres, and the camera's x is in the middle."""

    def __init__(self, camera: float) -> None:
        pictures, self._pens = (import_extra(f"PIL.{name}", "viz", "Drawing") for name in ("Image", "ImageDraw"))
        self._camera = camera
        self._scale = _PIXELS_PER_METRE * _OVERSAMPLING
        self._image = pictures.new("RGB", (_WIDTH * _OVERSAMPLING, _HEIGHT * _OVERSAMPLING), _SKY)
        self._pen = self._pens.Draw(self._image)

    def pixel(self, point: Point) -> Point:
        x, y = point
        return self._image.width / 2 + (x - self._camera) * self._scale, _GROUND_ROW * _OVERSAMPLING - y * self._scale

    def ground(self) -> None:
        self._pen.rectangle((0, _GROUND_ROW * _OVERSAMPLING, *self._image.size), fill=_EARTH)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        (column, row), reach = self.pixel(centre), radius * self._scale
        self._pen.ellipse((column - reach, row - reach, column + reach, row + reach), fill=colour)

    def stroke(self, path: Sequence[Point], width: float, colour: str) -> None:
        self._pen.line([self.pixel(point) for point in path], fill=colour, width=round(width * self._scale))
        for point in path:
            self.disc(point, width / 2, colour)

    def finish(self, labels: Mapping[Point, str]) -> np.ndarray[Any, Any]:
        """The frame, with each text at its pixel."""
        image = self._image.reduce(_OVERSAMPLING)
        for place, text in labels.items():
            self._pens.Draw(image).text(place, text, fill=_INK)
        return np.array(image)

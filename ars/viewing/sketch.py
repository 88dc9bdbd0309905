"""A learning curve as SVG. It needs no plotting library, and is cheap enough to redraw during training."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_LINES = {"train_return": ("training", "#9aa5b1"), "eval_return": ("evaluation", "#1f77b4")}
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 530, 26, 200
_MOST_POINTS = 500


class Sketch:
    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self._points: dict[str, list[tuple[float, float]]] = {name: [] for name in _LINES}
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, Any]) -> None:
        for name, points in self._points.items():
            if row.get(name) is not None:
                points.append((row["timesteps"], row[name]))

    def html(self) -> str:
        lines = {
            name: np.array([*points[: -1 : len(points) // _MOST_POINTS + 1], points[-1]], float)
            for name, points in self._points.items()
            if points
        }
        if not lines:
            return ""
        every = np.concatenate(list(lines.values()))
        steps, low, high = every[:, 0].max() or 1.0, every[:, 1].min(), every[:, 1].max()
        if low == high:
            low, high = low - 1 - abs(low) / 10, high + 1 + abs(high) / 10
        parts = [_text((_LEFT + _RIGHT) / 2, _BOTTOM + 34, "steps", "middle"), _text(_LEFT - 6, 12, "return", "end")]
        for share in (0.0, 0.5, 1.0):
            x, y = _LEFT + share * (_RIGHT - _LEFT), _BOTTOM - share * (_BOTTOM - _TOP)
            parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#888" stroke-opacity="0.3"/>')
            parts.append(_text(_LEFT - 6, y + 4, f"{low + share * (high - low):,.5g}", "end"))
            parts.append(_text(x, _BOTTOM + 18, f"{share * steps:,.0f}", "middle"))
        for place, (name, points) in enumerate(lines.items()):
            label, colour = _LINES[name]
            xs = _LEFT + points[:, 0] / steps * (_RIGHT - _LEFT)
            ys = _BOTTOM - (points[:, 1] - low) / (high - low) * (_BOTTOM - _TOP)
            path = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
            parts.append(f'<circle cx="{xs[-1]:.1f}" cy="{ys[-1]:.1f}" r="3" fill="{colour}"/>')
            parts.append(_text(_LEFT + 20 + 160 * place, 12, f"{label} {points[-1, 1]:,.5g}", "start", colour))
        size = f'width="{_RIGHT + 50}" height="{_BOTTOM + 40}"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-size="12">{"".join(parts)}</svg>'


class LiveSketch(Sketch):
    """One output of the running notebook cell, redrawn in place."""

    _handle: Any = None

    def draw(self) -> None:
        from IPython.display import display

        bundle = {"text/html": self.html(), "text/plain": "<learning curve>"}
        with contextlib.suppress(Exception):  # A front end that has gone must not end a run.
            if self._handle is None:
                self._handle = display(bundle, raw=True, display_id=True)
            else:
                self._handle.update(bundle, raw=True)


def _text(x: float, y: float, words: str, anchor: str, colour: str = "currentColor") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

"""Curves drawn by matplotlib. Import this only once matplotlib is known to be there."""

from __future__ import annotations

import io
import math
import textwrap
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ars.viewing.curves import Curve

_MOST_COLUMNS = 3
_STYLES = ("-", "--", ":", "-.")
_INCHES_PER_LEGEND_LINE = 0.19


class CurveFigure(Figure):
    """Made without pyplot, so it needs no display and leaves no global state, yet a notebook shows it."""

    def encoded(self, format: str, dpi: int = 150) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format=format, dpi=dpi)
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png", dpi=100)


def draw(curves: dict[str, dict[str, list[Curve]]], x_label: str) -> CurveFigure:
    """`curves` are by environment and metric, and each pair gets a panel. A label has one colour in all of them."""
    columns, metrics = min(len(curves), _MOST_COLUMNS), len(next(iter(curves.values())))
    rows = metrics * math.ceil(len(curves) / columns)
    figure = CurveFigure(figsize=(max(7, 3.8 * columns), 1.7 + 2.5 * rows), layout="constrained")
    legend: dict[tuple[str, int], tuple[int, Any]] = {}
    for number, (env, by_metric) in enumerate(curves.items()):
        panels: list[Any] = []
        for row, (metric, panel) in enumerate(by_metric.items(), start=number // columns * metrics):
            axes = figure.add_subplot(
                rows, columns, 1 + row * columns + number % columns, sharex=next(iter(panels), None)
            )
            panels.append(axes)
            for position, curve in enumerate(panel):
                count, name = len(curve.runs), curve.label.removeprefix(f"{env}, " * (len(curves) > 1))
                label = _plain(name + f" (median and quartiles of {count} runs)" * (count > 1))
                key = label, sum(other.label == curve.label for other in panel[:position])
                index = legend[key][0] if key in legend else len(legend)
                legend[key] = index, _draw_curve(axes, curve, index)
            axes.set(ylabel=_plain(metric))
            axes.tick_params(labelbottom=len(panels) == metrics)
            axes.grid(alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set(title=_plain(env))
        panels[-1].set(xlabel=x_label)
        if x_label != "seconds":
            panels[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
        panels[-1].set_xlim(left=0)
    lines, labels = [line for _, line in legend.values()], [label for label, _ in legend]
    # Below the axes, in room of its own: a search's dozens of labels would hide the curves.
    figure.legend(lines, labels, frameon=False, fontsize="small", loc="outside lower left")
    figure.set_figheight(figure.get_figheight() + _INCHES_PER_LEGEND_LINE * len("\n".join(labels).splitlines()))
    return figure


def _draw_curve(axes: Any, curve: Curve, index: int) -> Any:
    colour, style = f"C{index % 10}", _STYLES[index // 10 % len(_STYLES)]
    if len(curve.runs) > 1:
        axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
        for run in curve.runs:
            axes.plot(run[:, 0], run[:, 1], color=colour, alpha=0.25, linewidth=0.6)
    return axes.plot(curve.x, curve.median, style, color=colour, marker="o" if len(curve.x) < 3 else "")[0]


def _plain(text: str) -> str:
    return textwrap.fill(text, 90).replace("$", r"\$")  # matplotlib reads dollars as mathematics.

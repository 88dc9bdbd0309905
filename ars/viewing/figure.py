"""Curves drawn by matplotlib. Import this only once matplotlib is known to be there."""

from __future__ import annotations

import io
import textwrap

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ars.viewing.curves import Curve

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


def draw(curves: list[Curve], title: str, x_label: str, y_label: str) -> CurveFigure:
    figure = CurveFigure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    lines, labels = [], []
    for index, curve in enumerate(curves):
        colour, style, count = f"C{index % 10}", _STYLES[index // 10 % len(_STYLES)], len(curve.runs)
        if count > 1:
            axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.2, linewidth=0)
            for run in curve.runs:
                axes.plot(run[:, 0], run[:, 1], color=colour, alpha=0.25, linewidth=0.6)
        lines += axes.plot(curve.x, curve.median, style, color=colour, marker="o" if len(curve.x) < 3 else "")
        labels.append(_plain(curve.label + f" (median and quartiles of {count} runs)" * (count > 1)))
    axes.set(title=_plain(title), xlabel=x_label, ylabel=_plain(y_label))
    if x_label != "seconds":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    # Below the axes, in room of its own: a search's dozens of labels would hide the curves.
    figure.legend(lines, labels, frameon=False, fontsize="small", loc="outside lower left")
    figure.set_figheight(figure.get_figheight() + _INCHES_PER_LEGEND_LINE * len("\n".join(labels).splitlines()))
    return figure


def _plain(text: str) -> str:
    return textwrap.fill(text, 90).replace("$", r"\$")  # matplotlib reads dollars as mathematics.

"""A policy as HTML, for notebooks. No plotting library is needed."""

from __future__ import annotations

import html
from collections.abc import Mapping

import numpy as np

from ars.common.arrays import Floats

_MOST_CELLS = 8000
_WIDTH = 640


def facts_table(facts: Mapping[str, object]) -> str:
    cell = 'style="text-align:left"'
    rows = (f"<tr><th {cell}>{name}</th><td {cell}>{html.escape(str(fact))}</td></tr>" for name, fact in facts.items())
    return f"<table>{''.join(rows)}</table>"


def heat_map(weights: Floats) -> str:
    """One row for each output and one column for each input. A cell's tooltip has its number."""
    if weights.size > _MOST_CELLS:
        return "<div>There are too many weights to draw.</div>"
    rows, columns = weights.shape
    width, height = min(28.0, _WIDTH / columns), min(28.0, 360 / rows)
    largest = float(np.abs(weights).max())
    cells = []
    for (row, column), weight in np.ndenumerate(weights):
        strength = abs(weight) / largest if 0 < largest < np.inf else 0.0
        full = (178, 24, 43) if weight > 0 else (33, 102, 172)
        colour = "".join(f"{round(245 + (channel - 245) * strength):02x}" for channel in full)
        cells.append(
            f'<rect x="{column}" y="{row}" width="1" height="1" fill="#{colour}">'
            f"<title>input {column}, output {row}: {weight:.3g}</title></rect>"
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width * columns:.0f}" height="{height * rows:.0f}" '
        f'viewBox="0 0 {columns} {rows}" preserveAspectRatio="none" shape-rendering="crispEdges">{"".join(cells)}</svg>'
        f"<div>Weights from normalized inputs (across) to outputs: blue -{largest:.3g}, red +{largest:.3g}.</div>"
    )

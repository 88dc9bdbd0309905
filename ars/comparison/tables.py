"""A comparison, and its forms as text, CSV, Markdown, LaTeX and JSON."""

from __future__ import annotations

import html
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ars.common.files import to_csv, to_json
from ars.common.messages import aligned
from ars.runs.metrics import Row

_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. `print` gives the table."""

    rows: list[Row]  # One for each group, as in the JSON.
    notes: list[str]

    def __repr__(self) -> str:
        return as_text(self).rstrip()

    def _repr_html_(self) -> str:
        header, *body = ([html.escape(cell) for cell in line] for line in _cells(self))
        lines = [f"<tr><th>{'</th><th>'.join(header)}</th></tr>"]
        lines += [f"<tr><td>{'</td><td>'.join(line)}</td></tr>" for line in body]
        return f"<table>{''.join(lines)}</table>" + "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)


def as_text(comparison: Comparison) -> str:
    return _joined(*aligned(_cells(comparison)), "", *comparison.notes)


def as_markdown(comparison: Comparison) -> str:
    header, *body = ([_markdown(cell) for cell in line] for line in _cells(comparison))
    lines = (f"| {' | '.join(line)} |" for line in [header, ["---", *["---:"] * (len(header) - 1)], *body])
    return _joined(*lines, "", *(f"- {_markdown(note)}" for note in comparison.notes))


def as_latex(comparison: Comparison) -> str:
    """A tabular that needs no package, with the notes in a paragraph below it."""
    table = _cells(comparison)
    header, *body = (" & ".join(map(_latex, line)) + r" \\" for line in table)
    start = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    notes = [r"{\footnotesize", *map(_latex, comparison.notes), r"\par}"]
    return _joined(start, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", "", *notes)


def as_csv(comparison: Comparison) -> str:
    """Every flat member of the rows, with all its digits."""
    flat = [{name: row[name] for name in row if not isinstance(row[name], dict | list)} for row in comparison.rows]
    return to_csv([flat[0], *(map(row.get, flat[0]) for row in flat)])


def as_json(comparison: Comparison) -> str:
    return to_json(comparison.rows) + "\n"


FORMATS: dict[str, Callable[[Comparison], str]] = {
    ".txt": as_text,
    ".csv": as_csv,
    ".md": as_markdown,
    ".tex": as_latex,
    ".json": as_json,
}


def with_interval(value: float | None, low: float | None, high: float | None, decimals: int | None = None) -> str:
    """By default with four digits, or as many more as tell the interval's ends apart."""
    if value is None:
        return "-"
    if decimals is None:
        width = 0.0 if low is None or high is None else high - low
        size = min(max(abs(value), width), 100 * width or math.inf)
        decimals = min(max(0, 3 - math.floor(math.log10(size or 1000))), 9)
    ends = "" if low is None or high is None else f" ({low:,.{decimals}f} to {high:,.{decimals}f})"
    return f"{value:,.{decimals}f}{ends}"


def _cells(comparison: Comparison) -> list[list[str]]:
    rows = comparison.rows

    def estimate(name: str, ends: str, decimals: int | None = None) -> Callable[[Row], str]:
        return lambda row: with_interval(row[name], row[f"{ends}low"], row[f"{ends}high"], decimals)

    def number(name: str, form: str) -> Callable[[Row], str]:
        return lambda row: "-" if row[name] is None else format(row[name], form)

    columns: dict[str, Callable[[Row], Any]] = {
        "name": lambda row: row["name"],
        "runs": lambda row: row["runs"],
        "mean": estimate("mean", ""),
        "IQM": estimate("iqm", "iqm_"),
    }
    if any(row["against"] is not None for row in rows):
        columns["P(better)"] = estimate("p_better", "p_better_", 2)
    if any(row["target"] is not None for row in rows):
        columns["target"] = number("target", "g")
        columns["reached"] = lambda row: "-" if row["target"] is None else f"{row['reached']} of {row['runs']}"
        columns |= {"steps": number("steps", ",.0f"), "seconds": number("seconds", ",.1f")}
    for key in rows[0]["info"]:
        columns[f"{key} "] = estimate(f"info_{key}", f"info_{key}_")  # The space keeps it from replacing a column.
    table = [list(columns), *([str(cell(row)) for cell in columns.values()] for row in rows)]
    return [[" ".join(cell.split()) for cell in line] for line in table]


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))
    # After the \\ that ends a row, [ and * would be read as its options. Two hyphens would become a dash.
    return re.sub(r"^(?=[\[*])|(?<=-)(?=-)", "{}", escaped)


def _joined(*lines: str) -> str:
    return "\n".join(lines) + "\n"

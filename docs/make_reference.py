"""Write docs/reference.md from the real parsers. A test checks that it is current."""

import argparse
from pathlib import Path

from ars.cli import COMMANDS, command_parser

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

Written by `python docs/make_reference.py` from the commands' own flags. In Python and in config files, a flag is its
name with underscores. Values in brackets are the defaults under `--preset none`.
"""


def table_row(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    cells = (f"`{usage}`", (action.help or "").replace("%%", "%"))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def reference() -> str:
    lines = [INTRODUCTION]
    training_rows: set[str] = set()
    for name, summary in COMMANDS.items():
        parser = command_parser(name)
        shown = [action for action in parser._actions if action.help != argparse.SUPPRESS and action.dest != "help"]
        rows = [table_row(action) for action in shown]
        lines += [f"## `ars {name}`", "", summary]
        if len(training_rows.intersection(rows)) > len(training_rows) / 2:
            rows = [row for row in rows if row not in training_rows]
            lines[-1] += " It also takes the flags of `ars train`."
        lines += ["", "| Argument | Meaning |", "|---|---|", *rows, ""]
        if name == "train":
            training_rows = set(rows)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

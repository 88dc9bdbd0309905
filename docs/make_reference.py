"""Write reference.md from the real parsers, and api.md from the public names. A test checks that they are current."""

import argparse
import inspect
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ars
from ars.algorithms.search import Search
from ars.algorithms.steps import Clock, Outcome
from ars.api.maximize import Maximum
from ars.cli import COMMANDS, command_parser
from ars.common.options import described, settings_of
from ars.comparison.tables import Comparison
from ars.config.signatures import KEYWORDS_HEADING
from ars.tasks.walking.arguments import Arguments
from ars.training.trainer import Status

INTRODUCTION = """# Reference

Written by `python docs/make_reference.py` from the commands' own flags. In Python and in config files, a flag is its
name with underscores. Values in brackets are the defaults under `--preset none`.
"""
API_INTRODUCTION = """# API

Written by `python docs/make_reference.py` from the docstrings. `**settings` stands for the keywords in the
[reference](reference.md), which `help()` also lists.
"""
# Users are handed these and never build one, so `ars` does not export them.
UNEXPORTED = Clock, Comparison, Maximum, Outcome, Search, Status
# Every field of these is public.
RESULTS = ars.Run, ars.Sweep, ars.Evaluation, ars.Played, ars.State, ars.Update, *UNEXPORTED


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def flag_row(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    return table_row([f"`{usage}`", (action.help or "").replace("%%", "%")])


def reference() -> str:
    lines = [INTRODUCTION]
    training_rows: set[str] = set()
    for name, summary in COMMANDS.items():
        parser = command_parser(name)
        shown = [action for action in parser._actions if action.help != argparse.SUPPRESS and action.dest != "help"]
        rows = [flag_row(action) for action in shown]
        lines += [f"## `ars {name}`", "", summary]
        if len(training_rows.intersection(rows)) > len(training_rows) / 2:
            rows = [row for row in rows if row not in training_rows]
            lines[-1] += " It also takes the flags of `ars train`."
        lines += ["", "| Argument | Meaning |", "|---|---|", *rows, ""]
        if name == "train":
            training_rows = set(rows)
    return "\n".join(lines)


def call(name: str, function: Any) -> str:
    """Without annotations, and with the generated keywords as one."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    own = [p.replace(annotation=p.empty) for p in parameters if repr(p.default) != "..."]
    if len(own) < len(parameters) and not any(p.kind == p.VAR_KEYWORD for p in own):
        own.append(inspect.Parameter("settings", inspect.Parameter.VAR_KEYWORD))
    return f"`{name}{inspect.Signature(own)}`"


def text(thing: Any) -> str:
    return inspect.cleandoc(thing.__doc__ or "").partition(KEYWORDS_HEADING)[0].strip()


def member_rows(kind: type) -> list[str]:
    """A result's fields with their types and comments, then whatever has a docstring."""
    source = inspect.getsource(kind) if kind in RESULTS else ""
    fields = re.findall(r"^    ([a-z]\w*): ([^=#\n]+)[^#\n]*#? ?(.*)", source, re.MULTILINE)
    rows = [table_row([f"`{name}`", f"`{hint.strip()}` {comment}".strip()]) for name, hint, comment in fields]
    for name in vars(kind):
        member = getattr(kind, name, None)
        is_attribute = isinstance(member, property) or type(member).__name__ == "cached_property"
        if not name.startswith("_") and (is_attribute or inspect.isroutine(member)) and text(member):
            rows.append(
                table_row([f"`{name}`" if is_attribute else call(name, member), " ".join(text(member).split())])
            )
    return rows


def kind_of(thing: Any) -> str:
    if not inspect.isclass(thing):
        return "Functions"
    if issubclass(thing, Exception):
        return "Errors"
    if issubclass(thing, ars.Algorithm) or thing in (ars.Batch, ars.State, ars.Update, Clock, Outcome):
        return "Algorithms"
    return "Results" if thing in RESULTS else "Classes"


def api() -> str:
    things = {f"ars.{name}": getattr(ars, name) for name in ars.__all__} | {one.__name__: one for one in UNEXPORTED}
    kinds = {
        kind: [name for name, thing in things.items() if kind_of(thing) == kind]
        for kind in ("Functions", "Classes", "Results", "Algorithms", "Errors")
    }
    links = {name: f"[`{name.removeprefix('ars.')}`](#{name.lower().replace('.', '')})" for name in things}
    lines = [API_INTRODUCTION, "| Kind | Names |", "|---|---|"]
    lines += [*(table_row([kind, ", ".join(map(links.__getitem__, names))]) for kind, names in kinds.items()), ""]
    for name, thing in ((name, things[name]) for names in kinds.values() for name in names):
        lines += [f"## `{name}`", ""]
        if not inspect.isclass(thing) or thing in (ars.Trainer, ars.Scorer):
            lines += [call(name, thing.__init__ if inspect.isclass(thing) else thing), ""]
        lines += [text(thing), ""]
        if inspect.isclass(thing):
            if issubclass(thing, ars.Algorithm) and thing is not ars.Algorithm:
                rows = [table_row([f"`{key}`", described(one)]) for key, one in settings_of(thing).items()]
            else:
                rows = member_rows(thing)
            lines += ["| Member | Meaning |", "|---|---|", *rows, ""] * bool(rows)
    lines += ["## The walking task's arguments", "", "| `--env-arg` | Meaning |", "|---|---|"]
    lines += [table_row([f"`{key}`", described(one)]) for key, one in settings_of(Arguments).items()]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


PAGES = {Path(__file__).with_name("reference.md"): reference, Path(__file__).with_name("api.md"): api}

if __name__ == "__main__":
    for page, write in PAGES.items():
        page.write_text(write(), encoding="utf-8")

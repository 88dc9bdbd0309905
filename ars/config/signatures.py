"""Shows the keywords that a public call takes through `**settings`, in `help()` and in a notebook's completion."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from ars.algorithms import ALGORITHMS
from ars.common.options import Option, Setting, described, settings_of
from ars.config.settings import Settings

Function = TypeVar("Function", bound=Callable[..., Any])

KEYWORDS_HEADING = "Keywords (a preset may replace the defaults in brackets):"
CONFIG_FILE = Setting(
    "config",
    None,
    "str",
    True,
    Option("Settings from TOML or JSON. They beat the preset, and flags beat them.", metavar="FILE"),
)


class _Unset:
    """Stands for the default of a keyword whose value comes from a preset, a saved run or the algorithm."""

    def __repr__(self) -> str:
        return "..."


def algorithm_settings(algorithms: Iterable[str] = ALGORITHMS) -> dict[str, tuple[Setting, str]]:
    """Each setting of these algorithms, with one help text that covers all of its uses."""
    first: dict[str, Setting] = {}
    uses: dict[str, dict[str, list[str]]] = {}
    for algo in algorithms:
        for name, setting in settings_of(ALGORITHMS[algo]).items():
            first.setdefault(name, setting)
            uses.setdefault(name, {}).setdefault(described(setting), []).append(algo)
    return {
        name: (first[name], " ".join(f"{', '.join(algos)}: {text}" for text, algos in texts.items()))
        for name, texts in uses.items()
    }


def showing_settings(
    names: Iterable[str] | None = None, algorithms: Iterable[str] = (), without: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Add run settings and those of `algorithms` to a function's signature and docstring. By default, all of both."""
    table = settings_of(Settings) | {CONFIG_FILE.name: CONFIG_FILE}
    shown = {name: (table[name], described(table[name])) for name in (table if names is None else names)}
    shown |= algorithm_settings(ALGORITHMS if names is None else algorithms)

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        added = {name: shown[name] for name in shown if name not in signature.parameters and name not in without}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_Unset(), annotation=setting.annotation)
            for name, (setting, _) in added.items()
        ]
        # A user's algorithm has settings of its own.
        open_ended = [rest] if names is None or algorithms else []
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords, *open_ended])
        lines = [
            textwrap.fill(f"{name}: {text}", 110, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for name, (_, text) in added.items()
        ]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", KEYWORDS_HEADING, *lines]).strip()
        return function

    return decorate

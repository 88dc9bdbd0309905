"""The flags that `train` and `resume` share, with the spellings of the scripts that users come from."""

from __future__ import annotations

import argparse
from typing import Any

from ars.algorithms import ALGORITHMS
from ars.cli.parser import Parser, add_setting, described
from ars.errors import InputError
from ars.options import Option, Setting, settings_of
from ars.training.settings import RUN, Settings

# From bullet3's ARS script and Ray's ES example.
_ALIASES = {
    "env": ("--env-name",),
    "iterations": ("--steps",),
    "workers": ("--num-workers",),
    "step_size": ("--stepsize",),
}
_MP = Setting("mp", True, "bool", False, Option("As in bullet3's script: 0 is --workers 0, and 1 changes nothing."))


def add_training_flags(parser: Parser) -> None:
    groups: dict[str, Any] = {}
    for setting in settings_of(Settings).values():
        if (title := setting.option.group) not in groups:
            groups[title] = parser.add_argument_group(title)
        add_setting(groups[title], setting, *_ALIASES.get(setting.name, ()))
    groups[RUN].add_argument(
        "--config",
        metavar="FILE",
        help="Settings from TOML or JSON. They beat the preset, and flags beat them.",
    )
    add_setting(parser.add_argument_group("compatibility"), _MP, help=_MP.option.help)
    parser.add_argument("--redis-address", help=argparse.SUPPRESS)

    search = parser.add_argument_group("algorithm")
    for name, uses in _hyperparameters().items():
        add_setting(search, next(iter(uses.values())), *_ALIASES.get(name, ()), help=_merged_help(uses))
    parser.epilog = "Values in brackets are the defaults under --preset none. A run's config.json has its own."


def keywords_from(arguments: dict[str, Any]) -> dict[str, Any]:
    """The library's keywords for parsed flags."""
    keywords = dict(arguments)
    named = keywords.pop("named_env", None)
    if named is not None and keywords.setdefault("env", named) != named:
        raise InputError(f"two environments were given, {named} and {keywords['env']}. Keep one.")
    if "redis_address" in keywords:
        raise InputError("Ray no longer uses Redis. Give --ray-address HOST:PORT, or leave it out to use this machine.")
    if not _MP.checked(keywords.pop("mp", True)):
        keywords.setdefault("workers", 0)
    return keywords


def _hyperparameters() -> dict[str, dict[str, Setting]]:
    uses: dict[str, dict[str, Setting]] = {}
    for algo, kind in ALGORITHMS.items():
        for name, setting in settings_of(kind).items():
            uses.setdefault(name, {})[algo] = setting
    return uses


def _merged_help(uses: dict[str, Setting]) -> str:
    algos_by_text: dict[str, list[str]] = {}
    for algo, setting in uses.items():
        algos_by_text.setdefault(described(setting), []).append(algo)
    return " ".join(f"{', '.join(algos)}: {text}" for text, algos in algos_by_text.items())

"""`ars train`, `resume` and `sweep`. They share their flags, and load the trainer only once those are parsed."""

from __future__ import annotations

import argparse
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ars.cli.parser import Parser, add_setting
from ars.common.errors import InputError
from ars.common.options import Option, Setting, settings_of
from ars.config.algorithm_choice import class_of, find_algorithm
from ars.config.settings import DEFAULT_ENV, RUN, Settings
from ars.config.signatures import CONFIG_FILE, algorithm_settings
from ars.sweeps.settings import SweepSettings

if TYPE_CHECKING:
    from ars.training.session import Session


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
        if setting.option.python_only:
            continue
        if (title := setting.option.group) not in groups:
            groups[title] = parser.add_argument_group(title)
        add_setting(groups[title], setting, *_ALIASES.get(setting.name, ()))
    add_setting(groups[RUN], CONFIG_FILE)
    add_setting(parser.add_argument_group("compatibility"), _MP, help=_MP.option.help)
    parser.add_argument("--redis-address", help=argparse.SUPPRESS)

    search = parser.add_argument_group("algorithm")
    for name, (setting, text) in algorithm_settings().items():
        add_setting(search, setting, *_ALIASES.get(name, ()), help=text)
    parser.add_further_flags = partial(_add_own_algorithms_flags, parser)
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


def _add_own_algorithms_flags(parser: Parser, words: list[str]) -> None:
    """The fields of a user's algorithm, which --algo, a config file or the run to be resumed may name."""
    from ars.runs.folder import CONFIG, holds_run
    from ars.runs.manifest import read_manifest

    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    values = dict(pairwise(split))
    runs = [Path(word, CONFIG) for word in words if parser.prog.endswith("resume") and holds_run(Path(word))]
    files = [read_manifest(path).values for path in (values.get("--config"), *runs) if path]
    if algo := values.get("--algo") or next((file["algo"] for file in files if "algo" in file), None):
        for setting in settings_of(class_of(find_algorithm(algo))).values():
            if setting.flag not in parser._option_string_actions:
                add_setting(parser, setting)


def configure_train(parser: Parser) -> None:
    parser.usage = "ars train [ENV] [options]"
    parser.add_argument("named_env", metavar="ENV", nargs="?", help=f"As --env. [{DEFAULT_ENV}]")
    add_training_flags(parser)


def run_train(arguments: dict[str, Any]) -> None:
    from ars.training.session import Session

    train_to_the_end(Session.new(None, None, keywords_from(arguments), default_parent=Path("runs")))


def train_to_the_end(session: Session) -> None:
    from ars.training.summary import ending
    from ars.training.trainer import Trainer

    with Trainer._from_session(session) as trainer:
        for _ in trainer.run():
            pass
    print(*ending(session.plan.settings, session.checkpoint, session.journal.rows(), session.journal.path), sep="\n")


def configure_resume(parser: Parser) -> None:
    parser.usage = "ars resume RUN [options]"
    parser.add_argument("run", metavar="RUN", help="A run folder.")
    add_training_flags(parser)
    parser.epilog = (
        "The run keeps every setting that is not given again. Budgets are totals. --logdir NEW forks the run."
    )


def run_resume(arguments: dict[str, Any]) -> None:
    from ars.training.session import Session

    keywords = keywords_from(arguments)
    train_to_the_end(Session.saved(keywords.pop("run"), None, keywords))


def configure_sweep(parser: Parser) -> None:
    parser.usage = "ars sweep [ENV] (--seeds 0-9 | --grid NAME=A,B | --trials N) [options]"
    parser.add_argument("named_env", metavar="ENV", nargs="?", help=f"As --env. [{DEFAULT_ENV}]")
    group = parser.add_argument_group(
        "sweep",
        "The other flags are those of `ars train`, but --logdir is the sweep's folder, which the same command "
        "continues; --workers is shared among the runs; --target is the bar for success, and stops no run; "
        "and --seed fixes a search (default: 0).",
    )
    for setting in settings_of(SweepSettings).values():
        add_setting(group, setting)
    add_training_flags(parser)


def run_sweep(arguments: dict[str, Any]) -> None:
    from ars.sweeps.api import sweep_in

    keywords = keywords_from(arguments)
    own = SweepSettings(**{name: keywords.pop(name) for name in settings_of(SweepSettings) if name in keywords})
    print(sweep_in(None, None, own, keywords, default_parent=Path("runs")))

"""`ars sweep`"""

from pathlib import Path
from typing import Any

from ars.cli.parser import Parser, add_setting
from ars.cli.training_flags import add_training_flags, keywords_from
from ars.options import settings_of
from ars.sweeping.settings import SweepSettings
from ars.training.settings import DEFAULT_ENV


def configure(parser: Parser) -> None:
    parser.usage = "ars sweep [ENV] (--seeds 0-9 | --trials N) [options]"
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


def execute(arguments: dict[str, Any]) -> None:
    from ars.sweeping.api import run_sweep

    keywords = keywords_from(arguments)
    own = SweepSettings(**{name: keywords.pop(name) for name in settings_of(SweepSettings) if name in keywords})
    print(run_sweep(None, None, own, keywords, default_parent=Path("runs")))

"""The arguments of the commands that open a saved policy."""

from collections.abc import Iterable

from ars.cli.parser import Parser, add_setting
from ars.options import settings_of
from ars.training.settings import Settings


def add_policy_flags(parser: Parser, settings: Iterable[str], env_help: str) -> None:
    parser.usage = f"{parser.prog} POLICY [options]"
    parser.add_argument("policy", metavar="POLICY", help="A policy file, or a run folder.")
    parser.add_argument("--best", action="store_true", help="A run folder's best policy, not its latest.")
    shared = settings_of(Settings)
    add_setting(parser, shared["env"], help=env_help)
    for name in settings:
        add_setting(parser, shared[name])
    parser.epilog = "--hidden, --activation and --bias give the network of a file that is a flat vector."

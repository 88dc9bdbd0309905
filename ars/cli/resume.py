"""`ars resume`"""

from typing import Any

from ars.cli.parser import Parser
from ars.cli.train import train_to_the_end
from ars.cli.training_flags import add_training_flags, keywords_from


def configure(parser: Parser) -> None:
    parser.usage = "ars resume RUN [options]"
    parser.add_argument("run", metavar="RUN", help="A run folder.")
    add_training_flags(parser)
    parser.epilog = (
        "The run keeps every setting that is not given again. Budgets are totals. --logdir NEW forks the run."
    )


def execute(arguments: dict[str, Any]) -> None:
    from ars.training.workspace import Workspace

    keywords = keywords_from(arguments)
    train_to_the_end(Workspace.saved(keywords.pop("run"), None, keywords))

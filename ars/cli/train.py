"""`ars train`"""

from __future__ import annotations

from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from ars.cli.parser import Parser
from ars.cli.training_flags import add_training_flags, keywords_from
from ars.engines.selection import TWIN
from ars.training.settings import DEFAULT_ENV

if TYPE_CHECKING:
    from ars.training.workspace import Workspace


def configure(parser: Parser) -> None:
    parser.usage = "ars train [ENV] [options]"
    parser.add_argument("named_env", metavar="ENV", nargs="?", help=f"As --env. [{DEFAULT_ENV}]")
    add_training_flags(parser)


def execute(arguments: dict[str, Any]) -> None:
    from ars.training.workspace import Workspace

    train_to_the_end(Workspace.new(None, None, keywords_from(arguments), default_parent=Path("runs")))


def train_to_the_end(workspace: Workspace) -> None:
    from ars.training.progress import short
    from ars.training.trainer import Trainer

    with Trainer._around(workspace) as trainer:
        for _ in trainer.run():
            pass
    snapshot, folder = workspace.snapshot, quote(str(workspace.journal.path))
    clock = snapshot.clock
    best = short(snapshot.best_return) + " on the twin" * (workspace.crew.report.eval_engine.name == TWIN)
    print(
        f"Evaluation return {short(snapshot.eval_return)} (best {best}) after "
        f"{clock.iteration:,} iterations, {clock.timesteps:,} steps and {snapshot.seconds:,.1f} s."
    )
    print(f"Train on:  ars resume {folder} --iterations {2 * clock.iteration}")
    print(f"Score it:  ars eval {folder}")

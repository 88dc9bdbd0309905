"""The `ars` command: parse, call the library, print."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ars import __version__
from ars.cli.parser import Parser
from ars.errors import ArsError, InputError, Terminated, did_you_mean
from ars.training.signals import first_report_of, sigterm_as_exception

# Each is a module beside this one, with `configure(parser)` and `execute(arguments)`.
COMMANDS = {
    "train": "Train a policy.",
    "resume": "Continue a run exactly, or fork it.",
    "eval": "Score a policy.",
    "play": "Show a policy in a window, or record a video.",
    "plot": "Draw learning curves.",
    "export": "Write a policy as ONNX, as a NumPy-only Python file or as a matrix.",
    "sweep": "Repeat a setting over seeds, or search for hyperparameters.",
    "check": "Say whether an environment is fit to train on, and which engine it gets.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    try:
        with sigterm_as_exception():
            code = _dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
            return code
    except ArsError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except (KeyboardInterrupt, Terminated) as interruption:
        terminated = isinstance(interruption, Terminated)
        if first_report_of(interruption):
            print("Terminated." if terminated else "Interrupted.", file=sys.stderr)
        return 143 if terminated else 130
    except BrokenPipeError:
        # The reader has what it wanted. Python's own flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def command_parser(name: str) -> Parser:
    parser = Parser(prog=f"ars {name}", description=COMMANDS[name])
    importlib.import_module(f"ars.cli.{name}").configure(parser)
    return parser


def _dispatch(words: list[str]) -> int:
    if words and words[0] in COMMANDS:
        arguments = vars(command_parser(words[0]).parse_args(words[1:]))
        return importlib.import_module(f"ars.cli.{words[0]}").execute(arguments) or 0
    if words and not words[0].startswith("-"):
        hint = did_you_mean(words[0], COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise InputError(f"there is no command {words[0]!r}.{hint}")
    # Commands are only listed here, since building their parsers would load NumPy.
    parser = Parser(
        prog="ars",
        usage="ars COMMAND [options]",
        description="Train control policies with Augmented Random Search and evolution strategies.\n\ncommands:\n"
        + "\n".join(f"  {name:8}{summary}" for name, summary in COMMANDS.items()),
        epilog="Start with: ars train InvertedPendulumBulletEnv-v0\n`ars COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ars {__version__}")
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    return 2

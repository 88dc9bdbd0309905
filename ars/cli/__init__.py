"""The `ars` command: parse, call the library, print."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

# Only small modules here: until `main` runs, Ctrl-C gives a traceback.
from ars import __version__
from ars.cli.console import guarded_streams
from ars.common.errors import ArsError, InputError, RunError, Terminated, causes_of, did_you_mean
from ars.common.signals import first_report_of, sigterm_as_exception, uninterrupted

if TYPE_CHECKING:
    from ars.cli.parser import Parser

COMMANDS = {
    "train": "Train a policy.",
    "resume": "Continue a run exactly, or fork it.",
    "eval": "Score a policy.",
    "play": "Show a policy in a window, or record a video.",
    "plot": "Draw learning curves.",
    "compare": "Score groups of runs, and give a table with confidence intervals.",
    "export": "Write a policy as a C header, ONNX, a NumPy-only Python file or a matrix.",
    "sweep": "Train a setting or a grid of them over seeds, or search for hyperparameters.",
    "check": "Say whether an environment is fit to train on, and which engine it gets.",
}
# The module beside this one that has a command's `configure_NAME(parser)` and `run_NAME(arguments)`.
_MODULES = {
    "training": ("train", "resume", "sweep"),
    "policies": ("eval", "play", "export"),
    "reports": ("check", "plot", "compare"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    try:
        with sigterm_as_exception(), guarded_streams():
            if argv is None:
                _start_quickly(argv := sys.argv[1:])
            return _dispatch(list(argv))
    except BaseException as error:
        # A library that is interrupted while it loads may raise an error of its own in the signal's place.
        stop = next((cause for cause in causes_of(error) if isinstance(cause, KeyboardInterrupt | Terminated)), None)
        if stop is not None and not isinstance(error, RunError):
            if first_report_of(stop):
                _report("Terminated." if isinstance(stop, Terminated) else "Interrupted.")
            return 143 if isinstance(stop, Terminated) else 130
        if not isinstance(error, ArsError):
            raise
        _report(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1


def _start_quickly(words: list[str]) -> None:
    """For a process that is all ours."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # We use one, and the others would spin as NumPy loads.
    if words and words[0] in COMMANDS:
        gc.disable()  # What is imported lasts, so neither the run nor the exit need search it for garbage.
        with uninterrupted():
            _command_function("configure", words[0])
        gc.freeze()
        gc.enable()


def command_parser(name: str) -> Parser:
    with uninterrupted():  # NumPy loses a signal that arrives while it loads, or reports a broken installation.
        from ars.cli.parser import Parser

        configure = _command_function("configure", name)
    parser = Parser(prog=f"ars {name}", description=COMMANDS[name])
    configure(parser)
    return parser


def _command_function(verb: str, name: str) -> Any:
    module = next(module for module, names in _MODULES.items() if name in names)
    return getattr(importlib.import_module(f"ars.cli.{module}"), f"{verb}_{name}")


def _report(line: str) -> None:
    with contextlib.suppress(RunError), guarded_streams():
        print(line, file=sys.stderr)


def _dispatch(words: list[str]) -> int:
    try:
        return _run(words)
    except SystemExit as ending:
        if ending.code != 0:
            raise
        return 0  # After --help or --version, whose output is checked like any other.


def _run(words: list[str]) -> int:
    import argparse

    from ars.cli.parser import Parser

    if words and words[0] in COMMANDS:
        arguments = vars(command_parser(words[0]).parse_args(words[1:]))
        return _command_function("run", words[0])(arguments) or 0
    if words and not words[0].startswith("-"):
        hint = did_you_mean(words[0], COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise InputError(f"there is no command {words[0]!r}.{hint}")
    # Commands are only listed here, since building their parsers would load NumPy.
    parser = Parser(
        prog="ars",
        usage="ars COMMAND [options]",
        description="Train control policies with Augmented Random Search and evolution strategies.\n\ncommands:\n"
        + "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items()),
        epilog="Start with: ars train\n`ars COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ars {__version__}")
    parser.parse_args(words)
    parser.print_help(sys.stderr)
    return 2

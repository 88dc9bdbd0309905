"""The errors that users see. Each message names the cause and the mend."""

import difflib
import importlib
import signal
from collections.abc import Iterable
from types import ModuleType


class ArsError(Exception):
    """The base of every error that the toolkit raises on purpose."""


class InputError(ArsError, ValueError):
    """A setting, a file or an environment cannot be used as given (exit code 2)."""


class RunError(ArsError, RuntimeError):
    """The input was sound, but the work could not go on (exit code 1)."""


class Terminated(SystemExit):
    """SIGTERM as an exception. Uncaught, it exits with 143 and no traceback."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a leading space that offers the nearest known word, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def install_hint(extra: str) -> str:
    return f'run pip install ".[{extra}]" in the ars-toolkit checkout'


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs the `{extra}` extra ({error}): {install_hint(extra)}.") from None

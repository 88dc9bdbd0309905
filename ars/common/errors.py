"""The errors that users see. Each message names the cause and the fix."""

import importlib
import signal
from collections.abc import Iterable, Iterator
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
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def install_hint(extra: str) -> str:
    return f'run pip install ".[{extra}]" in the ars-toolkit checkout'


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and then each one that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def broken_import(error: BaseException) -> str | None:
    """A clause on why a package that is installed failed to import, or None if one is only missing."""
    import traceback

    root = [error, *(cause for cause in causes_of(error) if isinstance(cause, ImportError))][-1]
    if isinstance(root, ModuleNotFoundError):
        return None
    frames = [frame for frame in traceback.extract_tb(root.__traceback__) if "importlib" not in frame.filename]
    where = f" at `{frames[-1].line}` in {frames[-1].filename}" if frames and frames[-1].filename != __file__ else ""
    fix = "one that was built for this NumPy" if "numpy" in str(root).lower() else "another version"
    return f"is installed, but fails to import{where} ({type(root).__name__}: {root}). Reinstall it, or install {fix}"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it, or why it does not load."""
    try:
        return importlib.import_module(module)
    except Exception as error:
        if problem := broken_import(error):
            raise InputError(f"{purpose} needs {module.partition('.')[0]}, which {problem}.") from None
        raise InputError(f"{purpose} needs the `{extra}` extra ({error}): {install_hint(extra)}.") from None

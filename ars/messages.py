"""Notes and warnings for the user, through the `ars` logger to stderr."""

import contextlib
import logging
import sys


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        # If tqdm is loaded, a bar may be on the screen, and only tqdm can write around it.
        write = sys.modules["tqdm"].tqdm.write if "tqdm" in sys.modules else print
        with contextlib.suppress(OSError, ValueError):  # A closed terminal must not end a run.
            write(line, file=sys.stderr)


logger = logging.getLogger("ars")
logger.addHandler(_StderrHandler())
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)

note = logger.info
warn = logger.warning


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def short(value: float | None) -> str:
    """A return in a few digits."""
    if value is None:
        return "-"
    return f"{value:,.1f}" if 10 <= abs(value) < 1e9 else f"{value:.3g}"

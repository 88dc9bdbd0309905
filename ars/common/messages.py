"""Notes and warnings for the user, through the `ars` logger to stderr."""

import contextlib
import logging
import sys
from collections.abc import Iterator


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


@contextlib.contextmanager
def muted() -> Iterator[None]:
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was


class WarnOnce:
    """A `warn` that gives each warning once. Each run or pool makes its own, so that the next one warns again."""

    def __init__(self) -> None:
        self.topics: set[str] = set()

    def __call__(self, message: str, topic: str | None = None) -> None:
        """Messages with the same `topic` count as one."""
        if (topic := topic or message) not in self.topics:
            self.topics.add(topic)
            warn(message)


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def short(value: float | None) -> str:
    """A return in a few digits."""
    if value is None:
        return "-"
    return f"{value:,.1f}" if 10 <= abs(value) < 1e9 else f"{value:.3g}"


def aligned(table: list[list[str]]) -> list[str]:
    """The lines of a table whose first column has names, and the others numbers."""
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in table]

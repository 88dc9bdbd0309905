"""Silence for simulators that print from C."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discard everything written to this process's stdout and stderr descriptors."""
    with open(os.devnull, "wb") as sink, _diverted((1, 2), sink.fileno()):
        yield


def stdout_to_stderr() -> contextlib.AbstractContextManager[None]:
    return _diverted((1,), 2)


@contextlib.contextmanager
def _diverted(descriptors: tuple[int, ...], target: int) -> Iterator[None]:
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in descriptors}
    try:
        for descriptor in saved:
            os.dup2(target, descriptor)
        yield
    finally:
        _flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    # C buffers its own output, and would print it at exit.
    with contextlib.suppress(OSError, TypeError):  # Only POSIX gives the C library for None.
        ctypes.CDLL(None).fflush(None)

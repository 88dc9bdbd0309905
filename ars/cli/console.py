"""The command's stdout and stderr, which may be closed, full or no longer read."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from ars.common.errors import RunError


class _Stream:
    """Notes the first failure and discards the output from then on, so that the work goes on."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._noting_failure():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:  # Such as a path with an accent, in an ASCII locale.
                self._stream.write(text.encode("ascii", "backslashreplace").decode())
        return len(text)

    def flush(self) -> None:
        with self._noting_failure():
            self._stream.flush()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            with open(os.devnull, "wb") as sink:  # Python's own flush at exit must not fail again.
                os.dup2(sink.fileno(), self._stream.fileno())


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    """Ends in a RunError if a result could not be printed. A reader that left has what it wanted."""
    # A closed descriptor's number would go to the next file opened, and output would land in that file.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    out, err = (
        _Stream(stream or open(number, "w", closefd=False))  # noqa: SIM115
        for number, stream in ((1, sys.stdout), (2, sys.stderr))
    )
    sys.stdout, sys.stderr = out, err
    try:
        yield
    finally:
        out.flush()
        sys.stdout, sys.stderr = out._stream, err._stream
    if out.failure is not None and not isinstance(out.failure, BrokenPipeError):
        raise RunError(f"the command finished, but cannot write to stdout: {out.failure.strerror}. Send it elsewhere.")

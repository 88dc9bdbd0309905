"""One handler's life inside a worker, whichever back end runs it."""

from __future__ import annotations

import math
import time
import traceback
from collections.abc import Callable
from typing import Any

import psutil

from ars.common.errors import InputError, Terminated
from ars.pool.protocol import Builder, Fault, Handler, Reply

# Reading the memory takes as long as a short episode.
_SECONDS_BETWEEN_READINGS = 0.02


class HandlerHost:
    def __init__(self) -> None:
        self._handler: Handler | None = None
        self._process = psutil.Process()
        self._resident_bytes, self._read_at = 0, -math.inf

    def build(self, builder: Builder) -> Reply:
        def build_and_report() -> Any:
            self._handler = builder()
            return self._handler.report

        return self._attempt(build_and_report)

    def work(self, context: Any, jobs: Any) -> Reply:
        handler = self._handler
        assert handler is not None, "a worker gets jobs only after a good start"
        return self._attempt(lambda: handler(context, jobs))

    def close(self) -> None:
        handler, self._handler = self._handler, None
        if handler is not None:
            self._attempt(handler.close)  # Every result is in, so a failure here loses nothing.

    def _attempt(self, action: Callable[[], Any]) -> Reply:
        started = time.perf_counter()
        try:
            value = action()
        except Terminated:  # SIGTERM is no fault of the handler's.
            raise
        except (Exception, SystemExit) as error:
            value = fault_of(error)
        now = time.perf_counter()
        if now - self._read_at >= _SECONDS_BETWEEN_READINGS:
            self._resident_bytes, self._read_at = self._process.memory_info().rss, now
        return Reply(value, now - started, self._resident_bytes)


def fault_of(error: BaseException) -> Fault:
    if isinstance(error, InputError):
        return Fault(str(error), bad_input=True)
    # A SyntaxError's indented source lines come before the summary, and an exception's notes after it.
    summary = next(line for line in traceback.format_exception_only(error) if not line.startswith(" "))
    return Fault(f"raised {summary.strip()}", "".join(traceback.format_exception(error)))

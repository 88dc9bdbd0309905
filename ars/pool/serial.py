"""The back end of `--workers 0`: one worker, in this process, where a debugger can reach it."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ars.pool.protocol import Builder, Reply
from ars.pool.session import Session
from ars.threads import single_threaded


class SerialBackend:
    least_chunk_seconds = 0.0

    def __init__(self) -> None:
        self._session = Session()
        self._pending: Callable[[], Reply] | None = None

    def start(self, slot: int, builder: Builder) -> None:
        self._pending = partial(self._session.build, builder)

    def send(self, slot: int, context: Any, jobs: Any) -> None:
        self._pending = partial(self._session.work, context, jobs)

    def receive(self, timeout: float | None) -> list[tuple[int, Reply]]:
        pending, self._pending = self._pending, None
        assert pending is not None, "the scheduler waits only for a busy worker"
        # Handlers seed the global generators, which here are the caller's.
        python_state, numpy_state = random.getstate(), np.random.get_state()
        try:
            with single_threaded():
                # This process's memory is not the worker's, and no replacement would free it.
                return [(0, pending()._replace(resident_bytes=0))]
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)

    def stop(self, slots: list[int], gently: bool) -> None:
        if slots:
            self.close()

    def close(self) -> None:
        self._pending = None
        self._session.close()

"""The back end of `--workers 0`: one worker, in this process, where a debugger can reach it."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ars.common.threads import single_threaded
from ars.pool.handler import HandlerHost
from ars.pool.protocol import Builder, Reply


class SerialBackend:
    least_chunk_seconds = 0.0

    def __init__(self) -> None:
        self._session = HandlerHost()
        self._pending: Callable[[], Reply] | None = None
        self._workdir: str | None = None  # Once the handler has changed it.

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
            with single_threaded(), self._own_workdir():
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
        with self._own_workdir():
            self._session.close()
        self._workdir = None

    @contextlib.contextmanager
    def _own_workdir(self) -> Iterator[None]:
        """As in a process of its own, the handler's `chdir` holds for the handler and moves none of our paths."""
        callers = _workdir()
        if callers and self._workdir:
            with contextlib.suppress(FileNotFoundError):
                os.chdir(self._workdir)
        try:
            yield
        finally:
            if callers and (now := _workdir()) != callers:
                self._workdir = now
                with contextlib.suppress(FileNotFoundError):
                    os.chdir(callers)


def _workdir() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:  # It was deleted.
        return None

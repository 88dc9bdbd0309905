"""What runs inside a Ray actor: the parent of one ordinary worker process.

The simulator stays out of Ray's own process. So a worker starts with the same environment variables as on
pipes, a crash is reported with its signal, and replacing a worker needs no new actor.
"""

from __future__ import annotations

import contextlib
import os
import sys
from multiprocessing.connection import wait

from ars.pool.packing import pack
from ars.pool.process import GRACE_SECONDS, WorkerProcess
from ars.pool.protocol import Reply


class WorkerHost:
    """Its methods return pickled replies, which only the trainer needs to be able to read."""

    def __init__(self) -> None:
        self._process: WorkerProcess | None = None
        self._own_path = list(sys.path)

    def start(self, builder: bytes, folder: str, path: list[str]) -> bytes | None:
        self.stop(gently=False)
        with contextlib.suppress(OSError):  # This node may not have the trainer's folders.
            os.chdir(folder)
        sys.path[:] = [*filter(os.path.exists, path), *self._own_path]
        self._process = WorkerProcess(watchdog=True)  # Ray kills an actor's children, but not theirs.
        self._process.write(builder)
        return self._reply(None)

    def work(self, news: bytes | None, jobs: bytes) -> bytes | None:
        assert self._process is not None
        self._process.write(pack((news, jobs)))
        return self._reply(None)

    def check(self) -> bytes | None:
        """A fault if the idle worker has died."""
        return None if self._process is None else self._reply(0)

    def stop(self, gently: bool) -> None:
        process, self._process = self._process, None
        if process is not None:
            if gently:
                process.hang_up()
                process.await_exit(GRACE_SECONDS)
            process.kill()

    def _reply(self, timeout: float | None) -> bytes | None:
        assert self._process is not None
        if not (ready := wait(self._process.watched, timeout)):
            return None
        if (message := self._process.read(ready)) is not None:
            return message
        process, self._process = self._process, None
        return pack(Reply(process.kill()))

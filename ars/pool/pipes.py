"""The default back end: a fresh interpreter for each worker, reached through pipes."""

from __future__ import annotations

import contextlib
import pickle
import resource
import selectors
import time
from typing import Any

from ars.common.errors import InputError, RunError
from ars.pool.packing import Packer, pack
from ars.pool.process import GRACE_SECONDS, WorkerProcess
from ars.pool.protocol import Builder, Reply

_DESCRIPTORS_PER_WORKER = 5


class PipeBackend:
    least_chunk_seconds = 0.002

    def __init__(self, workers: int, hash_seed: int = 0) -> None:
        _allow_descriptors(workers)
        self._hash_seed = hash_seed
        self._busy: set[int] = set()
        self._processes: dict[int, WorkerProcess] = {}
        self._selector = selectors.DefaultSelector()
        self._packer = Packer()

    def start(self, slot: int, builder: Builder) -> None:
        message = self._packer.builder_for(slot, builder)
        self.stop([slot], gently=False)  # In case an interrupt cut its last stop short.
        try:
            process = self._processes[slot] = WorkerProcess(hash_seed=self._hash_seed)
        except OSError as error:
            raise RunError(f"a worker process could not be started ({error}). Try fewer --workers.") from None
        for end in process.watched:
            self._selector.register(end, selectors.EVENT_READ, slot)
        self._busy.add(slot)
        process.write(message)

    def send(self, slot: int, context: Any, jobs: Any) -> None:
        self._busy.add(slot)
        self._processes[slot].write(pack((self._packer.news_for(slot, context), pack(jobs))))

    def receive(self, timeout: float | None) -> list[tuple[int, Reply]]:
        ready: dict[int, list[Any]] = {}
        for key, _ in self._selector.select(timeout):
            ready.setdefault(key.data, []).append(key.fileobj)
        self._busy -= ready.keys()
        return [(slot, self._read(slot, ends)) for slot, ends in ready.items()]

    def stop(self, slots: list[int], gently: bool) -> None:
        running = [slot for slot in slots if slot in self._processes]
        if gently:
            for slot in running:
                self._unwatch(slot)
                self._processes[slot].hang_up()
                if slot in self._busy:
                    self._processes[slot].interrupt()
            deadline = time.monotonic() + GRACE_SECONDS
            for slot in running:
                self._processes[slot].await_exit(deadline - time.monotonic())
        for slot in running:
            self._unwatch(slot)
            self._processes[slot].kill()
            del self._processes[slot]

    def close(self) -> None:
        self.stop(list(self._processes), gently=False)
        self._selector.close()

    def _read(self, slot: int, ready_ends: list[Any]) -> Reply:
        process = self._processes[slot]
        if (message := process.read(ready_ends)) is not None:
            return pickle.loads(message)
        self._unwatch(slot)
        return Reply(self._processes.pop(slot).kill())

    def _unwatch(self, slot: int) -> None:
        for end in self._processes[slot].watched:
            with contextlib.suppress(KeyError, OSError):  # It was unwatched before, or never watched.
                self._selector.unregister(end)


def _allow_descriptors(workers: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = _DESCRIPTORS_PER_WORKER * workers + 64
    if soft == resource.RLIM_INFINITY or 2 * needed <= soft:
        return
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise InputError(
            f"{workers} workers need {needed} open files, and the limit is {hard}. "
            "Use fewer --workers, or raise `ulimit -n`."
        )
    wanted = 2 * needed if hard == resource.RLIM_INFINITY else min(2 * needed, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

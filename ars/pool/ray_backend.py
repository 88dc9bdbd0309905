"""The back end of `--ray-address`: each worker runs under a Ray actor, on any node of a cluster."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import sys
import sysconfig
import time
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ars.common.errors import InputError, RunError, import_extra
from ars.common.limits import MAX_WORKERS
from ars.common.messages import warn
from ars.pool.machine import usable_cores, usable_memory
from ars.pool.packing import Packer, pack
from ars.pool.process import GRACE_SECONDS
from ars.pool.protocol import Builder, Fault, Reply
from ars.pool.ray_actor import WorkerHost
from ars.pool.ray_connection import connected

_FREE_CPU_SECONDS = 10.0  # Ray takes a moment to free the CPUs of a run that has just ended.
_PLACEMENT_SECONDS = 60.0
_CHECK_SECONDS = 5.0
_LARGEST_INLINE_BYTES = 100_000  # Ray copies a larger argument into its object store on every call.

_Call = futures.Future[bytes | None]


@dataclass
class _Actor:
    handle: Any
    placed: _Call  # Done once Ray has found it a node.
    created: float = field(default_factory=time.monotonic)
    call: _Call | None = None
    has_worker: bool = False


class RayBackend:
    least_chunk_seconds = 0.02

    def __init__(self, address: str, workers: int | None) -> None:
        self._ray: Any = import_extra("ray", "ray", "--ray-address")
        self._actors: dict[int, _Actor] = {}
        self._finished: queue.SimpleQueue[tuple[int, _Call]] = queue.SimpleQueue()
        self._packer = Packer()
        self._stored: tuple[bytes, Any] = (b"", None)
        self._ever_answered: set[int] = set()
        self._next_placement_check = time.monotonic() + _PLACEMENT_SECONDS
        self._warned_of_placement = False
        with contextlib.ExitStack() as stack:
            local_size = workers or usable_cores()
            private = stack.enter_context(connected(self._ray, address, local_size))
            self.size = local_size if private else self._claim(workers)
            self.memory = usable_memory() if private else self._ray.cluster_resources()["memory"]
            # A private Ray has nobody to share its CPUs with, and may hold two of our pools at once.
            self._host = self._ray.remote(num_cpus=0 if private else 1)(WorkerHost)
            self._connection = stack.pop_all()

    def start(self, slot: int, builder: Builder) -> None:
        self._require_ray()
        message = self._packer.builder_for(slot, builder)
        self.stop([slot], gently=False)  # In case an interrupt cut its last stop short.
        if slot not in self._actors:
            handle = self._host.remote()
            self._actors[slot] = _Actor(handle, handle.check.remote().future())
        self._actors[slot].has_worker = True
        self._call(slot, "start", self._shared(message), os.getcwd(), _users_path())

    def send(self, slot: int, context: Any, jobs: Any) -> None:
        self._require_ray()
        self._call(slot, "work", self._shared(self._packer.news_for(slot, context)), pack(jobs))

    def receive(self, timeout: float | None) -> list[tuple[int, Reply]]:
        self._require_ray()
        if time.monotonic() >= self._next_placement_check:
            self._check_placement()
        patience = max(0.0, self._next_placement_check - time.monotonic())
        finished = []
        with contextlib.suppress(queue.Empty):
            finished.append(self._finished.get(timeout=patience if timeout is None else min(timeout, patience)))
            while True:
                finished.append(self._finished.get_nowait())
        # Ignore the reply to a call whose worker has since been stopped.
        current = {slot: call for slot, call in finished if slot in self._actors and self._actors[slot].call is call}
        replies = self._replies(current)
        if any(isinstance(reply.value, Fault) for _, reply in replies):
            # Workers die together with their node, and the job must not spend its tries on the idle ones.
            checks = {
                slot: actor.handle.check.remote().future()
                for slot, actor in self._actors.items()
                if actor.has_worker and actor.call is None and slot not in current
            }
            futures.wait(checks.values(), _CHECK_SECONDS)
            replies += self._replies({slot: check for slot, check in checks.items() if check.done()})
        return replies

    def stop(self, slots: list[int], gently: bool) -> None:
        if not self._ray.is_initialized():  # Our actors went with it.
            self._actors.clear()
        running = [self._actors[slot] for slot in slots if slot in self._actors and self._actors[slot].has_worker]
        if gently:
            # An actor takes one call at a time, so a busy worker finishes its chunk first.
            stops = [actor.handle.stop.remote(True).future() for actor in running]
            futures.wait(stops, GRACE_SECONDS)
        for slot in slots:
            actor = self._actors.get(slot)
            if actor is None or not actor.has_worker:
                continue
            if actor.call is not None and not actor.call.done():
                self._kill(slot)  # It may hang. The worker dies with its actor.
            else:
                actor.handle.stop.remote(False)
                actor.call, actor.has_worker = None, False

    def close(self) -> None:
        with self._connection:
            self._stored = (b"", None)
            for slot in list(self._actors) if self._ray.is_initialized() else ():
                self._kill(slot)

    def _require_ray(self) -> None:
        """Most calls to a Ray that was shut down would start a new one."""
        if not self._ray.is_initialized():
            raise RunError("Ray was shut down while the workers were in use. Close the trainer before ray.shutdown().")

    def _claim(self, workers: int | None) -> int:
        """The number of workers, once the cluster has a free CPU for each."""
        cpus = sum(int(node["Resources"].get("CPU", 0)) for node in self._ray.nodes() if node["Alive"])
        if not cpus:
            raise InputError("the Ray cluster has no CPUs. Join a node with `ray start --address HOST:PORT`.")
        size = workers or min(cpus, MAX_WORKERS)
        if size > cpus:
            raise InputError(f"--workers is {size}, but the Ray cluster has {cpus} CPUs. Lower it, or add a node.")
        deadline = time.monotonic() + _FREE_CPU_SECONDS
        while (free := int(self._ray.available_resources().get("CPU", 0))) < size:
            if time.monotonic() > deadline:
                raise InputError(
                    f"{size} workers need a CPU each, but only {free} of the Ray cluster's {cpus} are free. "
                    "Lower --workers, or end the work that holds the others."
                )
            time.sleep(0.05)
        return size

    def _check_placement(self) -> None:
        """Ray would let an actor wait for ever. A run that has lost a node goes on with the workers it has."""
        now = time.monotonic()
        waiting = {slot: actor.created for slot, actor in self._actors.items() if not actor.placed.done()}
        late = {slot for slot, created in waiting.items() if now >= created + _PLACEMENT_SECONDS}
        pending = [created for slot, created in waiting.items() if slot not in late]
        self._next_placement_check = min(pending, default=now) + _PLACEMENT_SECONDS
        if not late:
            return
        problem = f"Ray has found no free CPU for {len(late)} of {self.size} workers in {_PLACEMENT_SECONDS:g} s."
        if len(late) == self.size or late - self._ever_answered:
            raise RunError(f"{problem} See `ray status`, then add a node or lower --workers.")
        if not self._warned_of_placement:
            self._warned_of_placement = True
            warn(f"{problem} The others go on, and these join when there is room.")

    def _call(self, slot: int, method: str, *arguments: Any) -> None:
        actor, finished = self._actors[slot], self._finished
        actor.call = getattr(actor.handle, method).remote(*arguments).future()
        # Not `ray.wait`, which would rebuild the exception of a signal handler as one of its own choosing.
        actor.call.add_done_callback(lambda call: finished.put((slot, call)))

    def _replies(self, calls: dict[int, _Call]) -> list[tuple[int, Reply]]:
        replies = []
        for slot, call in calls.items():
            self._actors[slot].call = None
            if (error := call.exception()) is not None:
                self._kill(slot)
                replies.append((slot, Reply(self._fault(error))))
            elif (message := call.result()) is not None:
                self._ever_answered.add(slot)
                replies.append((slot, pickle.loads(message)))
        return replies

    def _fault(self, error: BaseException) -> Fault:
        in_our_code = isinstance(error, self._ray.exceptions.RayTaskError)
        if in_our_code or getattr(error, "actor_init_failed", False):
            return Fault("could not be run by Ray (every node needs the same version of ars)", str(error))
        return Fault("was lost with its Ray actor or node", str(error), from_outside=True)

    def _kill(self, slot: int) -> None:
        self._ray.kill(self._actors.pop(slot).handle)

    def _shared(self, message: bytes | None) -> Any:
        """A large message goes into the object store once, and from there once to each node."""
        if message is None or len(message) <= _LARGEST_INLINE_BYTES:
            return message
        if self._stored[0] is not message:
            self._stored = (message, self._ray.put(message))
        return self._stored[1]


def _users_path() -> list[str]:
    """`sys.path` without this interpreter's own libraries, which another node's must not be mixed with."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    entries = [os.path.abspath(entry) for entry in sys.path]
    return [entry for entry in entries if not any(map(Path(entry).is_relative_to, libraries))]

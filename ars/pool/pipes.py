"""The default back end: a fresh interpreter for each worker, reached through pipes."""

from __future__ import annotations

import contextlib
import os
import pickle
import resource
import selectors
import signal
import subprocess
import sys
import time
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

from ars.errors import InputError, RunError
from ars.pool.protocol import Builder, Fault, Reply
from ars.threads import SINGLE_THREAD_ENVIRONMENT

# Not `fork`, which copies locks and GL state, nor multiprocessing's `spawn`, which runs the user's script again.
_BOOTSTRAP = (
    "import sys; fds = map(int, sys.argv[1:5]); sys.path[:] = sys.argv[5:]; del sys.argv[1:]; "
    "from ars.pool.worker import main; main(*fds)"
)
_GRACE_SECONDS = 2.0
_DESCRIPTORS_PER_WORKER = 5


class _Process:
    """A worker in a process group of its own, so that Ctrl-C misses it and a kill takes its children too."""

    def __init__(self) -> None:
        request_in, request_out = os.pipe()
        reply_in, reply_out = os.pipe()
        crash_in, crash_out = os.pipe()
        lifeline_in, lifeline_out = os.pipe()
        self.requests = Connection(request_out, readable=False)
        self.replies = Connection(reply_in, writable=False)
        self._crash = Connection(crash_in, writable=False)
        self._lifeline = Connection(lifeline_out, readable=False)
        self._exit: Connection[Any, Any] | None = None
        self.context: Any = None
        _live_processes.add(self)

        theirs = (request_in, reply_out, crash_out, lifeline_in)
        path = [*(os.path.abspath(entry) for entry in sys.path), str(Path(__file__).parents[2])]
        group: Any = {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": os.setpgrp}
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, theirs), *path],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Our stdout is for results; what an environment prints is a message.
                pass_fds=theirs,
                # A fixed hash seed gives sets of strings the same order in every worker.
                env={**os.environ, **SINGLE_THREAD_ENVIRONMENT, "PYTHONHASHSEED": "0"},
                **group,
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        # A child forked from C keeps the reply pipe open, so watch the process as well where Linux lets us.
        with contextlib.suppress(AttributeError, OSError):
            self._exit = Connection(os.pidfd_open(self._popen.pid), writable=False)

    @property
    def watched(self) -> list[Connection[Any, Any]]:
        return [self.replies] if self._exit is None else [self.replies, self._exit]

    def write(self, message: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # Its death is about to show on the reply pipe.
            self.requests.send_bytes(message)

    def hang_up(self) -> None:
        """Make the worker leave its loop, even if it is blocked on a reply that nobody will read."""
        self.requests.close()
        if self._exit is not None:
            self.replies.close()

    def kill(self) -> Fault:
        """End the process group, and say how the worker ended."""
        if self._popen.returncode is None:  # Not yet reaped, so its id cannot be someone else's.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        status = self._popen.wait()
        dump = ""
        if not self._crash.closed and self._crash.poll():
            dump = os.read(self._crash.fileno(), 2**16).decode(errors="replace")
        self.disconnect()
        if status >= 0:
            return Fault(f"exited with code {status}", dump)
        name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
        dump = dump.partition("\nExtension modules:")[0]
        return Fault(f"was killed by {name}", dump, from_outside=-status in (signal.SIGKILL, signal.SIGTERM))

    def disconnect(self) -> None:
        for end in (self.requests, self._crash, self._lifeline, *self.watched):
            end.close()


_live_processes: weakref.WeakSet[_Process] = weakref.WeakSet()


def _disconnect_all() -> None:
    for process in _live_processes:
        process.disconnect()


# A fork of the user's program must not keep our workers' lifelines open.
os.register_at_fork(after_in_child=_disconnect_all)


class PipeBackend:
    def __init__(self, workers: int) -> None:
        _allow_descriptors(workers)
        self._processes: dict[int, _Process] = {}
        self._selector = selectors.DefaultSelector()
        self._pickled: tuple[Any, bytes] = (None, b"")

    def start(self, slot: int, builder: Builder) -> None:
        message = self._pickle_once(builder, pickle_for_workers)
        self.stop([slot], gently=False)  # In case an interrupt cut its last stop short.
        try:
            process = self._processes[slot] = _Process()
        except OSError as error:
            raise RunError(f"a worker process could not be started ({error}). Try fewer --workers.") from None
        for end in process.watched:
            self._selector.register(end, selectors.EVENT_READ, slot)
        process.write(message)

    def send(self, slot: int, context: Any, jobs: Any) -> None:
        process = self._processes[slot]
        news = None if process.context is context else self._pickle_once(context, _dumps)
        process.context = context
        process.write(_dumps((news, jobs)))

    def receive(self, timeout: float | None) -> list[tuple[int, Reply]]:
        ready: dict[int, list[Any]] = {}
        for key, _ in self._selector.select(timeout):
            ready.setdefault(key.data, []).append(key.fileobj)
        return [(slot, self._read(slot, ends)) for slot, ends in ready.items()]

    def stop(self, slots: list[int], gently: bool) -> None:
        running = [slot for slot in slots if slot in self._processes]
        if gently:
            for slot in running:
                self._unwatch(slot)
                self._processes[slot].hang_up()
            deadline = time.monotonic() + _GRACE_SECONDS
            for slot in running:
                self._processes[slot].watched[-1].poll(max(0.0, deadline - time.monotonic()))
        for slot in running:
            self._remove(slot)

    def close(self) -> None:
        self.stop(list(self._processes), gently=False)
        self._selector.close()

    def _read(self, slot: int, ready_ends: list[Any]) -> Reply:
        process = self._processes[slot]
        if ready_ends == [process.replies]:
            with contextlib.suppress(EOFError, OSError):
                return pickle.loads(process.replies.recv_bytes())
        return Reply(self._remove(slot))

    def _remove(self, slot: int) -> Fault:
        self._unwatch(slot)
        fault = self._processes[slot].kill()
        del self._processes[slot]
        return fault

    def _unwatch(self, slot: int) -> None:
        for end in self._processes[slot].watched:
            with contextlib.suppress(KeyError, OSError):  # It was unwatched before, or never watched.
                self._selector.unregister(end)

    def _pickle_once(self, value: Any, dumps: Any) -> bytes:
        if self._pickled[0] is not value:
            self._pickled = (value, dumps(value))
        return self._pickled[1]


def _dumps(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def pickle_for_workers(builder: Builder) -> bytes:
    """cloudpickle sends what was defined in a script or a notebook by value."""
    try:
        return cloudpickle.dumps(builder)
    except Exception as error:
        raise InputError(
            f"your environment or function cannot be sent to a worker process ({error}). Open files, locks "
            "and connections inside it, not in a variable that it refers to, or use workers=0."
        ) from None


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

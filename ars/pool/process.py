"""One worker process, as its parent sees it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ars.common.threads import SINGLE_THREAD_ENVIRONMENT
from ars.pool.protocol import Fault

# Not `fork`, which copies locks and GL state, nor multiprocessing's `spawn`, which runs the user's script again.
_BOOTSTRAP = (
    "import sys; fds = map(int, sys.argv[1:5]); sys.path[:] = sys.argv[5:]; del sys.argv[1:]; "
    "from ars.pool.worker import main; main(*fds)"
)
GRACE_SECONDS = 2.0  # For a worker to close its handler and exit.


class WorkerProcess:
    """A worker in a process group of its own, so that Ctrl-C misses it and a kill takes its children too."""

    def __init__(self, watchdog: bool = False, hash_seed: int = 0) -> None:
        """`watchdog` adds a process that ends the worker's children even if the worker is killed before its parent."""
        request_in, request_out = os.pipe()
        reply_in, reply_out = os.pipe()
        crash_in, crash_out = os.pipe()
        lifeline_in, lifeline_out = os.pipe()
        self.requests = Connection(request_out, readable=False)
        self.replies = Connection(reply_in, writable=False)
        self._crash = Connection(crash_in, writable=False)
        self._lifeline = Connection(lifeline_out, readable=False)
        self._exit: Connection[Any, Any] | None = None
        _live_processes.add(self)

        theirs = (request_in, reply_out, crash_out, lifeline_in)
        path = [*(os.path.abspath(entry) for entry in sys.path), str(Path(__file__).parents[2])]
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, theirs), *path],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Our stdout is for results; what an environment prints is a message.
                pass_fds=theirs,
                # A fixed hash seed gives sets of strings the same order in every worker.
                env={**os.environ, **SINGLE_THREAD_ENVIRONMENT, "PYTHONHASHSEED": str(hash_seed)},
                **_in_group(0),
            )
            if watchdog:  # An orphan in the worker's group, which ends the group when the lifeline closes.
                guard = ["/bin/sh", "-c", "exec 3<&0; (read -r line <&3; kill -9 0) &"]
                subprocess.run(guard, stdin=lifeline_in, **_in_group(self._popen.pid))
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

    def read(self, ready_ends: list[Any]) -> bytes | None:
        """The reply that made these watched ends ready, or None if the worker is gone."""
        if ready_ends == [self.replies]:
            with contextlib.suppress(EOFError, OSError):
                return self.replies.recv_bytes()
            self.await_exit(GRACE_SECONDS)  # Or our own kill would be reported as the cause.
        return None

    def await_exit(self, seconds: float) -> None:
        if self._exit is not None:
            self._exit.poll(max(0.0, seconds))
            return
        deadline = time.monotonic() + seconds
        with contextlib.suppress(EOFError, OSError):  # The reply pipe's end is the only sign that does not reap it.
            while self.replies.poll(max(0.0, deadline - time.monotonic())):
                self.replies.recv_bytes()

    def interrupt(self) -> None:
        """Make a busy worker drop its chunk and close its handler."""
        if self._popen.returncode is None:
            os.kill(self._popen.pid, signal.SIGTERM)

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


def _in_group(leader: int) -> dict[str, Any]:
    """Popen's options for joining a process group. Zero makes a new one."""
    return {"process_group": leader} if sys.version_info >= (3, 11) else {"preexec_fn": lambda: os.setpgid(0, leader)}


_live_processes: weakref.WeakSet[WorkerProcess] = weakref.WeakSet()


def _disconnect_all() -> None:
    for process in _live_processes:
        process.disconnect()


# A fork of the user's program must not keep our workers' lifelines open.
os.register_at_fork(after_in_child=_disconnect_all)

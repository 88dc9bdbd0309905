"""The main loop of a worker process."""

from __future__ import annotations

import contextlib
import faulthandler
import fcntl
import gc
import io
import os
import pickle
import signal
import sys
import threading
import warnings
from multiprocessing.connection import Connection
from typing import Any

from ars.common.errors import Terminated
from ars.pool.handler import HandlerHost, fault_of
from ars.pool.protocol import Reply

_ALLOCATIONS_BETWEEN_COLLECTIONS_AT_START = 100_000  # Imports and tracing make many objects, and little garbage.


def main(request_fd: int, reply_fd: int, crash_fd: int, lifeline_fd: int) -> None:
    descriptors = (request_fd, reply_fd, crash_fd, lifeline_fd)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    # A simulator's own subprocess must not hold our pipes open after we die.
    os.register_at_fork(after_in_child=lambda: _disconnect(descriptors))
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # We print from a background process group.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A failed worker is killed, and its last prints matter most.
        sys.stdout.reconfigure(line_buffering=True)
    # Or a worker that is woken by its chunk takes the trainer's core, before the others have been given theirs.
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    faulthandler.enable(crash_fd, all_threads=False)
    _die_with_parent(lifeline_fd)

    requests, replies = Connection(request_fd, writable=False), Connection(reply_fd, readable=False)
    host, terminated = HandlerHost(), False
    try:
        # SIGTERM cuts an episode short, so that the handler is still closed, and ends any process of its own.
        signal.signal(signal.SIGTERM, _terminate)
        with contextlib.suppress(EOFError, OSError):  # The parent hung up, perhaps in mid-message.
            _serve(host, requests, replies)
        signal.signal(signal.SIGTERM, _carry_on)
    except Terminated:
        terminated = True
    host.close()
    if terminated:  # The parent reads the cause from the exit status.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    sys.exit(0)


def _serve(host: HandlerHost, requests: Connection[Any, Any], replies: Connection[Any, Any]) -> None:
    raised: list[str] = []

    def keep(message: Any, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        raised.append(f"{category.__name__} in {filename}, line {lineno}: {message}")

    def send(reply: Reply) -> None:
        replies.send_bytes(_packed(reply._replace(warnings=tuple(dict.fromkeys(raised)))))
        raised.clear()

    warnings.showwarning = keep  # type: ignore[assignment]
    pickled_builder, context = requests.recv_bytes(), None
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS_AT_START)
    send(host.build(lambda: pickle.loads(pickled_builder)()))
    gc.set_threshold(*thresholds)
    while True:
        pickled_context, pickled_jobs = pickle.loads(requests.recv_bytes())
        try:
            if pickled_context is not None:
                context = pickle.loads(pickled_context)
            reply = host.work(context, pickle.loads(pickled_jobs))
        except Exception as error:  # Such as a class whose module this machine lacks.
            reply = Reply(fault_of(error))
        send(reply)


def _terminate(number: int, frame: object) -> None:
    signal.signal(signal.SIGTERM, _carry_on)
    raise Terminated


def _carry_on(number: int, frame: object) -> None:
    """Not SIG_IGN, which a program that the handler starts would inherit."""


def _packed(reply: Reply) -> bytes:
    try:
        return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        return pickle.dumps(Reply(fault_of(error)))


def _disconnect(descriptors: tuple[int, ...]) -> None:
    with open(os.devnull, "rb") as nothing:
        for descriptor in descriptors:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)


def _die_with_parent(lifeline_fd: int) -> None:
    """Nothing is ever written to the lifeline. It closes when the parent ends, however it ends."""
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel then kills our process group, even if C code hangs while it holds the GIL.
        fcntl.fcntl(lifeline_fd, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline_fd, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline_fd, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline_fd, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    # For systems without F_SETSIG, and for a parent that died before the signal was armed.
    threading.Thread(target=watch, daemon=True).start()

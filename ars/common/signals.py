"""Ctrl-C and SIGTERM: both stop a run as an exception, and neither may land in the middle of a write."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from ars.common.errors import Terminated


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated


def _may_set_handlers() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def sigterm_as_exception() -> Iterator[None]:
    """A program that has its own handler keeps it."""
    if not _may_set_handlers() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        if _may_set_handlers() and signal.getsignal(signal.SIGTERM) is _terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold both signals back until the block ends."""
    held: list[int] = []
    handlers = {}
    try:
        for number in (signal.SIGINT, signal.SIGTERM) if _may_set_handlers() else ():
            if (handler := signal.getsignal(number)) is not None:  # None: it was set from C.
                handlers[number] = handler
                signal.signal(number, lambda arrived, frame: held.append(arrived))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


def first_report_of(interruption: BaseException) -> bool:
    """True once for each exception, so that of all the layers that it passes, only one prints a line."""
    first = "reported" not in vars(interruption)
    vars(interruption)["reported"] = True
    return first

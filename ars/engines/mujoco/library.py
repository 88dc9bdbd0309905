"""MuJoCo's C library: the addresses of its functions, and its global handlers."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import mujoco

from ars.engines.base import Unsupported
from ars.messages import warn

# After a warning MuJoCo recovers by itself, as it does under the stock environment. The handler is a
# C function with no effect, since a Python one would swallow a pending Ctrl-C.
_ignore_warning = ctypes.CDLL(None).strlen


@ctypes.CFUNCTYPE(None, ctypes.c_char_p)
def _exit_on_error(message: bytes) -> None:
    """MuJoCo cannot go on if this returns, and no exception can cross its frames."""
    warn(f"MuJoCo stopped this process with a fatal error: {message.decode(errors='replace')}")
    os._exit(1)


@cache
def _library() -> ctypes.CDLL:
    for path in sorted(Path(mujoco.__file__).parent.glob("libmujoco.*")):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(str(path), os.RTLD_NOLOAD)  # Only the copy that made the model will do.
    raise Unsupported("the mujoco package does not bring its own C library")


def function_address(name: str) -> int:
    return ctypes.c_void_p.from_buffer(getattr(_library(), name)).value or 0


class Handlers:
    """Keeps MuJoCo from printing and from writing MUJOCO_LOG.TXT, for the length of a call."""

    def __init__(self) -> None:
        ours = {
            "mju_user_warning": ctypes.cast(_ignore_warning, ctypes.c_void_p).value,
            "mju_user_error": ctypes.cast(_exit_on_error, ctypes.c_void_p).value,
            "mjcb_time": None,  # The Python bindings switch on a profiler that reads the clock at each stage.
        }
        try:
            self._slots = [(ctypes.c_void_p.in_dll(_library(), name), value) for name, value in ours.items()]
        except ValueError as error:
            raise Unsupported(f"it does not know this version of MuJoCo ({error})") from None

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        before = [(slot, slot.value) for slot, _ in self._slots]
        try:
            for slot, value in self._slots:
                slot.value = value
            yield
        finally:
            for slot, value in before:
                slot.value = value

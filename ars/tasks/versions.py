"""Which version of a task is built. A saved run or policy keeps the one that it was trained on, and so its scores.

Every task is at version 1, except for a `Robot`. Version 2 mends more of a robot's file, and gives `Walking` its
reference gait, standing and changing commands.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from ars.common.errors import InputError

LATEST = 2

# The way to a robot that is built by a user's function, or whose class passes no arguments on.
_asked: contextvars.ContextVar[int | None] = contextvars.ContextVar("task version", default=None)


def asked_version() -> int:
    return _asked.get() or LATEST


@contextlib.contextmanager
def building(version: int | None) -> Iterator[None]:
    """Robots that are made in here have this version. None is the latest."""
    if version is not None and not 1 <= version <= LATEST:
        raise InputError(f"there is no task version {version}: this release has 1 to {LATEST}. Upgrade ars-toolkit.")
    token = _asked.set(version)
    try:
        yield
    finally:
        _asked.reset(token)

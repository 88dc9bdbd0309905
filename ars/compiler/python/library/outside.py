"""Functions that deal with the world outside: messages are left out, and the clock is unknown."""

from __future__ import annotations

import datetime
import os
import sys
import time
import uuid
import warnings
from collections.abc import Callable
from typing import Any

from ars.compiler.python.library.registry import stands_for
from ars.compiler.python.paths import run
from ars.compiler.python.values import Unknown

_MESSAGES = ("logging", "gymnasium.logger", "gym.logger", "loguru._logger", "pprint", "rich", "absl.logging")


@stands_for(print, warnings.warn, warnings.simplefilter, warnings.filterwarnings)
def _message(*args: Any, **options: Any) -> None:
    """Compiled code prints nothing."""


@stands_for(
    time.time, time.time_ns, time.perf_counter, time.perf_counter_ns, time.monotonic, time.process_time, time.strftime
)
def _clock(*args: Any) -> Unknown:
    return Unknown(f"{run().place()} reads the clock. Count the steps instead")


@stands_for(id, hash, os.getpid, uuid.uuid4)
def _arbitrary(*args: Any) -> Unknown:
    return Unknown(f"{run().place()} uses a number that no seed governs. Draw it from self.np_random")


def outside_function(function: Any) -> Callable[..., Any] | None:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
    if getattr(function, "__module__", None) in _MESSAGES:
        return _message if name not in ("getLogger", "isEnabledFor") else function
    if owner is not None and (owner is sys.stdout or owner is sys.stderr):
        return _message
    return _clock if owner is datetime.datetime and name in ("now", "utcnow", "today") else None

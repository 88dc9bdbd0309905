"""Machine code on the disk, shared by all workers and later runs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import platformdirs

from ars.files import WriteError, atomic_write
from ars.messages import warn

_KEEP_SECONDS = 30 * 24 * 3600
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, which `key` must determine. An entry that is damaged is built again."""
    name = hashlib.sha256(key.encode()).hexdigest()
    path = platformdirs.user_cache_path("ars") / "kernels" / name
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _digest(name, code := entry[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                os.utime(path)
            return code
        warn(f"the compiled code in {path} was damaged, so it is compiled again.")
    code = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(_digest(name, code) + code)
    except (OSError, WriteError):
        _warn_of_no_cache(path.parent)
    else:
        _forget_unused(path.parent)
    return code


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@cache
def _warn_of_no_cache(folder: Path) -> None:
    warn(f"cannot write to {folder}, so every run compiles again. Set XDG_CACHE_HOME to a folder that can be written.")


def _forget_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):  # Another process may be doing the same.
            if time.time() - entry.stat().st_mtime > _KEEP_SECONDS:
                entry.unlink()

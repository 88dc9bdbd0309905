"""Machine code on the disk, shared by all workers and later runs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import filelock
import platformdirs

from ars.common.files import WriteError, atomic_write
from ars.common.messages import warn

_DAY_SECONDS = 24 * 3600
_KEEP_SECONDS = 30 * _DAY_SECONDS
_PATIENCE_SECONDS = 30  # For another process, which may have been suspended.
_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(builders: dict[str, Callable[[], bytes]]) -> list[bytes]:
    """What each builder gives, which its key must determine. Workers that start together share out the building."""
    folder = platformdirs.user_cache_path("ars") / "kernels"
    entries = {folder / hashlib.sha256(key.encode()).hexdigest(): build for key, build in builders.items()}
    found: dict[Path, bytes] = {}
    try:
        for level in (folder.parent, folder):
            _make_private(level)
        found = {path: code for path in entries if (code := _read(path))}
        for patience in (0, _PATIENCE_SECONDS):  # First those that nobody else is building.
            for path in (path for path in entries if path not in found):
                with contextlib.suppress(filelock.Timeout), filelock.FileLock(f"{path}.lock", timeout=patience):
                    found[path] = _read(path) or b""
                    if not found[path]:
                        found[path] = entries[path]()
                        _write(path, found[path])
    except (OSError, NotImplementedError, WriteError):
        _warn_of_no_cache(folder)
    return [found.get(path) or build() for path, build in entries.items()]


def _make_private(folder: Path) -> None:
    """Whoever can write here can run code as this user."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if (mode := folder.stat().st_mode) & 0o077:
        with contextlib.suppress(OSError):  # A cache on a read-only disk is still of use.
            folder.chmod(mode & 0o700)
    if not _is_trusted(folder.stat()):
        raise PermissionError


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user, or root, can have written it."""
    return os.name != "posix" or (status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022)


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        if not _is_trusted(path.lstat()):  # It is from a time when the folder was open.
            return None
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _digest(path.name, code := entry[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                os.utime(path)
            return code
        warn(f"the compiled code in {path} was damaged, so it is compiled again.")
        path.unlink()
    return None


def _write(path: Path, code: bytes) -> None:
    with atomic_write(path) as file:
        os.chmod(file.name, 0o600)
        file.write(_digest(path.name, code) + code)
    _prune(path.parent)


def _prune(folder: Path) -> None:
    """Once a day, since a look at thousands of entries takes longer than compiling one."""
    mark = folder / "pruned.mark"
    with contextlib.suppress(OSError):
        if time.time() - mark.stat().st_mtime < _DAY_SECONDS:
            return
    mark.touch(0o600)
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):  # Another process may be doing the same.
            if time.time() - entry.stat().st_mtime > _KEEP_SECONDS:
                entry.unlink()


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@cache
def _warn_of_no_cache(folder: Path) -> None:
    warn(f"cannot write to {folder} in private, so every run compiles again. Set XDG_CACHE_HOME to your own folder.")

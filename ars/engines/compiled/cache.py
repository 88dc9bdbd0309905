"""Compiling with numba, once for all processes."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba

from ars.messages import warn

# No fastmath, so the order of every sum is the source's. Kernels never allocate, so they go without
# numba's reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_SOURCES = ("engines/*/*.py", "rollout/episodes.py")
_KEEP_SECONDS = 30 * 24 * 3600
_HELPER_OPTIONS: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# For the helpers of a kernel. Their code is cached as part of their caller's.
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(**_HELPER_OPTIONS, **_OPTIONS)


@cache
def callback(function: Callable[..., Any], signature: Any) -> Any:
    """`function` as a C function, whose `address` compiled code can call."""
    return _load_or_compile(function, lambda cached: numba.cfunc(signature, cache=cached, **_OPTIONS)(function))


class Kernel:
    """A compiled function for Python to call. The first call fixes the types of its arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled_for(*arguments)(*arguments)

    def compiled_for(self, *arguments: Any) -> Any:
        """The compiled function itself, for a caller that cannot spare a Python frame."""
        if self._compiled is None:
            signature = tuple(map(numba.typeof, arguments))
            options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
            self._compiled = _load_or_compile(
                self._function,
                lambda cached: numba.njit([signature], cache=cached, **options)(self._function),
            )
        return self._compiled


def _load_or_compile(function: Callable[..., Any], build: Callable[[bool], Any]) -> Any:
    root = cache_folder()
    if root is None:
        return build(False)
    folder = root / f"{function.__module__}.{function.__name__}"
    try:
        with _numba_caching_in(folder):
            return _build_once(folder, build)
    except Exception as error:  # Unpickling a damaged file can raise anything.
        compiled = build(False)
        shutil.rmtree(folder, ignore_errors=True)
        warn(f"the compiled code in {folder} could not be used ({error!r}), so it was compiled afresh.")
        return compiled


def _build_once(folder: Path, build: Callable[[bool], Any]) -> Any:
    ready = folder / "ready"
    if not ready.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The system releases it if its holder is killed.
            if not ready.exists():
                compiled = build(True)
                ready.touch()
                return compiled
    return build(True)  # Outside the lock, so that workers load side by side.


@contextlib.contextmanager
def _numba_caching_in(folder: Path) -> Iterator[None]:
    config: Any = numba.config
    config.reload_config()  # Else numba may reload it in the middle, and undo the setting.
    users_own, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = users_own


@cache
def cache_folder() -> Path | None:
    """Where this version of the kernels is kept: in the user's cache, or else the temporary folder."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ars", "kernels")
    version = _fingerprint()
    with contextlib.suppress(OSError):
        return _prepared(usual, version)
    with contextlib.suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"ars-kernels-{os.getuid()}")
        is_new = not (spare / version).exists()
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
        # Loading a cache runs its code, so nobody else may be able to write there.
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            folder = _prepared(spare, version)
            if is_new:
                warn(f"{usual} is not writable, so compiled code is kept in {spare}.")
            return folder
    warn(f"{usual} is not writable, so every start compiles afresh. Set XDG_CACHE_HOME to a writable folder.")
    return None


def _prepared(root: Path, version: str) -> Path:
    if not root.is_absolute():
        raise FileNotFoundError(root)  # There is no home, and the working folder is not ours to fill.
    folder = root / version
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    tempfile.TemporaryFile(dir=folder).close()
    if is_new:
        for other in root.iterdir():
            with contextlib.suppress(OSError):
                if other.stat().st_mtime < time.time() - _KEEP_SECONDS:
                    shutil.rmtree(other)
    return folder


def _fingerprint() -> str:
    """Numba watches only the file of the function that it caches, and not those of its helpers."""
    package = Path(__file__).parents[2]
    processor = llvmlite.binding.get_host_cpu_name()
    digest = hashlib.sha256(f"{package} {sys.version} {numba.__version__} {processor}".encode())
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        # Numba drops its cache when a file is touched, and that compilation needs the lock too.
        digest.update(source.read_bytes() + str(source.stat().st_mtime).encode())
    return digest.hexdigest()[:16]

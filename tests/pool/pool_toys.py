"""A handler that does as its jobs say. Workers can import it only through the test's own sys.path."""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
from support import wait_until

from ars.common.errors import InputError


class Toy:
    """A job is a plain value, which comes back with the context, or a tuple of a function and its arguments."""

    def __init__(self, on_build=None):
        self.report = os.getpid()
        self._folder = Path.cwd()
        if on_build:
            on_build[0](*on_build[1:])

    def __call__(self, context, jobs):
        return [job[0](*job[1:]) if isinstance(job, tuple) else (context, job) for job in jobs]

    def close(self):
        (self._folder / f"closed-{os.getpid()}").touch()


def run(pool, *jobs, context=None):
    return [result for chunk in pool.map(context, jobs) for result in chunk]


def count(name):
    return Path(name).stat().st_size if Path(name).exists() else 0


def at_first(times, action):
    """Act on the first few tries, whichever workers make them."""
    with open("tries", "a") as tries:
        tries.write(".")
    if count("tries") <= times:
        action()
    return "done"


def touch(name):
    Path(name).touch()
    return os.getpid()


def await_file(name):
    wait_until(Path(name).exists)
    return os.getpid()


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def kill_self():
    os.kill(os.getpid(), signal.SIGKILL)


def exit_abruptly():
    os._exit(7)


def exit_politely():
    sys.exit(3)


def fail():
    error = ValueError("bad physics")
    error.__notes__ = ["a note"]
    raise error


def fail_unpicklably():
    class Local(Exception):
        pass

    raise Local(threading.Lock())


def refuse():
    raise InputError("give a better one.")


def hang():
    """Sleep in C while holding the GIL, deaf to polite signals."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    touch(f"hanging-{os.getpid()}")
    ctypes.PyDLL(None).sleep(600)


def hanging():
    return [int(path.name.partition("-")[2]) for path in Path().glob("hanging-*")]


def spawn():
    return subprocess.Popen(["sleep", "600"]).pid


def fork_in_c_and_die():
    """The child keeps the worker's pipes open."""
    if ctypes.PyDLL(None).fork() == 0:
        time.sleep(600)
    kill_self()


def leak(megabytes, hoard=[]):  # noqa: B006
    hoard.append(b"x" * (megabytes * 2**20))
    return os.getpid()


def blas_threads():
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    return {library["num_threads"] for library in threadpool_info()}


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def await_death(*pids):
    wait_until(lambda: not any(map(is_alive, pids)), seconds=20)

"""This process's one connection to Ray, which every open pool shares."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import socket
import threading
import warnings
from collections.abc import Iterator
from concurrent import futures
from typing import Any, ClassVar

from ars.common.errors import InputError, RunError
from ars.common.messages import note

LOCAL = "local"
_PROBE_SECONDS = 5.0
_INIT_SECONDS = 90.0
_SHUTDOWN_SECONDS = 30.0
_HOW = "Give the HOST:PORT that `ray start --head` printed, or use --ray-address local."

# Ray speaks gRPC, which answers HTTP/2's greeting and an empty SETTINGS frame with a SETTINGS frame.
_SETTINGS = b"\x04"
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS + bytes(5)


@contextlib.contextmanager
def connected(ray: Any, address: str, local_cpus: int) -> Iterator[bool]:
    """Whether the Ray that we are connected to is a private one. One that the user initialised is left as it is."""
    link = _Link.current
    if link is None and ray.is_initialized():
        if address == LOCAL:
            note("Ray is already initialised in this program, so the workers run on that one.")
        else:
            _require_same_cluster(ray, address)
        yield False
        return
    if link is None:
        link = _Link(ray, address, local_cpus)
    elif address != link.address:
        _require_same_cluster(ray, address)
    link.users += 1
    try:
        yield link.address == LOCAL
    finally:
        link.users -= 1
        if not link.users:
            link.close()


class _Link:
    """Ray lives in a thread of its own.

    There `ray.init` installs no Python signal handler, can be given a deadline and cannot delay Ctrl-C. The
    thread lasts as long as the link, since Linux kills a private Ray when the thread that started it ends.
    """

    current: ClassVar[_Link | None] = None

    def __init__(self, ray: Any, address: str, local_cpus: int) -> None:
        self.address, self.users = address, 0
        options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
        if address == LOCAL:
            os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
            os.environ.setdefault("RAY_worker_niceness", "0")  # As on pipes. Ray's own default is 15.
            options |= {"include_dashboard": False, "num_cpus": local_cpus}
        elif address != "auto":
            _probe(address)
        self._opened: futures.Future[None] = futures.Future()
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._hold, args=(ray, options), name="ars-ray", daemon=True)
        try:
            with _keeping_sigterm(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", module=r"ray\b")
                self._thread.start()
                error = self._opened.exception(_INIT_SECONDS)
        except futures.TimeoutError:
            error = TimeoutError(f"no answer in {_INIT_SECONDS:g} s")
        except BaseException:
            self._released.set()
            raise
        if error is not None:
            self._released.set()
            if address == LOCAL:
                raise RunError(f"Ray could not be started ({error}). Leave out --ray-address to train without it.")
            raise InputError(f"the Ray cluster at {address} could not be joined ({error}). {_HOW}")
        _Link.current = self

    def close(self) -> None:
        _Link.current = None
        with _keeping_sigterm():
            self._released.set()
            self._thread.join(_SHUTDOWN_SECONDS)

    def _hold(self, ray: Any, options: dict[str, Any]) -> None:
        # This keeps a private Ray on loopback, as on macOS. The public switch is read only when Ray is imported.
        on_loopback = _switched_off(ray._private.ray_constants, "ENABLE_RAY_CLUSTER")
        # Without a dashboard, this process only gathers usage statistics. It asks the cloud metadata addresses who
        # hosts it even when they are off.
        no_census = _switched_off(ray._private.services, "start_api_server", lambda *args, **options: (None, None))
        try:
            with contextlib.ExitStack() as switches:
                for switch in (on_loopback, no_census) if self.address == LOCAL else ():
                    switches.enter_context(switch)
                ray.init(self.address, **options)
        except Exception as error:
            self._opened.set_exception(error)
            return
        # Even without `log_to_driver`, Ray prints a paragraph to stdout for each actor that dies.
        with _switched_off(ray._private.worker, "_worker_logs_enabled"):
            self._opened.set_result(None)
            self._released.wait()
            ray.shutdown()


@contextlib.contextmanager
def _switched_off(module: Any, switch: str, off: Any = False) -> Iterator[None]:
    """Harmless in a version of Ray that lacks this private switch."""
    before = getattr(module, switch, True)
    setattr(module, switch, off)
    try:
        yield
    finally:
        setattr(module, switch, before)


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray's C++ core takes SIGTERM over when it starts, and resets it when it stops."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _require_same_cluster(ray: Any, address: str) -> None:
    joined = ray.get_runtime_context().gcs_address
    port = joined.rpartition(":")[2]
    if address not in ("auto", joined, f"localhost:{port}", f"127.0.0.1:{port}"):
        raise InputError(
            f"this program is already connected to the Ray at {joined}, and cannot use {address} as well. "
            'Pass ray_address="auto" to use that one, or close what uses it first.'
        )


def _probe(address: str) -> None:
    """Ray itself would try a wrong address for many minutes."""
    if "://" in address:
        raise InputError(f"--ray-address takes no URL such as {address}: run ars on a node of the cluster. {_HOW}")
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--ray-address {address} is neither HOST:PORT, auto nor local. {_HOW}")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _PROBE_SECONDS) as peer:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            peer.sendall(_GREETING)
            with peer.makefile("rb") as answer:
                if answer.read(4)[3:] != _SETTINGS:
                    raise OSError("another kind of server is there")
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray head answers at {address} ({error}). {_HOW}") from None

"""Pools on every back end. Ray's turn comes in a second pytest, which test_ray_backend.py starts."""

import contextlib
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from functools import partial

import psutil
import pytest
from loopback import require_loopback_only
from pool_toys import Toy
from support import wait_until

from ars.common.messages import logger
from ars.pool.opening import open_pool
from ars.pool.scheduler import Limits

ON_RAY = "ARS_TEST_RAY" in os.environ
everywhere = pytest.mark.parametrize("backend", ["ray"] if ON_RAY else ["serial", "pipes"])
in_processes = pytest.mark.parametrize("backend", ["ray"] if ON_RAY else ["pipes"])
# What the scheduler decides by itself is the same on every back end, and a pool on Ray takes seconds to start.
without_ray = pytest.mark.skipif(ON_RAY, reason="it does not depend on the back end")


class Cluster:
    """A head with two CPUs and a node with one. This process joins it, as a user's program may have."""

    def __init__(self):
        require_loopback_only()
        self.folder = tempfile.mkdtemp(prefix="ray")  # Short, since it holds sockets.
        os.environ.update(RAY_TMPDIR=self.folder, RAY_USAGE_STATS_ENABLED="0", RAY_worker_niceness="0")
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        self.address = "127.0.0.2:6379"
        self.nodes = []

    def start(self):
        import ray

        self._start("--head", "--port=6379", "--num-cpus=2", "--include-dashboard=false")
        wait_until(self._listens)
        self._start(f"--address={self.address}", "--num-cpus=1")
        sigterm = signal.getsignal(signal.SIGTERM)
        ray.init(self.address, log_to_driver=False)
        signal.signal(signal.SIGTERM, sigterm)
        wait_until(lambda: ray.cluster_resources().get("CPU") == 3)

    def _start(self, *flags):
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--object-store-memory=200000000"]
        command.append(f"--node-ip-address=127.0.0.{2 + len(self.nodes)}")  # Ray would rewrite 127.0.0.1.
        self.nodes.append(subprocess.Popen([*command, *flags], cwd=self.folder, stdout=subprocess.DEVNULL))

    def _listens(self):
        assert self.nodes[0].poll() is None, "the head did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.2", 6379)) == 0

    def kill_node(self):
        node = self.nodes.pop()
        for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()

    def close(self):
        sys.modules["ray"].shutdown()
        while self.nodes:
            self.kill_node()
        shutil.rmtree(self.folder, ignore_errors=True)


_clusters = []


@pytest.fixture(scope="session")
def cluster():
    """Each module that imports this fixture gets a copy of it, and they share one cluster."""
    if not ON_RAY or _clusters:
        yield _clusters[0] if ON_RAY else None
        return
    _clusters.append(Cluster())
    try:
        _clusters[0].start()
        yield _clusters[0]
    finally:
        _clusters.pop().close()


@pytest.fixture
def pools(backend, cluster):
    with contextlib.ExitStack() as stack:

        def opened(workers=1, on_build=None, **limits):
            count = 0 if backend == "serial" else workers
            pool = open_pool(partial(Toy, on_build), count, Limits(**limits), cluster and cluster.address)
            return stack.enter_context(contextlib.closing(pool))

        yield opened


@pytest.fixture
def said():
    """The messages that the user sees."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler)
    yield lines
    logger.removeHandler(handler)

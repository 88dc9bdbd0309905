"""What Ray costs beside pipes: start-up, one job, and whole training. Run: python benchmarks/ray_overhead.py"""

from __future__ import annotations

import argparse
import contextlib
import os
import secrets
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ars
from ars.pool.machine import usable_cores
from ars.pool.opening import open_pool

LOOPBACK = Path(__file__).parents[1] / "tests" / "pool" / "loopback.py"
TASKS = ("HalfCheetahBulletEnv-v0", "Pendulum-v1")


class Echo:
    report = None

    def __call__(self, context: Any, jobs: Any) -> Any:
        return jobs

    def close(self) -> None:
        pass


def measure(address: str | None, workers: int, seconds: float) -> dict[str, float]:
    """Every figure is a time, so that a ratio above 1 is always Ray's cost."""
    started = time.perf_counter()
    with contextlib.closing(open_pool(Echo, workers, None, address)) as pool:
        figures = {"start-up (s)": time.perf_counter() - started}
        trips = []
        for _ in range(500):
            started = time.perf_counter()
            pool.map(None, [0])
            trips.append(time.perf_counter() - started)
        figures["one empty job (ms)"] = 1e3 * statistics.median(trips)
        for task in TASKS:  # The open pool keeps the private Ray up for these.
            run = ars.train(
                task, seed=0, workers=workers, ray_address=address, minutes=seconds / 60, eval_every=0, quiet=True
            )
            rows = run.history[:-1] or run.history  # The last row's time includes the closing evaluation.
            figures[f"{task} (µs a step)"] = 1e6 * rows[-1]["seconds"] / rows[-1]["timesteps"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--seconds", type=float, default=5.0, help="of training, for each task and back end")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:  # A Ray head asks cloud metadata addresses who hosts it.
        os.execv(sys.executable, [sys.executable, str(LOOPBACK), sys.executable, *sys.argv, "--inside"])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("Ray is started only where loopback is the one interface")

    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        os.environ.update(RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex(32))  # Leave nothing in the home folder.
        on_pipes, on_ray = (measure(address, arguments.workers, arguments.seconds) for address in (None, "local"))
    print(f"| Workers: {arguments.workers} | Pipes | Ray | Ray / pipes |\n|---|---|---|---|")
    for name, pipes in on_pipes.items():
        print(f"| {name} | {pipes:.3g} | {on_ray[name]:.3g} | {on_ray[name] / pipes:.2f} |")


if __name__ == "__main__":
    main()

"""Print the speed table as Markdown. It needs the `mujoco` extra, two cores and an otherwise idle machine."""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

from ars.common.messages import logger
from benchmarks.speed import costs, peers, rollouts
from benchmarks.speed.measuring import HEADER, Effort, Row

PACKAGES = ("numpy", "llvmlite", "gymnasium", "mujoco", "pybullet")


def main() -> None:
    sections: dict[str, Callable[[Effort], Iterator[Row]]] = {
        "bullet": rollouts.bullet,
        "mujoco": rollouts.mujoco,
        "gym": rollouts.gym_engine,
        "workers": rollouts.two_workers,
        "start": costs.start,
        "compile": costs.compiling,
        "memory": costs.memory,
        "serial": costs.serial_share,
        "peers": lambda effort: peers.batched_simulators(effort, arguments.peers),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--task", action="append", default=[], metavar="ID", help="only this task; may be repeated")
    parser.add_argument("--repeats", type=int, default=5, help="samples of each side (default: %(default)s)")
    parser.add_argument(
        "--peers",
        type=Path,
        default=Path.home() / ".cache" / "ars" / "peers",
        metavar="DIR",
        help="where the other libraries are installed on first use (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in sections]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from {', '.join(sections)}.")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1.")
    effort = Effort(arguments.repeats, seconds=0.5, only=tuple(arguments.task))

    logger.setLevel(logging.WARNING)
    print(HEADER, flush=True)
    for name in arguments.sections or sections:
        started = time.perf_counter()
        for row in sections[name](effort):
            print(row, flush=True)
        print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    print(f"\nEach figure is the median of {effort.repeats}, with the range in brackets.")
    print(", ".join(f"{package} {metadata.version(package)}" for package in PACKAGES) + ".")


if __name__ == "__main__":
    main()

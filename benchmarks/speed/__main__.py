"""Print the speed table as Markdown. It needs the `mujoco` extra, two cores and an otherwise idle machine."""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path

from ars.messages import logger
from benchmarks.speed import costs, peers, rollouts
from benchmarks.speed.measuring import HEADER, Effort, Row

METHOD = (
    "Each figure is the median of {repeats}, with the range in brackets, and the sides of a ratio take turns. "
    "Unless a row says otherwise, there is one worker, and it shares one core with the trainer. "
    "Every side plays perturbations of one linear policy: an untrained one, but for CartPole."
)
PACKAGES = ("numpy", "numba", "gymnasium", "mujoco", "pybullet")


def main() -> None:
    sections: dict[str, Callable[[Effort], Iterator[Row]]] = {
        "classic": rollouts.classic,
        "mujoco": rollouts.mujoco,
        "bullet": rollouts.bullet,
        "generic": rollouts.generic,
        "workers": rollouts.two_workers,
        "start": costs.start,
        "memory": costs.memory,
        "serial": costs.serial_share,
        "envpool": lambda effort: peers.envpool(effort, arguments.peers),
        "sb3": lambda effort: peers.sb3(effort, arguments.peers),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="one short repeat, only to see that it runs")
    parser.add_argument("--repeats", type=int, default=5, help="samples of each side (default: %(default)s)")
    parser.add_argument(
        "--peers",
        type=Path,
        default=Path.home() / ".cache" / "ars" / "peers",
        metavar="DIR",
        help="the virtual environment for EnvPool and sb3-contrib. It is made on first use, and with PyTorch "
        "it can take several GB (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in sections]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from {', '.join(sections)}.")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1.")
    effort = Effort(repeats=1, scale=0.2) if arguments.quick else Effort(arguments.repeats, scale=1.0)

    logger.setLevel(logging.WARNING)
    print(HEADER, flush=True)
    for name in arguments.sections or sections:
        started = time.perf_counter()
        for row in sections[name](effort):
            print(row, flush=True)
        print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    print(f"\n{METHOD.format(repeats=effort.repeats)}")
    print(", ".join(f"{package} {metadata.version(package)}" for package in PACKAGES) + ".")


if __name__ == "__main__":
    main()

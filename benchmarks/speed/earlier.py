"""Whole training beside an earlier commit's, in steps for a second of the trainer's and its worker's CPU time.

    git worktree add ../earlier 353aab5
    python -m benchmarks.speed.earlier ../earlier Ant-v5 Walker2DBulletEnv-v0:zero

Each side is a process that runs its own tree's `training`, about the earlier tree's shipped policy, or with `:zero`,
about a linear policy of zeros with that one's statistics. The sides take turns.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import ars
from benchmarks.speed.measuring import HEADER, Effort, Row, rates
from benchmarks.speed.training import training

_MARK, _WARM_UP_SECONDS = "rate ", 1.5


def serve(file: str, env: str, start: str) -> None:
    """Train for as many seconds as each line of the input says."""
    policy = ars.load(file)
    if start == "zero":
        network = replace(policy.network, hidden=(), recurrent=0)
        policy = replace(policy, network=network, params=np.zeros(network.size))
    with training(env, policy=policy, engine="twin") as run:

        def spent() -> float:
            return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in run.workers)

        for line in sys.stdin:
            first = last = next(run._rows)
            began = spent()
            while (seconds := spent() - began) < float(line):
                last = next(run._rows)
            print(f"{_MARK}{(last['timesteps'] - first['timesteps']) / seconds}", flush=True)


def _sample(side: subprocess.Popen[str], seconds: float) -> float:
    assert side.stdin and side.stdout
    print(seconds, file=side.stdin, flush=True)
    for line in side.stdout:
        if line.startswith(_MARK):
            return float(line.removeprefix(_MARK))
    raise SystemExit("A side has failed, as it says above.")


def compare(earlier: Path, task: str, effort: Effort) -> Row:
    env, _, start = task.partition(":")
    # By its path, since the earlier tree lacks this file. Through runpy, its folder stays off the import path.
    code = f"import runpy, sys; runpy.run_path({__file__!r})['serve'](*sys.argv[1:])"
    command = [sys.executable, "-c", code, str(earlier / "policies" / f"{env}.npy"), env, start]
    with contextlib.ExitStack() as stack:
        sides = []
        for tree in Path(__file__).parents[2], earlier:
            variables, pipe = os.environ | {"PYTHONPATH": str(tree)}, subprocess.PIPE
            side = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=tree, env=variables, text=True)
            sides.append(stack.enter_context(side))
            _sample(side, _WARM_UP_SECONDS)
        now, then = effort.in_turns(*(partial(_sample, side, effort.seconds) for side in sides))
    return Row(task, "speed over the earlier commit", now / then, "x", rates(now=now, earlier=then))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("earlier", type=Path, help="the earlier commit's tree")
    parser.add_argument("tasks", nargs="+", metavar="ID[:zero]")
    arguments = parser.parse_args()
    print(HEADER)
    for task in arguments.tasks:
        print(compare(arguments.earlier.resolve(), task, Effort(repeats=5, seconds=1.0)), flush=True)


if __name__ == "__main__":
    main()

"""Which tasks of dm_control's suite the twin takes through shimmy, and what stops the others.

    pip install "shimmy[dm-control]"
    python -m benchmarks.control_suite [DOMAIN-TASK ...]

A task counts once it has compiled and passed its first audit against the real environment. Speed is in steps for a
second of CPU time, over whole episodes of random linear policies with their resets, against the same on the gym engine.
"""

from __future__ import annotations

import argparse
import importlib
import time
import warnings
from dataclasses import replace

import gymnasium
import numpy as np

from ars.engines import twin
from ars.engines.base import Unsupported
from ars.engines.verify import zero_policy
from ars.envs.contract import read_spaces
from ars.rollout.jobs import Rollout

_EPISODES, _STOCK_EPISODES, _HORIZON, _NOISE = 32, 1, 1000, 0.1


def row(name: str) -> str:
    env = gymnasium.make(f"dm_control/{name}-v0")
    try:
        engine = twin.build(env)
    except Unsupported as refusal:
        return f"| {name} | Refused: {refusal} |"
    rollout = Rollout(policy := zero_policy(*read_spaces(env)), _HORIZON)
    noise = 0.0 if name.startswith("lqr") else _NOISE  # Its actions have no bounds, so feedback would blow it up.
    params, rates = np.random.default_rng(0).normal(0, noise, (_EPISODES, policy.params.size)), []
    engine.run(replace(rollout, horizon=1), params[:1], np.arange(1), None)  # This compiles the loop.
    for side, count in (engine.plain.engine, _STOCK_EPISODES), (engine, _EPISODES):
        began, episodes = time.process_time(), side.run(rollout, params[:count], np.arange(count), None)
        rates.append(episodes.lengths.sum() / (time.process_time() - began))
    replayed = sum((episodes.replayed or {}).values()) / _EPISODES
    return f"| {name} | {rates[1]:,.0f} | {rates[1] / rates[0]:.0f} | {replayed:.0%} | {engine.remark} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="DOMAIN-TASK", help="only these, such as cheetah-run")
    names = parser.parse_args().names
    warnings.simplefilter("ignore")
    importlib.import_module("shimmy")
    print("| Task | Steps/s | Over the gym engine | Replayed | Remark |\n" + "|---" * 5 + "|")
    for name in names or map("-".join, importlib.import_module("dm_control.suite").ALL_TASKS):
        print(row(name), flush=True)


if __name__ == "__main__":
    main()

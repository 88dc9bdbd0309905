"""Whole training of environments' own steps on the twin, as ratios of steps in a second of CPU time on one core.

    python -m benchmarks.own_step                  # against --engine gym, against the stock task, and the nets' cost
    python -m benchmarks.own_step --other FOLDER   # and stock tasks against the version of ars in FOLDER

Each sample is a process that trains with a run folder. The clock starts after the first iteration and stops before
the last, which leaves out compiling and the closing evaluation, and counts audits. Both sides of a ratio search around
one policy with a step size of zero, so that their episodes are alike.
"""

from __future__ import annotations

import argparse
import inspect
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv

import ars

ROOT = Path(__file__).parents[1]
OWN = {name: f"{ROOT / 'examples' / f'{name.lower()}.py'}:{name}" for name in ("Crane", "Drone")}
CLASSIC = ("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
RIGID = tuple(f"{name}-v5" for name in ("Swimmer", "Hopper", "HalfCheetah", "Walker2d", "Ant", "Humanoid"))
BULLET = ("HalfCheetahBulletEnv-v0", "HopperBulletEnv-v0")
CHEETAH = "HalfCheetah-v5"


class Upright(HalfCheetahEnv):
    """It is paid for a set speed, and for keeping level."""

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = super().step(action)
        reward = -abs(info["x_velocity"] - 3) + info["reward_ctrl"]
        if abs(self.data.qpos[2]) < 0.3:
            reward += 1.0
        return observation, reward, terminated, truncated, info


def wrapped() -> Any:
    env: Any = wrappers.TransformReward(gymnasium.make(CHEETAH), lambda reward: 0.1 * float(reward))
    env = wrappers.TransformObservation(env, lambda seen: np.clip(seen, -30, 30), env.observation_space)
    return wrappers.RecordEpisodeStatistics(env)


def speed(env: str, policy: str, seconds: float, **settings: Any) -> float:
    noise = 0.03 if ars.load(policy).network.inputs < 100 else 0.003
    fixed: dict[str, Any] = {"preset": "none", "directions": 64, "step_size": 0, "noise": noise, "eval_every": 0}
    if "adapt" in inspect.signature(ars.Trainer).parameters:
        fixed["adapt"] = "none"
    with (
        tempfile.TemporaryDirectory() as logdir,
        ars.Trainer(env, policy=policy, workers=0, seed=0, quiet=True, logdir=logdir, **fixed | settings) as trainer,
    ):
        rows = trainer.run(timesteps=10**15)
        first, started = next(rows), time.process_time()
        last = next(row for row in rows if time.process_time() - started > seconds)
        return (last["timesteps"] - first["timesteps"]) / (time.process_time() - started)


def share_of_nets(env: str, timesteps: float) -> float:
    """Of a run with default settings: the audits, the start's among them, and guarding the constants."""
    from ars.engines.twin import engine, task

    spent, depth = [0.0], [0]

    def timed(function: Any) -> Any:
        def call(*args: Any) -> Any:
            depth[0] += 1
            started, result = time.process_time(), function(*args)
            depth[0] -= 1
            spent[0] += 0.0 if depth[0] else time.process_time() - started
            return result

        return call

    for owner, name in (engine.Twin, "audit_actors"), (engine, "_usual_trip"), (task.TracedTask, "changed_constant"):
        setattr(owner, name, timed(getattr(owner, name)))
    started = time.process_time()
    ars.train(env, timesteps=timesteps, workers=0, seed=0, quiet=True)
    return spent[0] / (time.process_time() - started)


def sample(function: str, *args: Any, folder: Path = ROOT, cold: bool = False, **options: Any) -> float:
    """A function of this file, in a process that imports ars from the folder."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(folder.resolve())} | ({"XDG_CACHE_HOME": cache} if cold else {})
        command = [sys.executable, __file__, "--sample", json.dumps([function, args, options])]
        return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def first_iteration(env: str) -> float:
    """CPU seconds from the start of the process."""
    with ars.Trainer(env, workers=0, seed=0, quiet=True) as trainer:
        next(trainer.run())
        return time.process_time()


def report(name: str, pairs: list[tuple[float, float]]) -> None:
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {statistics.median(ratios):.2f} ({spread}) |", flush=True)


def shipped(env: str) -> str:
    return str(ROOT / "policies" / f"{env}.npy")


def zero_policy(env: str, folder: str) -> str:
    """A linear one, with the shipped policy's statistics."""
    policy = ars.load(shipped(env))
    network = replace(policy.network, hidden=(), recurrent=0)
    replace(policy, network=network, params=np.zeros(network.size)).save(path := f"{folder}/zero.npy")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--other", type=Path, help="A checkout of another version.")
    parser.add_argument(
        "--only", nargs="+", metavar="ID", help="Compare only these stock tasks. ID:zero starts from zeros."
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.0, help="Of each sample.")
    parser.add_argument("--sample", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sample:
        function, args, named = options.sample
        return print(globals()[function](*args, **named))
    if options.other and not (options.other / "ars").is_dir():
        parser.error(f"{options.other} has no folder named ars.")

    def compare(name: str, policy: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
        sides = [{"policy": policy, "seconds": options.seconds, "engine": "twin"} | side for side in (ours, theirs)]
        report(name, [(sample("speed", **sides[0]), sample("speed", **sides[1])) for _ in range(options.repeats)])

    print("| Task | Twin, steps/s | Other side, steps/s | Ratio: median (range) |\n|---|---|---|---|")
    for name in (options.only or (*CLASSIC, *RIGID, *BULLET)) if options.other else ():
        with tempfile.TemporaryDirectory() as folder:
            policy = shipped(env) if (env := name.removesuffix(":zero")) == name else zero_policy(env, folder)
            compare(f"{name}, over the other version", policy, {"env": env}, {"env": env, "folder": options.other})
    if options.only:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, env in OWN.items():
            ars.train(env, timesteps=3e6, workers=0, seed=0, quiet=True).policy.save(policy := f"{folder}/{name}.npy")
            compare(f"{name}, over `gym`", policy, {"env": env}, {"env": env, "engine": "gym", "directions": 16})
    for name in "Upright", "wrapped":
        own = {"env": f"{__file__}:{name}", "episode_length": 1000}
        compare(f"`{name}`, over the stock cheetah", shipped(CHEETAH), own, {"env": CHEETAH})
    for env in OWN["Crane"], CHEETAH, BULLET[0]:
        share = statistics.median(sample("share_of_nets", env, 2e7) for _ in range(options.repeats))
        print(f"{Path(env).name}: the nets take {share:.1%} of a run of 20M steps")
    seconds = [sample("first_iteration", OWN["Crane"], cold=True) for _ in range(options.repeats)]
    return print(f"Crane: the first iteration ends after {statistics.median(seconds):.1f} s, from a cold cache")


if __name__ == "__main__":
    main()

"""The sections on other libraries, which run in a virtual environment of their own."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

from ars.threads import SINGLE_THREAD_ENVIRONMENT
from benchmarks.speed.measuring import Effort, Row, Target, on_cores, rates
from benchmarks.speed.rollouts import BULLET, CLASSIC, MUJOCO
from benchmarks.speed.training import NOISE, starting_policy, stock_training

_TORCH = "torch==2.13.0"
_PEERS = {"sb3": "sb3-contrib==2.9.2", "envpool": "envpool==1.2.5"}
_SIMULATORS = ("gymnasium", "mujoco", "pybullet", "pybullet-envs-gymnasium", "imageio")  # In our own versions.
_STEPS = CLASSIC | MUJOCO | BULLET


def envpool(effort: Effort, folder: Path) -> Iterator[Row]:
    for cores, envs in {1: [*MUJOCO, "Pendulum-v1"], 2: ["HalfCheetah-v5"]}.items():
        yield from _compare(effort, folder, "envpool", "EnvPool", cores, envs)


def sb3(effort: Effort, folder: Path) -> Iterator[Row]:
    envs = ["HalfCheetahBulletEnv-v0", "HalfCheetah-v5", "Pendulum-v1"]  # Any policy gets whole episodes on these.
    yield from _compare(effort, folder, "sb3", "sb3-contrib's serial ARS", 1, envs)
    yield from _compare(effort, folder, "sb3", "sb3-contrib's ARS with `AsyncEval`", 2, envs)


def _compare(effort: Effort, folder: Path, peer: str, name: str, cores: int, envs: list[str]) -> Iterator[Row]:
    python = peer_python(folder)
    with on_cores(cores), _serving(python) as ask:
        for env in envs:
            steps, policy = effort.sized(_STEPS[env]) * cores, starting_policy(env)[0]
            request = {
                "peer": peer,
                "env": env,
                "cores": cores,
                "noise": NOISE,
                "seconds": 0.4 * effort.scale,
                "count": policy.obs_count,
                "mean": policy.obs_mean.tolist(),
                "variance": (policy.normalizer.moments.m2 / policy.obs_count).tolist(),
            }
            with stock_training(env, steps, cores) as run:
                ours, theirs = effort.in_turns(partial(run.steps_per_second, steps), partial(ask, request))
            measure = f"speed over {name}, {'one core' if cores == 1 else 'two cores'} each"
            target = Target("above", 1) if peer == "envpool" and env in MUJOCO else None
            detail = f"{rates(ars=ours, peer=theirs)} ({_PEERS[peer].replace('==', ' ')})"
            yield Row(env, measure, ours / theirs, "x", target, detail)


def peer_python(folder: Path) -> Path:
    """The Python of the peers' environment, which is made if need be."""
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    wanted = [*_PEERS.values(), *(f"{name}=={metadata.version(name)}" for name in _SIMULATORS)]
    if receipt.exists() and receipt.read_text().split() == wanted:
        return python
    if folder.exists() and not (folder / "pyvenv.cfg").exists() and (folder.is_file() or any(folder.iterdir())):
        raise SystemExit(f"{folder} is in use, and is not a virtual environment. Give --peers a new folder.")
    print(f"Installing the peers into {folder}", file=sys.stderr)
    install = [str(python), "-m", "pip", "install", "--quiet"]
    # PyTorch goes first, so that sb3-contrib does not bring the newest one.
    for command in ([sys.executable, "-m", "venv", str(folder)], [*install, _TORCH], [*install, *wanted]):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise SystemExit(f"This failed, so the peers cannot be measured: {' '.join(command)}")
    receipt.write_text("\n".join(wanted))
    return python


@contextlib.contextmanager
def _serving(python: Path) -> Iterator[Callable[[object], float]]:
    command = [str(python), "-I", str(Path(__file__).with_name("peer_process.py"))]
    environment = os.environ | SINGLE_THREAD_ENVIRONMENT
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as peer:

        def ask(request: object) -> float:
            assert peer.stdin and peer.stdout
            print(json.dumps(request), file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                raise SystemExit("The peer's process stopped. Its own message is above.")
            return float(answer)

        yield ask

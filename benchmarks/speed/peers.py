"""The section on other libraries. Each runs in a virtual environment of its own, since they pin different MuJoCos."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ars.common.threads import SINGLE_THREAD_ENVIRONMENT
from benchmarks.speed.baselines import StockSimulator
from benchmarks.speed.measuring import Effort, Row, on_cores, rates
from benchmarks.speed.rollouts import MUJOCO
from benchmarks.speed.training import DIRECTIONS, noise_for, trained_policy, training

_SIMULATORS = ("gymnasium", "mujoco", "pybullet", "pybullet-envs-gymnasium", "imageio")  # In our own versions.
PACKAGES = {
    "envpool": ["envpool==1.2.5"],
    "rollout": [],  # Part of MuJoCo.
    "mjbatch": ["mjbatch==0.1.4"],
    "mjx": ["mujoco-mjx==4.2.0"],
    "sb3": ["torch==2.13.0", "sb3-contrib==2.9.2", *_SIMULATORS],
}
_WINDOW = 8  # Steps. Replayed for longer, another simulator's robot would drift from its actions and fall.


def batched_simulators(effort: Effort, folder: Path) -> Iterator[Row]:
    pythons = {name: peer_python(folder, name) for name in ("envpool", "rollout", "mjbatch", "mjx")}
    for env in effort.chosen(MUJOCO):
        with on_cores(1), contextlib.ExitStack() as stack:
            request = _write_request(env, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            peers = [stack.enter_context(_serving(path, name, request, effort)) for name, path in pythons.items()]
            run = stack.enter_context(training(env, policy=trained_policy(env), engine="twin"))
            ours, *others = effort.in_turns(partial(run.steps_per_second, effort.seconds), *peers)
        for name, theirs in zip(pythons, others, strict=True):
            yield Row(env, f"speed over {name}, on the same core", ours / theirs, "x", rates(ars=ours, peer=theirs))


def _write_request(env: str, folder: Path) -> Path:
    """The policy for a peer that plays episodes, and windows of recorded ones for a peer that is physics alone."""
    policy = trained_policy(env)
    stock, ((weights, bias),) = StockSimulator(env, policy), policy.network.layers(policy.params)
    windows = [
        (episode.states[start], episode.actions[start : start + _WINDOW])
        for episode in stock.episodes
        for start in range(0, len(episode.actions) - _WINDOW, _WINDOW)
    ]
    states, actions = map(np.array, zip(*windows[: 2 * DIRECTIONS], strict=True))
    task = {"env": env, "xml": stock.env.fullpath, "frames": stock.env.frame_skip, "states": states, "actions": actions}
    linear: dict[str, Any] = {"weights": weights, "bias": 0.0 if bias is None else bias, "noise": noise_for(policy)}
    scale = stock.env.action_space.high if policy.actions.mapping == "scale" else 1.0
    np.savez(folder / "request.npz", mean=policy.obs_mean, std=policy.obs_std, scale=scale, **task, **linear)
    return folder / "request.npz"


def peer_python(folder: Path, peer: str) -> Path:
    """The Python of a peer's environment, which is made if need be."""
    if not PACKAGES[peer]:
        return Path(sys.executable)
    folder /= peer
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    wanted = [name if "==" in name else f"{name}=={metadata.version(name)}" for name in PACKAGES[peer]]
    if receipt.exists() and receipt.read_text().split() == wanted:
        return python
    if folder.exists() and not (folder / "pyvenv.cfg").exists() and (folder.is_file() or any(folder.iterdir())):
        raise SystemExit(f"{folder} is in use, and is not a virtual environment. Give --peers a new folder.")
    print(f"Installing {peer} into {folder}", file=sys.stderr)
    for command in ([sys.executable, "-m", "venv", str(folder)], [str(python), "-m", "pip", "install", "-q", *wanted]):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise SystemExit(f"This failed, so {peer} cannot be measured: {' '.join(command)}")
    receipt.write_text("\n".join(wanted))
    return python


@contextlib.contextmanager
def _serving(python: Path, name: str, request: Path, effort: Effort) -> Iterator[Callable[[], float]]:
    command = [str(python), "-I", str(Path(__file__).with_name("peer_process.py")), name, str(request)]
    environment = os.environ | SINGLE_THREAD_ENVIRONMENT
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as peer:

        def steps_per_second() -> float:
            assert peer.stdin and peer.stdout
            print(effort.seconds, file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                raise SystemExit(f"{name}'s process stopped. Its own message is above.")
            return float(answer)

        steps_per_second()  # It loads and compiles first.
        yield steps_per_second

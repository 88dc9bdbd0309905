"""The gradient learners: `python -m benchmarks.gradient cartpole|pendulum|halfcheetah|updates`."""

from __future__ import annotations

import argparse
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

import ars
from ars.algorithms.gradient.ddpg import DDPG
from ars.algorithms.gradient.replay import Replay
from ars.common.arrays import Floats
from ars.common.threads import SINGLE_THREAD_ENVIRONMENT, single_threaded
from benchmarks.speed.peers import peer_python

CARTPOLE = "ars:ContinuousCartPole-v0"
TRAJECTORIES = np.arange(0, 2501, 100)
CONTENDERS: dict[str, dict[str, Any]] = {
    "SVRPG": {"algo": "svrpg"},
    "GPOMDP, batches of 10": {"algo": "gpomdp", "trajectories": 10},
    "GPOMDP, batches of 100": {"algo": "gpomdp", "trajectories": 100},
    "ARS": {"algo": "ars"},
}
FRESH = {"episodes": 100, "seed": 10**6, "workers": 0}  # Episodes that took no part in stopping a run.


def cartpole(out: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    print("| Preset | Method | At 500 | At 1,000 | At 2,500 | Worst seed | While exploring |\n|" + "---|" * 7)
    for preset, axes in zip(("auto", "paper"), figure.subplots(1, 2, sharey=True), strict=True):
        for name, settings in CONTENDERS.items():
            scores, exploring = zip(*(_curve(seed, preset=preset, **settings) for seed in range(10)), strict=True)
            mean, error = np.mean(scores, axis=0), np.std(scores, axis=0, ddof=1) / np.sqrt(len(scores))
            axes.plot(TRAJECTORIES, mean, label=name)
            axes.fill_between(TRAJECTORIES, mean - error, mean + error, alpha=0.2, linewidth=0)
            figures = (*mean[[5, 10, -1]], min(score[-1] for score in scores), np.mean(exploring))
            print(f"| `{preset}` | {name} |", " | ".join(f"{value:,.0f}" for value in figures), "|", flush=True)
        axes.set(title=f"--preset {preset}", xlabel="training episodes")
    figure.axes[0].set_ylabel("return (mean and s.e., 10 seeds)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=90)


def _curve(seed: int, **settings: Any) -> tuple[Floats, float]:
    """The evaluation of the last policy within each number of trajectories, and the last training return."""
    with ars.Trainer(CARTPOLE, seed=seed, workers=0, quiet=True, eval_every=1, eval_episodes=20, **settings) as trainer:
        counts, scores = [0], [ars.evaluate(trainer.policy, episodes=20, seed=seed, workers=0).mean]
        for row in trainer.run(iterations=int(TRAJECTORIES[-1])):
            if row["episodes"] > TRAJECTORIES[-1]:
                break
            counts.append(row["episodes"])
            scores.append(row["eval_return"])
            exploring = row["train_return"]
    return np.array(scores)[np.searchsorted(counts, TRAJECTORIES, side="right") - 1], exploring


def ddpg_to_target(env: str, target: float, timesteps: int, seeds: int) -> None:
    print("| Seed | Steps | Evaluation | On 100 fresh episodes |\n|---|---|---|---|")
    for seed in range(seeds):
        run = ars.train(env, "ddpg", seed=seed, target=target, timesteps=timesteps, workers=1, quiet=True)
        last, fresh = run.history[-1], ars.evaluate(run.policy, **FRESH).mean  # type: ignore[arg-type]
        print(f"| {seed} | {last['timesteps']:,} | {last['eval_return']:,.0f} | {fresh:,.0f} |", flush=True)


def updates(peers: Path) -> None:
    """Learning alone, sampling included, on one thread, timed by the CPU's clock."""
    env, steps, count = "HalfCheetah-v5", 2000, 500
    peer = [str(peer_python(peers, "sb3")), "-I", str(Path(__file__).with_name("gradient_peer.py")), env]
    print("| Layers | Minibatch | ars | stable-baselines3 | Ratio |\n|---|---|---|---|---|")
    for width, minibatch in (128, 32), (128, 128), (256, 256):
        algorithm = DDPG(minibatch=minibatch, critic_hidden=(width, width))
        with ars.Trainer(env, algorithm, hidden=(width, width), seed=0, workers=0, quiet=True) as trainer:
            list(trainer.run(timesteps=steps))
            state = trainer._session.checkpoint.state
        replay = Replay.within(state.arrays, state.policy.network.inputs)
        with single_threaded():
            started = time.process_time()
            algorithm.train(algorithm.learner(state), state.policy, replay, count, np.random.default_rng(0))
            ours = count / (time.process_time() - started)
        command = [*peer, *map(str, (width, minibatch, steps, count))]
        theirs = float(subprocess.check_output(command, env=os.environ | SINGLE_THREAD_ENVIRONMENT))
        print(f"| {width}, {width} | {minibatch} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=("cartpole", "pendulum", "halfcheetah", "updates"))
    parser.add_argument("--out", type=Path, default=Path("gradient.png"), help="The cart-pole's plot.")
    parser.add_argument(
        "--peers",
        type=Path,
        default=Path.home() / ".cache" / "ars" / "peers",
        help="The peers' environment, made if need be.",
    )
    arguments = parser.parse_args()
    if arguments.section == "cartpole":
        cartpole(arguments.out)
    elif arguments.section == "pendulum":
        ddpg_to_target("Pendulum-v1", -200, 30_000, seeds=5)
    elif arguments.section == "halfcheetah":
        ddpg_to_target("HalfCheetah-v5", 3000, 300_000, seeds=1)  # So that fresh episodes clear 2,000 too.
    else:
        updates(arguments.peers)


if __name__ == "__main__":
    main()

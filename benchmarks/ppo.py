"""PGPE's presets beside Stable-Baselines3's PPO, for the same wall time on the same cores.

    python -m benchmarks.ppo --out DIR

DIR may be that of benchmarks.presets, whose runs are then used. PPO is scored in stock PyBullet. Our
curve is the run's own evaluations: the twin's, and last the stock simulator's.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from pathlib import Path

from matplotlib.figure import Figure

import ars
from benchmarks.presets import FIRST_SEED, measured
from benchmarks.speed.peers import peer_python

TASKS = ("HopperBulletEnv-v0", "HalfCheetahBulletEnv-v0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--peers", type=Path, default=Path.home() / ".cache" / "ars" / "peers")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    peer = [str(peer_python(options.peers, "sb3")), "-I", str(Path(__file__).with_name("ppo_peer.py"))]
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, env in zip(figure.subplots(1, len(TASKS)), TASKS, strict=True):
        ours = measured(f"{env}:pgpe", options.seed, options.out)
        if not (saved := options.out / f"{env}-ppo-{options.seed}.json").exists():
            subprocess.run([*peer, env, str(ours["seconds"]), str(options.seed), str(saved)], check=True)
        seconds, steps, returns = zip(*json.loads(saved.read_text()), strict=True)
        rows = [row for row in ars.load_run(options.out / f"{env}-pgpe-{options.seed}").history if "eval_return" in row]
        start_up = ours["seconds"] - rows[-1]["seconds"]
        curve = [start_up + row["seconds"] for row in rows], [row["eval_return"] for row in rows]
        axes.plot(*curve, label=f"ars, PGPE: {ours['steps'] / 1e6:.0f}M steps")
        axes.plot(seconds, returns, marker="o", label=f"PPO: {steps[-1] / 1e6:.2f}M steps")
        axes.set(title=env, xlabel="seconds", ylabel="return", xlim=0)
        axes.legend(loc="center right")
        print(
            f"{env}: ars {ours['score']:,.0f} in {ours['seconds']:.0f} s; PPO {returns[-1]:,.0f} in {seconds[-1]:.0f} s"
        )
    figure.savefig(options.out / "ppo.png", dpi=80)


if __name__ == "__main__":
    main()

"""Training steps to a good policy: the `auto` preset against `paper`, on seeds that tuning never saw.

python -m benchmarks.steps_to_threshold --out DIR

Each run is an ordinary run folder under DIR, so the same command goes on after an interruption.
"""

from __future__ import annotations

import argparse
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ars
from ars.runs.folder import holds_run

SEEDS = range(201, 206)


@dataclass(frozen=True)
class Goal:
    threshold: float
    cap: int  # A run that fails counts as this many steps.
    eval_timesteps: int
    eval_episodes: int
    presets: tuple[str, ...] = ("auto", "paper")


GOALS = {
    "Swimmer-v5": Goal(325, 600_000, 20_000, 5),
    "Hopper-v5": Goal(3120, 2_500_000, 50_000, 5, ("paper",)),  # Its `auto` has the same settings.
    "HalfCheetah-v5": Goal(3430, 3_000_000, 50_000, 5),
    "HalfCheetahBulletEnv-v0": Goal(1000, 2_000_000, 50_000, 5, ("auto",)),
}


def finished_run(env: str, preset: str, seed: int, out: Path, workers: int | None) -> ars.Run:
    folder, goal = out / f"{env}-{preset}-{seed}", GOALS[env]
    if holds_run(folder):
        run = ars.load_run(folder)
        done = run.history and (steps_to_goal(run, goal) or run.history[-1]["timesteps"] >= goal.cap)
        return run if done else ars.resume(folder, workers=workers, quiet=True)
    settings: dict[str, Any] = {"target": goal.threshold, "timesteps": goal.cap, "workers": workers}
    settings |= {"eval_every": 0, "eval_timesteps": goal.eval_timesteps, "eval_episodes": goal.eval_episodes}
    return ars.train(env, preset=preset, seed=seed, logdir=folder, quiet=True, **settings)


def steps_to_goal(run: ars.Run, goal: Goal) -> int | None:
    last = run.history[-1]
    passed = last.get("eval_return") is not None and last["eval_return"] >= goal.threshold
    return last["timesteps"] if passed and last["timesteps"] <= goal.cap else None


def print_table(runs: dict[tuple[str, str], list[ars.Run]]) -> None:
    print("| Task | Threshold | Preset | Reached it | Median steps | Median time | Steps by seed (thousands) |")
    print("|---|---|---|---|---|---|---|")
    medians = {}
    for (env, preset), seeds in runs.items():
        goal = GOALS[env]
        steps = [steps_to_goal(run, goal) for run in seeds]
        medians[env, preset] = median = statistics.median(count or goal.cap for count in steps)
        seconds = statistics.median(run.history[-1]["seconds"] for run in seeds)
        each = ", ".join(f"{count / 1000:,.0f}" if count else "failed" for count in steps)
        print(
            f"| {env} | {goal.threshold:,} | `{preset}` | {len(steps) - steps.count(None)} of {len(steps)} "
            f"| {median:,.0f}{' (the cap)' * (median == goal.cap)} | {seconds:.0f} s | {each} |"
        )
    for env, preset in medians:
        if preset == "paper" and (env, "auto") in medians:
            print(f"\n{env}: `auto` takes {medians[env, 'paper'] / medians[env, 'auto']:.2f} times fewer steps.")


def draw_curves(runs: dict[tuple[str, str], list[ars.Run]], path: Path) -> None:
    from matplotlib.figure import Figure

    envs = list(dict.fromkeys(env for env, _ in runs))
    figure = Figure(figsize=(3.4 * len(envs), 3), layout="constrained")
    for axes, env in zip(figure.subplots(1, len(envs), squeeze=False)[0], envs, strict=True):
        for preset, colour in (("paper", "tab:orange"), ("auto", "tab:blue")):
            for index, run in enumerate(runs.get((env, preset), [])):
                rows = [row for row in run.history if "eval_return" in row]
                steps, returns = [row["timesteps"] / 1e6 for row in rows], [row["eval_return"] for row in rows]
                axes.plot(steps, returns, color=colour, linewidth=1, label=None if index else preset)
        axes.axhline(GOALS[env].threshold, color="grey", linestyle=":")
        axes.set(title=env, xlabel="training steps (millions)", ylabel="evaluation return")
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--envs", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--presets", nargs="+", choices=("auto", "paper"), default=["auto", "paper"])
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    runs = {
        (env, preset): [finished_run(env, preset, seed, arguments.out, arguments.workers) for seed in SEEDS]
        for env in arguments.envs
        for preset in GOALS[env].presets
        if preset in arguments.presets
    }
    print_table(runs)
    draw_curves(runs, arguments.out / "curves.png")


if __name__ == "__main__":
    main()

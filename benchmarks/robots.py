"""A legged robot's file under the default settings, judged in stock MuJoCo.

    python -m benchmarks.robots go1.xml                  # every section
    python -m benchmarks.robots go1.xml speed commands   # or some: speed, commands, header, randomization

The policies are trained by `ars train` into --runs, and are taken from there if they exist. Episodes last 10 s, and
their seeds start at 1,000. `header` needs a C compiler.
"""

from __future__ import annotations

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import ars
from ars.tasks.robot.scene import keep_floor_contacts_only

FIRST_SEED = 1000
AXES = ("forward", "sideways", "turn")
OTHER_COMMANDS = [(-0.5, 0, 0), (0, 0.375, 0), (0, -0.375, 0), (0, 0, 1), (0, 0, -1)]  # As shares of --forward.
DRIVER = """
#include "walk.h"
static walk_state state;
void reset(void) { walk_reset(&state); }
void act(const float *observation, float *action) { walk_act(&state, observation, action); }
int self_test(void) { return walk_self_test(); }
"""


class Benchmark:
    def __init__(self, file: Path, runs: Path, seed: int, episodes: int, forward: float) -> None:
        self.file, self.runs, self.seed, self.episodes, self.forward = file, runs, seed, episodes, forward

    def speed(self) -> None:
        """Each side has one core, and is timed in CPU time. mj_step replays an episode of the trained policy."""
        policy, env = self.policy(), self.env()
        controls = [env.mj_data.ctrl.copy() for _ in steps(env, policy, FIRST_SEED)]
        samples = []
        with (
            tempfile.TemporaryDirectory() as logdir,
            ars.Trainer(self.file, workers=0, seed=self.seed, quiet=True, logdir=logdir) as trainer,
        ):
            rows, light = iter(trainer.run()), ars.Walking(self.file)
            keep_floor_contacts_only(light.mj_model)
            next(rows)  # Compiling.
            for _ in range(5):
                training, bare = training_speed(rows), bare_speed(env, controls)
                samples.append((training, bare, bare_speed(light, controls)))
        trained, *baselines = np.array(samples).T
        print(f"Whole training: {np.median(trained):,.0f} control steps/s, each of {env.frame_skip} physics steps")
        for name, baseline in zip(("every contact", "floor contacts only"), baselines, strict=True):
            ratios = trained / baseline
            spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
            print(f"Bare mj_step, {name}: {np.median(baseline):,.0f}; ratio {np.median(ratios):.1f} ({spread})")

    def commands(self) -> None:
        """The forward command gets every episode, and each other a tenth."""
        policy = self.policy()
        print("| Told: forward, sideways, turn | Did | Forward, by episode | Falls |\n|---|---|---|---|")
        for shares in [(1, 0, 0), *OTHER_COMMANDS]:
            command = dict(zip(AXES, self.forward * np.array(shares), strict=True))
            count = self.episodes if shares[0] == 1 else max(1, self.episodes // 10)
            speeds, falls = walked(self.env(**command), policy, count)
            told, did = (", ".join(f"{x:.2f}" for x in row) for row in (command.values(), speeds.mean(axis=0)))
            print(f"| {told} | {did} | {speeds[:, 0].min():.2f} to {speeds[:, 0].max():.2f} | {falls} of {count} |")

    def randomization(self) -> None:
        policies, mass = [self.policy(), self.policy(randomize=True)], self.env().mj_model.body_mass.sum()
        payload = round(float(mass) / 5, 2)
        print("| Condition | Trained without | Trained with |\n|---|---|---|")
        for condition in (
            {"friction": 0.4},
            {"friction": 1.2},
            {"friction": 0.4, "payload": payload},
            {"friction": 1.2, "payload": payload},
            {"randomize": True},
        ):
            results = (walked(self.env(**condition), policy, self.episodes) for policy in policies)
            cells = (f"{speeds[:, 0].mean():.2f} m/s, {falls} of {self.episodes} fall" for speeds, falls in results)
            print(f"| {condition} | {' | '.join(cells)} |", flush=True)

    def header(self) -> None:
        policy, env, count = self.policy(), ars.Walking(self.file), max(1, self.episodes // 10)
        with tempfile.TemporaryDirectory() as folder:
            compiled = Header(policy, Path(folder))
        observation, error = env.reset(seed=FIRST_SEED)[0], 0.0
        policy.reset()
        compiled.reset()
        for _ in range(env.episode_length or 0):
            action = policy.act(observation)
            error = max(error, np.abs(compiled.act(observation) - action).max())
            observation = env.step(action)[0]
        print(f"Self-test: {compiled.library.self_test()} wrong. Largest difference along an episode: {error:.1e}")
        for name, actor in ("Python", policy), ("C", compiled):
            score = ars.evaluate(actor, self.file, count, FIRST_SEED, workers=0)
            print(f"{name}: a mean return of {score.mean:.3f} over {count} episodes")

    def env(self, **arguments: Any) -> ars.Walking:
        straight: dict[str, Any] = {"forward": self.forward, "sideways": 0, "turn": 0}
        return ars.Walking(self.file, **straight | arguments)

    def policy(self, randomize: bool = False) -> ars.Policy:
        run = self.runs / f"{self.file.stem}{'-randomized' * randomize}-{self.seed}"
        if not run.exists():
            words = ["train", self.file, "--seed", self.seed, "--logdir", run, "--quiet"]
            words += ["--env-arg", "randomize=true"] * randomize
            started = time.perf_counter()
            subprocess.run([sys.executable, "-m", "ars", *map(str, words)], check=True)
            print(f"Trained {run} in {time.perf_counter() - started:.0f} s", flush=True)
        return ars.load(run)


class Header:
    """The exported C, called as a policy."""

    def __init__(self, policy: ars.Policy, folder: Path) -> None:
        ars.export(policy, folder / "walk.h")
        (folder / "walk.c").write_text(DRIVER)
        flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "walk.c", "-o", "walk.so", "-lm"], cwd=folder, check=True)
        self.library, self._outputs = ctypes.CDLL(str(folder / "walk.so")), policy.actions.outputs

    def reset(self) -> None:
        self.library.reset()

    def act(self, observation: Any) -> Any:
        given, action = np.array(observation, np.float32), np.zeros(self._outputs, np.float32)
        self.library.act(given.ctypes, action.ctypes)
        return action


def steps(env: ars.Walking, policy: ars.Policy, seed: int) -> Iterator[tuple[bool, dict[str, Any]]]:
    observation, fell, over = env.reset(seed=seed)[0], False, False
    policy.reset()
    while not (fell or over):
        observation, _, fell, over, info = env.step(policy.act(observation))
        yield fell, info


def walked(env: ars.Walking, policy: ars.Policy, count: int) -> tuple[Any, int]:
    """Each episode's mean speeds, the start from rest included, and how many ended in a fall."""
    speeds, falls = [], 0
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        episode = list(steps(env, policy, seed))
        speeds.append([statistics.fmean(info[f"{axis}_speed"] for _, info in episode) for axis in AXES])
        falls += episode[-1][0]
    return np.array(speeds), falls


def training_speed(rows: Iterator[Any]) -> float:
    first, started = next(rows), time.process_time()
    last = [next(rows) for _ in range(20)][-1]
    return (last["timesteps"] - first["timesteps"]) / (time.process_time() - started)


def bare_speed(env: ars.Walking, controls: list[Any]) -> float:
    model, data, seconds = env.mj_model, env.mj_data, 0.0
    for _ in range(5):
        env.reset(seed=FIRST_SEED)
        started = time.process_time()
        for control in controls:
            data.ctrl = control
            mujoco.mj_step(model, data, env.frame_skip)
        seconds += time.process_time() - started
    return 5 * len(controls) / seconds


def main() -> None:
    sections = ["speed", "commands", "header", "randomization"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="An MJCF or URDF file.")
    parser.add_argument("sections", nargs="*", default=sections)
    parser.add_argument("--runs", type=Path, default=Path("runs/robots"))
    parser.add_argument("--seed", type=int, default=0, help="For training.")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--forward", type=float, default=0.8, help="The command, in m/s.")
    options = parser.parse_args()
    if not options.file.is_file():
        parser.error(f"there is no file {options.file}.")
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {unknown.pop()}. Choose from {', '.join(sections)}.")
    benchmark = Benchmark(options.file, options.runs, options.seed, options.episodes, options.forward)
    for section in options.sections:
        print(f"\n## {section}\n", flush=True)
        getattr(benchmark, section)()


if __name__ == "__main__":
    main()

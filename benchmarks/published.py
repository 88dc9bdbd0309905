"""How many published environments compile as they stand, and whether the twin then plays them as Python does.

python -m benchmarks.published [WORD ...]

A word picks a set by its number, or environments by a part of their name. `published.txt` lists them. Their packages
are installed from PyPI into a cache folder on first use, and their code runs with your rights.

An environment is in a set if it is for one agent, has Gymnasium's interface, is built without arguments, runs on the
`gym` engine, and is written in Python and NumPy. Each set was fixed before it was read or tried. An environment counts
as compiled if `build` accepts it, under half of its episodes are replayed, and all of them are as in Python.

Set 3 is the latest. At its first try 11 of its 20 compiled, and none was wrong. The compiler has been changed for
failures in all three sets, so only a new set shows how unseen code fares.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import distributions
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Floats
from ars.compiler.python.refusals import UNFORESEEN
from ars.engines.base import Unsupported
from ars.engines.loop import LoopEngine
from ars.engines.twin import build
from ars.envs.building import BuiltEnv, build_env
from ars.envs.contract import GymSimulator, read_spaces
from ars.envs.naming import find_env
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.core import Policy
from ars.policy.network import Network
from ars.policy.normalizer import Moments, Normalizer
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout

HORIZON, MOST_EPISODES, FEWEST_EPISODES, STEPS = 300, 200, 16, 5000
CPU_SECONDS, SLOW_SECONDS = 60, 10  # One whose first episodes are so slow gets only three more.
TOLERANCE = 1e-4  # Of the largest that each value gets.
COMPILED, WRONG, REFUSED, CRASHED, UNUSABLE = "compiled", "WRONG", "refused", "CRASHED", "does not run on gym"


class Entry(NamedTuple):
    group: str
    name: str  # As `ars train` takes it.
    requirements: list[str]


class Verdict(NamedTuple):
    outcome: str
    detail: str
    seconds: float = 0.0  # Of CPU time, to build the twin or to refuse.


def entries() -> list[Entry]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    return [Entry(group, name, requirements) for group, name, *requirements in rows]


def install(wanted: list[Entry], folder: Path) -> None:
    def plain(requirement: str) -> str:
        return requirement.lower().replace("_", "-").replace(".", "-")

    present = {plain(f"{found.name}=={found.version}") for found in distributions(path=[str(folder)])}
    if missing := sorted({one for entry in wanted for one in entry.requirements if plain(one) not in present}):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", f"--target={folder}"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *missing], check=True)


class Trial:
    """Episodes of random linear policies with exploration noise, and how they go in Python."""

    def __init__(self, built: BuiltEnv, episodes: int | None = None) -> None:
        observations, action_space = read_spaces(built.env)
        actions, size = ActionMap(action_space), spaces.flat_size(observations)
        network, rng = Network(size, actions.outputs, bias=True), np.random.default_rng(0)
        policy = Policy(np.zeros(network.size), network, Normalizer.identity(size), actions, observations)
        horizon = min(built.step_limit or HORIZON, HORIZON)
        python, rollout = LoopEngine(GymSimulator(built.env), observations), Rollout(policy, horizon, record=True)
        start, noise = time.monotonic(), rng.standard_normal((MOST_EPISODES, horizon, actions.outputs))
        first = python.run(rollout, np.zeros((3, network.size)), np.arange(3), noise[:3])
        seen = Moments.of(np.concatenate([path.observations for path in first.trajectories]))
        self.rollout = replace(rollout, policy=replace(policy, normalizer=policy.normalizer.updated(seen)))
        count = int(np.clip(STEPS / max(first.lengths.mean(), 1), FEWEST_EPISODES, MOST_EPISODES))
        count = episodes or (3 if time.monotonic() - start > SLOW_SECONDS else count)
        self.params = rng.standard_normal((count, network.size)) * rng.uniform(0, size**-0.5, (count, 1))
        self.seeds, self.noise = rng.integers(2**31, size=count), noise[:count] * rng.uniform(0.05, 1, (count, 1, 1))
        self.real = python.run(self.rollout, self.params, self.seeds, self.noise)

    def differences(self, found: Episodes) -> list[str]:
        """One for each episode that is not as in Python."""
        real = self.real
        expected, given = _tables(real), _tables(found)
        sizes = np.abs(np.nan_to_num(np.concatenate(expected), posinf=0, neginf=0)).max(axis=0)
        allowed, notes = TOLERANCE * np.maximum(sizes, 1e-6), []
        for row, (a, b) in enumerate(zip(expected, given, strict=True)):
            steps, seed = min(len(a), len(b)), self.seeds[row]
            if len(far := np.argwhere(~np.isclose(b[:steps], a[:steps], 0, allowed, equal_nan=True))):
                step, column = far[0]
                what = f"observation {column - 1}" if column else "the reward"
                notes.append(f"seed {seed}, step {step}: {what} is {b[step, column]:.7g}, not {a[step, column]:.7g}")
            elif (len(a), real.endings[row]) != (len(b), found.endings[row]):
                notes.append(f"seed {seed} ends otherwise, after {len(b) - 1} steps for {len(a) - 1}")
            elif not np.isclose(found.returns[row], real.returns[row], 0, allowed[0] * steps, equal_nan=True):
                notes.append(f"seed {seed} returns {found.returns[row]:.7g}, not {real.returns[row]:.7g}")
        return notes


def _tables(episodes: Episodes) -> list[Floats]:
    """For each episode, a row for the reset and each step, with the reward and the observation."""
    return [np.column_stack([np.append(0.0, path.rewards), path.observations]) for path in episodes.trajectories]


def judged(name: str, only_gym: bool) -> Verdict:
    warnings.simplefilter("ignore")
    try:
        built = build_env(find_env(name), {})
        # A fork is a second instance of the same task, even if the constructor draws that at random.
        trial: Trial = apart(Trial, built, 1 if only_gym else None)
    except Exception as error:
        return Verdict(UNUSABLE, f"{type(error).__name__}: {error}")
    if only_gym:
        return Verdict("runs on gym", f"{trial.rollout.policy.network.inputs} inputs")
    start = time.process_time()
    try:
        twin = build(built.env, horizon=built.step_limit)
        seconds = time.process_time() - start
        found = twin.run(trial.rollout, trial.params, trial.seeds, trial.noise)
    except Unsupported as refusal:
        return Verdict(CRASHED if UNFORESEEN in str(refusal) else REFUSED, str(refusal), time.process_time() - start)
    except Exception:
        return Verdict(CRASHED, traceback.format_exc(-4), time.process_time() - start)
    count, replayed = len(trial.seeds), found.replayed.total()
    if notes := trial.differences(found):
        if trial.differences(apart(Trial, built, count).real) and replayed:
            return Verdict(REFUSED, "its episodes do not repeat in Python, so it cannot be judged", seconds)
        return Verdict(WRONG, f"{len(notes)} of {count} episodes differ; {notes[0]}", seconds)
    remarks = [f"right in {count} episodes, {replayed / count:.0%} replayed", twin.remark or "its reset is compiled"]
    remarks += [f"replayed where {reason}" for reason, _ in found.replayed.most_common(1)]
    return Verdict(COMPILED if 2 * replayed < count else REFUSED, "; ".join(remarks), seconds)


def _child(parent: Connection, function: Callable[..., Any], *args: Any) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
        os.chdir(folder)  # Some write logs.
        try:
            result = function(*args)
        except Exception as error:
            result = ChildProcessError(f"{type(error).__name__}: {error}")
    parent.send(result)


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """Its result, from a forked process that has a time limit."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(theirs, function, *args))
    process.start()
    theirs.close()
    try:
        result = ours.recv() if ours.poll(5 * CPU_SECONDS) else ChildProcessError("it hangs")
    except EOFError:
        result = ChildProcessError(f"its process died, or took over {CPU_SECONDS} s")
    finally:
        process.kill()
        process.join()
    if isinstance(result, ChildProcessError):
        raise result
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--packages", type=Path, default=Path.home() / ".cache" / "ars-published")
    parser.add_argument("--only-gym", action="store_true", help="see whether they run at all, and compile nothing")
    options = parser.parse_args()

    def is_named(entry: Entry, word: str) -> bool:
        return word == entry.group if word.isdigit() else word in entry.name

    wanted = [one for one in entries() if not options.words or any(is_named(one, word) for word in options.words)]
    install(wanted, folder := options.packages.resolve())
    sys.path.append(str(folder))
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", MPLBACKEND="agg")  # Some open a window.
    for shared in "gymnasium", "ars.engines.twin.engine":  # Once, and outside the times.
        __import__(shared)
    outcomes: dict[str, Counter[str]] = {}
    for entry in wanted:
        try:
            verdict: Verdict = apart(judged, entry.name, options.only_gym)
        except ChildProcessError as error:
            verdict = Verdict(CRASHED, str(error))
        outcomes.setdefault(entry.group, Counter())[verdict.outcome] += 1
        detail = verdict.detail.replace(f"{folder}{os.sep}", "")
        print(f"{entry.name}: {verdict.outcome} ({verdict.seconds:.1f} s)\n    {detail}", flush=True)
    for group, counts in outcomes.items():
        print(f"Set {group}, of {counts.total()}: {', '.join(f'{n} {outcome}' for outcome, n in counts.most_common())}")
    return any(counts[WRONG] or counts[CRASHED] for counts in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())

"""ES, NES and CMA-ES on their own tasks: python -m benchmarks.evolution pendulum|cartpole|mountain-car|memory|update"""

from __future__ import annotations

import argparse
import contextlib
import logging
import pickle
import threading
import time
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np
import psutil

import ars
from ars.algorithms.steps import Clock, Outcome
from ars.common.threads import single_threaded
from ars.envs.shaping import SHAPINGS
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Jobs, Rollout

FRESH = 2**31  # Training and its evaluations reset with smaller seeds.
CHEETAH: dict[str, Any] = {"env": "HalfCheetah-v5", "algo": "es", "preset": "paper", "seed": 0, "quiet": True}


def family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family())


def train_and_score(env: str, algo: str, preset: str, options: argparse.Namespace) -> None:
    for seed in options.seeds:
        started = cpu_seconds()
        with ars.Trainer(env, algo, preset=preset, seed=seed, workers=options.workers, quiet=True) as trainer:
            *_, row = trainer.run()
            cpu, policy = cpu_seconds() - started, trainer.policy
        score = ars.evaluate(policy, episodes=100, seed=FRESH, workers=0).mean
        print(
            f"{env} {algo} seed {seed}: {score:.1f} after {row['iteration']} iterations, {row['timesteps']:,} steps, "
            f"{cpu:.1f} s of CPU, {row['seconds']:.1f} s on the clock"
        )


def pendulum(options: argparse.Namespace) -> None:
    for algo in options.algos:
        train_and_score("Pendulum-v1", algo, "auto", options)


def cartpole(options: argparse.Namespace) -> None:
    train_and_score("CartPole-v1", "nes", "paper", options)


def both_returns(policy: ars.Policy, seeds: Iterable[int]) -> tuple[float, float]:
    """MountainCar's mean shaped return and mean true return, over the same episodes."""
    env, totals = gymnasium.make("MountainCar-v0"), []
    for seed in seeds:
        (observation, _), done, total = env.reset(seed=seed), False, np.zeros(2)
        while not done:
            action = policy.act(observation)
            observation, reward, terminated, truncated, info = env.step(action)
            total += SHAPINGS["mountain-car"](observation, action, float(reward), info), float(reward)
            done = terminated or truncated
        totals.append(total)
    shaped, true = np.mean(totals, axis=0)
    return shaped, true


def mountain_car(options: argparse.Namespace) -> None:
    """Stop by the tutorial's rule: a moving average of one shaped episode an iteration passes -120."""
    for seed in options.seeds:
        settings = {"preset": options.preset, "seed": seed, "workers": options.workers, "quiet": True}
        with ars.Trainer("MountainCar-v0", "nes", **settings) as trainer:
            average = -200.0
            for row in trainer.run(iterations=5000):
                average += 0.1 * (both_returns(trainer.policy, [row["iteration"]])[0] - average)
                if average >= -120:
                    break
            shaped, true = both_returns(trainer.policy, range(FRESH, FRESH + 100))
        print(f"seed {seed}: average {average:.1f} at iteration {row['iteration']}; {shaped=:.1f}, {true=:.1f}")


def memory(options: argparse.Namespace) -> None:
    """One iteration of 10,000 episodes. They are short, since a worker holds only one block of steps at a time."""
    peak, done = 0, threading.Event()

    def watch(processes: list[psutil.Process]) -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, sum(process.memory_info().rss for process in processes))

    with ars.Trainer(**CHEETAH, episode_length=10, workers=options.workers) as trainer:
        watcher = threading.Thread(target=watch, args=[family()])
        watcher.start()
        try:
            [row] = trainer.run(iterations=1)
        finally:
            done.set()
            watcher.join()
        weights = trainer.policy.params.size
    print(f"{row['episodes']:,} episodes, {weights:,} weights: {peak / 1e6:.0f} MB resident, summed over processes")


def update(options: argparse.Namespace) -> None:
    """The CPU time of one step's own arithmetic beside that of its full-length episodes, and a job's size."""
    with ars.Trainer(**CHEETAH, directions=25, workers=0) as trainer:
        session, rng = trainer._session, np.random.default_rng(0)
        sent, submit = [], session.workers.pool.submit

        def recording(rollout: Rollout, jobs: Jobs, *rest: Any, **named: Any) -> Any:
            sent.append((jobs, ticket := submit(rollout, jobs, *rest, **named)))
            return ticket

        session.workers.pool.submit = recording  # type: ignore[method-assign,assignment]
        trainer.set(eval_episodes=1, iterations=1)
        started = time.process_time()
        [row] = trainer.run()
        iteration = time.process_time() - started

        jobs, ticket = sent[0]
        episodes = Episodes.joined(ticket.results())
        step = session.plan.algorithm.step(session.checkpoint.state, Clock(), rng)
        started = time.process_time()
        with single_threaded(), contextlib.suppress(StopIteration):
            next(step)
            step.send(Outcome(episodes.scores, episodes.moments(), episodes))
        own = time.process_time() - started
    share = own / (own + (iteration - own) / options.workers)
    print(
        f"{row['episodes']} episodes, {row['timesteps']:,} steps: {iteration:.2f} s of CPU, {own:.3f} s in the update"
    )
    print(f"That is {share:.1%} of an iteration if {options.workers} workers share the episodes.")
    print(f"A job sent alone takes {len(pickle.dumps(jobs[:1], pickle.HIGHEST_PROTOCOL))} bytes.")


def main() -> None:
    figures = {f.__name__.replace("_", "-"): f for f in (pendulum, cartpole, mountain_car, memory, update)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--algos", nargs="+", default=["es", "nes", "cma"], help="For pendulum.")
    parser.add_argument("--preset", default="paper", help="For mountain-car.")
    options = parser.parse_args()
    logging.getLogger("ars").setLevel(logging.ERROR)
    figures[options.figure](options)


if __name__ == "__main__":
    main()

"""Whether training on with default settings keeps a good policy, and improves a half-trained one.

    python -m benchmarks.training_on shipped [--algo ALGO] [--timesteps 1e6] [--seed 0] [TASK ...]
    python -m benchmarks.training_on half-trained [--algo ALGO] [--timesteps 1e6] [--seed 0] [TASK:STEPS ...]

The start, the last policy and the best all play the same fresh episodes, in the stock simulator unless `--engine twin`
asks for the faster one. "Kept" is the lower of the two, as a share of the start's score: 100% less the loss.
"""

from __future__ import annotations

import argparse
import logging
import tempfile
from pathlib import Path

import ars

POLICIES = Path(__file__).parents[1] / "policies"
HALF_TRAINED = [
    "Pendulum-v1:2e6",
    "Swimmer-v5:4e5",
    "Hopper-v5:4e5",
    "HalfCheetah-v5:3e6",
    "HalfCheetahBulletEnv-v0:2e6",
]
FIRST_EPISODE = 9000


def row(task: str, start: ars.Policy, options: argparse.Namespace) -> str:
    def score(policy: ars.Policy | None) -> float:
        assert policy is not None
        played = ars.evaluate(policy, episodes=options.episodes, seed=FIRST_EPISODE, engine=options.engine, workers=0)
        return played.mean

    path = options.scratch / "start.npy"
    start.save(path)
    # The closing evaluation changes neither policy.
    run = ars.train(
        algo=options.algo, policy=path, timesteps=options.timesteps, seed=options.seed, workers=0, closing_episodes=1
    )
    before, last = score(start), score(run.policy)
    assert run.best is not None
    known = {start.params.tobytes(): before, run.policy.params.tobytes(): last}
    best = known.get(run.best.params.tobytes()) or score(run.best)
    kept = 1 + (min(last, best) - before) / abs(before)
    rounds = [line["round_undone"] for line in run.history if "round_undone" in line]
    undone = sum(rounds)
    return f"| {task} | {before:,.1f} | {last:,.1f} | {best:,.1f} | {kept:.1%} | {undone} of {len(rounds)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("starts", choices=("shipped", "half-trained"))
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--algo", default="ars")
    parser.add_argument("--timesteps", type=float, default=1e6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--engine", default="auto")
    options = parser.parse_intermixed_args()
    logging.getLogger("ars").setLevel(logging.WARNING)
    print("| Task | Start | Last | Best | Kept | Rounds undone |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        if options.starts == "shipped":
            for task in options.tasks or sorted(path.stem for path in POLICIES.glob("*.npy")):
                print(row(task, ars.load(POLICIES / f"{task}.npy"), options), flush=True)
            return
        for case in options.tasks or HALF_TRAINED:
            task, _, steps = case.rpartition(":")
            early = ars.train(task, timesteps=steps, seed=options.seed, starts=1, workers=0, closing_episodes=1)
            print(row(case, early.policy, options), flush=True)


if __name__ == "__main__":
    main()

"""Whether a run that is given a target ends with a score that can be trusted.

    python -m benchmarks.closing_scores [--seeds 20] [--first-seed 101] [TASK:TARGET ...]

Each run has 15 million steps. Its last policy then plays 1,000 fresh episodes, in the stock simulator unless
`--engine twin` asks for the faster one, and the closing interval should hold their mean about 19 times in 20.
"""

from __future__ import annotations

import argparse
import logging

import ars

CASES = ["Pendulum-v1:-150", "Acrobot-v1:-80"]
FRESH_EPISODES = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="TASK:TARGET", default=CASES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()
    logging.getLogger("ars").setLevel(logging.WARNING)
    for case in options.cases:
        task, _, target = case.rpartition(":")
        held = stopped = short = 0
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            run = ars.train(task, target=target, timesteps=15e6, seed=seed, workers=0)
            row, first = run.history[-1], FRESH_EPISODES * seed
            fresh = ars.evaluate(run, episodes=FRESH_EPISODES, seed=first, engine=options.engine, workers=0).mean
            met = bool(row.get("target_met"))
            held += row["eval_low"] <= fresh <= row["eval_high"]
            stopped += met
            short += met and fresh < float(target)
            print(
                f"{task} seed {seed}: {row['eval_low']:.1f} to {row['eval_high']:.1f} from {row['eval_episodes']} "
                f"episodes, fresh {fresh:.1f}{', stopped on its target' * met}",
                flush=True,
            )
        print(
            f"{task}: the interval held the fresh mean in {held} of {options.seeds} runs. {stopped} stopped on the "
            f"target, and the fresh mean of {short} of those is under it."
        )


if __name__ == "__main__":
    main()

"""Quality-diversity with pyribs: an ant's fastest gait for each pattern of foot contact (Cully et al. 2015).

pip install ribs matplotlib
python examples/gait_archive.py [EPISODES]
"""

import sys

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from ribs.schedulers import Scheduler

import ars

CELLS, EMITTERS, BATCH = 20, 8, 64


class FootContacts(gymnasium.Wrapper):
    """The last four observations say which feet touch the floor. The twin compiles this wrapper too."""

    def step(self, action: np.ndarray) -> tuple:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        feet = observation[-4:]
        metres = self.unwrapped.rewards[1] * self.unwrapped.scene.dt  # The whole reward would pay for standing still.
        info = {"one": feet[[0, 2]].mean(), "other": feet[[1, 3]].mean(), "metres": metres}
        return observation, reward, terminated, truncated, info


def main(episodes: int = 100_000) -> None:
    with ars.Scorer("AntBulletEnv-v0", wrapper=FootContacts, log_info=["one", "other", "metres:sum"]) as scorer:
        start = scorer.params
        grid = {"solution_dim": start.size, "dims": [CELLS, CELLS], "ranges": [(0, 1), (0, 1)], "seed": 0}
        archive, gaits = GridArchive(**grid, learning_rate=0.01, threshold_min=0), GridArchive(**grid)
        emitters = [
            EvolutionStrategyEmitter(archive, x0=start, sigma0=0.05, es="sep_cma_es", batch_size=BATCH, seed=seed)
            for seed in range(EMITTERS)
        ]
        scheduler = Scheduler(archive, emitters, result_archive=gaits)
        # The statistics are set once, since new ones would change every stored gait.
        scorer(np.random.default_rng(0).normal(start, 0.3, (BATCH, start.size)), update=True)
        for _ in range(-(-episodes // (EMITTERS * BATCH))):
            played = scorer.play(scheduler.ask())
            scheduler.tell(played.info["metres"], np.column_stack([played.info["one"], played.info["other"]]))
        best = scorer.policy(gaits.best_elite["solution"])
    best.save("gait.npy")
    fresh = ars.evaluate(best, episodes=3, seed=1, log_info="metres:sum", workers=0).info["metres"]
    print(f"{len(gaits)} gaits. The best went {gaits.stats.obj_max:.1f} m, and {fresh:.1f} m from fresh resets.")

    found = gaits.data()
    distances = np.full((CELLS, CELLS), np.nan)
    distances[tuple(gaits.int_to_grid_index(found["index"]).T)] = found["objective"]
    plt.figure(figsize=(4.6, 3.6), layout="constrained")
    plt.colorbar(plt.imshow(distances.T, origin="lower", extent=(0, 1, 0, 1)), label="distance (m)")
    plt.xlabel("time on the floor, first and third foot")
    plt.ylabel("second and fourth foot")
    plt.savefig("gait_archive.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

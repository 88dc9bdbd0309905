"""`Scorer` beside training, `make_vec` beside `SyncVectorEnv`, and `rollout` beside `mujoco.rollout`.

Each pair takes turns in this one process, and is compared by CPU time. EnvPool joins in if it is installed.

python -m benchmarks.own_code
"""

from __future__ import annotations

import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import mujoco
import mujoco.rollout
import numpy as np

import ars

SLOTS, PLAN_STEPS, VECTORS, NOISE, ROUNDS = 256, 25, 2000, 0.02, 7


def compare(title: str, ours: Callable[[], int], theirs: Callable[[], int]) -> None:
    """Each function returns the steps that it took. The first round compiles, and does not count."""

    def speed(function: Callable[[], int]) -> float:
        started = time.process_time()
        return function() / (time.process_time() - started)

    pairs = [(speed(ours), speed(theirs)) for _ in range(1 + ROUNDS)][1:]
    ratios, (own, other) = [one / two for one, two in pairs], np.median(pairs, axis=0)
    spread = f"{statistics.median(ratios):.3g} times ({min(ratios):.3g} to {max(ratios):.3g})"
    print(f"{title}: {spread}, {own:,.0f} against {other:,.0f} steps/s")


def scorer_beside_training() -> None:
    """Both play random vectors about one trained policy, whose statistics stay, so their episodes are as long."""
    policy = ars.train("Hopper-v5", seed=0, timesteps=10**7, quiet=True, workers=0).policy
    search, rng = ars.ARS(directions=VECTORS // 2, noise=NOISE, step_size=0), np.random.default_rng(0)
    bare: dict[str, Any] = {"preset": "none", "adapt": "none", "normalize": False, "eval_every": 0}
    with (
        ars.Scorer(policy=policy, workers=0) as scorer,
        ars.Trainer("Hopper-v5", search, policy=policy, workers=0, quiet=True, **bare) as trainer,
    ):
        rows, counts = iter(trainer.run(iterations=10**6)), [0]

        def score() -> int:
            vectors = scorer.params + NOISE * rng.standard_normal((VECTORS, scorer.params.size))
            return int(scorer.play(vectors, seed=len(counts)).lengths.sum())

        def train() -> int:
            counts.append(next(rows)["timesteps"])
            return counts[-1] - counts[-2]

        compare(f"Scorer on {VECTORS:,} vectors of Hopper-v5, beside training", score, train)


def stepping(envs: Any, calls: int) -> Callable[[], int]:
    actions = np.random.default_rng(0).uniform(-1, 1, (calls, SLOTS, 6)).astype(np.float32)

    def step() -> int:
        for batch in actions:
            envs.step(batch)
        return calls * SLOTS

    return step


def steps_beside_gymnasium() -> None:
    name = "HalfCheetah-v5"
    with ars.make_vec(name, SLOTS, engine="twin") as envs:
        stock: Any = gymnasium.make_vec(name, SLOTS, "sync")
        np.testing.assert_allclose(envs.reset(seed=0)[0], stock.reset(seed=0)[0], atol=1e-6)
        compare(f"make_vec on {name}, beside SyncVectorEnv", stepping(envs, 1000), stepping(stock, 30))
        if importlib.util.find_spec("envpool"):
            pool = importlib.import_module("envpool").make_gymnasium(name, num_envs=SLOTS, num_threads=1)
            pool.reset()
            compare(f"make_vec on {name}, beside EnvPool", stepping(envs, 1000), stepping(pool, 30))


def rollout_beside_mujoco() -> None:
    """MuJoCo's computes no reward, and knows no end of an episode. These plans are too gentle to reach one."""
    plans = np.random.default_rng(0).uniform(-0.1, 0.1, (PLAN_STEPS, SLOTS, 3))
    stock: Any = gymnasium.make("Hopper-v5").unwrapped
    stock.reset(seed=0)
    full = mujoco.mjtState.mjSTATE_FULLPHYSICS
    mujoco.mj_getState(stock.model, stock.data, first := np.empty(mujoco.mj_stateSize(stock.model, full)), full)
    controls = plans.repeat(stock.frame_skip, axis=0).swapaxes(0, 1).copy()
    with ars.make_vec("Hopper-v5", SLOTS, engine="twin") as envs:
        envs.reset(seed=0)
        state = envs.get_state()[0]

        def ours() -> int:
            steps = 0
            for _ in range(20):
                envs.set_state(state)
                steps += int(np.count_nonzero(envs.rollout(plans)))
            return steps

        def theirs() -> int:
            mujoco.rollout.rollout(stock.model, stock.data, first, controls)
            return PLAN_STEPS * SLOTS

        compare(f"set_state and rollout of {SLOTS} plans on Hopper-v5, beside mujoco.rollout", ours, theirs)


if __name__ == "__main__":
    steps_beside_gymnasium()
    rollout_beside_mujoco()
    scorer_beside_training()

"""Runs in the peers' environment, without ars. For each line of JSON on stdin, it answers with steps a second."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

Request = dict[str, Any]
Work = Callable[[], int]  # Trains a little, and says how many steps it took.

_POOLED_ENVS = 32  # Both signs of our default directions.
_WARM_UP_STEPS = 50  # Enough to put the pool's episodes out of step with each other, where they end early.


@contextlib.contextmanager
def envpool_rollouts(request: Request) -> Iterator[Work]:
    """Rollouts alone, with a batched linear policy and normalizer. No environment ever waits for another's end."""
    import envpool

    pool = envpool.make_gymnasium(request["env"], num_envs=_POOLED_ENVS, num_threads=request["cores"], seed=0)
    low, high = pool.action_space.low, pool.action_space.high
    mean, std = np.array(request["mean"]), np.sqrt(np.array(request["variance"]) + 1e-14)
    weights = request["noise"] * np.random.default_rng(0).standard_normal((_POOLED_ENVS, len(low), len(mean)))
    observations, sums, squares = pool.reset()[0], np.zeros(len(mean)), np.zeros(len(mean))
    returns = np.zeros(_POOLED_ENVS)

    def work() -> int:
        nonlocal observations, sums, squares, returns
        centred = observations - mean
        sums += centred.sum(axis=0)
        squares += np.einsum("ij,ij->j", centred, centred)
        actions = np.matmul(weights, (centred / std)[:, :, None])[:, :, 0]
        observations, rewards, _, _, info = pool.step(actions.clip(low, high))
        returns += rewards
        return int(np.count_nonzero(info["elapsed_step"]))  # The call after an ending only resets.

    for _ in range(_WARM_UP_STEPS):
        work()
    yield work


@contextlib.contextmanager
def sb3_training(request: Request) -> Iterator[Work]:
    from sb3_contrib import ARS
    from sb3_contrib.common.vec_env import AsyncEval

    make = partial(_normalized_env, request)
    directions = 4 if request["env"] == "Pendulum-v1" else 1  # Its iterations are slow, and its update is not.
    model = ARS("LinearPolicy", make(), directions, learning_rate=0.0, delta_std=request["noise"], seed=0, device="cpu")
    workers = AsyncEval([make] * request["cores"], model.policy) if request["cores"] > 1 else None
    if workers:  # `learn` would close them, and their start is not to be timed.
        close, workers.close = workers.close, lambda: None

    def work() -> int:
        model.learn(1, async_eval=workers)
        return model.num_timesteps

    try:
        work()
        yield work
    finally:
        if workers:
            close()


def _normalized_env(request: Request) -> Any:
    import pybullet_envs_gymnasium  # noqa: F401
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = VecNormalize(make_vec_env(request["env"], env_kwargs={"render_mode": None}), norm_reward=False)
    statistics = env.obs_rms
    statistics.mean, statistics.var = np.array(request["mean"]), np.array(request["variance"])
    statistics.count = request["count"]
    return env


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The simulators print.
    current = None
    with contextlib.ExitStack() as stack:
        for line in sys.stdin:
            request = json.loads(line)
            if request != current:
                stack.close()
                peer = envpool_rollouts if request["peer"] == "envpool" else sb3_training
                current, work = request, stack.enter_context(peer(request))
            steps, started = 0, time.perf_counter()
            while time.perf_counter() - started < request["seconds"]:
                steps += work()
            print(steps / (time.perf_counter() - started), file=answers, flush=True)


if __name__ == "__main__":
    main()

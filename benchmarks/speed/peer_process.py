"""Runs in a peer's environment, without ars. For each number of seconds on stdin, it answers with steps a second."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Request = dict[str, Any]
Work = Callable[[], int]  # Plays a little, and says how many steps it took.

_POOLED_ENVS = 32


def envpool(request: Request) -> Work:
    """Rollouts alone, with a batched linear policy. No environment ever waits for another's end."""
    import envpool

    pool = envpool.make_gymnasium(str(request["env"]), num_envs=_POOLED_ENVS, num_threads=1, seed=0)
    deltas = np.random.default_rng(0).standard_normal((_POOLED_ENVS, *request["weights"].shape))
    weights, observations = request["weights"] + request["noise"] * deltas, pool.reset()[0]
    low, high = pool.action_space.low, pool.action_space.high

    def work() -> int:
        nonlocal observations
        inputs = (observations - request["mean"]) / request["std"]
        actions = (np.matmul(weights, inputs[:, :, None])[:, :, 0] + request["bias"]) * request["scale"]
        observations, _, _, _, info = pool.step(actions.clip(low, high))
        return int(np.count_nonzero(info["elapsed_step"]))  # The call after an ending only resets.

    return work


def rollout(request: Request) -> Work:
    import mujoco.rollout

    model = mujoco.MjModel.from_xml_path(str(request["xml"]))
    data, actions = mujoco.MjData(model), request["actions"]
    states = np.pad(request["states"], [(0, 0), (1, 0)])  # Each begins with the time.
    controls = actions.repeat(request["frames"], axis=1).astype(float)

    def work() -> int:
        mujoco.rollout.rollout(model, data, states, controls)
        return len(actions) * actions.shape[1]

    return work


def mjbatch(request: Request) -> Work:
    import mujoco
    from mjbatch import Batch

    model, actions = mujoco.MjModel.from_xml_path(str(request["xml"])), request["actions"]
    batch = Batch(model, len(actions), num_threads=1)
    qpos, qvel, ctrl = map(batch.bind, ("qpos", "qvel", "ctrl"))

    def work() -> int:
        qpos[:], qvel[:] = np.split(request["states"], [model.nq], axis=1)
        for controls in actions.swapaxes(0, 1):
            ctrl[:] = controls
            batch.step(nstep=int(request["frames"]))
        return len(actions) * actions.shape[1]

    return work


def mjx(request: Request) -> Work:
    """In float32, with Newton's solver, since MJX has no PGS."""
    import jax
    import mujoco
    from mujoco import mjx

    source, actions = mujoco.MjModel.from_xml_path(str(request["xml"])), request["actions"]
    source.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model, blank = mjx.put_model(source), mjx.make_data(source)

    def window(state: Any, controls: Any) -> Any:
        data = blank.replace(qpos=state[: source.nq], qvel=state[source.nq :])
        return jax.lax.scan(lambda data, ctrl: (mjx.step(model, data.replace(ctrl=ctrl)), None), data, controls)[0].qpos

    play, controls = jax.jit(jax.vmap(window)), actions.repeat(request["frames"], axis=1)

    def work() -> int:
        play(request["states"], controls).block_until_ready()
        return len(actions) * actions.shape[1]

    return work


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The simulators print.
    peers = {peer.__name__: peer for peer in (envpool, rollout, mjbatch, mjx)}
    work = peers[sys.argv[1]](dict(np.load(sys.argv[2])))
    for line in sys.stdin:
        steps, started = 0, time.perf_counter()
        while time.perf_counter() - started < float(line):
            steps += work()
        print(steps / (time.perf_counter() - started), file=answers, flush=True)


if __name__ == "__main__":
    main()

"""What training is compared with: the plain loop above it, and the bare physics below. All give steps a second."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from ars.arrays import Array, Floats
from ars.chatter import silenced
from ars.engines.selection import fast_engine
from ars.envs.building import build_env
from ars.envs.naming import find_env
from ars.rollout.jobs import expand_deltas
from benchmarks.speed.training import Training

# (seed, actions, the last observation that they led to) -> seconds in the simulator's step.
Replay = Callable[[int, Array, Floats], float]


def plain_loop(env_id: str, ours: Training, steps: int) -> Callable[[], float]:
    """The textbook loop, on the first jobs of our last sample: whole episodes, for at least so many steps."""
    with silenced():
        env: Any = gymnasium.make(find_env(env_id).load())
        env.reset(seed=0)
    space = env.action_space
    discrete = isinstance(space, gymnasium.spaces.Discrete)

    def measure() -> float:
        rollout, jobs = ours.batches[0]
        assert jobs.deltas is not None and jobs.directions is not None
        network, moments = rollout.policy.network, rollout.policy.normalizer.moments
        theta = rollout.policy.params.reshape(network.outputs, network.inputs)
        deltas = expand_deltas(jobs.deltas, theta.size)[jobs.groups].reshape(-1, *theta.shape)
        count, mean, m2 = moments.count, moments.mean.copy(), moments.m2.copy()
        started = time.perf_counter()
        for seed, sign, delta in zip(jobs.seeds.tolist(), jobs.directions.tolist(), deltas, strict=True):
            observation, done = env.reset(seed=seed)[0], False
            while not done:
                count += 1
                gap = observation - mean
                mean += gap / count
                m2 += gap * (observation - mean)
                normalized = (observation - mean) / np.sqrt(m2 / count + 1e-14)
                outputs = (theta + sign * rollout.noise * delta) @ normalized
                action = int(outputs.argmax()) if discrete else np.clip(outputs, space.low, space.high)
                observation, _, terminated, truncated, _ = env.step(action)
                done = terminated or truncated
            if count - moments.count >= steps:
                break
        return (count - moments.count) / (time.perf_counter() - started)

    return measure


def bare_physics(env_id: str, ours: Training) -> Callable[[], float]:
    """The simulator's step alone, on every action of our last sample. An untimed pass recovers the actions."""
    built = build_env(find_env(env_id), {})
    engine, choice = fast_engine(built)
    replay = _bullet_replay(built.env, built.entry_point) if choice.name == "bullet" else _mujoco_replay(built.env)

    def measure() -> float:
        episodes = []
        for rollout, jobs in ours.batches:
            decode = rollout.policy.actions.decoder()
            played = engine.run(replace(rollout, record=True), jobs.params(rollout), jobs.seeds, None)
            for seed, trajectory in zip(jobs.seeds.tolist(), played.trajectories, strict=True):
                episodes.append((seed, np.array([*map(decode, trajectory.outputs)]), trajectory.observations[-1]))
        return sum(len(actions) for _, actions, _ in episodes) / sum(replay(*episode) for episode in episodes)

    return measure


def _bullet_replay(env: Any, entry_point: str | None) -> Replay:
    import pybullet

    from ars.engines.bullet.tasks import TASKS

    with silenced():
        walker: Any = TASKS[entry_point or ""](env)
    client, body, motors = walker.places.client, walker.places.body, walker.places.motors
    gains = np.array(walker.gains) if walker.table_gains is None else walker.table_gains
    clock, step = time.perf_counter, pybullet.stepSimulation

    def replay(seed: int, actions: Array, last_observation: Floats) -> float:
        walker.reset(seed)
        seconds = 0.0
        for torques in (gains * actions).tolist():
            pybullet.setJointMotorControlArray(
                body, motors, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client
            )
            started = clock()
            step(client)
            seconds += clock() - started
        _require_same_end(walker._sense()[0][8:10], last_observation[8:10])  # The first joint.
        return seconds

    return replay


def _mujoco_replay(env: Any) -> Replay:
    import numba

    from ars.engines.compiled.pointers import call
    from ars.engines.mujoco.library import Handlers, function_address

    @numba.njit("void(intp, intp, intp, intp, float64[::1], float32[:, ::1])")
    def play(mj_step: int, model: int, data: int, frames: int, controls: Floats, actions: Array) -> None:
        for step in range(len(actions)):
            for index in range(len(controls)):
                controls[index] = actions[step, index]
            for _ in range(frames):
                call(mj_step, (model, data))

    simulation = function_address("mj_step"), env.model._address, env.data._address, env.frame_skip, env.data.ctrl

    def replay(seed: int, actions: Array, last_observation: Floats) -> float:
        env.reset(seed=seed)
        with Handlers().installed():  # As in our engine, the bindings' profiling clock is off.
            started = time.perf_counter()
            play(*simulation, actions)
            seconds = time.perf_counter() - started
        _require_same_end(env._get_obs()[:4], last_observation[:4])
        return seconds

    return replay


def _require_same_end(replayed: Array, trained: Floats) -> None:
    if not np.allclose(replayed, trained, atol=1e-6):
        raise RuntimeError(f"the replay ended at {replayed}, and the episode that it should repeat at {trained}")

"""What training is compared with: the stock simulator's step alone, on the actions of the same search's members."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import ars
from ars.common.arrays import Array, Floats
from ars.envs.building import build_env
from ars.envs.naming import find_env
from benchmarks.speed.training import noise_for

_STEPS = 1500


class Episode(NamedTuple):
    seed: int
    actions: Array
    states: Floats  # MuJoCo's positions and velocities before each step.


class StockSimulator:
    """It plays perturbations of a policy once, untimed, and can then replay their actions."""

    def __init__(self, env_id: str, policy: ars.Policy) -> None:
        self.env: Any = build_env(find_env(env_id), {}).env
        self.env.reset(seed=0)
        self._is_mujoco = hasattr(self.env, "data")
        self.episodes: list[Episode] = []
        rng = np.random.default_rng(0)
        while sum(len(episode.actions) for episode in self.episodes) < _STEPS:
            member = replace(policy, params=policy.params + noise_for(policy) * rng.standard_normal(policy.params.size))
            self.episodes.append(self._play(member, seed=len(self.episodes)))

    def steps_per_second(self) -> float:
        replay = self._replay_mujoco if self._is_mujoco else self._replay_bullet
        return sum(len(episode.actions) for episode in self.episodes) / sum(map(replay, self.episodes))

    def _play(self, policy: ars.Policy, seed: int) -> Episode:
        observation, states, ended = self.env.reset(seed=seed)[0], [], False
        actions: list[Array] = []
        while not ended and len(actions) < 1000:
            states.append(self.env.state_vector() if self._is_mujoco else ())
            actions.append(policy.act(observation))
            observation, _, ended, _, _ = self.env.step(actions[-1])
        return Episode(seed, np.array(actions), np.array(states))

    def _replay_mujoco(self, episode: Episode) -> float:
        import mujoco

        model, data, frames, seconds = self.env.model, self.env.data, self.env.frame_skip, 0.0
        self.env.reset(seed=episode.seed)
        mujoco.set_mjcb_time(None)  # The bindings' profiler reads the clock at every stage.
        for action in episode.actions[:-1]:
            data.ctrl[:] = action
            started = time.perf_counter()
            mujoco.mj_step(model, data, frames)
            seconds += time.perf_counter() - started
        if not np.allclose(self.env.state_vector(), episode.states[-1], atol=1e-6):
            raise RuntimeError("the replay did not end where the episode did")
        return seconds * len(episode.actions) / (len(episode.actions) - 1)

    def _replay_bullet(self, episode: Episode) -> float:
        import pybullet

        self.env.reset(seed=episode.seed)
        client, seconds = self.env.physicsClientId, 0.0
        for action in episode.actions:
            self.env.robot.apply_action(action)
            started = time.perf_counter()
            pybullet.stepSimulation(client)
            seconds += time.perf_counter() - started
        return seconds

"""The Python side of the compiled loop: checks the shapes, lays out the arrays and calls it."""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np

from ars.arrays import Floats, Ints
from ars.engines.base import Unsupported
from ars.engines.compiled.actions import FlatActions, flat_actions
from ars.engines.compiled.cache import callback
from ars.engines.compiled.episode import Batch, Simulation, Tape, Totals, play
from ars.engines.compiled.network import flat_network
from ars.engines.compiled.pointers import POINTER
from ars.engines.compiled.rewards import flat_reward
from ars.engines.compiled.task import OUTCOME_SIZE, Task
from ars.policy.actions import ActionMap
from ars.rollout.episodes import Episodes, Trajectory
from ars.rollout.jobs import Rollout

# Python handles a signal only between compiled calls, so each is cut to about this long.
_CALL_SECONDS = 0.1
_PARAMETER_SECONDS = 1e-9
_TAPE_STEPS = 1024


class CompiledEngine:
    def __init__(self, task: Task, env: Any) -> None:
        config: Any = numba.config
        if config.DISABLE_JIT:
            raise Unsupported("NUMBA_DISABLE_JIT is set")
        self._task = task
        self._size = size = math.prod(env.observation_space.shape)
        world = numba.from_dtype(task.world.dtype)
        self._simulation = Simulation(
            reset=callback(task.reset, numba.void(world, POINTER, POINTER)).address,
            step=callback(task.step, numba.void(world, POINTER, POINTER, POINTER)).address,
            world=task.world.ctypes.data,
            observation=np.zeros(size),
            first_observation=np.zeros(size),
            action=np.zeros(math.prod(env.action_space.shape)),
            outcome=np.zeros(OUTCOME_SIZE),
        )
        self._last_actions: tuple[ActionMap, FlatActions] | None = None

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        policy, count = rollout.policy, len(seeds)
        actions = self._flat_actions(policy.actions)
        self._check_shapes(rollout, actions, params, count, noise)
        episodes = Episodes.blank(count, self._size)
        if count == 0:
            return episodes
        batch = Batch(
            _plain(self._task.starts(seeds)),
            _plain(params),
            np.empty((0, 0, 0)) if noise is None else _plain(noise),
            int(rollout.horizon),
            rollout.scripted_steps,
        )
        totals = Totals(*(getattr(episodes, column) for column in Totals._fields))
        fixed = self._simulation, flat_network(policy), actions, flat_reward(rollout.reward), batch, totals
        budget = math.ceil(_CALL_SECONDS / (self._task.step_seconds + params.shape[1] * _PARAMETER_SECONDS))
        if rollout.record:
            budget = min(budget, _TAPE_STEPS)
        outputs = policy.network.outputs
        tape = self._blank_tape(budget, count, outputs) if rollout.record else self._blank_tape(0, 0, outputs)
        pieces, reached = [], 0
        while reached < count:
            reached, taken = play(*fixed, tape, reached, budget)
            if rollout.record:
                pieces.append([column[:taken].copy() for column in tape[:3]])
        if rollout.record:
            _write_trajectories(episodes, pieces, tape.last_observations)
        return episodes

    def _flat_actions(self, actions: ActionMap) -> FlatActions:
        # Reading the bounds takes as long as several episodes, and they seldom change.
        if self._last_actions is None or self._last_actions[0] != actions:
            self._last_actions = actions, flat_actions(actions)
        return self._last_actions[1]

    def _check_shapes(
        self, rollout: Rollout, actions: FlatActions, params: Floats, count: int, noise: Floats | None
    ) -> None:
        """Compiled code checks no index."""
        network = rollout.policy.network
        dimensions, columns = actions.table.shape
        outputs = dimensions * (columns if actions.picks else 1)
        needed = self._size, outputs, len(self._simulation.action)
        if (network.inputs, network.outputs, dimensions) != needed:
            raise ValueError(f"a network of {network} does not fit this environment")
        if params.shape != (count, network.size):
            raise ValueError(f"the parameters are shaped {params.shape}, not {(count, network.size)}")
        if noise is not None and noise[:, : rollout.horizon].shape != (count, rollout.horizon, outputs):
            raise ValueError(f"the noise is shaped {noise.shape}, not {(count, rollout.horizon, outputs)}")

    def _blank_tape(self, steps: int, count: int, outputs: int) -> Tape:
        size = self._size
        return Tape(np.empty((steps, size)), np.empty((steps, outputs)), np.empty(steps), np.empty((count, size)))


def _plain(array: Floats) -> Floats:
    """The one kind of array that the loop is compiled for."""
    return np.require(array, np.float64, ["C", "ALIGNED", "WRITEABLE"])


def _write_trajectories(episodes: Episodes, pieces: list[list[Floats]], last_observations: Floats) -> None:
    cuts = np.cumsum(episodes.lengths)[:-1]
    columns = [np.split(np.concatenate(column), cuts) for column in zip(*pieces, strict=True)]
    for index, (observations, outputs, rewards) in enumerate(zip(*columns, strict=True)):
        observations = np.vstack([observations, last_observations[index]])
        episodes.trajectories[index] = Trajectory(observations, outputs, rewards)

"""The episode loop in Python, around anything with a `reset` and a `step`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from math import isfinite, nan
from typing import Any, Protocol

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.envs import contract
from ars.envs.shaping import Shaping
from ars.policy import spaces
from ars.policy.actions import ActionMap
from ars.policy.controller import Controller
from ars.policy.core import forward_pass
from ars.policy.normalizer import Moments
from ars.rollout.episodes import NONFINITE, TERMINATED, TRUNCATED, Episodes, Trajectory
from ars.rollout.jobs import LearningReward, Rollout
from ars.rollout.measures import UNSEEN, Measures, unseen

# Observations are buffered and reduced a block at a time, so a long episode needs no more memory.
_BLOCK_STEPS = 2048
_BLOCK_NUMBERS = 2**20
_RAW_REWARD = LearningReward()
_FLAGS = (bool, np.bool_)


class Steppable(Protocol):
    def reset(self, seed: int) -> Any:
        """The first observation."""

    def step(self, action: Any) -> Any:
        """Gymnasium's five values. Reward terms, if any, are in `info`."""


class LoopEngine:
    def __init__(
        self,
        simulator: Steppable,
        observations: spaces.Space,
        info_keys: Sequence[str] = (),
        shaping: Shaping | None = None,
        decoder: Callable[[ActionMap], Callable[[Floats], Any]] = ActionMap.decoder,
    ) -> None:
        self._simulator = simulator
        self._decoder = decoder
        self._last_actions: ActionMap | None = None
        self._measures = Measures(info_keys)
        self._shaping = shaping
        self._flatten = spaces.flattener(observations)
        self._size = size = spaces.flat_size(observations)
        self._plain_shape = (size,) if observations["type"] == "Box" else None
        self._block = np.ones((max(1, min(_BLOCK_STEPS, _BLOCK_NUMBERS // size)), size + 1))
        # Slicing costs as much as the policy's product, so each row's two views are made once.
        self._rows = [(row, row[:-1]) for row in self._block]

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        episodes = Episodes.blank(len(seeds), self._size)
        policy = rollout.policy
        for index, seed in enumerate(seeds.tolist()):
            # Reading the bounds takes as long as several steps, so only a filter gets a new decoder each time.
            if policy.actions != self._last_actions or policy.actions.filter:
                self._decode, self._last_actions = self._decoder(policy.actions), policy.actions
            tally = _Tally(rollout, self._measures, None if rollout.evaluation else self._shaping)
            observation, step = self._simulator.reset(seed), self._simulator.step
            forward: Callable[[Floats], Floats]
            if isinstance(policy.network, Controller):
                relay = _Relay(step, observation, policy.network.begin(params[index], policy.actions.space))
                step, forward = relay.step, relay.forward
            else:
                forward = forward_pass(policy, params[index])
            if noise is not None or rollout.record:
                forward = tally.watching(forward, None if noise is None else noise[index])
            self._play(observation, step, forward, self._decode, rollout.horizon, tally)
            tally.write(episodes, index)
        return episodes

    def _play(
        self,
        observation: Any,
        step: Callable[[Any], Any],
        forward: Callable[[Floats], Floats],
        decode: Callable[[Floats], Any],
        steps_left: int,
        tally: _Tally,
    ) -> None:
        flatten, plain_shape = self._flatten, self._plain_shape
        listen, ndarray = tally.listen if tally.listens else None, np.ndarray
        ending = None
        while ending is None:
            rewards: list[float] = []
            for padded, slot in islice(self._rows, steps_left):
                if type(observation) is ndarray and observation.shape == plain_shape:
                    slot[...] = observation
                else:
                    slot[...] = flatten(observation)
                outputs = forward(padded)
                # A NaN in the observation spreads to every output, so one look stops the episode in time.
                if not isfinite(outputs[0]):
                    ending = NONFINITE
                    break
                action = decode(outputs)
                result = step(action)
                try:
                    observation, reward, terminated, truncated, info = result
                    if type(reward) is ndarray:
                        raise TypeError  # NumPy before 2.4 would convert it, but with a warning.
                    reward = float(reward)
                    done = bool(terminated or truncated)
                    if done and not (isinstance(terminated, _FLAGS) and isinstance(truncated, _FLAGS)):
                        raise TypeError  # [False] is true, and so is an `info` in the wrong place.
                except (TypeError, ValueError):
                    observation, reward, terminated, done, info = contract.read_odd_step(result)
                rewards.append(reward)
                if listen:
                    listen(observation, action, reward, info)
                if done or not isfinite(reward):
                    ending = TERMINATED if terminated else TRUNCATED
                    break
            tally.add_block(self._block[: len(rewards), :-1], rewards)
            steps_left -= len(rewards)
            if ending is None and steps_left == 0:
                ending = TRUNCATED
        tally.end(ending, flatten(observation))


class _Relay:
    """Hands a user's controller each observation as the environment gave it, where a network gets it flat."""

    def __init__(self, step: Callable[[Any], Any], observation: Any, outputs: Callable[[Any], Floats]) -> None:
        self._step, self._result, self._outputs = step, (observation,), outputs

    def step(self, action: Any) -> Any:
        self._result = self._step(action)
        return self._result

    def forward(self, padded: Floats) -> Floats:
        return self._outputs(self._result[0]) if np.isfinite(padded).all() else np.array([nan])


class _Tally:
    """The running sums of one episode."""

    def __init__(self, rollout: Rollout, measures: Measures, shaping: Shaping | None) -> None:
        self._rollout = rollout
        self._measures = measures
        self._shaping = shaping
        self.listens = bool(measures or shaping or rollout.reward.weights)
        self._return = self._score = 0.0
        self._ending = TRUNCATED
        self._learns_raw = not shaping and rollout.reward == _RAW_REWARD
        self._moments: Moments | None = None
        self._info: dict[str, tuple[float, float, float, float]] = {}
        self._shaped: list[float] = []
        self._terms: list[list[float]] = []
        self._observations: list[Floats] = []
        self._outputs: list[Floats] = []
        self._learning_rewards: list[Floats] = []

    def watching(self, forward: Callable[[Floats], Floats], noise: Floats | None) -> Callable[[Floats], Floats]:
        """`forward`, with the exploration added and the outputs recorded."""
        rows = None if noise is None else enumerate(noise)
        scripted_steps = self._rollout.scripted_steps

        def watched(padded: Floats) -> Floats:
            outputs = forward(padded)
            if rows is not None:
                step, row = next(rows)
                outputs = row + (outputs if step >= scripted_steps else 0.0 * outputs)  # A NaN still shows.
            if self._rollout.record:
                self._outputs.append(outputs)
            return outputs

        return watched

    def listen(self, observation: Any, action: Any, reward: float, info: Any) -> None:
        info = info or {}
        if weights := self._rollout.reward.weights:
            self._terms.append([contract.info_number(info, key, 0.0) for key in weights])
        if self._shaping:
            self._shaped.append(contract.number(self._shaping(observation, action, reward, info), "shaping"))
        for key in (*self._measures.named, *self._measures.globbed(info)):
            if isfinite(value := contract.info_number(info, key, nan)):
                total, count, _, most = self._info.get(key, UNSEEN)
                self._info[key] = total + value, count + 1, value, max(most, value)

    @np.errstate(all="ignore")
    def add_block(self, observations: Floats, rewards: list[float]) -> None:
        if not rewards:
            return
        raw = np.array(rewards)
        total = np.add.reduce(raw)
        self._return += total
        if self._learns_raw:
            learning = raw
            self._score += total
        else:
            base = np.array(self._shaped) if self._shaping else raw
            learning = self._rollout.reward.apply(base, np.array(self._terms))
            self._shaped, self._terms = [], []
            self._score += np.add.reduce(learning)
        seen = Moments.of(observations)
        self._moments = seen if self._moments is None else self._moments.merged(seen)
        if self._rollout.record:
            self._observations.append(observations.copy())
            self._learning_rewards.append(learning)

    def end(self, ending: int, last_observation: Floats) -> None:
        finite = np.count_nonzero(np.isfinite(last_observation)) == last_observation.size  # `all` is slower.
        self._ending = ending if finite else NONFINITE
        if self._rollout.record:
            self._observations.append(last_observation[None])

    def write(self, episodes: Episodes, index: int) -> None:
        moments = self._moments or Moments.empty(self._rollout.policy.network.inputs)
        length = moments.count
        episodes.returns[index], episodes.scores[index] = self._return, self._score
        episodes.lengths[index], episodes.endings[index] = length, self._ending
        episodes.obs_mean[index], episodes.obs_m2[index] = moments.mean, moments.m2
        for key, kept in self._info.items():
            if key not in episodes.info:
                episodes.info[key] = unseen(len(episodes))
            episodes.info[key][index] = kept
        if self._rollout.record:
            outputs = np.array(self._outputs[:length]).reshape(length, self._rollout.policy.network.outputs)
            episodes.trajectories[index] = Trajectory(
                np.concatenate(self._observations), outputs, np.concatenate([[], *self._learning_rewards])
            )

"""The running sums of a block's episodes. Steps are buffered and summed a stretch at a time, for all slots at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ars.common.arrays import Array, Floats
from ars.envs import contract
from ars.envs.shaping import Shaping
from ars.envs.slots import VectorSlots, info_of, row_of
from ars.rollout.episodes import NONFINITE, TERMINATED, Episodes, Trajectory
from ars.rollout.jobs import Rollout
from ars.rollout.measures import COUNT, LAST, MAX, SUM, Measures, unseen

_STRETCH_STEPS = 256
_STRETCH_NUMBERS = 2**16  # A stretch stays in the CPU's cache.


class Tally:
    def __init__(
        self, rollout: Rollout, slots: VectorSlots, count: int, measures: Measures, shaping: Shaping | None
    ) -> None:
        """The first `count` slots have an episode."""
        self._rollout, self._slots, self._count = rollout, slots, count
        self._measures, self._shaping = measures, shaping
        self.listens = bool(measures or shaping or rollout.reward.weights)
        width, network = slots.count, rollout.policy.network
        self.live, self.playing = np.arange(width) < count, count
        self._episodes = Episodes.blank(width, network.inputs)
        self._lengths = np.where(self.live, rollout.horizon, 0)  # Until an episode ends sooner.
        self._done = self._at = 0  # The steps before this stretch, and in it.
        steps = max(1, min(_STRETCH_STEPS, _STRETCH_NUMBERS // (network.inputs * width)))
        self._seen = np.empty((steps + 1, network.inputs, width))
        self._outputs = np.empty((steps, network.outputs if rollout.record else 1, width))
        self._rewards, self._shaped = np.empty((steps, width)), np.zeros((steps, width))
        self._terms = np.empty((steps, width, len(rollout.reward.weights)))
        self._info: dict[str, Floats] = {}
        self._recorded: list[tuple[Floats, Floats, Floats]] = []
        self._last = np.zeros((width, network.inputs))

    def begin(self, flat: Array) -> Floats:
        """Take the first observations, and return them as floats."""
        self._seen[0] = flat
        return self._seen[0]

    def listen(self, observations: Any, actions: Any, rewards: Array, info: Any) -> None:
        """Read what `add` does not, ahead of it."""
        slots, at = self._slots, self._at
        for column, key in enumerate(self._rollout.reward.weights):
            self._terms[at, :, column] = slots.info_numbers(info, key, 0.0)
        for key in (*self._measures.named, *self._globbed(info)):
            if key not in self._info:
                self._info[key], self._episodes.info[key] = np.full_like(self._rewards, np.nan), unseen(slots.count)
            self._info[key][at] = slots.info_numbers(info, key, np.nan)
        if self._shaping:
            for slot in np.flatnonzero(self.live).tolist():
                observation, action = (
                    row_of(slots.observations, observations, slot),
                    row_of(slots.actions, actions, slot),
                )
                shaped = self._shaping(observation, action, float(rewards[slot]), info_of(info, slot))
                self._shaped[at, slot] = contract.number(shaped, "shaping")

    def _globbed(self, info: Any) -> Iterable[str]:
        if not self._measures.globs:
            return ()
        if not isinstance(info, Mapping):
            return {key for slot in range(self._slots.count) for key in self._measures.globbed(info_of(info, slot))}
        keys = {key for part in (info, info.get("final_info")) for key in self._measures.globbed(part, 1)}
        return [key for key in keys if not key.startswith("_")]  # Those say which slots have a value.

    def add(self, outputs: Floats, rewards: Array, terminated: Array, ended: Array, flat: Array) -> Floats:
        """Take a step's results, and return the observations after it as floats."""
        at = self._at
        self._outputs[at] = outputs if self._rollout.record else outputs[0]
        self._rewards[at] = rewards
        self._at = at = at + 1
        self._seen[at] = flat
        if ending := np.count_nonzero(fresh := ended & self.live):
            self._lengths[fresh] = self._done + at
            self._episodes.endings[fresh & terminated] = TERMINATED
            self.live ^= fresh
            self.playing -= int(ending)
        if at == len(self._rewards):
            self._sum_stretch()
        return self._seen[self._at]

    def episodes(self) -> Episodes:
        self._sum_stretch()
        episodes = self._episodes
        episodes.endings[~np.isfinite(self._last).all(axis=1)] = NONFINITE
        if self._rollout.record:
            seen, outputs, rewards = map(np.concatenate, zip(*self._recorded, strict=True))
            for slot, length in enumerate(self._lengths[: self._count].tolist()):
                episodes.trajectories[slot] = Trajectory(
                    np.vstack([seen[:length, :, slot], self._last[slot]]),
                    outputs[:length, :, slot].copy(),
                    rewards[:length, slot].copy(),
                )
        return episodes.rows(slice(self._count))

    @np.errstate(all="ignore")
    def _sum_stretch(self) -> None:
        if not (steps := self._at):
            return
        episodes, rewards = self._episodes, self._rewards[:steps]
        self._cut_at_nonfinite()
        left = self._lengths - self._done
        counts = left.clip(0, steps)
        counted = np.arange(steps)[:, None] < counts
        base = self._shaped[:steps] if self._shaping else rewards
        terms = self._terms[:steps].reshape(rewards.size, -1 if self._terms.size else 0)
        learning = self._rollout.reward.apply(base.ravel(), terms).reshape(rewards.shape)
        episodes.returns[:] += np.where(counted, rewards, 0.0).sum(axis=0)
        episodes.scores[:] += np.where(counted, learning, 0.0).sum(axis=0)
        for key, values in self._info.items():
            _add_stretch(episodes.info[key], values[:steps], counted)
            values[:] = np.nan
        ends = np.flatnonzero((left >= 0) & (left <= steps))
        self._last[ends] = self._seen[left[ends], :, ends]
        if self._rollout.record:
            self._recorded.append((self._seen[:steps].copy(), self._outputs[:steps].copy(), learning.copy()))
        self._merge_moments(self._seen[:steps], counted, counts)
        self._seen[0], self._done, self._at = self._seen[steps], self._done + steps, 0

    def _cut_at_nonfinite(self) -> None:
        """End an episode ahead of an output that is not finite, or with such a reward."""
        steps = self._at
        bad_outputs, bad_rewards = ~np.isfinite(self._outputs[:steps, 0]), ~np.isfinite(self._rewards[:steps])
        bad = bad_outputs | bad_rewards
        if not bad.any():
            return
        first = bad.argmax(axis=0)
        cut = bad.any(axis=0) & (self._done + first < self._lengths)
        self._lengths[cut] = (self._done + first + ~bad_outputs[first, np.arange(len(first))])[cut]
        self._episodes.endings[cut] = NONFINITE
        self.live &= ~cut
        self.playing = int(np.count_nonzero(self.live))

    def _merge_moments(self, seen: Floats, counted: Array, counts: Array) -> None:
        """`Moments.of` and `Moments.merged`, for each slot. It overwrites `seen`."""
        episodes = self._episodes
        uncounted = None if counted.all() else ~counted[:, None]
        if uncounted is not None:
            np.copyto(seen, 0.0, where=uncounted)
        mean = seen.sum(axis=0) / counts.clip(1)
        seen -= mean
        if uncounted is not None:
            np.copyto(seen, 0.0, where=uncounted)
        share = (counts / (episodes.lengths + counts).clip(1))[:, None]
        gap = mean.T - episodes.obs_mean
        episodes.obs_m2[:] += np.einsum("tis,tis->si", seen, seen) + gap**2 * (episodes.lengths[:, None] * share)
        episodes.obs_mean[:] += gap * share
        episodes.lengths[:] += counts


def _add_stretch(kept: Floats, values: Floats, counted: Array) -> None:
    known = counted & np.isfinite(values)
    kept[:, SUM] += np.where(known, values, 0.0).sum(axis=0)
    kept[:, COUNT] += known.sum(axis=0)
    kept[:, MAX] = np.maximum(kept[:, MAX], np.where(known, values, -np.inf).max(axis=0))
    slots = np.flatnonzero(known.any(axis=0))
    kept[slots, LAST] = values[::-1][known[::-1].argmax(axis=0)[slots], slots]

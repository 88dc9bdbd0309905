"""The episode loop over a vector environment's slots."""

from __future__ import annotations

from collections.abc import Sequence

from ars.common.arrays import Floats, Ints
from ars.engines.vector import columns
from ars.engines.vector.tally import Tally
from ars.envs.shaping import Shaping
from ars.envs.slots import VectorSlots
from ars.policy import spaces
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout
from ars.rollout.measures import Measures


class VectorEngine:
    """Plays a block of episodes at a time, one in each slot, until the last of them ends.

    Slots may share a generator, so an episode can depend on its block. It depends on nothing else.
    """

    def __init__(self, slots: VectorSlots, info_keys: Sequence[str] = (), shaping: Shaping | None = None) -> None:
        self._slots, self._measures, self._shaping = slots, Measures(info_keys), shaping
        self.width = slots.count

    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        blocks = (slice(start, start + self.width) for start in range(0, len(seeds), self.width))
        return Episodes.joined(
            [self._play(rollout, params[at], seeds[at], None if noise is None else noise[at]) for at in blocks]
        )

    def _play(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        slots, policy, count = self._slots, rollout.policy, len(seeds)
        flatten = columns.flattener(spaces.numbered_as(slots.observations, policy.observations), self.width)
        forward, decode = columns.forward_pass(policy, params, self.width), columns.decoder(policy.actions, self.width)
        tally = Tally(rollout, slots, count, self._measures, None if rollout.evaluation else self._shaping)
        observations = slots.reset(seeds.tolist())
        flat = tally.begin(flatten(observations))
        for step in range(rollout.horizon):
            outputs = forward(flat, observations, tally.live)
            if noise is not None:
                if step < rollout.scripted_steps:
                    outputs *= 0.0  # A NaN still shows.
                outputs[:, :count] += noise[:, step].T
            actions = decode(outputs)
            observations, rewards, terminated, ended, info = slots.step(actions)
            if tally.listens:
                tally.listen(observations, actions, rewards, info)
            flat = tally.add(outputs, rewards, terminated, ended, flatten(observations))
            if not tally.playing:
                break
        return tally.episodes()

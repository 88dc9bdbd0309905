"""What every engine offers."""

from typing import Protocol

from ars.common.arrays import Floats, Ints
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout

AUDITED_EPISODES = 5  # The most in one audit of the twin, where they are short.


class Engine(Protocol):
    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        """Play one episode for each row of `params`, from the state that `reset(seed)` gives.

        `noise` is shaped (episodes, horizon, outputs) and is added to the network's outputs,
        which it replaces for the rollout's `scripted_steps`.
        A row's result must not depend on the other rows, or on anything that ran before.
        """
        ...


class Unsupported(Exception):
    """A fast engine cannot stand in for this environment. The message says why, as a clause."""

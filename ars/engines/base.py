"""What every engine offers."""

from collections.abc import Collection
from typing import Protocol

from ars.arrays import Floats, Ints
from ars.rollout.episodes import Episodes
from ars.rollout.jobs import Rollout


class Engine(Protocol):
    def run(self, rollout: Rollout, params: Floats, seeds: Ints, noise: Floats | None) -> Episodes:
        """Play one episode for each row of `params`, from the state that `reset(seed)` gives.

        `noise` is shaped (episodes, horizon, outputs) and is added to the network's outputs,
        which it replaces for the rollout's `scripted_steps`.
        A row's result must not depend on the other rows, or on anything that ran before.
        """
        ...


class LaneEngine(Engine, Protocol):
    """An engine that plays episodes side by side. Its lanes refill within a call, so it wants few, large calls."""

    @property
    def width(self) -> int:
        """The number of lanes."""

    @property
    def remark(self) -> str:
        """What it leaves out of the environment, if anything."""

    @property
    def precision(self) -> str:
        """Its arithmetic: single or double."""

    @property
    def terms(self) -> Collection[str]:
        """The names that it can weight in the learning reward and log as info."""


class Unsupported(Exception):
    """A fast engine cannot stand in for this environment. The message says why, as a clause."""

"""What `make_vec` returns, on either engine."""

from __future__ import annotations

from typing import Any, NoReturn

import gymnasium

from ars.api.vector.seeding import Seeds
from ars.common.arrays import Floats, Ints
from ars.common.errors import InputError

DIVERGED = "an episode diverged, or had NaN in a reward or an observation. Such episodes are truncated there."


class VectorEnv(gymnasium.vector.VectorEnv):
    """A `gymnasium.vector.VectorEnv` from `ars.make_vec`. Its states and `rollout` need the twin."""

    _engine: str
    _seeds: Seeds
    _refusal = ""  # Why it is not on the twin.

    @property
    def engine(self) -> str:
        """What plays the episodes: "twin", or "gym" for the environment's own step."""
        return self._engine

    @property
    def episode_seeds(self) -> Ints:
        """The seed that each slot's present episode was reset with."""
        return self._seeds.present()

    @property
    def state_names(self) -> list[str]:
        """A name for each column of a state, such as `qpos[0]`."""
        self._needs_twin("state_names")

    def get_state(self) -> Floats:
        """An array with a row for each slot. It holds all that the slot's future depends on."""
        self._needs_twin("get_state")

    def set_state(self, state: Any) -> Any:
        """Give each slot its row, or one row to every slot. It returns the observations that the rows hold."""
        self._needs_twin("set_state")

    def rollout(self, actions: Any, observations: bool = False) -> Any:
        """Take the steps of actions shaped (steps, slots, ...), and return the rewards, zero after an episode's end.

        With `observations`, it returns the rewards and the observations after each step.
        """
        self._needs_twin("rollout")

    def __enter__(self) -> VectorEnv:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _needs_twin(self, name: str) -> NoReturn:
        raise InputError(f"{name} needs the twin, and these slots play the environment's own step ({self._refusal}).")

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise InputError("this vector environment is closed. Make a new one with ars.make_vec.")


def refuse_unstarted() -> NoReturn:
    raise InputError("the slots have no episodes yet, or the last call was cut short. Call reset() for all of them.")


def refuse_ended(ended: Any) -> None:
    if ended.any():
        raise InputError(
            f"the episode in slot {ended.argmax()} has ended, and autoreset is disabled. "
            "Call reset(options={'reset_mask': terminated | truncated})."
        )

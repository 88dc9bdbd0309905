"""Telling the state that an environment keeps on purpose from the state that leaks through its reset.

A leak is what the last episode left behind: anything inside the simulator, a value that moves back and forth from
step to step, or a mark that a step has set. All else that outlives a reset, and that the code reads, is taken to be
kept on purpose. Erasing a curriculum would change the task, while keeping a leak only costs the same bytes.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ars.envs.contents import Draws, EnvSnapshot, Place, alike

_TRIAL_STEPS = 60
# A running average moves as a velocity does, and a stage may be set as a mark is. Only their names tell them apart.
_ON_PURPOSE = re.compile(
    r"normali[sz]|running|curricul|difficult|schedul|anneal|baseline|averag|unlock|solved"
    r"|(?<![a-z])(rms|ema|avg|mu|mean|var|variance|std|sigma|stats?|level|stage|best|hard)(?![a-z])"
)


class ResetWatch:
    """Compares an instance after its first reset with the same instance after that reset is made again."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._first: tuple[Callable[[], Any], EnvSnapshot] | None = None

    def after_reset(self, again: Callable[[], Any]) -> None:
        if self._first is None:
            self._first = again, EnvSnapshot(self._env)

    def kept(self) -> list[str]:
        """What a fresh instance would erase. This resets the instance, and may step it."""
        if self._first is None or not self._first[1].has_own_code:
            return []
        reset, first = self._first
        ended = EnvSnapshot(self._env).values
        reset()
        now = EnvSnapshot(self._env)
        own, everyones = now.usage(own_only=True), now.usage(own_only=False)

        def matters(place: Place) -> bool:
            return place.in_closure or (place.name in now.mentioned and place.name in everyones.read)

        def is_mark(place: Place, value: list[Any]) -> bool:
            # A whole number that `reset` sets is a simulator's handle. Any other, it has made from the past.
            derived = not alike(value, ended.get(place, [])) and not all(isinstance(one, int) for one in value)
            return place.name in own.assigned - own.accumulated and not derived

        changed = {p: v for p, v in now.values.items() if not alike(v, first.values.get(p, [])) and matters(p)}
        kept = {place for place, value in changed.items() if _is_named_as_kept(place) or _draws(value)}
        if not kept and (unsure := {place for place, value in changed.items() if not is_mark(place, value)}):
            kept = unsure - self._moving(unsure, reset)
        return sorted({f"the generator {place}" if _draws(changed[place]) else str(place) for place in kept})

    def _moving(self, places: set[Place], reset: Callable[[], Any]) -> set[Place]:
        """Those that go both up and down under random actions, in a good share of the steps."""
        changes: dict[Place, list[Any]] = {place: [] for place in places}
        before = EnvSnapshot(self._env).values
        with contextlib.suppress(Exception):  # Training reports a step that fails. What was not seen to move is kept.
            for _ in range(_TRIAL_STEPS):
                ends = self._env.step(self._env.action_space.sample())[2:4]
                after = EnvSnapshot(self._env).values
                for place in places:
                    changes[place].append((_numbers(before.get(place, [])), _numbers(after.get(place, []))))
                if any(np.any(flags) for flags in ends):
                    reset()
                    after = EnvSnapshot(self._env).values
                before = after
        return {place for place, pairs in changes.items() if _goes_back_and_forth(pairs)}


def _is_named_as_kept(place: Place) -> bool:
    return _ON_PURPOSE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(place)).lower()) is not None


def _draws(value: list[Any]) -> bool:
    return any(isinstance(one, Draws) for one in value)


def _numbers(value: list[Any]) -> Any:
    arrays = (np.ravel(one) for one in value if isinstance(one, int | float | np.ndarray))
    return np.concatenate([[], *(array.astype(float) for array in arrays if array.dtype.kind in "biuf")])


def _goes_back_and_forth(pairs: list[Any]) -> bool:
    if not pairs or len({len(numbers) for pair in pairs for numbers in pair}) > 1:
        return False
    steps = np.array([after - before for before, after in pairs])
    return bool(steps.any(axis=1).mean() > 0.25 and ((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any())

"""A list of which each lane has its own, so that a loop takes as many turns as the longest has rows.

Lanes mostly touch at different places. A loop over every contact that some lane has would leave most of them idle.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.guards import guard
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Mask, Scalar, any_lane, is_traced, real, where
from ars.physics.vectors import Vector, choose

_MOST_CONTACTS = 256  # In one lane.


class PackedContacts:
    def __init__(self, slots: int) -> None:
        self.capacity = min(slots, _MOST_CONTACTS)
        self._is_bounded = slots <= _MOST_CONTACTS
        self._counts, self._longest = Slots(1, temporary=True), Slots(1, Type.INDEX, temporary=True)
        self._counts[0], self._longest[0] = 0.0, 0

    def push(self, row: Vector, only: Mask) -> Scalar:
        """It is traced once. Returns the row's place in each lane's list."""
        self._row, self._varies = row, np.array([is_traced(item) for item in row])
        self._size = int(self._varies.sum())
        self._rows, own = Slots(self.capacity * self._size, temporary=True), self._counts[0]
        if not self._is_bounded:
            guard(only & (own >= self.capacity), f"more than {self.capacity} contacts were there at once")
            only &= own < self.capacity
        for place in repeat(self._longest[0] + 1):
            with when(here := only & (own == real(place))):
                self._rows.write(row[self._varies], place * self._size, only=here)
        self._longest[0] += where(any_lane(only & (own == real(self._longest[0]))), 1, 0)
        self._counts[0] = own + where(only, 1.0, 0.0)
        return own

    def items(self, absent: Vector) -> Iterator[tuple[Scalar, Vector]]:
        """A loop over the places and their rows. A lane whose list has ended gets `absent`, but for the constants."""
        for place in repeat(self._longest[0]):
            row, stored = self._row.copy(), self._rows.read(place * self._size, self._size)
            row[self._varies] = choose(real(place) < self._counts[0], stored, absent[self._varies])
            yield place, row

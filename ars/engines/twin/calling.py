"""Running the physics for some lanes only."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ars.compiler.control import repeat, when
from ars.compiler.guards import tripped_guard
from ars.compiler.ir import Storage
from ars.compiler.memory import Slots
from ars.compiler.python.heap import Item
from ars.compiler.tracer import invert


@contextlib.contextmanager
def only_in(lanes: Item, kept: Sequence[Storage]) -> Iterator[None]:
    """All lanes run the block. In the others, these arrays are then put back as they were, and so are the guards."""
    if lanes is True:
        yield
        return
    pairs = [
        (Slots.of(array), Slots(array.size, array.type, temporary=True)) for array in (*kept, tripped_guard().storage)
    ]
    with when(lanes):
        for own, copy in pairs:
            for item in repeat(len(own)):
                copy[item] = own[item]
        yield
        for own, copy in pairs:
            for item in repeat(len(own)):
                own.write([copy[item]], item, only=invert(lanes))

"""What the simulators that the interpreter knows have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ars.common.arrays import Floats
from ars.compiler.control import repeat, when
from ars.compiler.guards import tripped_guard
from ars.compiler.ir import Storage
from ars.compiler.memory import Slots
from ars.compiler.python.heap import Item
from ars.compiler.tracer import invert


class Library:
    """A simulator's functions, as stand-ins that defer their physics until the rest has been traced."""

    is_used = False
    all_lanes: Item = None  # Those of the step, once that is being traced.

    def begin_step(self, lanes: Item) -> None:
        """Before each pass over the step's code."""
        self.all_lanes = lanes

    def end_call(self) -> None:
        """After the reset's code, and after each pass over the step's."""

    def prepare(self) -> None:
        """Before the deferred calls are filled in."""

    def begin_episode(self, starting: Item) -> None:
        """Forget whatever the solver keeps of the last episode in these lanes."""

    def kept_arrays(self) -> list[Slots]:
        """Those that last from step to step beside the interpreter's, such as a solver's warm start."""
        return []

    def clear_leftovers(self, values: dict[Storage, Floats]) -> None:
        """In those arrays' values, with a row for each lane, zero what no later step will read."""

    def state_of_simulator(self) -> list[tuple[Slots, Floats]]:
        """The real simulator's values for those of its state's arrays that the interpreter does not carry."""
        return []

    def is_in_contact(self) -> bool:
        """Whether a constraint acted in the real simulator's last step."""
        return False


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

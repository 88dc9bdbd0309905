"""A task's state as one row of numbers, which a real environment's can be read into."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Array, Floats
from ars.compiler import streams
from ars.compiler.ir import Program, Storage, Type
from ars.compiler.liveness import live_nodes
from ars.compiler.machine import Machine
from ars.compiler.memory import Slots
from ars.compiler.python.carrying import Carrier
from ars.compiler.python.heap import Cell
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.library.generators import Seeded, words_of
from ars.compiler.python.reading import Reader


class Part(NamedTuple):
    cell: Cell
    slots: Slots
    items: Any  # Those of the array's that the step reads.
    columns: slice
    places: Any  # The items again, as a slice where they can be, which is quicker.


class StateLayout:
    """It has only what the step reads. A generator's words come last."""

    def __init__(self, program: Program, run: Interpreter, carrier: Carrier, thorough: bool) -> None:
        """A `thorough` one also sees, when it reads an environment, that the constants are as they were."""
        self._run = run
        used: dict[Storage, set[int]] = defaultdict(set)
        for node in live_nodes(program).values():
            if node.op in ("load", "gather", "draw"):
                storage, item = node.detail
                used[storage].update([item] if node.op == "load" else range(storage.size))
        self.parts: dict[Any, Part] = {}
        self.size = 0
        for key, slots in carrier.arrays().items():
            if slots.storage in used:
                self._add(key, key[0][0], slots, np.array(sorted(used[slots.storage])))
        self.numbers = self.size
        for cell in carrier.shapes:
            if type(cell) is Seeded and cell.has_stream and cell.stream.storage in used:
                self._add(cell, cell, cell.stream, np.arange(streams.WORDS[cell.family]))
        self._reader = Reader(carrier, None if thorough else [part.cell for part in self.parts.values()])
        self.is_ordered = np.ones(self.size, bool)  # A set's members are not.
        for part in self.parts.values():
            self.is_ordered[part.columns] = not isinstance(part.cell.owner, set)

    def _add(self, key: Any, cell: Cell, slots: Slots, items: Any) -> None:
        places = slice(len(items)) if items[-1] == len(items) - 1 else items
        self.parts[key] = Part(cell, slots, items, slice(self.size, self.size + len(items)), places)
        self.size += len(items)

    def of_environment(self) -> tuple[Floats, Array]:
        """The row, and which of its numbers the environment has. `Misfit` says if it is not as it was compiled."""
        row, known = np.zeros(self.size), np.zeros(self.size, bool)
        with self._run.running():
            reading = self._reader.read()
        for path, (items, kind, _) in reading.items.items():
            if part := self.parts.get((path, len(items), kind)):
                row[part.columns] = items[part.items] if isinstance(items, np.ndarray) else items
                known[part.columns] = True
        for cell, generator in reading.generators.items():
            if part := self.parts.get(cell):
                row[part.columns], known[part.columns] = words_of(generator), True
        return row, known

    def of_lanes(self, machine: Machine) -> Floats:
        """A column for each lane."""
        rows = np.empty((self.size, machine.program.width))
        for part in self.parts.values():
            values = _view(machine, part)[part.places]
            rows[part.columns] = values < 0 if part.slots.storage.type is Type.MASK else values
        return rows

    def put(self, machine: Machine, rows: Floats, known: Array) -> None:
        for part in self.parts.values():
            if known[part.columns.start]:
                values = rows[part.columns]
                _view(machine, part)[part.places] = -values if part.slots.storage.type is Type.MASK else values

    def cell_at(self, column: int) -> Cell:
        return next(part.cell for part in self.parts.values() if column < part.columns.stop)


def _view(machine: Machine, part: Part) -> Any:
    items = machine[part.slots]
    return items.view(np.uint32).reshape(machine.program.width, -1).T if type(part.cell) is Seeded else items

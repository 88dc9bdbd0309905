"""The twin's reset and step from outside, one call at a time, with its whole state as rows of numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ars.common.arrays import Array, Floats, Ints
from ars.compiler import streams
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.python.library.generators import Seeded
from ars.engines.twin.blocks import Workspaces
from ars.engines.twin.task import TracedTask


class StepResults(NamedTuple):
    """A row for each slot. Those of slots that did not play hold anything."""

    observations: Floats
    rewards: Floats
    terminated: Array
    done: Array
    terms: Floats


class SlotStepper:
    """A row of its state has what the step reads, as `StateLayout` lays it out, and then the simulators' own arrays."""

    def __init__(self, task: TracedTask, slots: int) -> None:
        self.task, self._blocks = task, Workspaces(task.program, slots)
        self._arrays: list[tuple[Slots, Any]] = [(part.slots, part.items) for part in task.state.parts.values()]
        kept = [slots for library in task.libraries for slots in library.kept_arrays()]
        self._arrays += [(slots, np.arange(len(slots))) for slots in kept]
        self.size = sum(len(items) for _, items in self._arrays)
        self._playing = b""
        self._busy_blocks: list[int] = []

    def reset(self, starting: Array, seeds: Ints, others: Array) -> tuple[Floats, Ints]:
        """The first observations and the guards tripped, for the `starting` slots. The `others` are in an episode."""
        task, blocks = self.task, self._blocks
        starts = np.zeros((blocks.slots, len(task.start)))
        starts[starting] = task.starts(seeds)
        blocks.write(task.start, starts)
        blocks.write(task.starting, -starting.astype(int))
        self._let_play(starting | others)
        blocks.run_in(blocks.holding(starting), task.reset)
        return blocks.read(task.observation)[starting], self.tripped()[starting]

    def step(self, playing: Array, actions: Floats) -> StepResults:
        """The other slots lose their state."""
        task, blocks = self.task, self._blocks
        self._let_play(playing)
        blocks.write(task.action, actions)
        blocks.lanes(task.tripped)[...] = 0
        blocks.run_in(self._busy_blocks, task.step)
        ends = blocks.column(task.terminated) < 0, blocks.column(task.done) < 0
        return StepResults(blocks.read(task.observation), blocks.column(task.reward), *ends, blocks.read(task.terms))

    def tripped(self) -> Ints:
        """For each slot 0, or the guard that it tripped in the last call, counting from 1."""
        return self._blocks.column(self.task.tripped).astype(int)

    def _let_play(self, playing: Array) -> None:
        if playing.tobytes() != self._playing:
            self._blocks.write(self.task.playing, -playing.astype(int))
            self._playing, self._busy_blocks = playing.tobytes(), self._blocks.holding(playing)

    def rows(self) -> Floats:
        """Two slots with the same future have the same row."""
        values = {slots.storage: self._blocks.read(slots) for slots, _ in self._arrays}
        for library in self.task.libraries:
            library.clear_leftovers(values)
        columns = [np.empty((self._blocks.slots, 0))]
        for slots, items in self._arrays:
            own = values[slots.storage][:, items]
            columns.append(own < 0 if slots.storage.type is Type.MASK else own)
        return np.concatenate(columns, axis=1)

    def put(self, rows: Floats) -> None:
        start = 0
        for slots, items in self._arrays:
            values, start = rows[:, start : start + len(items)], start + len(items)
            whole = self._blocks.read(slots)
            whole[:, items] = -1.0 * (values != 0) if slots.storage.type is Type.MASK else values
            self._blocks.write(slots, whole)

    def has_sound_generators(self, rows: Floats) -> bool:
        """Compiled code checks no index, and one of a twister's words is one."""
        for part in self.task.state.parts.values():
            if type(part.cell) is Seeded:
                words = rows[:, part.columns]
                if (words != words.clip(0, 2**32 - 1).round()).any():
                    return False
                if part.cell.family == streams.TWISTER and (words[:, -1] >= streams.WORDS[streams.TWISTER]).any():
                    return False
        return True

    def names(self) -> list[str]:
        """One for each column, such as `qpos[0]`."""
        names = []
        for key, part in self.task.state.parts.items():
            name = "generator" if type(part.cell) is Seeded else self.task.name_of(part.cell).strip("`")
            path = key[0][1:] if type(key) is tuple else ()
            name += "".join(f"[{step!r}]" for step in path if step != "inside")
            is_number = len(part.slots) == 1 and "inside" not in path and not hasattr(part.cell, "dtype")
            names += [name if is_number else f"{name}[{item}]" for item in part.items.tolist()]
        return names + [f"physics[{item}]" for item in range(self.size - len(names))]

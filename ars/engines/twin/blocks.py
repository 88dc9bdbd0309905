"""Many workspaces for one program, so that it has as many lanes as are asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ars.common.errors import InputError
from ars.common.limits import MAX_BATCH_BYTES
from ars.compiler.ir import ALIGNMENT, Procedure, Program
from ars.compiler.memory import Slots
from ars.compiler.native import Native


class Workspaces(Native):
    """A block is a workspace. A slot is a lane of one, and the last block may have lanes to spare."""

    def __init__(self, program: Program, slots: int) -> None:
        super().__init__(program)
        self.slots, self.count, self._stride = slots, -(-slots // program.width), program.workspace_bytes
        if (size := self.count * self._stride) > MAX_BATCH_BYTES:
            raise InputError(
                f"{slots:,} slots would take {size / 2**30:,.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}. "
                "Lower num_envs."
            )
        padded = np.zeros(size + ALIGNMENT, np.uint8)
        self._memory = padded[-padded.ctypes.data % ALIGNMENT :][:size]
        filled = np.flatnonzero(self._workspace[: self._stride])  # Tables, and the addresses of C functions.
        self._memory.reshape(self.count, -1)[:, filled] = self._workspace[filled]
        self._addresses = [self._memory.ctypes.data + block * self._stride for block in range(self.count)]
        self._lanes: dict[Any, Any] = {}

    def run_in(self, blocks: Iterable[int], procedure: Procedure) -> None:
        for block in blocks:
            self._address = self._addresses[block]
            self.run(procedure)

    def lanes(self, slots: Slots) -> Any:
        """A view shaped (blocks, lanes, items). For a generator, the items are its 32-bit words."""
        if (array := slots.storage) not in self._lanes:
            width, dtype = self.program.width, self.program.dtype(array.type)
            count, strides = array.size, (dtype.itemsize, width * dtype.itemsize)
            if array.uniform:
                count, dtype = 2 * array.size // width, np.dtype(np.uint32)
                strides = count * dtype.itemsize, dtype.itemsize
            shape = self.count, width, count
            self._lanes[array] = np.ndarray(shape, dtype, self._memory, array.offset, (self._stride, *strides))
        return self._lanes[array]

    def read(self, slots: Slots) -> Any:
        """A copy in float64, with a row for each slot."""
        view = self.lanes(slots)
        return view.astype(float, order="C").reshape(self.count * self.program.width, view.shape[2])[: self.slots]

    def column(self, slots: Slots) -> Any:
        """A copy of an array that has one item."""
        return self.lanes(slots).flatten()[: self.slots]

    def write(self, slots: Slots, rows: Any) -> None:
        view = self.lanes(slots)
        if spare := -self.slots % self.program.width:
            rows = np.concatenate([rows, np.zeros((spare, *rows.shape[1:]), rows.dtype)])
        view[...] = rows.reshape(view.shape)

    def holding(self, chosen: Any) -> list[int]:
        """The blocks in which a mask over the slots has any."""
        return np.logical_or.reduceat(chosen, np.arange(0, self.slots, self.program.width)).nonzero()[0].tolist()

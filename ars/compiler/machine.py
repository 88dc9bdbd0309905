"""A program together with its workspace. The interpreter and compiled code are both machines."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

from ars.compiler.ir import ALIGNMENT, Layout, Procedure, Program, Storage
from ars.compiler.memory import Slots


class Machine(abc.ABC):
    def __init__(self, program: Program, layout: Layout | None = None) -> None:
        self.program, self.layout = program, layout or Layout.of(program)
        padded = np.zeros(self.layout.size + ALIGNMENT, np.uint8)
        self._workspace = padded[-padded.ctypes.data % ALIGNMENT :]
        self._views: dict[Storage, Any] = {}
        for member in program.lineage():
            for array in member.arrays:
                if array.initial is not None:
                    self._view(array)[...] = array.initial
        self._prepared = [prepare(self) for member in program.lineage() for prepare in member.preparations]

    @abc.abstractmethod
    def run(self, procedure: Procedure) -> None: ...

    def __getitem__(self, slots: Slots) -> Any:
        """A NumPy view of an array, with a row for each item and, unless it is uniform, a column for each lane."""
        return self._view(slots.storage)

    def bind(self, slots: Slots, values: Any) -> None:
        """Let the program read and write `values` as one of its arguments."""
        array = slots.storage
        assert array.external and values.dtype == self.program.dtype(array.type) and values.flags.c_contiguous
        self._views[array] = values.reshape(-1)
        self._workspace[self.layout.offsets[array] :][:8].view(np.uintp)[0] = values.ctypes.data

    def words(self, dtype: Any) -> Any:
        """The whole workspace."""
        return np.ndarray(self.layout.size // np.dtype(dtype).itemsize, dtype, self._workspace)

    def _view(self, array: Storage) -> Any:
        if array not in self._views:
            assert not array.external, "an argument was not bound"
            shape = (array.size,) if array.uniform else (array.size, self.layout.width)
            dtype, offset = self.program.dtype(array.type), self.layout.offsets[array]
            self._views[array] = np.ndarray(shape, dtype, self._workspace, offset)
        return self._views[array]

"""A program at half its width, which takes over from the whole one once half of the lanes have nothing to do.

Many CPUs split an AVX-512 operation in two, and half the values fill less of the cache. No lane's bits change.
"""

from __future__ import annotations

import numpy as np

from ars.common.arrays import Ints
from ars.compiler.ir import ALIGNMENT, Layout, Program, Storage
from ars.compiler.native import Native


class HalfWidth(Native):
    def __init__(self, program: Program) -> None:
        arrays, width = [array for member in program.lineage() for array in member.arrays], program.width // 2
        item_bytes = {array: program.dtype(array.type).itemsize for array in arrays}
        # Arrays that are taken over lie in one run for each size of item, so that one assignment fills them.
        runs = {n: [a for a in arrays if not (a.uniform or a.local) and item_bytes[a] == n] for n in (8, 4)}
        offsets: dict[Storage, int] = {}
        sizes = {a: 8 if a.external else a.size * item_bytes[a] * (1 if a.uniform else width) for a in arrays}
        size = 0
        for array in [*runs[8], *runs[4]]:
            offsets[array], size = size, size + sizes[array]
        for array in (array for array in arrays if array not in offsets):
            offsets[array] = -(-size // ALIGNMENT) * ALIGNMENT
            size = offsets[array] + sizes[array]
        super().__init__(program, layout=Layout(width, offsets, size))

        self._runs = [
            (
                np.dtype(f"u{n}"),
                offsets[run[0]],
                _joined([a.offset // n + np.arange(a.size) * program.width for a in run]),
            )
            for n, run in runs.items()
            if run
        ]
        self._by_lane = [array for array in arrays if array.by_lane]
        shared = [a for a in arrays if a.uniform and not (a.local or a.by_lane) and a.initial is None]
        self._sources = _joined([a.offset // 4 + np.arange(sizes[a] // 4) for a in shared])
        self._targets = _joined([offsets[a] // 4 + np.arange(sizes[a] // 4) for a in shared])

    def take_over(self, whole: Native, lanes: Ints) -> None:
        """Go on where these lanes of `whole` are, with its arguments."""
        for dtype, offset, rows in self._runs:
            own = np.ndarray((len(rows), len(lanes)), dtype, self._workspace, offset)
            whole.words(dtype).take(rows[:, None] + lanes, out=own, mode="clip")
        self.words(np.uint32)[self._targets] = whole.words(np.uint32)[self._sources]
        for array in self._by_lane:
            own, other = (machine._view(array).reshape(self.program.width, -1) for machine in (self, whole))
            own[: len(lanes)] = other[lanes]


def _joined(parts: list[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *parts])

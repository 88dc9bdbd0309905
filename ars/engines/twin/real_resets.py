"""For a reset that cannot be compiled: it runs in Python, and the state that it leaves is read."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from ars.common.arrays import Floats, Ints
from ars.compiler.control import each_lane, repeat
from ars.compiler.guards import guard
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.python.carrying import Carrier
from ars.compiler.python.heap import Attribute, Cell, Contents, Item, Memory
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.library.generators import Seeded
from ars.compiler.python.reading import Misfit, Reader
from ars.compiler.python.values import is_array, kind_of
from ars.engines.twin.plain import PlainTask
from ars.engines.twin.state import StateLayout
from ars.envs.wrappers import layers

_TRIAL_SEEDS = range(48)
_FAR = 1_000_003
_MISFIT = "its reset leaves a value that was taken for a constant otherwise than it did in the trial resets"


class RealResets:
    class Unfit(Exception):
        """The message is a clause that says why."""

    def __init__(self, plain: PlainTask, run: Interpreter, carrier: Carrier) -> None:
        self._plain, self._run, self._carrier = plain, run, carrier

    def fit_the_shapes(self) -> bool:
        """Widen the state to what trial resets leave. False if that calls for another pass over the step."""
        reader = Reader(self._carrier)
        for seed in _TRIAL_SEEDS:
            self._plain.reset(seed)
            reader.read(widen=True)
        return not reader.widened

    def trace(self, state: StateLayout, observation: Slots, starting: Item) -> Slots:
        """Copy a row into the state. It also has the first observation, and last whether the state did not fit."""
        self._state, self._size = state, state.size + len(observation) + 1
        start = Slots(self._size, Type.DOUBLE)
        for part in state.parts.values():
            if type(part.cell) is Seeded:
                for lane in each_lane(starting):
                    for word in repeat(len(part.items)):
                        part.cell.call("set_word", lane, word, start[word + part.columns.start])
            else:
                for column, item in enumerate(part.items.tolist(), part.columns.start):
                    part.slots.write([start[column]], item, only=starting)
        observation.write(start.read(state.size, len(observation)), only=starting)
        guard(starting & (start[self._size - 1] != 0), _MISFIT)
        self._refuse_what_outlives()
        return start

    def rows(self, seeds: Ints) -> Floats:
        """Both signs of a direction have one seed, and so share a reset."""
        distinct, order = np.unique(seeds, return_inverse=True)
        rows = np.zeros((len(distinct), self._size))
        for row, seed in zip(rows, distinct.tolist(), strict=True):
            row[self._state.size : -1] = self._plain.reset(seed)
            try:
                row[: self._state.size] = self._state.of_environment()[0]
            except Misfit:
                row[-1] = 1
        return rows[order]

    def _refuse_what_outlives(self) -> None:
        """The real instance never takes the twin's steps, so its reset must not depend on what they would change."""
        owners = [*layers(self._plain.env), self._plain.core]
        first = self._first_row()
        counts = [dict(getattr(owner, "__dict__", {})) for owner in owners]
        if self._first_row() != first:
            raise self.Unfit("it gives another state for the same seed")
        cells = [cell for cell in self._carrier.written if not cell.born]
        cells += [part.cell for part in self._state.parts.values() if type(part.cell) is Seeded]
        for owner, earlier in zip(owners, counts, strict=True):
            changed = (name for name, value in earlier.items() if type(value) in (int, float))
            cells += [Attribute(owner, name, 0) for name in changed if vars(owner).get(name) != earlier[name]]
        for cell in cells:
            standing = Reader(self._carrier).read().standing
            with _disturbed(cell, standing.get(id(cell.owner), cell.owner)), contextlib.suppress(Exception):
                if self._first_row() == first:
                    continue
            raise self.Unfit(f"an episode then depends on what earlier ones left in {cell}. Set that in reset")

    def _first_row(self) -> bytes:
        return self.rows(np.array([0])).tobytes()


@contextlib.contextmanager
def _disturbed(cell: Cell, owner: Any) -> Iterator[None]:
    """As if many episodes had changed it. If a reset leaves it so, it is put back."""
    if type(cell) is Seeded:
        owner.random()
        yield
    elif type(cell) is Contents and isinstance(owner, dict):
        with contextlib.ExitStack() as stack:
            for key in owner:
                stack.enter_context(_entry_disturbed(owner, key))
            yield
    elif type(cell) is Contents or type(cell) is Memory:
        with _contents_disturbed(owner):
            yield
    else:
        with _entry_disturbed(owner if isinstance(owner, dict) else getattr(owner, "__dict__", {}), cell.key):
            yield


@contextlib.contextmanager
def _entry_disturbed(entries: Any, key: Any) -> Iterator[None]:
    earlier = entries.get(key)
    if not isinstance(entries, dict) or not (kind_of(earlier) or (is_array(earlier) and earlier.dtype.kind in "biuf")):
        yield
        return
    with np.errstate(all="ignore"):
        step = _FAR if type(earlier) in (int, float) else np.array(_FAR).astype(np.result_type(earlier))
        entries[key] = other = earlier ^ True if np.result_type(earlier).kind == "b" else earlier + step
    try:
        yield
    finally:
        now: Any = entries.get(key)
        if now is other:
            entries[key] = earlier
        elif type(now) is type(earlier) in (int, float) and now >= other:  # A count, which has gone on.
            entries[key] = now - _FAR


@contextlib.contextmanager
def _contents_disturbed(owner: Any) -> Iterator[None]:
    earlier = owner.copy()
    if isinstance(owner, np.ndarray):
        owner[...] = ~owner if owner.dtype == bool else owner + 1
    elif isinstance(owner, list | deque):
        owner.extend([owner[-1] if owner else 1.0] * 1000)
    other = owner.copy()
    try:
        yield
    finally:
        if isinstance(owner, np.ndarray):
            np.copyto(owner, earlier, where=owner == other)
        elif isinstance(owner, list | deque) and len(owner) >= len(other):
            owner.clear()
            owner.extend(earlier)

"""`data.contact` and `mj_contactForce`, in ordinary Python for the interpreter, over the physics' list of contacts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from ars.compiler.python.library.registry import primitive
from ars.compiler.python.refusals import Refusal
from ars.physics.mujoco.contact_list import DIST, FORCE, GEOMS, NORMAL, POS, ROW, TORQUE

_PLANE, _CAPSULE = int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_CAPSULE)


@primitive
def _refuse(name: str) -> None:
    raise Refusal(f"reads a contact's `{name}`, which the twin does not list. Use its geoms, dist, pos or frame")


class _Fields:
    """Of one contact, or with a first axis, of all."""

    def _column(self, first: int, count: int | None = None) -> Any:
        raise NotImplementedError

    @property
    def geom(self) -> Any:
        return self._column(GEOMS, 2).astype(np.int32)

    @property
    def pos(self) -> Any:
        return self._column(POS, 3)

    def __getattr__(self, name: str) -> Any:
        _refuse(name)


class Contact(_Fields):
    def __init__(self, data: Any, rows: Any, number: int) -> None:
        self._data, self._rows, self._number = data, rows, number

    def _column(self, first: int, count: int | None = None) -> Any:
        return self._rows[:, first if count is None else slice(first, first + count)][self._number]

    @property
    def geom1(self) -> int:
        return int(self._column(GEOMS))

    @property
    def geom2(self) -> int:
        return int(self._column(GEOMS + 1))

    @property
    def dist(self) -> float:
        return float(self._column(DIST))

    @property
    def frame(self) -> Any:
        """As `mju_makeFrame` completes it. On a plane, a capsule's first tangent lies along its axis."""
        normal, types = self._column(NORMAL, 3), self._data.model.geom_type
        along = np.array([0.0, 1.0, 0.0]) if abs(normal[1]) < 0.5 else np.array([0.0, 0.0, 1.0])
        if types[self.geom1] == _PLANE and types[self.geom2] == _CAPSULE:
            along = self._data.geom_xmat[:, 2::3][self.geom2]
        tangent = along - normal * (normal @ along)
        length = np.linalg.norm(tangent)
        tangent = np.array([1.0, 0.0, 0.0]) if length < mujoco.mjMINVAL else tangent / length
        return np.concatenate([normal, tangent, np.cross(normal, tangent)])


class Contacts(_Fields):
    def __init__(self, data: Any, listed: Any) -> None:
        self._data, self._count, self._rows = data, int(listed[0]), listed[1:].reshape(-1, ROW)

    def _column(self, first: int, count: int | None = None) -> Any:
        return self._rows[:, first if count is None else slice(first, first + count)][: self._count]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Contact]:
        for number in range(self._count):
            yield Contact(self._data, self._rows, number)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            if index.start is not None or index.step is not None:
                _refuse("slice")
            first = Contacts(self._data, np.zeros(1 + ROW))
            stop = self._count if index.stop is None else index.stop + self._count * (index.stop < 0)
            first._rows, first._count = self._rows, max(0, min(stop, self._count))
            return first
        if not -self._count <= index < self._count:
            raise IndexError("there is no such contact")
        return Contact(self._data, self._rows, index + self._count * (index < 0))

    @property
    def geom1(self) -> Any:
        return self._column(GEOMS).astype(np.int32)

    @property
    def geom2(self) -> Any:
        return self._column(GEOMS + 1).astype(np.int32)

    @property
    def dist(self) -> Any:
        return self._column(DIST)


def count_of(listed: Any) -> int:
    return int(listed[0])


def contact_force(m: Any, d: Any, id: int, result: Any) -> None:
    result[:] = 0.0
    if 0 <= id < d.ncon:
        contact = d.contact[id]
        frame = contact.frame.reshape(3, 3)
        result[:] = np.append(frame @ contact._column(FORCE, 3), frame @ contact._column(TORQUE, 3))

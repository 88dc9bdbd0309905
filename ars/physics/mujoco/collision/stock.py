"""MuJoCo's own collision functions, from its table `mjCOLLISIONFUNC`, called for the lanes that need them.

These are the pairs that it solves by iterating to a tolerance: only the same iteration gives the same contacts. Their
result depends on the two geoms' poses alone.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import mujoco
import numpy as np

from ars.compiler.control import each_lane, repeat, when
from ars.compiler.foreign import call_c, on_each_machine
from ars.compiler.guards import guard
from ars.compiler.ir import Type
from ars.compiler.machine import Machine
from ars.compiler.memory import Slots
from ars.compiler.tracer import Mask, Scalar, real, where
from ars.physics.kinematics import Frame
from ars.physics.mujoco.collision.types import Found

_TYPES = int(mujoco.mjtGeom.mjNGEOMTYPES)
_USED, _LONGEST = 7, 128  # Of a contact's doubles. It starts with its distance, position and normal.
_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_int, ctypes.c_double)
_PROBE = """<mujoco><worldbody><geom type="capsule" size="1 2"/>
<body pos="1 0.5 0.5"><freejoint/><geom type="capsule" size="1 2"/></body></worldbody></mujoco>"""


class Stock:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._xpos, self._xmat, self._contacts = (
            Slots(0, Type.DOUBLE, uniform=True, external=True, temporary=True) for _ in range(3)
        )
        self._addresses = Slots(3, Type.INDEX)  # Of the model, the data and the contacts.
        self._functions = Slots(_TYPES * _TYPES, Type.INDEX)
        self._results = Slots(_USED * mujoco.mjMAXCONPAIR, temporary=True)
        self._counts, self._most = Slots(1, temporary=True), Slots(1, Type.INDEX, temporary=True)
        if _stride():
            on_each_machine(self._prepare)

    def collide(
        self,
        entry: Scalar,
        geoms: Sequence[Scalar],
        frames: list[Frame],
        margin: Scalar,
        lanes: Mask,
        most: Scalar,
        found: Found,
    ) -> None:
        """`entry` is what `entry_of` gives for these geoms, and `most` is how many contacts there is room for."""
        if not (stride := _stride()):
            guard(lanes, "geoms came close whose collision function cannot be called in this build of MuJoCo")
            return
        # No lane that has diverged may reach MuJoCo, which ends the process at some errors.
        lanes &= sum(abs(item) for frame in frames for item in (*frame.position, *frame.rotation.flat)) < 1e9
        with when(lanes):
            self._counts[0], self._most[0] = 0.0, 0
            for lane in each_lane(lanes):
                for geom, frame in zip(geoms, frames, strict=True):
                    for array, items in (self._xpos, frame.position), (self._xmat, frame.rotation.ravel()):
                        for place, value in enumerate(items):
                            array.set_lane(geom * len(items) + place, lane, value)
                arguments = [*self._addresses.read(), *geoms, margin]
                count = call_c(self._functions[entry], lane, arguments, [self._xpos, self._xmat], Type.INDEX)
                self._counts.set_lane(0, lane, count)
                self._most[0] = where(count > self._most[0], count, self._most[0])
                for number in repeat(count):
                    for item in range(_USED):
                        self._results.set_lane(number * _USED + item, lane, self._contacts[number * stride + item])
            guard(self._counts[0] > real(most), "MuJoCo found more contacts for a pair than it says that it can")
            for number in repeat(where(most < self._most[0], most, self._most[0])):
                own = self._results.read(number * _USED, _USED)
                found(number, own[0], own[1:4], own[4:], real(number) < self._counts[0])

    def _prepare(self, machine: Machine) -> object:
        data, contacts = mujoco.MjData(self._model), np.zeros(mujoco.mjMAXCONPAIR * _stride())
        for slots, values in (self._xpos, data.geom_xpos), (self._xmat, data.geom_xmat), (self._contacts, contacts):
            machine.bind(slots, values)
        machine[self._addresses][:] = self._model._address, data._address, contacts.ctypes.data
        machine[self._functions][:] = _table()
        return data


def entry_of(model: Any, geom1: int, geom2: int) -> int:
    return int(model.geom_type[geom1]) * _TYPES + int(model.geom_type[geom2])


def most_contacts(model: Any, geom1: int, geom2: int, margin: float) -> int:
    if hasattr(mujoco, "mj_maxContact"):
        return int(mujoco.mj_maxContact(model, geom1, geom2, int(margin > 0)))
    return int(mujoco.mjMAXCONPAIR)


def _table() -> list[int]:
    library = ctypes.CDLL(mujoco._functions.__file__)  # It is linked to the one that Python uses.
    return list((ctypes.c_int64 * _TYPES**2).in_dll(library, "mjCOLLISIONFUNC"))


@cache
def _stride() -> int:
    """How many doubles lie from one contact to the next, which differs between releases. Zero if it cannot be told."""
    model = mujoco.MjModel.from_xml_string(_PROBE)
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    expected = np.c_[data.contact.dist, data.contact.pos, data.contact.frame[:, :3]]
    posed, contacts = mujoco.MjData(model), np.zeros(mujoco.mjMAXCONPAIR * _LONGEST)
    posed.geom_xpos, posed.geom_xmat = data.geom_xpos, data.geom_xmat
    try:
        function = _FUNCTION(_table()[entry_of(model, 0, 1)])
    except (AttributeError, OSError, ValueError):
        return 0
    if function(model._address, posed._address, contacts.ctypes.data, 0, 1, 0.0) != 2:
        return 0
    fits = (n for n in range(_USED, _LONGEST) if np.allclose([contacts[:_USED], contacts[n : n + _USED]], expected))
    return next(fits, 0)

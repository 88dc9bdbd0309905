"""What `mj_step1` leaves for `mj_step2`. The twin keeps only the inputs of that first half, and takes whole steps."""

from __future__ import annotations

import math
from typing import Any

import mujoco
import numpy as np

from ars.compiler.python.heap import Item, Memory
from ars.compiler.python.interpreter import Interpreter
from ars.physics.mujoco.support import is_inert

_INPUTS = ("qpos", "qvel", "mocap_pos", "mocap_quat")
_STALE = "lets mj_step2 go on from a state that has changed since mj_step1. Call mj_forward after the change"
_FLAGS, _ACTUATION = "opt.disableflags", int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)


def scratch_like(field: Memory) -> Memory:
    cell = Memory(np.full(field.initial.size, math.inf), field.key, 0)
    cell.dtype = np.dtype(float)
    return cell


class FirstHalf:
    """`mj_forward` has one too. Its inputs are infinite in the lanes that have none to go on from."""

    def __init__(self, run: Interpreter, model: Any, fields: dict[str, Memory]) -> None:
        self._run, self._model, self._fields = run, model, fields
        self._inputs = {name: scratch_like(fields[name]) for name in _INPUTS if name in fields}
        self._changes: dict[str, Any] | None = None  # To the model, at the latest one in the code.
        self.is_seen = False  # In this reset or step.

    def begin_step(self, goes_on: bool) -> None:
        self.forget()
        self.is_seen, self._changes = goes_on, None
        for name, cell in self._inputs.items() if goes_on else ():
            self._run.set(cell, self._run.get(self._fields[name]))

    def forget(self) -> None:
        for cell in self._inputs.values():
            self._run.set(cell, cell.initial)

    def note(self, changes: dict[str, Any]) -> None:
        self.is_seen, self._changes = True, changes
        for name, cell in self._inputs.items():
            self._run.set(cell, self._run.get(self._fields[name]))

    def check(self, changes: dict[str, Any], but: str = "") -> None:
        """Refuse to go on if anything has changed since, but for one input."""
        differs: Item = not self.is_seen or self._model_differs(changes)
        for name, cell in self._inputs.items() if not differs else ():
            earlier = self._run.get(cell).tolist()
            if name == "qvel" and self._switched(changes) and self._actuators_feel_velocity():
                differs = differs | (sum(map(abs, earlier)) > 0)  # Without actuation, MuJoCo took theirs as zero.
            for now, then in zip(self._run.get(self._fields[name]).tolist(), earlier, strict=True):
                differs = differs | (now is not then and name != but and abs(now - then) > 0)
        self._run.refuse_if(differs, _STALE)

    def other_qpos(self) -> Any:
        """The positions that it saw, unless they are plainly the present ones."""
        then, now = self._run.get(self._inputs["qpos"]), self._run.get(self._fields["qpos"])
        return None if then is now else then

    def _switched(self, changes: dict[str, Any]) -> Any:
        both = changes, changes if self._changes is None else self._changes
        now, then = (np.asarray(own.get(_FLAGS, self._model.opt.disableflags)).item() for own in both)
        return int(now) ^ int(then) if type(now) in (int, float) and type(then) in (int, float) else -1

    def _model_differs(self, changes: dict[str, Any]) -> bool:
        if (earlier := self._changes) is None:
            return False
        names = [name for name in {*changes, *earlier} - {_FLAGS} if not is_inert(name)]
        return bool(self._switched(changes) & ~_ACTUATION) or any(changes.get(n) is not earlier.get(n) for n in names)

    def _actuators_feel_velocity(self) -> bool:
        return bool(self._model.actuator_gainprm[:, 2].any() or self._model.actuator_biasprm[:, 2].any())

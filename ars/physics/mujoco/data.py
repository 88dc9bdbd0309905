"""`MjData` in two parts: `Data` holds what outlives a call, and a `DerivedData` holds what is derived from it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ars.compiler.ir import Block, Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar, current_block, in_scope
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.warmstart import Warmstart
from ars.physics.vectors import Matrix, Vector, constant, zeros

Result = TypeVar("Result")
Stage = Callable[[Model, "DerivedData"], Result]

FIELDS: dict[str, str] = {}  # Each derived field, and the function of MuJoCo's that computes it.
_FIELD_STAGES: dict[str, Stage[Matrix]] = {}


class Data:
    def __init__(self, m: Model, applied: Mapping[str, Iterable[int]] | None = None) -> None:
        """`applied` names the items of `qfrc_applied` and `xfrc_applied` that can be other than zero.

        It may also name items of `eq_active` that can differ from the model's. That is then an input too.
        """
        self._applied = {name: frozenset(map(int, items)) for name, items in (applied or {}).items()}
        self.inputs = {
            name: Slots(len(values), Type.DOUBLE if name in ("qpos", "time") else None)
            for name, values in initial_inputs(m).items()
            if name != "eq_active" or name in self._applied
        }
        self._initial = initial_inputs(m)
        self.warmstart = Warmstart(m)
        self.kept = [*self.inputs.values(), *self.warmstart.arrays]

    def read(self, name: str) -> Vector:
        """An input, with constants for the items that cannot change."""
        if name not in ("qfrc_applied", "xfrc_applied", "eq_active"):
            return self.inputs[name].read()
        values = self._initial[name].copy()
        for item in sorted(self._applied.get(name, ())):
            values[item] = self.inputs[name][item]
        return values

    def reset(self, m: Model, lanes: Scalar) -> None:
        for name, values in initial_inputs(m).items():
            if name in ("qfrc_applied", "xfrc_applied", "eq_active"):
                for item in sorted(self._applied.get(name, ())):
                    self.inputs[name].write([values[item]], item, only=lanes)
            else:
                self.inputs[name].write(values, only=lanes)
        self.warmstart.forget(lanes)


def initial_inputs(m: Model) -> dict[str, Vector]:
    """As `mj_resetData` leaves them."""
    mocap = sorted(np.flatnonzero(m.body_mocapid >= 0), key=m.body_mocapid.__getitem__)
    return {
        "qpos": m.qpos0,
        "qvel": zeros(m.nv),
        "act": zeros(m.na),
        "ctrl": zeros(m.nu),
        "time": zeros(1),
        "mocap_pos": m.body_pos[mocap].ravel(),
        "mocap_quat": m.body_quat[mocap].ravel(),
        "qfrc_applied": zeros(m.nv),
        "xfrc_applied": zeros(6 * m.nbody),
        "eq_active": constant(m.eq_active0),
    }


class DerivedData:
    """The model at one state. A stage is traced when it is first asked for, and `FIELDS` are attributes.

    `read` gives an input by its name. Without a `warmstart`, the solver starts cold and leaves nothing behind.
    """

    def __init__(self, m: Model, read: Callable[[str], Vector], warmstart: Warmstart | None = None) -> None:
        self.model, self.warmstart, self._read = m, warmstart, read
        self.sensed = self  # The evaluation that the sensors saw.
        self.overwritten: dict[str, Slots] = {}  # Fields that the integrator then changed.
        self._results: dict[object, tuple[Block | None, Any]] = {}

    def once(self, key: object, compute: Callable[[], Result]) -> Result:
        """What was traced inside a branch or a loop is gone after it, and is then traced again."""
        if key not in self._results or not in_scope(self._results[key][0]):
            self._results[key] = current_block(), compute()
        return self._results[key][1]

    def provide(self, stage: Stage[Result], result: Result) -> None:
        """Take over a result that lies in memory, from another evaluation of the same state."""
        self._results[stage] = None, result

    def input(self, name: str) -> Vector:
        return self.once(name, lambda: self._read(name))

    @property
    def qpos(self) -> Vector:
        return self.input("qpos")

    @property
    def qvel(self) -> Vector:
        return self.input("qvel")

    def __getattr__(self, name: str) -> Matrix:
        if name not in _FIELD_STAGES:
            raise AttributeError(name)
        if name in self.overwritten:
            return self.overwritten[name].read()
        return _FIELD_STAGES[name](self.model, self).copy()


def stage(compute: Stage[Result]) -> Stage[Result]:
    """Computed once for each evaluation. Nobody may write to its result."""

    @functools.wraps(compute)
    def shared(m: Model, d: DerivedData) -> Result:
        return d.once(shared, lambda: compute(m, d))

    return shared


def field(function: str) -> Callable[[Stage[Matrix]], Stage[Matrix]]:
    """A stage that is the field of `MjData` of the same name, which MuJoCo computes in `function`."""

    def register(compute: Stage[Matrix]) -> Stage[Matrix]:
        FIELDS[compute.__name__], _FIELD_STAGES[compute.__name__] = function, stage(compute)
        return _FIELD_STAGES[compute.__name__]

    return register

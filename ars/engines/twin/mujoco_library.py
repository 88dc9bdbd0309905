"""MuJoCo as a library that the interpreter knows: the stand-ins for its functions, and the reader of its structs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from ars.compiler.deferred import deferred_calls
from ars.compiler.ir import Storage
from ars.compiler.memory import Slots
from ars.compiler.python.heap import MISSING, Item
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.library.registry import interpreted
from ars.compiler.python.natives import natively
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Method
from ars.compiler.tracer import current_trace
from ars.engines.twin import mujoco_contacts, mujoco_helpers
from ars.engines.twin.library import Library
from ars.engines.twin.mujoco_lookups import LOOKUPS, NAMED, look_up
from ars.engines.twin.mujoco_simulation import (
    CONTACTS,
    INPUTS,
    NOT_COMPUTED,
    ON_REQUEST,
    STAGES,
    MujocoSimulation,
    PhysicsCall,
)
from ars.envs.divergence import DEEPLY, held_by
from ars.physics.mujoco import api as mj
from ars.physics.mujoco.warmstart import CONTACT_ROWS


def _one_by_one(model: Any, data: Any, steps: int) -> None:
    for _ in range(steps):
        mujoco.mj_step(model, data)


def _refuse_reset(env: Any) -> None:
    raise Refusal("resets dm_control's task within a step. Leave resets to the trainer")


class MujocoLibrary(Library):
    def __init__(self, run: Interpreter, core: Any, playing: Slots) -> None:
        self._run, self._playing = run, playing
        self._simulations: dict[int, MujocoSimulation] = {}
        self._stepped: list[MujocoSimulation] = []
        self._calm = SimpleNamespace(
            number=np.zeros(int(mujoco.mjtWarning.mjNWARNING), int)
        )  # A lane gets NaN instead.
        for data in held_by(core, mujoco.MjData, DEEPLY):
            self._simulation(data)
        functions: dict[str, Callable[..., Any]] = {
            "mj_step": self._step,
            "mj_step2": lambda m, d: self._simulation(d).finish_step(self._is_partial()),
            "mj_forward": partial(self._evaluate, None),
            "mj_contactForce": partial(interpreted, mujoco_contacts.contact_force),
            "mj_camlight": lambda m, d: None,
            "mj_resetData": lambda m, d: self._simulation(d).reset(),
            "mj_resetDataKeyframe": lambda m, d, key: self._simulation(d).reset(key),
            **{name: partial(self._evaluate, stages) for name, stages in STAGES.items()},
            **{name: lambda m, d, name=name: self._simulation(d).request(name) for name in ON_REQUEST},
            **{name: partial(look_up, getattr(mujoco, name)) for name in LOOKUPS},
            **{name: partial(interpreted, function) for name, function in mujoco_helpers.FUNCTIONS.items()},
        }
        run.stand_ins |= {id(getattr(mujoco, name)): function for name, function in functions.items()}
        run.stand_ins[id(look_up)] = look_up
        run.structs[mujoco.MjData.__module__] = self._attribute

    def _simulation(self, data: Any) -> MujocoSimulation:
        if not isinstance(data, mujoco.MjData):
            raise Refusal("calls MuJoCo on an MjData that is not always the same one. Make it in the constructor")
        if id(data) not in self._simulations:
            self._simulations[id(data)] = MujocoSimulation(self._run, data.model, data, self._playing)
        return self._simulations[id(data)]

    def _attribute(self, struct: Any, name: str) -> Any:
        if isinstance(struct, mujoco.MjData):
            self._simulation(struct)
            if name in ("warning", "time"):
                return self._calm if name == "warning" else MISSING
            if name == "ncon":
                return self._run.call(mujoco_contacts.count_of, self._simulation(struct).contacts(only_counted=True))
            if name == CONTACTS:
                return self._run.call(mujoco_contacts.Contacts, struct, self._simulation(struct).contacts())
            is_field = isinstance(getattr(type(struct), name, None), property)
            if is_field and name not in (*INPUTS, *mj.FIELDS, "model"):
                return self._run.give_up(NOT_COMPUTED.format(name))
        found = natively(getattr, struct, name) if not hasattr(struct, name) else getattr(struct, name)
        if callable(found):
            return Method(look_up, found) if name in NAMED else MISSING
        return MISSING if isinstance(struct, mujoco.MjOption) and not isinstance(found, np.ndarray) else found

    def _evaluate(self, stages: tuple[str, ...] | None, m: Any, d: Any, steps: int = 0) -> None:
        self._simulation(d).evaluate(stages, steps, self._is_partial())

    def _is_partial(self) -> bool:
        return self._run.active is not self.all_lanes

    def _step(self, m: Any, d: Any, nstep: Any = 1) -> None:
        if type(nstep) is not int and not isinstance(nstep, np.integer):
            self._run.call(_one_by_one, m, d, nstep)
        elif nstep > 0:
            self._evaluate(None, m, d, int(nstep))

    def begin_step(self, lanes: Item) -> None:
        super().begin_step(lanes)
        for simulation in self._simulations.values():
            simulation.begin_step()
        if control := sys.modules.get("dm_control.rl.control"):
            # Its `step` resets once an episode has ended. No lane gets there, so it need not be traced again.
            self._run.stand_ins[id(control.Environment.reset)] = _refuse_reset

    def end_call(self) -> None:
        for simulation in self._simulations.values():
            simulation.end_call()

    def prepare(self) -> None:
        calls = [call for call in deferred_calls(current_trace().program) if type(call) is PhysicsCall]
        self._stepped = list(dict.fromkeys(call.simulation for call in calls))
        self.is_used = bool(self._stepped)
        for simulation in self._stepped:
            simulation.prepare([call for call in calls if call.simulation is simulation])

    def begin_episode(self, starting: Item) -> None:
        for simulation in self._stepped:
            simulation.traced_data.warmstart.forget(starting)

    def kept_arrays(self) -> list[Slots]:
        return [slots for simulation in self._stepped for slots in simulation.traced_data.warmstart.arrays]

    def clear_leftovers(self, values: dict[Storage, Any]) -> None:
        for warmstart in (simulation.traced_data.warmstart for simulation in self._stepped):
            residuals, solves, last_seen = (values[slots.storage] for slots in warmstart.arrays)
            last_seen[...], solves[...] = last_seen == solves, 1
            residuals[:, warmstart.first_contact : warmstart.first_packed][last_seen.repeat(CONTACT_ROWS, 1) == 0] = 0
            residuals[:, warmstart.first_packed :] = 0

    def is_in_contact(self) -> bool:
        return any(simulation.data.nefc for simulation in self._stepped)

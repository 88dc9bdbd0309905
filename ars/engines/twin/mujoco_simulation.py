"""One `MjData` and its model, as the interpreter sees them.

Their arrays are memory like any other, so views and named access need no code here. `mj_step` and its kin read that
memory, call our physics, and write the fields that MuJoCo's own would.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np

from ars.compiler.deferred import defer
from ars.compiler.functions import to_single
from ars.compiler.ir import Block, Storage, Type
from ars.compiler.memory import Slots
from ars.compiler.python.heap import MISSING, Cell, Field, Item, Memory
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.natives import has_traced
from ars.compiler.python.paths import Again
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Unknown, item_of
from ars.compiler.tracer import current_trace, double, is_traced, where
from ars.engines.twin.library import only_in
from ars.engines.twin.mujoco_halves import FirstHalf, scratch_like
from ars.physics.integration import advanced_positions
from ars.physics.mujoco import api as mj
from ars.physics.mujoco.contact_list import LIST_SIZE, MOST_LISTED, contact_list
from ars.physics.mujoco.support import is_inert
from ars.physics.vectors import vector

INPUTS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "qfrc_applied", "xfrc_applied", "eq_active")
_CHANGED_BY_A_STEP = ("qpos", "qvel", "act")
# Places in the world, which may be far from its origin.
_IN_DOUBLE = ("qpos", "xpos", "xipos", "geom_xpos", "site_xpos", "subtree_com")
ON_REQUEST = ("mj_rnePostConstraint", "mj_subtreeVel")
_PLACING = ("mj_kinematics", "mj_comPos", "mj_tendon", "mj_transmission")
_FIRST_HALF = (*_PLACING, "mj_comVel", "mj_fwdVelocity", "mj_passive", "mj_subtreeVel")
# The stages that a function runs, besides `mj_forward`, which runs all but those on request.
STAGES: dict[str, tuple[str, ...]] = {name: (name,) for name in (*_PLACING, "mj_comVel")}
STAGES |= {"mj_fwdPosition": _PLACING, "mj_step1": _FIRST_HALF}
_SENSORS_THAT_REQUEST = {
    "mj_rnePostConstraint": ("ACCELEROMETER", "FORCE", "TORQUE", "FRAMELINACC", "FRAMEANGACC"),
    "mj_subtreeVel": ("SUBTREELINVEL", "SUBTREEANGMOM"),
}
_LARGEST_FIELD = 2**16  # Bytes. Meshes and textures are larger, and no episode changes those.
NOT_COMPUTED = "reads MuJoCo's `{}`, which the twin does not compute. Use a sensor or a body's pose"
_NO_STEP_BEFORE = "calls {} with no step before it. Call it just after mj_step"
CONTACTS, _EARLY_SENSORS, _MOVED = "contact", "early sensors", "moved qpos"
# What a try at tracing may learn that the code needs. Others do not pay for them.
_LISTS_CONTACTS, _ENDS_HALFWAY = "MuJoCo's list of contacts", "a step that begins with mj_step2"
_UNLISTED = np.append(-1.0, np.zeros(LIST_SIZE - 1))


@dataclass(frozen=True, eq=False)
class PhysicsCall:
    """A call of the physics, to be traced once it is known which fields are read."""

    simulation: MujocoSimulation
    steps: int
    inputs: dict[str, Any]
    changes: dict[str, Any]  # To the model.
    outputs: dict[str, Slots]
    lanes: Item
    is_partial: bool
    block: Block | None  # That it was made in.

    def __call__(self, read: set[Storage]) -> None:
        own, data = self.simulation, self.simulation.traced_data
        wanted = {name: slots for name, slots in self.outputs.items() if slots.storage in read}
        if not wanted:
            return
        model, kept = own.traced_model.replace(**self.changes), [slots.storage for slots in data.warmstart.arrays]
        with only_in(self.lanes if self.is_partial else True, kept if self.steps else []):
            for name, slots in data.inputs.items():
                items = self.inputs[name]
                if name == "qpos":  # NaN fails every comparison, so other lanes ask for no contact and no solver.
                    items = [where(self.lanes & own.playing[0], item, math.nan) for item in items]
                slots.write(items)
            result = mj.step(model, data, self.steps) if self.steps else mj.forward(model, data)
            if _MOVED in self.inputs:
                qpos, qvel = vector(*map(double, self.inputs[_MOVED])), data.inputs["qvel"].read()
                data.inputs["qpos"].write(advanced_positions(model.tree, qpos, qvel, model.opt.timestep))
            for name, slots in wanted.items():
                if name in _CHANGED_BY_A_STEP:
                    slots.write(data.inputs[name].read())
                elif name == _EARLY_SENSORS:
                    slots.write(item for number in own.early_sensors for item in mj.sensor(model, result, number))
                else:
                    slots.write(contact_list(model, result) if name == CONTACTS else np.ravel(getattr(result, name)))


def _arrays_of(struct: Any) -> dict[str, Any]:
    names = [name for name, member in vars(type(struct)).items() if isinstance(member, property)]
    values = ((name, getattr(struct, name)) for name in names if not name.startswith("_"))
    return {
        name: value
        for name, value in values
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "biuf"
    }


class MujocoSimulation:
    traced_model: mj.Model
    traced_data: mj.Data

    def __init__(self, run: Interpreter, model: Any, data: Any, playing: Slots) -> None:
        self._run, self.model, self.data, self.playing = run, model, data, playing
        self._fresh = mujoco.MjData(model)
        # An array that a new MjData lacks lies in its arena, and moves.
        self.fields = {name: self._named(getattr(data, name), name) for name in _arrays_of(self._fresh)}
        for name, memory in self.fields.items():
            if name not in (*INPUTS, *mj.FIELDS):
                run.unknowable[memory] = NOT_COMPUTED.format(name)
        arrays = _arrays_of(model) | {f"opt.{name}": array for name, array in _arrays_of(model.opt).items()}
        self._model_fields = {
            name: self._named(array, name) for name, array in arrays.items() if array.nbytes <= _LARGEST_FIELD
        }
        self._options = [run.cell(Field, model.opt, name) for name in _numbers_of(model.opt)]
        self._time = run.cell(Field, data, "time")
        sensors = {mujoco.mjtSensor(kind).name.removeprefix("mjSENS_") for kind in model.sensor_type}
        self._unrequested = {stage for stage, kinds in _SENSORS_THAT_REQUEST.items() if sensors.isdisjoint(kinds)}
        # What the stages on request would give now.
        self._offered: dict[str, Cell] = {}
        for name, stage in mj.FIELDS.items():
            if stage in ON_REQUEST and name in self.fields:
                self._offered[name] = cell = scratch_like(self.fields[name])
                run.unknowable[cell] = _NO_STEP_BEFORE.format(stage)
        self._listed = _UNLISTED.copy()
        self._contacts = self._named(self._listed, CONTACTS)
        self._placed: Any = MISSING  # The `qpos` that the bodies' frames are of.
        self._lists_contacts = _LISTS_CONTACTS in run.lessons.needs
        self.early_sensors = np.flatnonzero(model.sensor_needstage < int(mujoco.mjtStage.mjSTAGE_ACC)).tolist()
        self._first_half = FirstHalf(run, model, self.fields)
        self._second_half: tuple[PhysicsCall, dict[str, Any]] | None = None  # With the inputs that it left.

    def _named(self, array: Any, name: str) -> Memory:
        memory = self._run.memory_of(array)
        memory.key = name
        return memory

    def reset(self, key: Any = None) -> None:
        if has_traced(key):
            raise Refusal("resets to a keyframe that varies. Copy from model.key_qpos and model.key_qvel instead")
        mujoco.mj_resetData(self.model, self._fresh) if key is None else mujoco.mj_resetDataKeyframe(
            self.model, self._fresh, key
        )
        for name, memory in self.fields.items():
            if name in (*INPUTS, *mj.FIELDS):
                self._run.set(memory, getattr(self._fresh, name).flatten())
        self._run.set(self._time, self._fresh.time)
        self._first_half.forget()
        if self._lists_contacts:
            self._run.set(self._contacts, np.zeros(LIST_SIZE))
        for name in ("qpos0", "body_pos", "body_quat"):
            if name in self._changes() and (name == "qpos0" or self.model.nmocap):
                raise Refusal(f"resets the data after `{name}` was changed. Change it after the reset, or set the data")

    def begin_step(self) -> None:
        """What an audit could not copy from the real simulator is no part of the state."""
        self._forget_contacts()
        self._first_half.begin_step(_ENDS_HALFWAY in self._run.lessons.needs)  # `end_call` has seen to that.

    def end_call(self) -> None:
        if _ENDS_HALFWAY in self._run.lessons.needs and self._placed is not MISSING:
            self._first_half.check(self._changes())

    def finish_step(self, is_partial: bool) -> None:
        """`mj_step2`, which is a whole step if nothing has changed since the first half."""
        if self.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
            raise Refusal("calls mj_step2, which turns RK4 into Euler's method. Call mj_step")
        if not self._first_half.is_seen:
            self._need(_ENDS_HALFWAY)
        self._first_half.check(self._changes(), but="qpos")
        self._second_half = None
        call = self.evaluate(None, 1, is_partial, seen_qpos := self._first_half.other_qpos())
        if seen_qpos is None:
            self._second_half = call, {name: self._run.get(memory) for name, memory in self._inputs()}

    def _inputs(self) -> list[tuple[str, Memory]]:
        return [(name, self.fields[name]) for name in INPUTS if name in self.fields]

    def _joined(self, call: PhysicsCall) -> PhysicsCall:
        """Steps straight after `mj_step2` are taken in one loop with it, so that their code is there once."""
        (earlier, left), self._second_half = self._second_half or (call, None), None
        if not (left and call.steps and call.lanes is earlier.lanes and call.changes.keys() == earlier.changes.keys()):
            return call
        is_same = all(self._run.get(memory) is left[name] for name, memory in self._inputs())
        is_same &= all(items is earlier.changes[name] for name, items in call.changes.items())
        is_same &= earlier.block is current_trace().block and not is_traced(call.inputs["time"][0])
        return replace(call, steps=earlier.steps + call.steps, inputs=earlier.inputs) if is_same else call

    def _need(self, need: str) -> None:
        if need not in self._run.lessons.needs:
            self._run.lessons.needs.add(need)
            raise Again

    def _forget_contacts(self) -> None:
        if self._lists_contacts:
            self._run.set(self._contacts, _UNLISTED)

    def contacts(self, only_counted: bool = False) -> Any:
        self._need(_LISTS_CONTACTS)
        count = self._run.get(self._contacts)[:1].tolist()[0]
        self._run.refuse_if(count < 0, "reads contacts that this step did not find. Call mj_forward or mj_step first")
        if not only_counted:
            self._run.refuse_if(count > MOST_LISTED, f"reads a list of over {MOST_LISTED} contacts. Use a touch sensor")
        return self._listed

    def _changes(self) -> dict[str, Any]:
        changes = {}
        for name, memory in self._model_fields.items():
            if (flat := self._run.get(memory)) is not memory.initial and (
                flat.dtype == object or (flat != memory.initial).any()
            ):
                changes[name] = flat
        for cell in self._options:
            if (value := self._run.get(cell)) is not cell.initial:
                changes[f"opt.{cell.key}"] = np.array(self._item(value), object)
        return changes

    def _item(self, value: Any) -> Item:
        value = self._run.call(float, value)
        return self._run.unknown(value.reason) if type(value) is Unknown else item_of(value)

    def evaluate(
        self, stages: tuple[str, ...] | None, steps: int, is_partial: bool, seen_qpos: Any = None
    ) -> PhysicsCall:
        """None is all the stages of `mj_forward`. With `seen_qpos`, a step has the forces of those positions."""
        run, changes = self._run, self._changes()
        inputs = {name: run.get(self.fields[name]) if name in self.fields else np.zeros(0) for name in INPUTS}
        if stages and stages[0] != "mj_kinematics" and self._placed is not inputs["qpos"]:
            raise Refusal(f"calls {stages[0]} on frames that are out of date. Call mj_kinematics or mj_forward first")
        self._placed = None if steps else inputs["qpos"]
        if current_trace().program.real is Type.SINGLE and inputs["xfrc_applied"].dtype == object:
            # Taking it from `cfrc_ext` must leave exactly nothing where there is no contact.
            inputs["xfrc_applied"] = np.array(list(map(to_single, inputs["xfrc_applied"])), object)
            run.set(self.fields["xfrc_applied"], inputs["xfrc_applied"])
        has_clock = mujoco.mjtSensor.mjSENS_CLOCK in self.model.sensor_type.tolist()
        inputs["time"] = np.array([self._item(run.get(self._time)) if has_clock else 0.0], object)
        names = [name for name, stage in mj.FIELDS.items() if stages is None or stage in stages]
        outputs = {
            name: Slots(self.fields[name].initial.size, Type.DOUBLE if name in _IN_DOUBLE else None, temporary=True)
            for name in (*names, *_CHANGED_BY_A_STEP * bool(steps))
            if name in self.fields
        }
        if stages is None and self._lists_contacts:
            outputs[CONTACTS] = Slots(LIST_SIZE, Type.DOUBLE, temporary=True)
        elif stages in (_PLACING, _FIRST_HALF):  # MuJoCo finds the contacts there, and the twin only with their forces.
            self._forget_contacts()
        if stages is _FIRST_HALF and self.early_sensors:
            outputs[_EARLY_SENSORS] = Slots(int(self.model.sensor_dim[self.early_sensors].sum()), temporary=True)
        if stages in (None, _FIRST_HALF) and not steps:
            self._first_half.note(changes)
        else:
            self._first_half.forget()
        if seen_qpos is not None:
            inputs["qpos"], inputs[_MOVED] = seen_qpos, inputs["qpos"]
        inputs = {name: items.tolist() for name, items in inputs.items()}
        call = PhysicsCall(self, steps, inputs, changes, outputs, run.active, is_partial, current_trace().block)
        call = self._joined(call)
        changed = (item for items in call.changes.values() for item in items.flat)
        defer(call, [call.lanes, *changed, *(item for items in call.inputs.values() for item in items)])
        count = run.operations()
        for name, slots in outputs.items():
            items, stage = slots.read(), mj.FIELDS.get(name)
            if stage in ON_REQUEST:
                run.set(self._offered[name], items)
            if name == _EARLY_SENSORS:
                self._set_early_sensors(items)
            elif stage not in self._unrequested:
                run.set(self._contacts if name == CONTACTS else self.fields[name], items)
        if stages is _FIRST_HALF:  # MuJoCo would mix the new frames with the last step's forces.
            cell, reason = self._offered["cfrc_ext"], _NO_STEP_BEFORE.format("mj_rnePostConstraint")
            run.set(cell, np.full(cell.initial.size, run.unknown(f"{run.place()} {reason}"), object))
        run.discount(count)
        if steps:
            run.long_calls += 1
            run.call(_advance_clock, self.model, self.data, steps)
        return call

    def _set_early_sensors(self, items: Any) -> None:
        """Those of forces and accelerations keep what the last step gave."""
        readings = self._run.get(self.fields["sensordata"]).astype(object)
        readings[np.isin(np.arange(self.model.nsensor), self.early_sensors).repeat(self.model.sensor_dim)] = items
        self._run.set(self.fields["sensordata"], readings)

    def request(self, stage: str) -> None:
        for name, cell in self._offered.items():
            if mj.FIELDS[name] == stage:
                self._run.set(self.fields[name], self._run.get(cell))

    def prepare(self, calls: list[PhysicsCall]) -> None:
        for name, memory in self._model_fields.items() if _ENDS_HALFWAY in self._run.lessons.needs else ():
            if (writer := self._run.writers.maps[0].get(memory)) and not is_inert(name):
                refusal = Refusal(f"changes `{name}` between mj_step1 and mj_step2. Call mj_step instead")
                refusal.place = writer
                raise refusal
        self.traced_model = mj.Model(self.model)
        applied: dict[str, set[int]] = {}
        for name in ("qfrc_applied", "xfrc_applied", "eq_active"):
            usual = self.model.eq_active0.tolist() if name == "eq_active" else [0.0] * len(calls[0].inputs[name])
            for call in calls:
                for item, (value, plain) in enumerate(zip(call.inputs[name], usual, strict=True)):
                    if is_traced(value) or value != plain:
                        applied.setdefault(name, set()).add(item)
        self.traced_data = mj.Data(self.traced_model, applied)


def _numbers_of(struct: Any) -> list[str]:
    names = [name for name, member in vars(type(struct)).items() if isinstance(member, property)]
    return [name for name in names if type(getattr(struct, name)) in (int, float)]


def _advance_clock(model: Any, data: Any, steps: int) -> None:
    for _ in range(steps):
        data.time += model.opt.timestep

"""MuJoCo as a library that the interpreter knows.

The arrays of a real `MjModel` and `MjData` are memory like any other, so views and named access need no code here.
`mj_step` and its kin read that memory, call our physics, and write the fields that MuJoCo's own would.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from ars.compiler.deferred import defer, deferred_calls
from ars.compiler.functions import to_single
from ars.compiler.ir import Storage, Type
from ars.compiler.memory import Slots
from ars.compiler.python.heap import MISSING, Cell, Field, Item, Memory
from ars.compiler.python.interpreter import Interpreter
from ars.compiler.python.library.registry import interpreted
from ars.compiler.python.natives import has_traced, natively, plainly
from ars.compiler.python.refusals import Refusal
from ars.compiler.python.values import Method, Unknown, item_of
from ars.compiler.tracer import current_trace, is_traced, where
from ars.engines.twin import mujoco_contacts, mujoco_helpers
from ars.engines.twin.library import Library, only_in
from ars.envs.divergence import held_by
from ars.physics.mujoco import api as mj
from ars.physics.mujoco.contact_list import LIST_SIZE, MOST_LISTED, contact_list
from ars.physics.mujoco.warmstart import CONTACT_ROWS

_INPUTS = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat", "qfrc_applied", "xfrc_applied", "eq_active")
_CHANGED_BY_A_STEP = ("qpos", "qvel", "act")
# Places in the world, which may be far from its origin.
_IN_DOUBLE = ("qpos", "xpos", "xipos", "geom_xpos", "site_xpos", "subtree_com")
_ON_REQUEST = ("mj_rnePostConstraint", "mj_subtreeVel")
_PLACING = ("mj_kinematics", "mj_comPos", "mj_tendon", "mj_transmission")
# The stages that a function runs, besides `mj_forward`, which runs all but those on request.
_STAGES = {name: (name,) for name in (*_PLACING, "mj_comVel")} | {"mj_fwdPosition": _PLACING}
_SENSORS_THAT_REQUEST = {
    "mj_rnePostConstraint": ("ACCELEROMETER", "FORCE", "TORQUE", "FRAMELINACC", "FRAMEANGACC"),
    "mj_subtreeVel": ("SUBTREELINVEL", "SUBTREEANGMOM"),
}
_LARGEST_FIELD = 2**16  # Bytes. Meshes and textures are larger, and no episode changes those.
_LOOKUPS = ("mj_name2id", "mj_id2name", "mj_getTotalmass", "mj_version")
_NOT_COMPUTED = "reads MuJoCo's `{}`, which the twin does not compute. Use a sensor or a body's pose"
_CONTACTS, _MOST_ELEMENTS = "contact", 250
_UNLISTED = np.append(-1.0, np.zeros(LIST_SIZE - 1))


@dataclass(frozen=True, eq=False)
class _Call:
    """A call of the physics, to be traced once it is known which fields are read."""

    simulation: _Simulation
    steps: int
    inputs: dict[str, Any]
    changes: dict[str, Any]  # To the model.
    outputs: dict[str, Slots]
    lanes: Item
    is_partial: bool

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
            for name, slots in wanted.items():
                if name in _CHANGED_BY_A_STEP:
                    slots.write(data.inputs[name].read())
                else:
                    slots.write(contact_list(model, result) if name == _CONTACTS else np.ravel(getattr(result, name)))


def _arrays_of(struct: Any) -> dict[str, Any]:
    names = [name for name, member in vars(type(struct)).items() if isinstance(member, property)]
    values = ((name, getattr(struct, name)) for name in names if not name.startswith("_"))
    return {
        name: value
        for name, value in values
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "biuf"
    }


class _Simulation:
    """One `MjData` and its model."""

    traced_model: mj.Model
    traced_data: mj.Data

    def __init__(self, run: Interpreter, model: Any, data: Any, playing: Slots) -> None:
        self._run, self.model, self.data, self.playing = run, model, data, playing
        self._fresh = mujoco.MjData(model)
        # An array that a new MjData lacks lies in its arena, and moves.
        self.fields = {name: self._named(getattr(data, name), name) for name in _arrays_of(self._fresh)}
        for name, memory in self.fields.items():
            if name not in (*_INPUTS, *mj.FIELDS):
                run.unknowable[memory] = _NOT_COMPUTED.format(name)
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
            if stage in _ON_REQUEST and name in self.fields:
                self._offered[name] = cell = Memory(np.zeros(self.fields[name].initial.size), name, 0)
                cell.dtype = np.dtype(float)
                run.unknowable[cell] = f"calls {stage} with no step before it. Call it just after mj_step"
        self._listed = _UNLISTED.copy()
        self._contacts = self._named(self._listed, _CONTACTS)
        self._placed: Any = None  # The `qpos` that the bodies' frames are of.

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
            if name in (*_INPUTS, *mj.FIELDS):
                self._run.set(memory, getattr(self._fresh, name).flatten())
        self._run.set(self._time, self._fresh.time)
        self._run.set(self._contacts, np.zeros(LIST_SIZE))
        for name in ("qpos0", "body_pos", "body_quat"):
            if name in self._changes() and (name == "qpos0" or self.model.nmocap):
                raise Refusal(f"resets the data after `{name}` was changed. Change it after the reset, or set the data")

    def forget_contacts(self) -> None:
        """They are no part of the state, since an audit could not copy them from the real simulator."""
        self._run.set(self._contacts, _UNLISTED)

    def contacts(self) -> Any:
        count = self._run.get(self._contacts)[:1].tolist()[0]
        self._run.refuse_if(count < 0, "reads contacts that this step did not find. Call mj_forward or mj_step first")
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

    def evaluate(self, stages: tuple[str, ...] | None, steps: int, is_partial: bool) -> None:
        """None is all the stages of `mj_forward`."""
        run = self._run
        inputs = {name: run.get(self.fields[name]) if name in self.fields else np.zeros(0) for name in _INPUTS}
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
        if stages is None:
            outputs[_CONTACTS] = Slots(LIST_SIZE, Type.DOUBLE, temporary=True)
        elif stages is _PLACING:  # MuJoCo finds the contacts there, and the twin only with their forces.
            self.forget_contacts()
        inputs = {name: items.tolist() for name, items in inputs.items()}
        call = _Call(self, steps, inputs, self._changes(), outputs, run.active, is_partial)
        changed = (item for items in call.changes.values() for item in items.flat)
        defer(call, [call.lanes, *changed, *(item for items in inputs.values() for item in items)])
        count = run.operations()
        for name, slots in outputs.items():
            items, stage = slots.read(), mj.FIELDS.get(name)
            if stage in _ON_REQUEST:
                run.set(self._offered[name], items)
            if stage not in self._unrequested:
                run.set(self._contacts if name == _CONTACTS else self.fields[name], items)
        run.discount(count)
        if steps:
            run.long_calls += 1
            run.call(_advance_clock, self.model, self.data, steps)

    def request(self, stage: str) -> None:
        for name, cell in self._offered.items():
            if mj.FIELDS[name] == stage:
                self._run.set(self.fields[name], self._run.get(cell))

    def prepare(self, calls: list[_Call]) -> None:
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


def _one_by_one(model: Any, data: Any, steps: int) -> None:
    for _ in range(steps):
        mujoco.mj_step(model, data)


class MujocoLibrary(Library):
    def __init__(self, run: Interpreter, core: Any, playing: Slots) -> None:
        self._run, self._playing = run, playing
        self._simulations: dict[int, _Simulation] = {}
        self._stepped: list[_Simulation] = []
        self._calm = SimpleNamespace(
            number=np.zeros(int(mujoco.mjtWarning.mjNWARNING), int)
        )  # A lane gets NaN instead.
        for data in held_by(core, mujoco.MjData):
            self._simulation(data)
        functions: dict[str, Callable[..., Any]] = {
            "mj_step": self._step,
            "mj_forward": partial(self._evaluate, None),
            "mj_contactForce": partial(interpreted, mujoco_contacts.contact_force),
            "mj_camlight": lambda m, d: None,
            "mj_resetData": lambda m, d: self._simulation(d).reset(),
            "mj_resetDataKeyframe": lambda m, d, key: self._simulation(d).reset(key),
            **{name: partial(self._evaluate, stages) for name, stages in _STAGES.items()},
            **{name: lambda m, d, name=name: self._simulation(d).request(name) for name in _ON_REQUEST},
            **{name: partial(_look_up, getattr(mujoco, name)) for name in _LOOKUPS},
            **{name: partial(interpreted, function) for name, function in mujoco_helpers.FUNCTIONS.items()},
        }
        run.stand_ins |= {id(getattr(mujoco, name)): function for name, function in functions.items()}
        run.stand_ins[id(_look_up)] = _look_up
        run.structs[mujoco.MjData.__module__] = self._attribute

    def _simulation(self, data: Any) -> _Simulation:
        if not isinstance(data, mujoco.MjData):
            raise Refusal("calls MuJoCo on an MjData that is not always the same one. Make it in the constructor")
        if id(data) not in self._simulations:
            self._simulations[id(data)] = _Simulation(self._run, data.model, data, self._playing)
        return self._simulations[id(data)]

    def _attribute(self, struct: Any, name: str) -> Any:
        if isinstance(struct, mujoco.MjData):
            self._simulation(struct)
            if name in ("warning", "time"):
                return self._calm if name == "warning" else MISSING
            if name == "ncon":
                return self._run.call(mujoco_contacts.count_of, self._simulation(struct).contacts())
            if name == _CONTACTS:
                return self._run.call(mujoco_contacts.Contacts, struct, self._simulation(struct).contacts())
            is_field = isinstance(getattr(type(struct), name, None), property)
            if is_field and name not in (*_INPUTS, *mj.FIELDS, "model"):
                return self._run.give_up(_NOT_COMPUTED.format(name))
        found = natively(getattr, struct, name) if not hasattr(struct, name) else getattr(struct, name)
        if callable(found):
            return Method(_look_up, found) if name in _NAMED else MISSING
        return MISSING if isinstance(struct, mujoco.MjOption) and not isinstance(found, np.ndarray) else found

    def _evaluate(self, stages: tuple[str, ...] | None, m: Any, d: Any, steps: int = 0) -> None:
        self._simulation(d).evaluate(stages, steps, is_partial=self._run.active is not self.all_lanes)

    def _step(self, m: Any, d: Any, nstep: Any = 1) -> None:
        if type(nstep) is not int and not isinstance(nstep, np.integer):
            self._run.call(_one_by_one, m, d, nstep)
        elif nstep > 0:
            self._evaluate(None, m, d, int(nstep))

    def begin_step(self, lanes: Item) -> None:
        super().begin_step(lanes)
        for simulation in self._simulations.values():
            simulation.forget_contacts()

    def prepare(self) -> None:
        calls = [call for call in deferred_calls(current_trace().program) if type(call) is _Call]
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


_NAMED = (
    *(
        "actuator",
        "body",
        "cam",
        "camera",
        "eq",
        "equality",
        "geom",
        "hfield",
        "jnt",
        "joint",
        "key",
        "keyframe",
        "light",
    ),
    *("mat", "material", "mesh", "numeric", "pair", "sensor", "site", "ten", "tendon", "tex", "texture", "tuple"),
)


def _every_element(look_up: Callable[[int], Any], structs: list[Any]) -> tuple[Any, ...]:
    """Nothing if they are too many to choose from. A name is None past the last element."""
    elements: list[Any] = []
    with contextlib.suppress(IndexError):
        elements += map(look_up, range(_MOST_ELEMENTS + 1))
    while elements and elements[-1] is None:
        elements.pop()
    counts = [len(elements), *(getattr(m, name) for m in structs for name in ("ngeom", "nbody", "njnt", "nsite", "nu"))]
    return (*elements, *[None] * len(structs)) if max(counts) <= _MOST_ELEMENTS else ()


def _pick(names: tuple[Any, ...], number: int) -> Any:
    return names[number if 0 <= number < len(names) else -1]


def _pick_or_raise(elements: tuple[Any, ...], number: int) -> Any:
    if number < 0:
        raise IndexError("an element's number is negative")
    return elements[number]


def _look_up(function: Any, *args: Any, **options: Any) -> Any:
    """An element, or its name or number."""
    structs = [arg for arg in args[:1] if isinstance(arg, mujoco.MjModel)]

    def with_plain(plain: tuple[Any, ...]) -> Any:
        if not has_traced(plain):
            return natively(function, *structs, *plain, **options)
        elements = () if has_traced(plain[:-1]) else _every_element(partial(function, *structs, *plain[:-1]), structs)
        if not elements:
            raise Refusal("looks an element of the model up by a value. Index the field itself, as in data.xpos[body]")
        return interpreted(_pick if function is mujoco.mj_id2name else _pick_or_raise, elements, plain[-1])

    return plainly(args[len(structs) :], with_plain)

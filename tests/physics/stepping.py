"""Single steps of the twin's physics from stock MuJoCo's states."""

import copy
import operator

import mujoco
import numpy as np

from ars.compiler.control import procedure
from ars.compiler.guards import tripped_guard
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots
from ars.compiler.native import Native
from ars.compiler.tracer import tracing
from ars.physics.mujoco import api as mj

ON_REQUEST = {"mj_rnePostConstraint": mujoco.mj_rnePostConstraint, "mj_subtreeVel": mujoco.mj_subtreeVel}


class Stepper:
    """A step gives the state and then `fields`. The model's fields in `varied` differ by lane."""

    def __init__(self, m, fields=(), varied=(), applied=None, real="double", width=4, count=1):
        self.fields, self.width, self.count = ("qpos", "qvel", "act", "time", *fields), width, count
        with tracing(Program(Type(real), width)) as program:
            model = mj.Model(m)
            self.data = mj.Data(model, applied)
            shapes = {name: np.shape(operator.attrgetter(name)(m)) for name in varied}
            self.varied = {name: Slots(int(np.prod(shape))) for name, shape in shapes.items()}
            self.outputs = {name: self.data.inputs[name] for name in self.fields[:4]}

            def step():
                own = model.replace(**{name: self.varied[name].read().reshape(shapes[name]) for name in varied})
                derived = mj.step(own, self.data, count)
                for name in fields:
                    values = getattr(derived, name)
                    assert values.shape == getattr(mujoco.MjData(m), name).shape, name
                    self.outputs[name] = Slots(values.size)
                    self.outputs[name].write(values.ravel())

            self.tripped = tripped_guard()
            self.reset, self.step = procedure(lambda: mj.reset_data(model, self.data, True)), procedure(step)
        self.machine = Native(program)
        self.machine.run(self.reset)

    def load(self, lane, m, d):
        self.machine[self.tripped][0, lane] = 0
        for name, slots in self.data.inputs.items():
            self.machine[slots][:, lane] = np.ravel(getattr(d, name))
        for name, slots in self.varied.items():
            self.machine[slots][:, lane] = np.ravel(operator.attrgetter(name)(m))


def shaken(m, rng, size=0.3):
    d = mujoco.MjData(m)
    if m.nkey:
        mujoco.mj_resetDataKeyframe(m, d, 0)
    mujoco.mj_integratePos(m, d.qpos, rng.normal(0, size, m.nv) * np.where(_slides(m), 0.15, 1.0), 1.0)
    d.qvel = rng.normal(0, 3 * size, m.nv) * (m.dof_damping < 1e6)  # Some files lock a joint by damping.
    return d


def _slides(m):
    kinds, within = m.jnt_type[m.dof_jntid], np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
    return (kinds == int(mujoco.mjtJoint.mjJNT_SLIDE)) | (kinds == int(mujoco.mjtJoint.mjJNT_FREE)) & (within < 3)


def difference(found, expected):
    """The largest, relative to the largest item where that is above 1. A NaN counts as infinite."""
    return np.nan_to_num(np.abs(found - expected).max(initial=0) / np.abs(expected).max(initial=1.0), nan=np.inf)


def step_errors(m, stepper, steps=60, size=0.3, prepare=lambda m, d, rng: None, watch=lambda m, d: None):
    """Each lane follows its own episode of MuJoCo, which `prepare` may change.

    Gives each field's errors, in the steps that trip no guard.
    """
    rng, errors = np.random.default_rng(0), {name: [] for name in stepper.fields}
    lanes = [(copy.copy(m) if stepper.varied else m, shaken(m, rng, size)) for _ in range(stepper.width)]
    for own, d in lanes:
        prepare(own, d, rng)
    for step in range(steps):
        for lane, (own, d) in enumerate(lanes):
            if step % 5 == 0:
                d.ctrl = rng.uniform(-1, 1, m.nu) + (m.key_ctrl[0] if m.nkey else 0)
            stepper.load(lane, own, d)
        stepper.machine.run(stepper.step)
        for lane, (own, d) in enumerate(lanes):
            mujoco.mj_step(own, d, stepper.count)
            watch(own, d)
            for name, slots in () if stepper.machine[stepper.tripped][0, lane] else stepper.outputs.items():
                ON_REQUEST.get(mj.FIELDS.get(name), lambda m, d: None)(own, d)
                errors[name].append(difference(stepper.machine[slots][:, lane], np.ravel(getattr(d, name))))
    return {name: np.array(values) for name, values in errors.items()}


def misses(errors, bound=1e-6):
    """The fields that are further off than this in over 1% of steps, and how far."""
    return {name: gap for name, own in errors.items() if (gap := np.quantile(own, 0.99, method="lower")) > bound}

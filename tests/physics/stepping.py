"""Single steps of the twin from stock MuJoCo's states."""

import copy

import mujoco
import numpy as np

from ars.compiler.control import procedure
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots
from ars.compiler.native import Native
from ars.compiler.tracer import tracing
from ars.physics.mujoco.reading import read_model
from ars.physics.mujoco.readings import Readings
from ars.physics.mujoco.simulation import Simulation
from ars.physics.mujoco.variation import Variation


def variation_of(numbers, body):
    return Variation(*numbers[:3], body, numbers[3], numbers[4:])


class Stepper:
    """`read` takes `Readings` to what a step returns beside the state. Each lane varies if `varied_body` is given."""

    def __init__(self, m, real="double", width=4, read=lambda data: [], varied_body=None, count=1, self_contact=True):
        with tracing(Program(Type(real), width)) as program:
            self.simulation = Simulation(read_model(m, self_contact))
            self.controls, self.numbers, self.fresh = Slots(m.nu), Slots(7), Slots(1, Type.MASK)

            def step():
                variation = Variation() if varied_body is None else variation_of(self.numbers.read(), varied_body)
                self.simulation.dynamics.solver.forget(self.fresh[0])
                self.simulation.step(self.controls.read(), count, variation)
                values = np.ravel(read(Readings(self.simulation, self.controls.read(), variation)))
                self.values = Slots(len(values))
                self.values.write(values)

            self.procedure = procedure(step)
        self.machine, self.width = Native(program), width

    def load(self, qpos, qvel):
        """A row for each lane, or one for all."""
        for slots, rows in (self.simulation.qpos, qpos), (self.simulation.qvel, qvel):
            self.machine[slots].T[...] = rows

    def step(self, controls, fresh=False):
        self.machine[self.controls].T[...], self.machine[self.fresh][0] = controls, -np.int32(fresh)
        self.machine.run(self.procedure)
        return [self.machine[s].T.astype(float) for s in (self.simulation.qpos, self.simulation.qvel, self.values)]


def shaken(m, rng, size=0.3):
    d = mujoco.MjData(m)
    if m.nkey:
        mujoco.mj_resetDataKeyframe(m, d, 0)
    mujoco.mj_integratePos(m, d.qpos, rng.normal(0, size, m.nv) * np.where(_slides(m), 0.15, 1.0), 1.0)
    d.qvel = rng.normal(0, 3 * size, m.nv)
    return d


def _slides(m):
    kinds, within = m.jnt_type[m.dof_jntid], np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
    return (kinds == int(mujoco.mjtJoint.mjJNT_SLIDE)) | (kinds == int(mujoco.mjtJoint.mjJNT_FREE)) & (within < 3)


def difference(found, expected):
    """The largest, relative to the largest item where that is above 1."""
    return np.abs(found - expected).max(initial=0) / np.abs(expected).max(initial=1.0)


def step_errors(m, stepper, steps=60, expected=lambda m, d: [], varied_body=None, size=0.3):
    """Each lane follows its own episode of MuJoCo. The errors have a column for the state, and one for what is read."""
    rng, errors = np.random.default_rng(0), []
    lanes = [(copy.copy(m), shaken(m, rng, size)) for _ in range(stepper.width)]
    for lane, (own, d) in enumerate(lanes if varied_body else ()):
        stepper.machine[stepper.numbers][:, lane] = numbers = np.float32(
            [*rng.uniform(0.4, 1.5, 4), *rng.normal(0, 9, 3)]
        )
        variation_of(numbers.tolist(), varied_body).apply(own, d, m)
    for step in range(steps):
        if step % 5 == 0:
            controls = rng.uniform(-1, 1, (stepper.width, m.nu)) + (m.key_ctrl[0] if m.nkey else 0)
        stepper.load([d.qpos for _, d in lanes], [d.qvel for _, d in lanes])
        for (own, d), control, qpos, qvel, values in zip(
            lanes, controls, *stepper.step(controls, step == 0), strict=True
        ):
            d.ctrl = control
            mujoco.mj_step(own, d)
            state = np.max([difference(qpos, d.qpos), difference(qvel, d.qvel)])
            errors.append((state, difference(values, np.ravel(expected(own, d)))))
    return np.array(errors)

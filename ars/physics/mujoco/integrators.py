"""`mj_step`, with MuJoCo's Euler, `implicitfast` and Runge-Kutta integrators."""

from __future__ import annotations

import math

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.functions import maximum
from ars.compiler.memory import Lookup, Slots, variables
from ars.compiler.tracer import Scalar, invert
from ars.physics.integration import advanced_positions
from ars.physics.model import JointKind
from ars.physics.mujoco import probes
from ars.physics.mujoco.actuation import act_dot, next_activations
from ars.physics.mujoco.data import Data, DerivedData
from ars.physics.mujoco.forward import Solution, qacc, solve
from ars.physics.mujoco.implicit import implicit_acceleration
from ars.physics.mujoco.model import Model
from ars.physics.vectors import Vector, choose, cross, join, zeros

_DIVERGED = 1e10  # MuJoCo gives up on an acceleration beyond this, and starts again from rest.
# For each stage: its weight in the sum, how far on the next stage lies, and whether it is the last.
_RUNGE_KUTTA = [(1 / 6, 0.5, 0.0), (1 / 3, 0.5, 0.0), (1 / 3, 1.0, 0.0), (1 / 6, 1.0, 1.0)]


def step(m: Model, d: Data, nstep: Scalar = 1) -> DerivedData:
    """A lane that diverges ends with a state of NaN.

    MuJoCo leaves its derived fields as the last evaluation had them, which is not at the new state. So does this.
    """
    stepper = _Stepper(m, d)
    for _ in repeat(nstep):
        (stepper.runge_kutta if m.opt.integrator == "rk4" else stepper.euler)()
    for state in (d.inputs["qpos"], d.inputs["qvel"]):
        state.write([math.nan] * len(state), only=invert(stepper.largest[0] <= _DIVERGED))
    result = stepper.last_state.evaluation(m)
    result.provide(solve, stepper.solution)
    if m.opt.integrator == "rk4":  # Its later stages skip the sensors.
        result.sensed = stepper.first_state.evaluation(m)
        if probes.runge_kutta_leaves_mean_qacc():
            result.overwritten["qacc"] = stepper.mean_qacc
    return result


class _State:
    """A copy of the inputs that a step changes. It costs nothing unless it is read."""

    def __init__(self, d: Data) -> None:
        self._data, names = d, ("qpos", "qvel", "act", "time")
        self._copies = {name: Slots(len(d.inputs[name]), d.inputs[name].storage.type, temporary=True) for name in names}

    def take(self) -> None:
        for name, slots in self._copies.items():
            slots.write(self._data.read(name))

    def evaluation(self, m: Model) -> DerivedData:
        return DerivedData(m, lambda name: self._copies[name].read() if name in self._copies else self._data.read(name))


class _Stepper:
    solution: Solution
    mean_qacc: Slots

    def __init__(self, m: Model, d: Data) -> None:
        self._model, self._data = m, d
        self.first_state, self.last_state, self.largest = _State(d), _State(d), variables([0.0])

    def euler(self) -> None:
        m, d, inputs = self._model, self._evaluate(), self._data.inputs
        qpos, qvel = inputs["qpos"].read(), inputs["qvel"].read() + implicit_acceleration(m, d) * m.opt.timestep
        inputs["act"].write(next_activations(m, d.input("act"), act_dot(m, d)))
        inputs["qvel"].write(qvel)
        inputs["qpos"].write(advanced_positions(m.tree, qpos, qvel, m.opt.timestep))
        inputs["time"][0] += m.opt.timestep

    def runge_kutta(self) -> None:
        m, inputs = self._model, self._data.inputs
        self.first_state.take()
        qpos, qvel, act = (inputs[name].read() for name in ("qpos", "qvel", "act"))
        stages, sums, moved = Lookup(_RUNGE_KUTTA), variables(zeros(2 * m.nv + m.na)), variables(zeros(m.nv))
        for stage in repeat(len(_RUNGE_KUTTA)):
            d = self._evaluate()
            weight, reach, last = stages[stage]
            rates = join(_position_rates(m, inputs["qvel"].read(), moved.read()), qacc(m, d), act_dot(m, d))
            sums.write(sums.read() + rates * weight)
            rates = choose(last > 0, sums.read(), rates)
            shift, push, growth = np.split(rates * (reach * m.opt.timestep), [m.nv, 2 * m.nv])
            moved.write(shift)
            inputs["qpos"].write(advanced_positions(m.tree, qpos, shift, 1.0))
            inputs["qvel"].write(qvel + push)
            inputs["act"].write(choose(last > 0, next_activations(m, act, rates[2 * m.nv :]), act + growth))
        self.mean_qacc = variables(sums.read(m.nv, m.nv))
        inputs["time"][0] += m.opt.timestep

    def _evaluate(self) -> DerivedData:
        self.last_state.take()
        d = DerivedData(self._model, self._data.read, self._data.warmstart)
        self.solution = solve(self._model, d)
        self.largest[0] = maximum(sum(abs(qacc(self._model, d))), self.largest[0])
        return d


def _position_rates(m: Model, qvel: Vector, moved: Vector) -> Vector:
    """A stage's angular velocities are in its own frame. Munthe-Kaas takes them back through the turn so far."""
    rates = qvel.copy()
    for joint in m.joints:
        if joint.kind in (JointKind.BALL, JointKind.FREE) and probes.uses_munthe_kaas():
            turn, spin = moved[joint.dofs[-3:]], qvel[joint.dofs[-3:]]
            square, across = turn @ turn, cross(turn, spin)
            series = 1 / 12 + square * (1 / 720 + square * (1 / 30240 + square * (1 / 1209600 + square / 47900160)))
            rates[joint.dofs[-3:]] = spin + across * 0.5 + cross(turn, across) * series
    return rates

"""A model's state, and MuJoCo's integrators."""

from __future__ import annotations

import math

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.functions import maximum
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, variables
from ars.compiler.tracer import Scalar, invert, is_zero, where
from ars.physics.factor import Factor
from ars.physics.integration import advanced_positions
from ars.physics.model import JointKind
from ars.physics.mujoco.dynamics import Dynamics
from ars.physics.mujoco.forces import actuator_forces, servo_damping
from ars.physics.mujoco.model import Integrator, MujocoModel
from ars.physics.mujoco.variation import UNVARIED, Variation
from ars.physics.vectors import Vector, cross, zeros

_DIVERGED = 1e10  # MuJoCo gives up on an acceleration beyond this, and starts again from rest.
# For each stage: its weight in the sum, how far on the next stage lies, and whether it is the last.
_RUNGE_KUTTA = [(1 / 6, 0.5, 0.0), (1 / 3, 0.5, 0.0), (1 / 3, 1.0, 0.0), (1 / 6, 1.0, 1.0)]


class Simulation:
    def __init__(self, model: MujocoModel) -> None:
        self.model = model
        self.qpos, self.qvel = Slots(model.tree.nq, Type.DOUBLE), Slots(model.tree.nv)
        # MuJoCo leaves its frames and forces as the last evaluation had them, which is not at the new state.
        self.evaluated_qpos, self.evaluated_qvel = Slots(model.tree.nq, Type.DOUBLE), Slots(model.tree.nv)
        self.dynamics = Dynamics(model)

    def reset(self, qpos: Vector, qvel: Vector, lanes: Scalar) -> None:
        self.qpos.write(qpos, only=lanes)
        self.qvel.write(qvel, only=lanes)
        self.dynamics.solver.forget(lanes)

    def step(self, controls: Vector, count: int, variation: Variation = UNVARIED) -> None:
        """A lane that diverges ends with a state of NaN."""
        model, self._largest = variation.of(self.model), variables([0.0])
        for _ in repeat(count):
            (self._runge_kutta if model.integrator is Integrator.RUNGE_KUTTA else self._euler)(model, controls)
        for state in (self.qpos, self.qvel):
            state.write([math.nan] * len(state), only=invert(self._largest[0] <= _DIVERGED))

    def _evaluate(self, model: MujocoModel, controls: Vector) -> tuple[Vector, Vector]:
        self.evaluated_qpos.write(self.qpos.read())
        self.evaluated_qvel.write(self.qvel.read())
        acceleration, matrix = self.dynamics.forward(model, self.qpos.read(), self.qvel.read(), controls)
        self._largest[0] = maximum(sum(abs(acceleration)), self._largest[0])
        return acceleration, matrix

    def _euler(self, model: MujocoModel, controls: Vector) -> None:
        acceleration, matrix = self._evaluate(model, controls)
        damping = model.damping * float(model.implicit_damping)
        if model.integrator is Integrator.IMPLICIT_FAST:
            forces = actuator_forces(model, self.qpos.read(), self.qvel.read(), controls)
            damping = model.damping + servo_damping(model, forces, controls)
        if not all(map(is_zero, damping)):
            # (M + hB) a' = M a, so a' = a - (M + hB)^-1 hB a.
            damping = damping * model.timestep
            acceleration = acceleration - Factor(matrix + np.diag(damping)).solve(damping * acceleration)
        self.qvel.write(qvel := self.qvel.read() + acceleration * model.timestep)
        self.qpos.write(advanced_positions(model.tree, self.qpos.read(), qvel, model.timestep))

    def _runge_kutta(self, model: MujocoModel, controls: Vector) -> None:
        nv = model.tree.nv
        first_qpos, first_qvel, stages = self.qpos.read(), self.qvel.read(), Lookup(_RUNGE_KUTTA)
        sums, moved = variables(zeros(2 * nv)), variables(zeros(nv))
        for stage in repeat(len(_RUNGE_KUTTA)):
            acceleration, _ = self._evaluate(model, controls)
            weight, reach, last = stages[stage]
            rates = np.concatenate([self._position_rates(self.qvel.read(), moved.read()), acceleration])
            sums.write(sums.read() + rates * weight)
            change = np.array([where(last > 0, *both) for both in zip(sums.read(), rates, strict=True)])
            change *= reach * model.timestep
            moved.write(change[:nv])
            self.qpos.write(advanced_positions(model.tree, first_qpos, change[:nv], 1.0))
            self.qvel.write(first_qvel + change[nv:])

    def _position_rates(self, qvel: Vector, moved: Vector) -> Vector:
        """A stage's angular velocities are in its own frame. Munthe-Kaas takes them back through the turn so far."""
        rates = qvel.copy()
        for joint in self.model.tree.joints:
            if self.model.munthe_kaas and joint.kind in (JointKind.BALL, JointKind.FREE):
                turn, spin = moved[joint.dofs[-3:]], qvel[joint.dofs[-3:]]
                square, across = turn @ turn, cross(turn, spin)
                series = 1 / 12 + square * (1 / 720 + square * (1 / 30240 + square * (1 / 1209600 + square / 47900160)))
                rates[joint.dofs[-3:]] = spin + across * 0.5 + cross(turn, across) * series
        return rates

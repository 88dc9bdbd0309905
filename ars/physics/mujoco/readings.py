"""The fields of `MjData` that tasks read, under MuJoCo's names. Only those that are used are computed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.memory import Slots
from ars.compiler.tracer import double, is_zero, where
from ars.physics.inertia import SpatialInertia, central_inertias
from ars.physics.kinematics import kinematics
from ars.physics.mujoco.dynamics import Dynamics
from ars.physics.mujoco.forces import actuator_forces, joint_actuation
from ars.physics.mujoco.simulation import Simulation
from ars.physics.mujoco.variation import UNVARIED, Variation
from ars.physics.vectors import ZERO, Matrix, Vector, cross, each, join, vector, zeros
from ars.physics.velocities import Motion, velocities


class Readings:
    def __init__(self, simulation: Simulation, controls: Vector | None = None, variation: Variation = UNVARIED) -> None:
        """After a step with these controls, or without them, after a reset."""
        self._model, self._simulation = variation.of(simulation.model), simulation
        self._tree = self._model.tree
        self.qpos, self.qvel = simulation.qpos.read(), simulation.qvel.read()
        self._stepped = controls is not None
        self.ctrl = controls if self._stepped else zeros(len(self._model.actuators))
        evaluated = simulation.evaluated_qpos.read(), simulation.evaluated_qvel.read()
        self._state = evaluated if self._stepped else (self.qpos, self.qvel)
        self.pose = kinematics(self._tree, self._state[0])

    def position(self, body: int, local: Vector = ZERO) -> Vector:
        """Of a point on a body, in the world: `xpos`, or with a site's place, `site_xpos`."""
        return each(double, self.pose.frames[body].point(local)) + self.pose.origin

    @cached_property
    def motions(self) -> list[Motion]:
        return velocities(self._tree, self.pose, self._state[1])

    @cached_property
    def centre_of_mass(self) -> Vector:
        return each(double, self._centre_of(list(range(len(self._tree.bodies))))) + self.pose.origin

    @cached_property
    def cinert(self) -> Matrix:
        rows, inertias = [zeros(10)], central_inertias(self._tree, self.pose)
        for number, body in enumerate(self._tree.bodies[1:], start=1):
            own = SpatialInertia.of(body.mass, self.pose.centres[number] - self._tree_centres[number], inertias[number])
            rows.append(vector(*np.diag(own.rotational), *own.rotational[np.triu_indices(3, 1)], *own.moment, own.mass))
        return np.array(rows, object)

    @cached_property
    def cvel(self) -> Matrix:
        return np.array(
            [join(m.spin, m.velocity_at(at)) for m, at in zip(self.motions, self._tree_centres, strict=True)]
        )

    @cached_property
    def actuator_force(self) -> Vector:
        return actuator_forces(self._model, *self._state, self.ctrl)

    @cached_property
    def qfrc_actuator(self) -> Vector:
        return joint_actuation(self._model, self.actuator_force)

    @cached_property
    def qfrc_constraint(self) -> Vector:
        dynamics = self._simulation.dynamics
        if not self._stepped:  # With a solver of its own, so that the lanes that go on are not disturbed.
            dynamics = Dynamics(self._model)
            dynamics.solver.forget(True)
            dynamics.forward(self._model, *self._state, self.ctrl)
        return dynamics.solver.joint_forces(self._tree.nv)

    @cached_property
    def cfrc_ext(self) -> Matrix:
        result = zeros(len(self._tree.bodies), 6)
        if not self._stepped:  # Gymnasium has MuJoCo compute them only after a step.
            return result
        wrenches = _cleared(result.size)
        for _, (first, second), _, wrench in self._simulation.dynamics.contact_forces():
            wrenches.write(wrenches.read(first * 6, 6) - wrench, first * 6)
            wrenches.write(wrenches.read(second * 6, 6) + wrench, second * 6)
        for body in sorted({geom.bodyid for pair in self._model.pairs for geom in (pair.geom1, pair.geom2)} - {0}):
            torque, force = np.split(wrenches.read(body * 6, 6), 2)
            result[body] = join(torque - cross(self._tree_centres[body], force), force)
        for body, push in self._model.pushes.items():
            result[body] += join(cross(self.pose.centres[body] - self._tree_centres[body], push), push)
        return result

    def contact_force(self, geoms: Sequence[int]) -> Matrix:
        """The sum of the contacts' forces on each of these geoms. After a reset it is zero."""
        return np.array([self._on_geom(geom)[:3] for geom in geoms], object)

    def touching(self, geoms: Sequence[int]) -> Vector:
        """Whether each of these geoms has a contact. After a reset none has."""
        return vector(*(self._on_geom(geom)[3] > 0 for geom in geoms))

    def _on_geom(self, geom: int) -> Vector:
        known = self._stepped and any(geom in (pair.geom1.id, pair.geom2.id) for pair in self._model.pairs)
        return self._on_geoms.read(int(geom) * 4, 4) if known else zeros(4)

    @cached_property
    def _on_geoms(self) -> Slots:
        """For each geom, the force and the number of contacts."""
        sums = _cleared(4 + 4 * max(geom.id for pair in self._model.pairs for geom in (pair.geom1, pair.geom2)))
        for geoms, _, touching, wrench in self._simulation.dynamics.contact_forces():
            for geom, sign in zip(geoms, (-1.0, 1.0), strict=True):
                sums.write(sums.read(geom * 4, 4) + join(wrench[3:] * sign, [where(touching, 1.0, 0.0)]), geom * 4)
        return sums

    @cached_property
    def _tree_centres(self) -> list[Vector]:
        """For each body, the centre of mass of the world's child that it belongs to, with all its descendants."""
        roots = [[body, *self._tree.ancestors(body)][-2:][0] for body in range(len(self._tree.bodies))]
        centres = {
            root: self._centre_of([b for b, own in enumerate(roots) if own == root]) for root in sorted(set(roots))
        }
        return [centres[root] for root in roots]

    def _centre_of(self, bodies: list[int]) -> Vector:
        masses = [self._tree.bodies[body].mass for body in bodies]
        if is_zero(total := sum(masses)):
            return self.pose.centres[bodies[0]]
        return sum(self.pose.centres[body] * (mass / total) for body, mass in zip(bodies, masses, strict=True))


def _cleared(size: int) -> Slots:
    slots = Slots(size, temporary=True)
    for item in repeat(size):
        slots[item] = 0.0
    return slots

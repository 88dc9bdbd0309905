"""Forward dynamics, as `mj_forward`: from a state and the controls to the acceleration."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ars.compiler.ir import Type
from ars.compiler.memory import table
from ars.compiler.queues import Queue
from ars.compiler.tracer import Scalar
from ars.physics.crb import mass_matrix
from ars.physics.inertia import central_inertias
from ars.physics.kinematics import Pose, kinematics
from ars.physics.mujoco.collision import Group, collide
from ars.physics.mujoco.constraints import contact_constraints, limit_constraint
from ars.physics.mujoco.forces import actuator_forces, fluid_forces, passive_forces
from ars.physics.mujoco.model import MujocoModel
from ars.physics.mujoco.solver import Entry, Solver
from ars.physics.rne import bias_forces
from ars.physics.vectors import Matrix, Vector
from ars.physics.velocities import velocities


class ContactForce(NamedTuple):
    bodies: tuple[Scalar, Scalar]
    point: Vector
    force: Vector  # On the second body.


class Dynamics:
    """`forward` is traced once. The contacts and forces that it leaves can be read afterwards."""

    def __init__(self, model: MujocoModel) -> None:
        self._model = model
        self.solver = Solver(model.tree, len(model.limits) + 2 * len(model.pairs))
        self._groups: list[tuple[Group, Queue[Entry], Queue[Matrix]]] = []

    def forward(self, qpos: Vector, qvel: Vector, controls: Vector) -> tuple[Vector, Matrix]:
        """The acceleration, and the mass matrix."""
        model, tree = self._model, self._model.tree
        pose = kinematics(tree, qpos)
        motions, inertias = velocities(tree, pose, qvel), central_inertias(tree, pose)

        def drag(body: int) -> tuple[Vector, Vector]:
            return fluid_forces(model.fluid, tree.bodies[body], pose.frames[body], pose.centres[body], motions[body])

        forces = actuator_forces(model, qpos, qvel, controls) + passive_forces(model, qpos, qvel)
        forces -= bias_forces(tree, pose, motions, inertias, drag)
        matrix = mass_matrix(tree, pose, inertias)
        matrix[np.diag_indices(tree.nv)] += model.armature
        for place, limit in enumerate(model.limits):
            self.solver.add(place, limit_constraint(limit, qpos, qvel))
        self._add_contacts(pose, qvel)
        return self.solver.solve(matrix, forces), matrix

    def contact_forces(self) -> Iterator[ContactForce]:
        """A loop over the last contacts. Their points are about the origin of that pose."""
        for group, entries, directions in self._groups:
            bodies = table([(pair.first.body, pair.second.body) for pair in group.sites], Type.INDEX)
            for place, entry in entries.items():
                site, _, point, _, _ = group.contacts[place]
                force = self.solver.forces(entry) @ directions[place]
                yield ContactForce((bodies[site * 2], bodies[site * 2 + 1]), point, force)

    def _add_contacts(self, pose: Pose, qvel: Vector) -> None:
        first_place = len(self._model.limits)
        for group in collide(self._model, pose):
            entries = self.solver.new_queue(len(group.sites))
            directions: Queue[Matrix] = Queue(len(group.sites))
            directions.clear()
            for contact, constraint, axes in contact_constraints(self._model.tree, group, pose, qvel):
                self.solver.push(entries, first_place + contact.site, constraint)
                directions.push(axes)
            self._groups.append((group, entries, directions))
            first_place += len(group.sites)

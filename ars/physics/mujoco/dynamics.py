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
from ars.physics.mujoco.constraints import contact_constraints, friction_constraint, limit_constraint
from ars.physics.mujoco.forces import actuator_forces, fluid_forces, joint_actuation, passive_forces
from ars.physics.mujoco.model import MujocoModel
from ars.physics.mujoco.solver import Batch, Solver
from ars.physics.rne import bias_forces
from ars.physics.vectors import Matrix, Vector, vector
from ars.physics.velocities import velocities


class ContactForce(NamedTuple):
    geoms: tuple[Scalar, Scalar]
    bodies: tuple[Scalar, Scalar]
    touching: Scalar
    wrench: Vector  # On the second body, about the origin of the pose.


class Dynamics:
    """`forward` is traced once. The contacts and forces that it leaves can be read afterwards."""

    def __init__(self, model: MujocoModel) -> None:
        self._joint_places = len(model.limits) + len(model.friction_losses)
        self.solver = Solver(model.tree, self._joint_places + sum(pair.most_contacts for pair in model.pairs))
        self._groups: list[tuple[Group, Batch, Queue[Matrix]]] = []

    def forward(self, model: MujocoModel, qpos: Vector, qvel: Vector, controls: Vector) -> tuple[Vector, Matrix]:
        """The acceleration, and the mass matrix. `model` may be a variation of the first one."""
        tree = model.tree
        pose = kinematics(tree, qpos)
        motions, inertias = velocities(tree, pose, qvel), central_inertias(tree, pose)

        def applied(body: int) -> tuple[Vector, Vector]:
            place = pose.frames[body], pose.centres[body]
            torque, force = fluid_forces(model.fluid, tree.bodies[body], *place, motions[body])
            return torque, force + vector(*model.pushes.get(body, (0.0, 0.0, 0.0)))

        forces = joint_actuation(model, actuator_forces(model, qpos, qvel, controls))
        forces += passive_forces(model, qpos, qvel) - bias_forces(tree, pose, motions, inertias, applied)
        matrix = mass_matrix(tree, pose, inertias)
        matrix[np.diag_indices(tree.nv)] += model.armature
        for place, limit in enumerate(model.limits):
            self.solver.add(place, *limit_constraint(limit, qpos, qvel))
        for place, loss in enumerate(model.friction_losses, len(model.limits)):
            self.solver.add(place, *friction_constraint(loss, qvel))
        self._add_contacts(model, pose, qvel)
        return self.solver.solve(matrix, forces), matrix

    def contact_forces(self) -> Iterator[ContactForce]:
        """A loop over the last contacts."""
        for group, batch, wrenches in self._groups:
            numbers = table([(p.geom1.id, p.geom2.id, p.geom1.bodyid, p.geom2.bodyid) for p in group.slots], Type.INDEX)
            for place, entry in batch.items():
                first, second, first_body, second_body = numbers.read(group.contacts[place].slot * 4, 4)
                wrench = self.solver.forces(batch.law, entry) @ wrenches[place]
                yield ContactForce(
                    (first, second), (first_body, second_body), entry.constraint.strength.weight > 0, wrench
                )

    def _add_contacts(self, model: MujocoModel, pose: Pose, qvel: Vector) -> None:
        first_place = self._joint_places
        for group in collide(model.tree, model.pairs, pose):
            batch = self.solver.new_batch(len(group.slots))
            wrenches: Queue[Matrix] = Queue(len(group.slots))
            wrenches.clear()
            for contact, law, constraint, own in contact_constraints(model, group, pose, qvel):
                self.solver.push(batch, first_place + contact.slot, law, constraint)
                wrenches.push(own)
            self._groups.append((group, batch, wrenches))
            first_place += len(group.slots)

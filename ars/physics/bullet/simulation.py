"""A robot's state, and Bullet's step."""

from __future__ import annotations

from functools import partial

import numpy as np

from ars.compiler.control import repeat
from ars.compiler.functions import clip
from ars.compiler.ir import Type
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar
from ars.physics.bullet.collision import Collisions
from ars.physics.bullet.constraints import Constraints
from ars.physics.bullet.manifolds import Manifolds
from ars.physics.bullet.model import BulletModel
from ars.physics.bullet.solver import solve
from ars.physics.crb import mass_matrix
from ars.physics.factor import Factor
from ars.physics.inertia import central_inertias
from ars.physics.integration import advanced_positions
from ars.physics.kinematics import kinematics
from ars.physics.rne import bias_forces
from ars.physics.vectors import Vector, each, norm, zeros
from ars.physics.velocities import velocities

_DRAG = float(np.float32(0.04))
_bounded_speed = partial(clip, low=-100.0, high=100.0)


class Simulation:
    def __init__(self, model: BulletModel) -> None:
        self.model = model
        self.qpos, self.qvel = Slots(model.tree.nq, Type.DOUBLE), Slots(model.tree.nv)
        # Bullet places its links before a substep and not after, so those that PyBullet reports are this old.
        self.earlier_qpos = Slots(model.tree.nq, Type.DOUBLE)
        self._manifolds = Manifolds(len(model.pairs))

    def reset(self, qpos: Vector, lanes: Scalar) -> None:
        self.qpos.write(qpos, only=lanes)
        self.earlier_qpos.write(qpos, only=lanes)
        self.qvel.write(zeros(len(self.qvel)), only=lanes)
        self._manifolds.clear(lanes)

    def touches_floor(self, body: int) -> Scalar:
        pairs = [number for number, pair in enumerate(self.model.pairs) if pair.bodies == (body, 0)]
        return sum(self._manifolds.counts[number] for number in pairs) > 0

    def step(self, torques: Vector) -> None:
        for _ in repeat(self.model.substeps):
            self._substep(torques)

    def _substep(self, torques: Vector) -> None:
        model, tree, seconds = self.model, self.model.tree, self.model.substep_seconds
        qpos, qvel = self.qpos.read(), self.qvel.read()
        self.earlier_qpos.write(qpos)
        pose = kinematics(tree, qpos)
        motions, inertias = velocities(tree, pose, qvel), central_inertias(tree, pose)

        def drag(body: int) -> tuple[Vector, Vector]:
            spin, velocity = motions[body].spin, motions[body].velocity_at(pose.centres[body])
            torque = inertias[body] @ spin * (-_DRAG * norm(spin) - _DRAG)
            return torque, velocity * ((1.0 + norm(velocity)) * (-_DRAG * tree.bodies[body].mass))

        forces = torques - bias_forces(tree, pose, motions, inertias, drag)
        factor = Factor(mass_matrix(tree, pose, inertias))
        free_velocity = each(_bounded_speed, qvel + factor.solve(forces) * seconds)

        constraints = Constraints(model, pose, factor, free_velocity)
        limits = [constraints.limit(limit, self.qpos.read()) for limit in model.limits]
        contacts = constraints.contacts(Collisions(model, pose, self._manifolds)) if model.pairs else []
        impulse = solve(tree.nv, model.sweeps, limits, contacts)

        qvel = each(_bounded_speed, free_velocity + factor.unwhiten(impulse, constraints.inverse_root))
        self.qvel.write(qvel)
        self.qpos.write(advanced_positions(tree, self.qpos.read(), qvel, seconds))

"""The mass matrix, by the composite rigid body algorithm (Featherstone, section 6.2)."""

from __future__ import annotations

from ars.physics.inertia import SpatialInertia
from ars.physics.kinematics import Pose
from ars.physics.model import Model
from ars.physics.vectors import Matrix, zeros


def mass_matrix(model: Model, pose: Pose, central_inertias: list[Matrix]) -> Matrix:
    """Its lower triangle. An entry is zero unless one of its two joints carries the other."""
    composites = [
        SpatialInertia.of(body.mass, centre, central)
        for body, centre, central in zip(model.bodies, pose.centres, central_inertias, strict=True)
    ]
    matrix = zeros(model.nv, model.nv)
    for number in reversed(range(1, len(model.bodies))):
        body, chain = model.bodies[number], model.chains[number]
        for dof in (dof for joint in body.joints for dof in joint.dofs):
            momentum = composites[number].momentum(pose.axes[dof])
            for other in chain[: chain.index(dof) + 1]:
                matrix[dof, other] = pose.axes[other] @ momentum
        composites[body.parent] += composites[number]
    return matrix

"""Bodies with no joint between them move as one, so the dynamics need only their joint mass and inertia."""

from __future__ import annotations

import dataclasses

import numpy as np

from ars.compiler.tracer import is_traced
from ars.physics.model import Body, Model
from ars.physics.vectors import ZERO, constant


def fused(tree: Model) -> Model:
    """The same frames, with the mass of each jointless body given to its parent, unless either differs by lane."""
    bodies = list(tree.bodies)
    for number in reversed(range(1, len(bodies))):
        child, parent = bodies[number], bodies[bodies[number].parent]
        place = [*child.position, *child.rotation.flat]
        if (
            child.joints
            or not tree.chains[number]
            or any(map(is_traced, [*place, *_numbers(child), *_numbers(parent)]))
        ):
            continue
        if child.mass or child.principal_moments.any():
            bodies[child.parent] = _joined(parent, child)
            bodies[number] = dataclasses.replace(child, mass=0.0, principal_moments=ZERO)
    return Model(tuple(bodies), tree.gravity)


def _numbers(body: Body) -> list[object]:
    return [body.mass, *body.centre, *body.principal_moments, *body.principal_axes.flat]


def _joined(parent: Body, child: Body) -> Body:
    masses = np.array([parent.mass, child.mass], float)
    centres = np.array([parent.centre, child.position + child.rotation @ child.centre], float)
    axes = np.array([parent.principal_axes, child.rotation @ child.principal_axes], float)
    moments = np.array([parent.principal_moments, child.principal_moments], float)
    centre, inertia = masses @ centres / (masses.sum() or 1.0), np.zeros((3, 3))
    for mass, arm, own_axes, own_moments in zip(masses, centres - centre, axes, moments, strict=True):
        inertia += (own_axes * own_moments) @ own_axes.T + mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    inertia[abs(inertia) < 1e-14 * inertia.trace()] = 0.0  # Round-off would tilt the axes, and lose their zeros.
    principal, directions = np.linalg.eigh(inertia)
    return dataclasses.replace(
        parent,
        mass=float(masses.sum()),
        centre=constant(centre),
        principal_moments=principal.astype(object),
        principal_axes=constant(directions),
    )

"""Collision detection: solids on planes, and spheres and capsules on each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ars.compiler.control import when
from ars.compiler.functions import maximum
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, table
from ars.compiler.queues import Queue
from ars.compiler.tracer import Scalar, is_zero, where
from ars.physics.capsules import Segment, nearest_points
from ars.physics.kinematics import Pose
from ars.physics.mujoco.model import Geom, MujocoModel, Pair, Shape
from ars.physics.mujoco.shapes import tips
from ars.physics.vectors import IDENTITY, TINY, ZERO, Vector, choose, each, norm, normalized


class Contact(NamedTuple):
    site: Scalar  # Which of its group's.
    distance: Scalar  # Beyond the margin, so it is negative in the lanes that have this contact.
    point: Vector
    normal: Vector
    along: Vector  # The direction that the friction pyramid is lined up with. Zero leaves that to the normal.


@dataclass(frozen=True, eq=False)
class Group:
    """Contacts that share their code. Each site is a pair of geoms, or on a plane, one of a geom's tips."""

    sites: list[Pair]
    contacts: Queue[Contact]


def collide(model: MujocoModel, pose: Pose) -> list[Group]:
    """On planes, each limb has a group, whose code knows its zeros. The rest share one for each `condim`."""
    on_planes: dict[object, list[Pair]] = {}
    others: dict[int, list[Pair]] = {}
    chains = [tuple(chain) for chain in model.tree.chains]
    limbs = [chain for chain in chains if not any(set(chain) < set(other) for other in chains)]
    for pair in model.pairs:
        if pair.first.shape is Shape.PLANE:
            limb = next(limb for limb in limbs if set(model.tree.chains[pair.second.body]) <= set(limb))
            on_planes.setdefault((limb, pair.first, len(pair.friction)), []).append(pair)
        else:
            others.setdefault(len(pair.friction), []).append(pair)
    return [*(_on_plane(pairs, pose) for pairs in on_planes.values()), *(_between(p, pose) for p in others.values())]


def tangent(normal: Vector, along: Vector) -> Vector:
    if all(map(is_zero, along)):
        along = choose(abs(normal[1]) < 0.5, IDENTITY[1], IDENTITY[2])
    flat = along - normal * (normal @ along)
    if sum(not is_zero(item) for item in flat) == 1:  # The pyramid is symmetric, so the sign does not matter.
        return each(lambda item: float(not is_zero(item)), flat)
    return choose(flat @ flat > TINY, normalized(flat), IDENTITY[0])


def _segment(geom: Geom, pose: Pose) -> Segment:
    frame = pose.frames[geom.body]
    return Segment(
        frame.point(geom.position),
        ZERO if geom.shape is Shape.SPHERE else frame.rotation @ geom.rotation[:, 2],
        geom.half_length,
    )


def _on_plane(pairs: list[Pair], pose: Pose) -> Group:
    sites = [pair for pair in pairs for _ in range(pair.most_contacts)]
    contacts: Queue[Contact] = Queue(len(sites))
    contacts.clear()
    on_plane, normal, _ = _segment(pairs[0].first, pose)
    for pair in pairs:
        geom, frame = pair.second, pose.frames[pair.second.body]
        # Heights take only one row of each rotation. The rest waits until something touches.
        up = frame.rotation.T @ normal
        height = normal @ frame.position - normal @ on_plane + up @ geom.position - (geom.radius + pair.margin)
        up = geom.rotation.T @ up
        for site, tip in enumerate(tips(geom, up, height), sites.index(pair)):
            distance = where(tip.counts, height + up @ tip.point, 0.0)
            with when(distance < 0):
                centre = frame.point(geom.position + geom.rotation @ tip.point)
                point = centre - normal * (0.5 * distance + (geom.radius + pair.margin / 2))
                axis = _segment(geom, pose).direction if geom.shape is Shape.CAPSULE else ZERO
                contacts.push(Contact(site, distance, point, normal, tangent(normal, axis) if pair.friction else ZERO))
    return Group(sites, contacts)


def _between(pairs: list[Pair], pose: Pose) -> Group:
    contacts: Queue[Contact] = Queue(len(pairs))
    contacts.clear()
    sizes = Lookup([(pair.first.radius, pair.second.radius, pair.margin) for pair in pairs])
    for site, one, other in _near_pairs(pairs, pose):
        core, other_core = nearest_points(one, other)
        (radius, other_radius, margin), between = sizes[site], other_core - core
        reach = radius + other_radius + margin
        with when(touching := between @ between < reach * reach):
            gap = norm(between)
            normal = between * (1.0 / maximum(gap, TINY))
            point = core + normal * (0.5 * (gap + radius - other_radius))
            contacts.push(Contact(site, where(touching, gap - reach, 0.0), point, normal, ZERO))
    return Group(pairs, contacts)


def _near_pairs(pairs: list[Pair], pose: Pose) -> Iterator[tuple[Scalar, Segment, Segment]]:
    """A loop over the pairs whose bounding spheres meet in some lane."""
    geoms = list(dict.fromkeys(geom for pair in pairs for geom in (pair.first, pair.second)))
    placed: Queue[Segment] = Queue(len(geoms))
    near: Queue[Scalar] = Queue(len(pairs))
    placed.clear()
    near.clear()
    for geom in geoms:
        placed.push(_segment(geom, pose))
    numbers = [(geoms.index(pair.first), geoms.index(pair.second)) for pair in pairs]
    for site, (pair, (one, other)) in enumerate(zip(pairs, numbers, strict=True)):
        between = placed[one].centre - placed[other].centre
        bound = pair.margin + sum(geom.radius + geom.half_length for geom in (pair.first, pair.second))
        near.push(site, only=between @ between < 1.001 * bound * bound)
    members = table(numbers, Type.INDEX)
    for _, site in near.items():
        yield site, placed[members[site * 2]], placed[members[site * 2 + 1]]

"""Collision detection: solids on planes, and spheres and capsules on each other."""

from __future__ import annotations

from collections.abc import Iterator

from ars.compiler.control import when
from ars.compiler.functions import maximum
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, table
from ars.compiler.queues import Queue
from ars.compiler.tracer import Scalar, where
from ars.physics.capsules import Segment, nearest_points
from ars.physics.kinematics import Pose
from ars.physics.model import Model
from ars.physics.mujoco.collision.plane import tips
from ars.physics.mujoco.collision.types import Contact, Geom, GeomType, Group, Pair, tangent_of
from ars.physics.vectors import TINY, ZERO, norm


def collide(tree: Model, pairs: tuple[Pair, ...], pose: Pose) -> list[Group]:
    """On planes, each limb has a group, whose code knows its zeros. The rest share one for each `condim`."""
    on_planes: dict[object, list[Pair]] = {}
    others: dict[int, list[Pair]] = {}
    chains = [tuple(chain) for chain in tree.chains]
    limbs = [chain for chain in chains if not any(set(chain) < set(other) for other in chains)]
    for pair in pairs:
        if pair.geom1.type is GeomType.PLANE:
            limb = next(limb for limb in limbs if set(tree.chains[pair.geom2.bodyid]) <= set(limb))
            on_planes.setdefault((limb, pair.geom1, len(pair.friction)), []).append(pair)
        else:
            others.setdefault(len(pair.friction), []).append(pair)
    return [*(_on_plane(pairs, pose) for pairs in on_planes.values()), *(_between(p, pose) for p in others.values())]


def _segment(geom: Geom, pose: Pose) -> Segment:
    frame = pose.frames[geom.bodyid]
    return Segment(
        frame.point(geom.pos),
        ZERO if geom.type is GeomType.SPHERE else frame.rotation @ geom.mat[:, 2],
        geom.half_length,
    )


def _on_plane(pairs: list[Pair], pose: Pose) -> Group:
    slots = [pair for pair in pairs for _ in range(pair.most_contacts)]
    contacts: Queue[Contact] = Queue(len(slots))
    contacts.clear()
    on_plane, normal, _ = _segment(pairs[0].geom1, pose)
    for pair in pairs:
        geom, frame = pair.geom2, pose.frames[pair.geom2.bodyid]
        # Heights take only one row of each rotation. The rest waits until something touches.
        up = frame.rotation.T @ normal
        height = normal @ frame.position - normal @ on_plane + up @ geom.pos - (geom.radius + pair.margin)
        up = geom.mat.T @ up
        for slot, tip in enumerate(tips(geom, up, height), slots.index(pair)):
            dist = where(tip.counts, height + up @ tip.point, 0.0)
            with when(dist < 0):
                centre = frame.point(geom.pos + geom.mat @ tip.point)
                point = centre - normal * (0.5 * dist + (geom.radius + pair.margin / 2))
                axis = _segment(geom, pose).direction if geom.type is GeomType.CAPSULE else ZERO
                contacts.push(Contact(slot, dist, point, normal, tangent_of(normal, axis) if pair.friction else ZERO))
    return Group(slots, contacts)


def _between(pairs: list[Pair], pose: Pose) -> Group:
    contacts: Queue[Contact] = Queue(len(pairs))
    contacts.clear()
    sizes = Lookup([(pair.geom1.radius, pair.geom2.radius, pair.margin) for pair in pairs])
    for slot, one, other in _near_pairs(pairs, pose):
        core, other_core = nearest_points(one, other)
        (radius, other_radius, margin), between = sizes[slot], other_core - core
        reach = radius + other_radius + margin
        with when(touching := between @ between < reach * reach):
            gap = norm(between)
            normal = between * (1.0 / maximum(gap, TINY))
            point = core + normal * (0.5 * (gap + radius - other_radius))
            contacts.push(Contact(slot, where(touching, gap - reach, 0.0), point, normal, ZERO))
    return Group(pairs, contacts)


def _near_pairs(pairs: list[Pair], pose: Pose) -> Iterator[tuple[Scalar, Segment, Segment]]:
    """A loop over the pairs whose bounding spheres meet in some lane."""
    geoms = list(dict.fromkeys(geom for pair in pairs for geom in (pair.geom1, pair.geom2)))
    placed: Queue[Segment] = Queue(len(geoms))
    near: Queue[Scalar] = Queue(len(pairs))
    placed.clear()
    near.clear()
    for geom in geoms:
        placed.push(_segment(geom, pose))
    numbers = [(geoms.index(pair.geom1), geoms.index(pair.geom2)) for pair in pairs]
    for slot, (pair, (one, other)) in enumerate(zip(pairs, numbers, strict=True)):
        between = placed[one].centre - placed[other].centre
        bound = pair.margin + sum(geom.radius + geom.half_length for geom in (pair.geom1, pair.geom2))
        near.push(slot, only=between @ between < 1.001 * bound * bound)
    members = table(numbers, Type.INDEX)
    for _, slot in near.items():
        yield slot, placed[members[slot * 2]], placed[members[slot * 2 + 1]]

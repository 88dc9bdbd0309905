"""From the bodies' frames to the contacts, in groups that share their code."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ars.compiler.control import when
from ars.compiler.functions import maximum
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, table, variables
from ars.compiler.queues import Queue
from ars.compiler.tracer import Mask, Scalar, is_traced, where
from ars.physics.kinematics import Frame, Pose
from ars.physics.model import Model
from ars.physics.mujoco.collision.bounds import Solid, solid_around, solid_gap
from ars.physics.mujoco.collision.broadphase import Broadphase, Near
from ars.physics.mujoco.collision.functions import Function, collider_of
from ars.physics.mujoco.collision.hfield import ceiling_gap
from ars.physics.mujoco.collision.plane import on_plane
from ars.physics.mujoco.collision.primitive import Placed
from ars.physics.mujoco.collision.shortcuts import shortcut_of
from ars.physics.mujoco.collision.stock import Stock, entry_of
from ars.physics.mujoco.collision.types import Contact, Found, Geom, GeomType, Group, Pair
from ars.physics.vectors import ZERO, Vector, each

Kind = TypeVar("Kind")


def collide(tree: Model, pairs: Sequence[Pair], pose: Pose) -> list[Group]:
    """Against what no joint moves, each limb has its groups, whose code knows its zeros. All others share theirs."""
    on_planes: dict[object, list[Pair]] = {}
    others: dict[object, list[Pair]] = {}
    limbs = _limbs(tree)
    for pair in pairs:
        one, other = (limbs[geom.bodyid] for geom in (pair.geom1, pair.geom2))
        if pair.geom1.type is GeomType.PLANE:
            on_planes.setdefault((other, pair.geom1, len(pair.friction)), []).append(pair)
        else:
            others.setdefault((None if one and other else one or other, len(pair.friction)), []).append(pair)
    groups = [on_plane(own, pose) for own in on_planes.values()]
    return groups + _Solids(tree, list(others.values())).collide(pose) if others else groups


def _limbs(tree: Model) -> list[int]:
    """For each body, the first of those at the end of its chain of joints. It is 0 for one that no joint moves."""
    inner = {dof for chain in tree.chains for dof in chain[:-1]}
    ends: dict[int, int] = {}
    for body, chain in enumerate(tree.chains):
        for dof in chain if chain and chain[-1] not in inner else ():
            ends.setdefault(dof, body)
    return [ends[chain[-1]] if chain else 0 for chain in tree.chains]


class _Solids:
    """All pairs without a plane. Their code is traced once for each collision function, and reads them from tables."""

    def __init__(self, tree: Model, groups: list[list[Pair]]) -> None:
        self._groups, places = [], {}
        for number, own in enumerate(groups):
            slots: list[Pair] = []
            for pair in own:
                places[pair] = number, len(slots)
                slots += [pair] * pair.most_contacts
            self._groups.append(Group(slots, Queue(len(slots) + 1)))
        self._broadphase = Broadphase(tree, list(places))
        self._places = table([places[pair] for pair in self._broadphase.pairs], Type.INDEX)
        self._found: Queue[tuple[Scalar, Contact]] = Queue(sum(g.contacts.capacity for g in self._groups))

    def collide(self, pose: Pose) -> list[Group]:
        self._found.clear()
        for group in self._groups:
            group.contacts.clear()
        self._broadphase.visit(pose, self._narrow_phase)
        for _, (place, contact) in self._found.items():
            for number, group in enumerate(self._groups):
                with when(place == number):
                    group.contacts.push(contact)
        return self._groups

    def _narrow_phase(self, near: Near) -> Scalar:
        def function_of(pair: Pair) -> Function | None:
            collider = collider_of(pair.geom1, pair.geom2)
            return collider.function if collider else None

        known = variables([-math.inf])
        for function, own, row in _by_kind(self._broadphase.pairs, near.pair, function_of):
            geoms, margin = _placed(own, row, near), Lookup([[pair.margin] for pair in own])[row][0]
            found = self._keeper(near.pair, margin)
            if function is None:
                known[0] = _stock(own, row, geoms, margin, near, found)
            else:
                known[0] = function(geoms[0], geoms[1], margin, found)
        return known[0]

    def _keeper(self, pair: Scalar, margin: Scalar) -> Found:
        def found(number: Scalar, dist: Scalar, pos: Vector, normal: Vector, only: Mask = True) -> None:
            with when(touches := (dist < margin) & only):
                group, first = self._places.read(pair * 2, 2)
                pos, normal = (each(lambda item: _or_zero(touches, item), items) for items in (pos, normal))
                self._found.push(
                    (group, Contact(first + number, where(touches, dist - margin, 0.0), pos, normal, ZERO))
                )

        return found


def _or_zero(touches: Mask, item: Scalar) -> Scalar:
    """In a lane without the contact it may be anything, and a NaN would outlast a weight of zero."""
    return where(touches, item, 0.0) if is_traced(item) else item


def _placed(pairs: list[Pair], row: Scalar, near: Near) -> list[Placed]:
    numbers = Lookup([[[*g.pos, *g.mat.flat, *g.size] for g in (pair.geom1, pair.geom2)] for pair in pairs])[row]
    return [
        Placed(Frame(body.point(own[:3]), body.rotation @ own[3:12].reshape(3, 3)), own[12:], capsule)
        for own, body, capsule in zip(numbers, near.bodies, near.capsules, strict=True)
    ]


def _stock(pairs: list[Pair], row: Scalar, geoms: list[Placed], margin: Scalar, near: Near, found: Found) -> Scalar:
    """A call costs as much as thousands of traced operations, so it is made only where tighter bounds meet too."""
    model, frames = pairs[0].geom1.model, [geom.frame for geom in geoms]
    solids: dict[Geom, list[Scalar]] = {g: [] for pair in pairs for g in (pair.geom1, pair.geom2)}
    solids = {geom: solid_around(geom).numbers() for geom in solids}
    numbers = Lookup([[solids[pair.geom1], solids[pair.geom2]] for pair in pairs])[row]
    gap = solid_gap([Solid.of(own) for own in numbers], frames, near.capsules)
    if any(pair.geom1.type is GeomType.HFIELD for pair in pairs):
        gap = maximum(gap, ceiling_gap(pairs, row, frames, Solid.of(numbers[1])))
    ids = [(entry_of(model, p.geom1.id, p.geom2.id), p.geom1.id, p.geom2.id) for p in pairs]
    entry, *both = table(ids, Type.INDEX).read(row * 3, 3)
    lanes = variables([near.lanes & (gap <= near.clearance)], Type.MASK)
    shortcuts = {pair: shortcut_of(pair.geom1, pair.geom2, pair.margin) for pair in pairs}
    for function, own, place in _by_kind(pairs, row, lambda pair: (its := shortcuts[pair]) and its.function):
        if function:
            with when(lanes[0]):
                lanes[0] = function(own, place, geoms, margin, lanes[0], found)
    taken = [its.most_contacts if its else 0 for its in shortcuts.values()]
    first, most = table([(n, p.most_contacts - n) for p, n in zip(pairs, taken, strict=True)], Type.INDEX).read(
        row * 2, 2
    )
    Stock(model).collide(
        entry, both, frames, margin, lanes[0], most, lambda number, *rest: found(first + number, *rest)
    )
    return gap


def _by_kind(
    pairs: list[Pair], row: Scalar, kind_of: Callable[[Pair], Kind]
) -> Iterator[tuple[Kind, list[Pair], Scalar]]:
    """A branch for each kind, taken if the pair that `row` names is one of it. It has those, and the pair's place."""
    kinds: dict[Kind, list[Pair]] = {}
    entries = []
    for pair in pairs:
        own = kinds.setdefault(kind := kind_of(pair), [])
        entries.append((list(kinds).index(kind), len(own)))
        own.append(pair)
    chosen, place = table(entries, Type.INDEX).read(row * 2, 2)
    for number, (kind, own) in enumerate(kinds.items()):
        with when(chosen == number):
            yield kind, own, place

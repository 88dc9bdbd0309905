"""Which geoms are near enough to look at, so that the cost follows those and not all that could touch.

A part is some of a body's geoms that one capsule fits well, and a couple is two parts with pairs between them. No test
here hides a contact, so it does not matter to one lane what another has caused to be looked at.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import is_finite, maximum, minimum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, table, variables
from ars.compiler.queues import Queue, Record
from ars.compiler.tracer import Mask, Scalar, is_traced, where
from ars.physics.kinematics import Frame, Pose
from ars.physics.mujoco.collision.bounds import Capsule, between_axes, capsule_around, capsule_gap
from ars.physics.mujoco.collision.types import Geom, GeomType, Pair
from ars.physics.vectors import Vector

_FEW = 128  # Pairs or couples. Up to here, testing each is quicker than keeping track of them.
_LOOSEST = 0.15  # By this share of its length, a part's capsule may be thicker than any of its geoms' own.
_FAR = 1e9


class Near(NamedTuple):
    pair: Scalar  # Its place in `Broadphase.pairs`.
    lanes: Mask  # In the others, its geoms do not touch.
    clearance: Scalar  # Nor do they beyond this gap.
    bodies: list[Frame]
    capsules: list[Capsule]  # Around the geoms.


@dataclass(eq=False)
class _Part:
    geoms: list[Geom]
    capsule: Capsule  # In the body's frame.

    @property
    def body(self) -> int:
        return self.geoms[0].bodyid


class _Couple(NamedTuple):
    parts: tuple[int, int]
    clearance: float


class Broadphase:
    def __init__(self, pairs: list[Pair]) -> None:
        geoms = sorted({geom for pair in pairs for geom in (pair.geom1, pair.geom2)}, key=lambda geom: geom.id)
        self._around = {geom: capsule_around([geom]) for geom in geoms}
        self._joined = len(pairs) > _FEW
        self._parts = _parts(self._around) if self._joined else [_Part([g], own) for g, own in self._around.items()]
        part_of = {geom: number for number, part in enumerate(self._parts) for geom in part.geoms}
        between: dict[tuple[int, int], list[Pair]] = {}
        for pair in pairs:
            both = part_of[pair.geom1], part_of[pair.geom2]
            between.setdefault(both[::-1] if self._joined and both[0] > both[1] else both, []).append(pair)
        self.pairs = [pair for own in between.values() for pair in own]
        self._starts = np.cumsum([0, *map(len, between.values())])
        self._couples = [
            _Couple(both, _clearance(own, *(self._parts[part].capsule for part in both)))
            for both, own in between.items()
        ]

    def visit(self, pose: Pose, collide: Callable[[Near], Scalar]) -> None:
        """`collide` is traced once, for the pairs that may touch. It returns a gap that they are known to have."""
        watch = (_Spheres if len(self._couples) <= _FEW else _Travels)(self._parts, self._couples)
        members = table([couple.parts for couple in self._couples], Type.INDEX)
        clearances = Lookup([[couple.clearance] for couple in self._couples])
        places = {body: place for place, body in enumerate(dict.fromkeys(part.body for part in self._parts))}
        carriers = table([(places[p.geom1.bodyid], places[p.geom2.bodyid]) for p in self.pairs], Type.INDEX)

        def capsules_of(couple: Scalar) -> list[Capsule]:
            return [capsules[part] for part in members.read(couple * 2, 2)]

        def bodies_of(pair: Scalar) -> list[Frame]:
            return [frames[body] for body in carriers.read(pair * 2, 2)]

        due, near = watch.due(pose), _empty(len(self._couples))
        with when(due.count > 0):
            capsules = _listed([part.capsule.carried(pose.frames[part.body]) for part in self._parts])
            for _, couple in due.items():
                lanes = watch.meet(couple, capsules_of(couple), clearances[couple][0])
                near.push((couple, lanes), only=lanes)
        with when(near.count > 0):
            frames = _listed([pose.frames[body] for body in places])
            for _, (couple, lanes) in near.items():
                if self._joined:
                    watch.note(couple, self._visit_pairs(couple, lanes, bodies_of, collide))
                else:
                    collide(Near(couple, lanes, clearances[couple][0], bodies_of(couple), capsules_of(couple)))

    def _visit_pairs(
        self,
        couple: Scalar,
        lanes: Mask,
        bodies_of: Callable[[Scalar], list[Frame]],
        collide: Callable[[Near], Scalar],
    ) -> Scalar:
        """Returns the least of their gaps."""
        around = [(pair, self._around[pair.geom1], self._around[pair.geom2]) for pair in self.pairs]
        rows = Lookup([[*one.numbers(), *other.numbers(), _clearance([p], one, other)] for p, one, other in around])
        starts, least = table(self._starts, Type.INDEX), variables([math.inf])
        for turn in repeat(starts[couple + 1] - starts[couple]):
            row = rows[pair := starts[couple] + turn]
            bodies, clearance = bodies_of(pair), row[-1]
            capsules = [Capsule.of(row[8 * n :]).carried(body) for n, body in enumerate(bodies)]
            known = variables([gap := capsule_gap(*capsules) - clearance])
            with when(own := lanes & (gap <= 0)):
                known[0] = maximum(gap, collide(Near(pair, own, clearance, bodies, capsules)) - clearance)
            least[0] = minimum(least[0], known[0])
        return least[0]


class _Spheres:
    """Each time, every couple is tested by the spheres around its parts."""

    def __init__(self, parts: list[_Part], couples: list[_Couple]) -> None:
        self._parts, self._couples = parts, couples
        reaches = [[gap + parts[one].capsule.radius + parts[other].capsule.radius] for (one, other), gap in couples]
        self._squares = Lookup(np.array(reaches) ** 2)

    def due(self, pose: Pose) -> Queue[Scalar]:
        due = _empty(len(self._couples))
        for number, (both, clearance) in enumerate(self._couples):
            parts = [self._parts[part] for part in both]
            one, other = (pose.frames[part.body].point(part.capsule.centre) for part in parts)
            reach = clearance + sum(part.capsule.half_length + part.capsule.radius for part in parts)
            due.push(number, only=(one - other) @ (one - other) <= reach * reach)
        return due

    def meet(self, couple: Scalar, capsules: list[Capsule], clearance: Scalar) -> Mask:
        apart = between_axes(*capsules)
        return apart @ apart <= self._squares[couple][0]

    def note(self, couple: Scalar, gap: Scalar) -> None:
        """It remembers nothing."""


class _Travels:
    """Once a couple's gap is known, it is left alone until its two bodies together have travelled that far."""

    def __init__(self, parts: list[_Part], couples: list[_Couple]) -> None:
        self._reaches: dict[int, float] = {}
        for part in parts:
            self._reaches[part.body] = max(part.capsule.reach, self._reaches.get(part.body, 0.0))
        places = {body: place for place, body in enumerate(self._reaches)}
        self._bodies = table([[places[parts[part].body] for part in couple.parts] for couple in couples], Type.INDEX)
        self._travels, self._bearable = Slots(len(places), temporary=True), Slots(len(couples), temporary=True)

    def due(self, pose: Pose) -> Queue[Scalar]:
        """Only when a body has travelled half the skin are all couples gone through, to list those within it."""
        travels, bearable = self._travels, self._bearable
        skin = 2 * float(np.quantile(list(self._reaches.values()), 0.5, method="lower"))
        close: Queue[Scalar] = Queue(len(bearable))
        room, last = Slots(1, temporary=True), pose.frames[max(self._reaches)]
        most = where(is_finite(sum(last.position) + last.rotation[0, 0]), _FAR, 0.0)  # A diverged lane wakes nothing.
        for place, (body, reach) in enumerate(self._reaches.items()):
            position, rotation = pose.frames[body]
            travels[place] += minimum(most, _change(position) + reach * _change(rotation[:, ::2].ravel()))
        with when(reduce(maximum, travels.read()) >= room[0]):
            close.clear()
            for couple in repeat(len(bearable)):
                bearable[couple] = maximum(bearable[couple] - self._travel(couple), 0.0)
                close.push(couple, only=bearable[couple] < skin)
            travels.write([0.0] * len(travels))
            room[0] = skin / 2
        due = _empty(len(bearable))
        for _, own in close.items():
            due.push(own, only=bearable[own] <= self._travel(own))
        return due

    def meet(self, couple: Scalar, capsules: list[Capsule], clearance: Scalar) -> Mask:
        self.note(couple, capsule_gap(*capsules) - clearance)
        return self._bearable[couple] <= self._travel(couple)

    def note(self, couple: Scalar, gap: Scalar) -> None:
        known = where(gap < math.inf, gap, 0.0) + self._travel(couple)
        self._bearable[couple] = maximum(self._bearable[couple], known)

    def _travel(self, couple: Scalar) -> Scalar:
        return sum(self._travels[body] for body in self._bodies.read(couple * 2, 2))


def _parts(around: dict[Geom, Capsule]) -> list[_Part]:
    parts: list[_Part] = []
    for geom, capsule in around.items():
        for part in (part for part in parts[:-5:-1] if part.body == geom.bodyid):
            wider = capsule_around(joined := [*part.geoms, geom])
            if wider.radius - max(around[own].radius for own in joined) <= _LOOSEST * (
                wider.half_length + wider.radius
            ):
                part.geoms, part.capsule = joined, wider
                break
        else:
            parts.append(_Part([geom], capsule))
    return parts


def _clearance(pairs: list[Pair], *capsules: Capsule) -> float:
    """The margin, and what round-off may add to a gap. For nearly parallel capsules that is much."""
    # MuJoCo raises a height field by the margin, and adds half of it again to what lies on that.
    margin = max(pair.margin * (1.5 if pair.geom1.type is GeomType.HFIELD else 1.0) for pair in pairs)
    shorter, longer = sorted(capsule.half_length for capsule in capsules)
    return float(margin + 1e-3 * shorter + 1e-5 * (1 + longer))


def _change(items: Vector) -> Scalar:
    """How far a vector is from what it was here last time. It is never so little that a sum would lose it."""
    now = np.array([item for item in items if is_traced(item)], object)
    before = Slots(len(now), temporary=True)
    change = now - before.read()
    before.write(now)
    return sqrt(change @ change + 1e-14) if len(now) else 0.0


def _empty(capacity: int) -> Queue[Any]:
    queue: Queue[Any] = Queue(capacity)
    queue.clear()
    return queue


def _listed(records: list[Record]) -> Queue[Record]:
    queue = _empty(len(records))
    for record in records:
        queue.push(record)
    return queue

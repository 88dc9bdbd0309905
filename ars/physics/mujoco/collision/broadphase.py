"""Which geoms are near enough to look at, so that the cost follows those and not all that could touch.

A pair is due when the spheres around its geoms meet, or where that is the slower test, when its bodies have travelled
as far as it was last apart. The capsules around its geoms are then compared, and where those meet, it goes to its
collision function. No test here hides a contact, so it does not matter to one lane what another has caused to be
looked at.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ars.compiler.control import repeat, when
from ars.compiler.functions import is_finite, maximum, minimum, sqrt
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, table
from ars.compiler.queues import Queue, Record
from ars.compiler.tracer import Mask, Scalar, is_traced, where
from ars.physics.kinematics import Frame, Pose
from ars.physics.model import Model
from ars.physics.mujoco.collision.bounds import Capsule, between_axes, capsule_around, capsule_gap
from ars.physics.mujoco.collision.types import Geom, GeomType, Pair
from ars.physics.vectors import Vector

_FEW = 128  # Up to this many tests of spheres are quicker than keeping track of their gaps.
_LOOSEST = 0.15  # By this share of its length, a part's capsule may be thicker than any of its geoms' own.
_SWING = 0.012  # Seconds. At steps this long, the best skin is as thick as a usual body is long.
_FAR = 1e9


class Near(NamedTuple):
    pair: Scalar  # Its place in `Broadphase.pairs`.
    lanes: Mask  # In the others, its geoms do not touch.
    clearance: Scalar  # Nor do they beyond this gap.
    bodies: list[Frame]
    capsules: list[Capsule]  # Around the geoms.


@dataclass(eq=False)
class _Part:
    """Geoms of one body, and a capsule around them in its frame."""

    geoms: list[Geom]
    capsule: Capsule

    def placed(self, pose: Pose) -> Capsule:
        return self.capsule.carried(pose.frames[self.geoms[0].bodyid])


class _Couples:
    """Parts two by two, each couple with the pairs between them."""

    def __init__(self, couples: list[tuple[_Part, _Part, list[Pair]]]) -> None:
        self.pairs = [pair for *_, pairs in couples for pair in pairs]
        self.starts = np.cumsum([0, *(len(pairs) for *_, pairs in couples)])
        self.couples = [(one, other, _clearance(pairs, one.capsule, other.capsule)) for one, other, pairs in couples]
        self.parts = {part: place for place, part in enumerate(dict.fromkeys(p for c in couples for p in c[:2]))}
        self._members = table([(self.parts[one], self.parts[other]) for one, other, _ in couples], Type.INDEX)

    def __len__(self) -> int:
        return len(self.couples)

    def place(self, pose: Pose) -> None:
        self._placed = _listed([part.placed(pose) for part in self.parts])

    def capsules(self, couple: Scalar) -> list[Capsule]:
        return [self._placed[part] for part in self._members.read(couple * 2, 2)]

    def spheres_meet(self, pose: Pose, count: int) -> Queue[Scalar]:
        """Those among the first `count` whose spheres do, in some lane."""
        due = _empty(len(self) + 1)
        for number, (one, other, clearance) in enumerate(self.couples[:count]):
            apart = one.placed(pose).centre - other.placed(pose).centre
            due.push(number, only=apart @ apart <= _spheres_reach(one, other, clearance) ** 2)
        return due

    def capsules_meet(self, couple: Scalar) -> Mask:
        reaches = [[clearance + one.capsule.radius + other.capsule.radius] for one, other, clearance in self.couples]
        apart = between_axes(*self.capsules(couple))
        return apart @ apart <= Lookup(np.array(reaches) ** 2)[couple][0]


class Broadphase:
    def __init__(self, tree: Model, pairs: list[Pair]) -> None:
        geoms = sorted({geom for pair in pairs for geom in (pair.geom1, pair.geom2)}, key=lambda geom: geom.id)
        alone = {geom: _Part([geom], capsule_around([geom])) for geom in geoms}
        # A capsule fits a floor or a mesh badly, and then it pays to remember what a closer look has found.
        loose = {
            geom
            for geom in geoms
            if geom.type not in (GeomType.SPHERE, GeomType.CAPSULE)
            and (geom.type is GeomType.MESH or not tree.chains[geom.bodyid])
        }
        tested = [pair for pair in pairs if pair.geom1 not in loose and pair.geom2 not in loose]
        if len(tested) > _FEW / 4 and _interval(geoms[0].model) < 1e-3:  # So little moves that it pays for all.
            tested = []
        self._joined = _couples_of_parts(tested, alone) if len(tested) > _FEW else None
        if self._joined is not None:
            self._joined = self._joined if len(self._joined) <= _FEW else None
            tested = self._joined.pairs if self._joined else []
        self._tested, self.pairs = len(tested), list(dict.fromkeys(tested + pairs))
        self._all = _Couples([(alone[pair.geom1], alone[pair.geom2], [pair]) for pair in self.pairs])

    def visit(self, pose: Pose, collide: Callable[[Near], Scalar]) -> None:
        """`collide` is traced once, for the pairs that may touch. It returns a gap that they are known to have."""
        every, clearances = self._all, Lookup([[clearance] for *_, clearance in self._all.couples])
        travels = _Travels(every, self._tested) if self._tested < len(every) else None
        due = self._joined.spheres_meet(pose, _FEW) if self._joined else every.spheres_meet(pose, self._tested)
        if self._joined:
            due = self._capsules_meet(self._joined, due, pose)
        woken, near = travels.due(pose) if travels else _empty(0), _empty(len(every) + 1)
        with when(due.count + woken.count > 0):
            every.place(pose)
            for _, pair in (self._pairs_of(self._joined, due) if self._joined else due).items():
                near.push((pair, lanes := every.capsules_meet(pair)), only=lanes)
            for _, pair in woken.items():
                assert travels
                travels.note(pair, capsule_gap(*every.capsules(pair)) - clearances[pair][0])
                near.push((pair, lanes := travels.is_due(pair)), only=lanes)
        places = {body: place for place, body in enumerate(dict.fromkeys(p.geoms[0].bodyid for p in every.parts))}
        carriers = table([(places[p.geom1.bodyid], places[p.geom2.bodyid]) for p in self.pairs], Type.INDEX)
        with when(near.count > 0):
            frames = _listed([pose.frames[body] for body in places])
            for _, (pair, lanes) in near.items():
                bodies, clearance = [frames[body] for body in carriers.read(pair * 2, 2)], clearances[pair][0]
                gap = collide(Near(pair, lanes, clearance, bodies, every.capsules(pair)))
                if travels:
                    travels.note(pair, gap - clearance)

    @staticmethod
    def _capsules_meet(couples: _Couples, due: Queue[Scalar], pose: Pose) -> Queue[Scalar]:
        meeting = _empty(len(couples) + 1)
        with when(due.count > 0):
            couples.place(pose)
            for _, couple in due.items():
                meeting.push(couple, only=couples.capsules_meet(couple))
        return meeting

    def _pairs_of(self, couples: _Couples, meeting: Queue[Scalar]) -> Queue[Scalar]:
        """Those of these couples' pairs whose own spheres meet."""
        due, starts = _empty(self._tested + 1), table(couples.starts, Type.INDEX)
        squares = table([_spheres_reach(*own) ** 2 for own in self._all.couples[: self._tested]])
        for _, couple in meeting.items():
            for turn in repeat(starts[couple + 1] - starts[couple]):
                one, other = self._all.capsules(pair := starts[couple] + turn)
                due.push(pair, only=(one.centre - other.centre) @ (one.centre - other.centre) <= squares[pair])
        return due


class _Travels:
    """Once a pair's gap is known, it is left alone until its two bodies together have travelled that far."""

    def __init__(self, pairs: _Couples, first: int) -> None:
        """It watches those from `first` on."""
        self._first, self._reaches = first, dict[int, float]()
        for part in dict.fromkeys(part for couple in pairs.couples[first:] for part in couple[:2]):
            body = part.geoms[0].bodyid
            self._reaches[body] = max(part.capsule.reach, self._reaches.get(body, 0.0))
        places = {body: place for place, body in enumerate(self._reaches)}
        # The list grows with the skin, and lasts for the skin over a step's travel. The best is near their balance.
        usual = float(np.quantile(list(self._reaches.values()), 0.5, method="lower"))
        self._skin = usual * math.sqrt(_interval(pairs.pairs[0].geom1.model) / _SWING)
        self._bodies = table([[places.get(g.bodyid, 0) for g in (p.geom1, p.geom2)] for p in pairs.pairs], Type.INDEX)
        self._travels, self._bearable = Slots(len(places), temporary=True), Slots(len(pairs), temporary=True)

    def due(self, pose: Pose) -> Queue[Scalar]:
        """Only when a body has travelled half the skin are all pairs gone through, to list those within it."""
        travels, bearable, count = self._travels, self._bearable, len(self._bearable) - self._first
        close: Queue[Scalar] = Queue(count + 1)
        room = Slots(1, temporary=True)
        for place, (body, reach) in enumerate(self._reaches.items()):
            position, rotation = pose.frames[body]
            # A body that has diverged wakes nothing, and one that comes back wakes all its pairs.
            most = where(is_finite(position[0] + rotation[0, 0]), _FAR, 0.0)
            travels[place] += minimum(most, _change(position) + reach * _change(rotation[:, ::2].ravel()))
        with when(reduce(maximum, travels.read()) >= room[0]):
            close.clear()
            for turn in repeat(count):
                pair = turn + self._first
                bearable[pair] = maximum(bearable[pair] - self._travel(pair), 0.0)
                close.push(pair, only=bearable[pair] < self._skin)
            travels.write([0.0] * len(travels))
            room[0] = self._skin / 2
        due = _empty(count + 1)
        for _, own in close.items():
            due.push(own, only=self.is_due(own))
        return due

    def is_due(self, pair: Scalar) -> Mask:
        return self._bearable[pair] <= self._travel(pair)

    def note(self, pair: Scalar, gap: Scalar) -> None:
        self._bearable[pair] = maximum(self._bearable[pair], where(gap < math.inf, gap, 0.0) + self._travel(pair))

    def _travel(self, pair: Scalar) -> Scalar:
        return sum(self._travels[body] for body in self._bodies.read(pair * 2, 2))


def _couples_of_parts(pairs: list[Pair], alone: dict[Geom, _Part]) -> _Couples:
    """A body's geoms are joined wherever one capsule fits them well."""
    parts: list[_Part] = []
    for geom in sorted({geom for pair in pairs for geom in (pair.geom1, pair.geom2)}, key=lambda geom: geom.id):
        for part in (part for part in parts[:-5:-1] if part.geoms[0].bodyid == geom.bodyid):
            wider = capsule_around(joined := [*part.geoms, geom])
            thickest = max(alone[own].capsule.radius for own in joined)
            if wider.radius - thickest <= _LOOSEST * (wider.half_length + wider.radius):
                part.geoms, part.capsule = joined, wider
                break
        else:
            parts.append(_Part([geom], alone[geom].capsule))
    place = {geom: number for number, part in enumerate(parts) for geom in part.geoms}
    between: dict[tuple[int, ...], list[Pair]] = {}
    for pair in pairs:
        between.setdefault(tuple(sorted((place[pair.geom1], place[pair.geom2]))), []).append(pair)
    return _Couples([(parts[one], parts[other], own) for (one, other), own in between.items()])


def _interval(model: Any) -> float:
    """The time from one collision detection to the next."""
    return float(model.opt.timestep) / (4 if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else 1)


def _spheres_reach(one: _Part, other: _Part, clearance: float) -> Any:
    return clearance + sum(part.capsule.half_length + part.capsule.radius for part in (one, other))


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

"""Sensors, as `mj_sensorPos`, `mj_sensorVel` and `mj_sensorAcc`. Only those that are read cost anything."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from ars.compiler.control import when
from ars.compiler.functions import clip, minimum
from ars.compiler.memory import Lookup, variables
from ars.compiler.tracer import Scalar, real, where
from ars.physics.model import Unmodelled
from ars.physics.mujoco import kinematics as placed
from ars.physics.mujoco.actuation import actuator_force, qfrc_actuator
from ars.physics.mujoco.constraint import limit_sides
from ars.physics.mujoco.contact import Contacts
from ars.physics.mujoco.data import DerivedData, field
from ars.physics.mujoco.forward import solve
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.post_constraint import accelerations, contact_forces, internal_wrenches, limit_forces, moved
from ars.physics.mujoco.ray import SHAPES, ray_distance
from ars.physics.mujoco.tendon import tendon, tendon_velocity
from ars.physics.mujoco.transmission import actuator_length, actuator_velocity
from ars.physics.vectors import Vector, conjugate, dot, each, join, normalized, quaternion_product, vector, zeros

if TYPE_CHECKING:
    from ars.physics.mujoco.collision import Pair

_FRAMES = ("body", "xbody", "geom", "site")
_FOUND, _FORCE, _NET_FORCE = 1, 2, 3  # Two of a contact sensor's bits of data, and one of its ways to reduce.


@field("mj_forward")
def sensordata(m: Model, d: DerivedData) -> Vector:
    return join(zeros(0), *(sensor(m, d, number) for number in range(m.nsensor)))


def sensor(m: Model, d: DerivedData, number: int) -> Vector:
    """One sensor's part of `sensordata`. Raises `Unmodelled` for a kind that is not modelled."""
    kind, cutoff = m.sensor_type[number], float(m.sensor_cutoff[number])
    if not m.enables("sensor"):
        return zeros(m.sensor_dim[number])
    own = _Sensor(m, d.sensed, number)
    if kind not in _KINDS:
        raise own.refusal(f"is of the type {kind}")
    if any(getattr(m.stock, name, np.zeros(m.nsensor))[number].any() for name in ("sensor_delay", "sensor_interval")):
        raise own.refusal("has a delay or an interval")
    values = join(_KINDS[kind](own))
    if cutoff <= 0 or kind == "contact" or m.sensor_datatype[number] not in ("real", "positive"):
        return values
    return each(
        lambda value: clip(value, -cutoff if m.sensor_datatype[number] == "real" else -math.inf, cutoff), values
    )


class _Sensor:
    def __init__(self, m: Model, d: DerivedData, number: int) -> None:
        self.m, self.d, self.number = m, d, number
        self.element, self.id = m.sensor_objtype[number], int(m.sensor_objid[number])
        self.reference = (
            (m.sensor_reftype[number], int(m.sensor_refid[number])) if m.sensor_refid[number] >= 0 else None
        )

    def refusal(self, clause: str) -> Unmodelled:
        return Unmodelled(f"{self.m.name('sensor', self.number)} {clause}")

    # Frames

    @property
    def place(self) -> tuple[str, int]:
        for element in (self.element, *(self.reference or ())[:1]):
            if element not in _FRAMES:
                raise self.refusal(f"is on a {element}")
        return self.element, self.id

    @property
    def body(self) -> int:
        return self.m.body_of(*self.place)

    @property
    def point(self) -> Vector:
        return placed.position(self.m, self.d, *self.place)

    def in_own_axes(self, value: Vector) -> Vector:
        return placed.rotation(self.m, self.d, *self.place).T @ value

    def in_reference_axes(self, value: Vector) -> Vector:
        return placed.rotation(self.m, self.d, *self.reference).T @ value if self.reference else value

    def position(self) -> Vector:
        if not self.reference:
            return placed.world_position(self.m, self.d, *self.place)
        return self.in_reference_axes(self.point - placed.position(self.m, self.d, *self.reference))

    def axis(self, column: int) -> Vector:
        return self.in_reference_axes(placed.rotation(self.m, self.d, *self.place)[:, column])

    def quaternion(self) -> Vector:
        own = placed.quaternion(self.m, self.d, *self.place)
        if not self.reference:
            return own
        return quaternion_product(conjugate(placed.quaternion(self.m, self.d, *self.reference)), own)

    def velocity(self) -> tuple[Vector, Vector]:
        """Angular and linear, against the reference frame if there is one, in the world's axes."""
        motions = placed.com_vel(self.m, self.d)
        own, other = motions[self.body], motions[self.m.body_of(*self.reference) if self.reference else 0]
        return own.spin - other.spin, own.velocity_at(self.point) - other.velocity_at(self.point)

    def acceleration(self) -> tuple[Vector, Vector]:
        motion = accelerations(self.m, self.d)[self.body]
        return motion.acceleration[:3], motion.acceleration_at(self.point)

    def wrench(self) -> Vector:
        if not self.body:
            raise self.refusal("measures a force on the world")
        return moved(internal_wrenches(self.m, self.d)[self.body], self.point)

    # Joints and tendons

    def coordinates(self) -> Vector:
        values = self.d.qpos[self.m.joints[self.id].coordinates]
        return values if len(values) == 1 else normalized(each(real, values))

    def limit(self, quantity: str) -> list[Scalar]:
        """Of the first side that acts."""
        m, d = self.m, self.d
        result: Scalar = 0.0
        limited = m.jnt_limited if self.element == "joint" else m.tendon_limited
        sides = (
            limit_sides(m, d, self.element, self.id) if limited[self.id] and m.enables("constraint", "limit") else []
        )
        for number, side in reversed(list(enumerate(sides))):
            value = side.violation if quantity == "pos" else dot(side.jacobian, d.qvel)
            if quantity == "frc":
                value = sum(limit_forces(m, d, self.element, self.id)[number : number + 1], 0.0)
            result = where(side.violation < 0, value, result)
        return [result]

    # Contacts and rays

    def touch(self) -> list[Scalar]:
        """The normal forces of the body's contacts from which a ray outwards meets the site."""
        m, total = self.m, variables([0.0])
        site = placed.frame(m, self.d, *self.place)
        if m.site_type[self.id] not in SHAPES:
            raise self.refusal(f"has a site that is a {m.site_type[self.id]}")
        for contacts, signs in self._matches(lambda p: (p.geom1.bodyid == self.body) - (p.geom2.bodyid == self.body)):
            for own in contact_forces(m, self.d, [contacts]):
                sign = signs[own.contact.slot][0]
                with when(presses := (own.normal_force > 0) & (sign != 0)):
                    ray = site.local(own.contact.pos), site.rotation.T @ own.contact.normal * sign
                    meets = ray_distance(m.site_type[self.id], m.site_size[self.id], *ray) < math.inf
                    total.write([total[0] + own.normal_force], only=presses & meets)
        return [total[0]]

    def contact(self) -> Vector:
        """How many contacts match, and their net force."""
        m, (data, reduction) = self.m, self.m.sensor_intprm[self.number, :2]
        if data & ~(_FOUND | (_FORCE if reduction == _NET_FORCE else 0)):
            raise self.refusal("reports more of its contacts than their number and their net force")
        totals = variables(zeros(4))
        for contacts, signs in self._matches(self._contact_sign):
            for own in contact_forces(m, self.d, [contacts]):
                sign = signs[own.contact.slot][0]
                totals.write(totals.read() + join([abs(sign)], own.wrench[3:] * sign), only=own.touching)
        if reduction == _NET_FORCE:
            values = totals.read()[[bool(data & _FOUND), *[bool(data & _FORCE)] * 3]]
            return join(values, zeros(m.sensor_dim[self.number] - len(values)))
        return vector(*(where(totals[0] > slot, totals[0], 0.0) for slot in range(m.sensor_dim[self.number])))

    def _contact_sign(self, pair: Pair) -> int:
        """1 if the pair's geoms match the sensor's two objects in this order, -1 in the other, and else 0."""

        def matches(geom: int, element: str, number: int) -> bool:
            body = self.m.body_of("geom", geom)
            if number >= 0 and element not in ("geom", "body", "xbody"):
                raise self.refusal(f"counts the contacts of a {element}")
            members = {"geom": [geom], "body": [body], "xbody": [body, *self.m.tree.ancestors(body)]}
            return number < 0 or number in members[element]

        for sign, (one, other) in (1, (pair.geom1, pair.geom2)), (-1, (pair.geom2, pair.geom1)):
            if matches(one.id, self.element, self.id) and matches(other.id, *(self.reference or ("", -1))):
                return sign
        return 0

    def _matches(self, sign_of: Callable[[Pair], int]) -> list[tuple[Contacts, Lookup]]:
        """The groups of contacts in which some pair has a sign, and each slot's."""
        groups = solve(self.m, self.d).constraints.contacts
        signed = [(contacts, [[sign_of(pair)] for pair in contacts.group.slots]) for contacts in groups]
        return [(contacts, Lookup(signs)) for contacts, signs in signed if np.any(signs)]

    def range(self) -> list[Scalar]:
        """To the nearest geom that can be seen, on another body."""
        m, stock, distances = self.m, self.m.stock, []
        if self.element != "site" or m.sensor_intprm[self.number, 0] > 1:
            raise self.refusal("reports more than one distance from a site")
        start, axes = placed.frame(m, self.d, *self.place)
        for geom in np.flatnonzero(m.geom_bodyid != self.body).tolist():
            if (stock.geom_rgba[geom] if stock.geom_matid[geom] < 0 else stock.mat_rgba[stock.geom_matid[geom]])[3]:
                if m.geom_type[geom] not in SHAPES:
                    raise self.refusal(f"can see {m.name('geom', geom)}, which is a {m.geom_type[geom]}")
                own = placed.frame(m, self.d, "geom", geom)
                ray = own.local(start), own.rotation.T @ axes[:, 2]
                distances.append(ray_distance(m.geom_type[geom], m.geom_size[geom], *ray))
        nearest = reduce(minimum, [math.inf, *distances])
        return [where(nearest < math.inf, nearest, -1.0)]


_KINDS: dict[str, Callable[[_Sensor], Vector | Sequence[Scalar]]] = {
    "touch": _Sensor.touch,
    "contact": _Sensor.contact,
    "rangefinder": _Sensor.range,
    "accelerometer": lambda s: s.in_own_axes(s.acceleration()[1]),
    "velocimeter": lambda s: s.in_own_axes(s.velocity()[1]),
    "gyro": lambda s: s.in_own_axes(s.velocity()[0]),
    "force": lambda s: s.in_own_axes(s.wrench()[3:]),
    "torque": lambda s: s.in_own_axes(s.wrench()[:3]),
    "magnetometer": lambda s: s.in_own_axes(s.m.opt.magnetic),
    **dict.fromkeys(("jointpos", "ballquat"), _Sensor.coordinates),
    **dict.fromkeys(("jointvel", "ballangvel"), lambda s: s.d.qvel[s.m.joints[s.id].dofs]),
    "tendonpos": lambda s: [tendon(s.m, s.d, s.id).length],
    "tendonvel": lambda s: [tendon_velocity(s.m, s.d, s.id)],
    "actuatorpos": lambda s: [actuator_length(s.m, s.d)[s.id]],
    "actuatorvel": lambda s: [actuator_velocity(s.m, s.d)[s.id]],
    "actuatorfrc": lambda s: [actuator_force(s.m, s.d)[s.id]],
    "jointactfrc": lambda s: [qfrc_actuator(s.m, s.d)[s.m.jnt_dofadr[s.id]]],
    "tendonactfrc": lambda s: [sum(actuator_force(s.m, s.d)[s.m.actuators_on("tendon", s.id)], 0.0)],
    **{
        f"{element}limit{quantity}": partial(_Sensor.limit, quantity=quantity)
        for element in ("joint", "tendon")
        for quantity in ("pos", "vel", "frc")
    },
    "framepos": _Sensor.position,
    "framequat": _Sensor.quaternion,
    **{f"frame{name}axis": partial(_Sensor.axis, column=column) for column, name in enumerate("xyz")},
    "frameangvel": lambda s: s.in_reference_axes(s.velocity()[0]),
    "framelinvel": lambda s: s.in_reference_axes(s.velocity()[1]),
    "frameangacc": lambda s: s.acceleration()[0],
    "framelinacc": lambda s: s.acceleration()[1],
    "subtreecom": lambda s: placed.subtree_com(s.m, s.d)[s.id],
    "subtreelinvel": lambda s: placed.subtree_linvel(s.m, s.d)[s.id],
    "subtreeangmom": lambda s: placed.subtree_angmom(s.m, s.d)[s.id],
    "clock": lambda s: s.d.input("time"),
}

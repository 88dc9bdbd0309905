"""The tendons' lengths and Jacobians, as `mj_tendon`."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.tracer import Scalar, real
from ars.physics.mujoco.data import DerivedData, field
from ars.physics.mujoco.kinematics import jacobian, position, rotation, wrench_of
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.wrapping import straight, wrap
from ars.physics.vectors import Vector, dot, vector, zeros


class TendonSegment(NamedTuple):
    """A straight part of a spatial tendon, from one body to another."""

    first: int
    second: int
    wrench: Vector  # Of a unit force along it, about the origin.


class Tendon(NamedTuple):
    length: Scalar
    jacobian: Vector
    segments: list[TendonSegment]


def tendon(m: Model, d: DerivedData, number: int) -> Tendon:
    path = range(m.tendon_adr[number], m.tendon_adr[number] + m.tendon_num[number])
    return d.once(("tendon", number), lambda: (_fixed if m.wrap_type[path[0]] == "joint" else _spatial)(m, d, path))


def tendon_velocity(m: Model, d: DerivedData, number: int) -> Scalar:
    return dot(tendon(m, d, number).jacobian, d.qvel)


@field("mj_tendon")
def ten_length(m: Model, d: DerivedData) -> Vector:
    return vector(*(tendon(m, d, number).length for number in range(m.ntendon)))


@field("mj_fwdVelocity")
def ten_velocity(m: Model, d: DerivedData) -> Vector:
    return vector(*(tendon_velocity(m, d, number) for number in range(m.ntendon)))


def _fixed(m: Model, d: DerivedData, path: range) -> Tendon:
    length: Scalar = 0.0
    row = zeros(m.nv)
    for item in path:
        joint, coefficient = m.joints[m.wrap_objid[item]], m.wrap_prm[item]
        length += real(d.qpos[joint.qpos]) * coefficient
        row[joint.dof] += coefficient
    return Tendon(length, row, [])


def _spatial(m: Model, d: DerivedData, path: range) -> Tendon:
    length: Scalar = 0.0
    segments, share = [], 1.0
    for item in path[:-1]:
        if m.wrap_type[item] == "pulley":
            share = 1 / m.wrap_prm[item]
        elif m.wrap_type[item] == "site" and m.wrap_type[item + 1] != "pulley":
            own, parts = (_between_sites if m.wrap_type[item + 1] == "site" else _past_geom)(m, d, item)
            length += own * share
            segments += [TendonSegment(a, b, wrench * share) for a, b, wrench in parts if a != b]
    row = zeros(m.nv)
    for first, second, wrench in segments:
        row += jacobian(m, d, second, wrench, against=first)
    return Tendon(length, row, segments)


def _between_sites(m: Model, d: DerivedData, item: int) -> tuple[Scalar, list[TendonSegment]]:
    sites = m.wrap_objid[item : item + 2].tolist()
    first, second = (m.body_of("site", site) for site in sites)
    if first == second:
        return straight(*(m.local_pose("site", site)[0] for site in sites)).length, []
    start, end = (position(m, d, "site", site) for site in sites)
    path = straight(start, end)
    return path.length, [TendonSegment(first, second, wrench_of(start, path.leaving))]


def _past_geom(m: Model, d: DerivedData, item: int) -> tuple[Scalar, list[TendonSegment]]:
    (first, geom, last), side = m.wrap_objid[item : item + 3].tolist(), round(m.stock.wrap_prm[item + 1])
    body, axes = m.body_of("geom", geom), rotation(m, d, "geom", geom)

    def local(site: int) -> Vector:
        if m.body_of("site", site) == body:
            return m.local_frame("geom", geom).local(m.local_pose("site", site)[0])
        return axes.T @ (position(m, d, "site", site) - position(m, d, "geom", geom))

    path = wrap(
        m.wrap_type[item + 1], m.geom_size[geom, 0], local(first), local(last), local(side) if side >= 0 else None
    )
    return path.length, [
        TendonSegment(m.body_of("site", first), body, wrench_of(position(m, d, "site", first), axes @ path.leaving)),
        TendonSegment(body, m.body_of("site", last), wrench_of(position(m, d, "site", last), axes @ path.arriving)),
    ]

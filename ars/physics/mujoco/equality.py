"""Equality constraints, as `mj_instantiateEquality`. Their rows push both ways."""

from __future__ import annotations

from typing import NamedTuple

from ars.compiler.functions import sqrt
from ars.compiler.tracer import Scalar, is_zero, real, where
from ars.physics.mujoco.data import DerivedData, stage
from ars.physics.mujoco.impedance import checked_invweight, solver_parameters, weight
from ars.physics.mujoco.kinematics import com_vel, jacobian, kinematics, position, quaternion, wrench_of, xquat
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.tendon import tendon
from ars.physics.vectors import IDENTITY, ZERO, Vector, conjugate, cross, dot, join, nonzero, quaternion_product, zeros


class _Error(NamedTuple):
    """One of an equality's."""

    value: Scalar
    jacobian: Vector
    invweight: Scalar
    drift: Scalar = 0.0  # Its second derivative, if no joint accelerated.
    wrenches: tuple[tuple[int, Vector], ...] = ()
    tendons: tuple[tuple[int, Scalar], ...] = ()


class EqualityRow(NamedTuple):
    jacobian: Vector
    weight: Scalar
    reference: Scalar
    wrenches: tuple[tuple[int, Vector], ...]  # What a unit of its force does to bodies, about the origin...
    tendons: tuple[tuple[int, Scalar], ...]  # ...and to tendons.

    def force(self, qacc: Vector) -> Scalar:
        return self.weight * (self.reference - dot(self.jacobian, qacc))


@stage
def equality(m: Model, d: DerivedData) -> list[EqualityRow]:
    result = []
    for number, active in enumerate(d.input("eq_active") if m.enables("constraint", "equality") else ()):
        if is_zero(active):
            continue
        errors = KINDS[m.eq_type[number]](m, d, number)
        parameters = solver_parameters(m, m.eq_solref[number], m.eq_solimp[number])
        size = errors[0].value if len(errors) == 1 else sqrt(sum(error.value * error.value for error in errors))
        impedance = parameters.impedance(size)
        moves = any(nonzero(error.jacobian) for error in errors)
        for error in errors:
            # A row that moves nothing still bears a force, unless none of the equality's moves anything.
            if nonzero(error.jacobian) or (moves and not is_zero(error.invweight)):
                own = weight(impedance, checked_invweight(error.invweight, m.name("equality", number)))
                reference = parameters.reference(impedance, error.value, dot(error.jacobian, d.qvel)) - error.drift
                result.append(
                    EqualityRow(error.jacobian, where(active > 0, own, 0.0), reference, error.wrenches, error.tendons)
                )
    return result


def _coupling(m: Model, d: DerivedData, number: int) -> list[_Error]:
    """One joint or tendon follows a polynomial of another."""
    of_tendons, first, second = m.eq_type[number] == "tendon", int(m.eq_obj1id[number]), int(m.eq_obj2id[number])

    def measured(item: int) -> _Error:
        if item < 0:
            return _Error(0.0, zeros(m.nv), 0.0)
        if of_tendons:
            own = tendon(m, d, item)
            return _Error(own.length - m.tendon_length0[item], own.jacobian, m.tendon_invweight0[item])
        joint, row = m.joints[item], zeros(m.nv)
        row[joint.dof] = 1.0
        return _Error(real(d.qpos[joint.qpos] - joint.reference), row, m.dof_invweight0[joint.dof])

    follower, leader = measured(first), measured(second)
    target: Scalar = 0.0
    slope: Scalar = 0.0
    for coefficient in m.eq_data[number, 4::-1]:
        target, slope = target * leader.value + coefficient, slope * leader.value + target
    tendons = ((first, 1.0), (second, -slope))[: 1 + (second >= 0)] if of_tendons else ()
    row = follower.jacobian - leader.jacobian * slope
    return [_Error(follower.value - target, row, follower.invweight + leader.invweight, tendons=tendons)]


def _bodies(m: Model, number: int) -> list[int]:
    element = "site" if m.eq_objtype[number] == "site" else "xbody"
    return [m.body_of(element, int(item)) for item in (m.eq_obj1id[number], m.eq_obj2id[number])]


def _connect(m: Model, d: DerivedData, number: int) -> list[_Error]:
    bodies, anchors = _bodies(m, number), [m.eq_data[number, :3], m.eq_data[number, 3:6]]
    if m.eq_objtype[number] == "site":
        points = [position(m, d, "site", int(site)) for site in (m.eq_obj1id[number], m.eq_obj2id[number])]
    else:
        anchors = anchors[::-1] if m.eq_type[number] == "weld" else anchors
        points = [kinematics(m, d).frames[body].point(anchor) for body, anchor in zip(bodies, anchors, strict=True)]
    drifts = [com_vel(m, d)[body].acceleration_at(point) for body, point in zip(bodies, points, strict=True)]
    invweight, errors = m.body_invweight0[bodies, 0].sum(), []
    for axis, value, drift in zip(IDENTITY, points[0] - points[1], drifts[0] - drifts[1], strict=True):
        wrenches = (bodies[0], wrench_of(points[0], axis)), (bodies[1], -wrench_of(points[1], axis))
        row = jacobian(m, d, *wrenches[0]) + jacobian(m, d, *wrenches[1])
        errors.append(_Error(value, row, invweight, drift, wrenches))
    return errors


def _weld(m: Model, d: DerivedData, number: int) -> list[_Error]:
    """Beside a connection, the vector part of the quaternion from the second frame to the first."""
    bodies, scale = _bodies(m, number), m.eq_data[number, 10]
    if m.eq_objtype[number] == "site":
        first, second = (quaternion(m, d, "site", int(site)) for site in (m.eq_obj1id[number], m.eq_obj2id[number]))
    else:
        first, second = quaternion_product(xquat(m, d)[bodies[0]], m.eq_data[number, 6:10]), xquat(m, d)[bodies[1]]

    def seen(turn: Vector) -> Vector:
        """How fast the error changes, for this quaternion of the world's between the two frames."""
        return quaternion_product(quaternion_product(conjugate(second), turn), first)[1:] * (0.5 * scale)

    one, other = (com_vel(m, d)[body] for body in bodies)
    spin = one.spin - other.spin
    turning = one.acceleration[:3] - other.acceleration[:3]
    drifts = seen(join([-0.5 * (spin @ spin)], turning + cross(one.spin, other.spin)))
    values = quaternion_product(conjugate(second), first)[1:] * scale
    torques = zip(*(seen(join([0.0], axis)) for axis in IDENTITY), strict=True)
    invweight, errors = m.body_invweight0[bodies, 1].sum(), _connect(m, d, number)
    for value, torque, drift in zip(values, torques, drifts, strict=True):
        wrench = join(torque, ZERO)
        row = jacobian(m, d, bodies[0], wrench, against=bodies[1])
        errors.append(_Error(value, row, invweight, drift, ((bodies[0], wrench), (bodies[1], -wrench))))
    return errors


KINDS = {"joint": _coupling, "tendon": _coupling, "connect": _connect, "weld": _weld}

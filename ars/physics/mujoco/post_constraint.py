"""The bodies' accelerations and the forces on and between them, as `mj_rnePostConstraint`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ars.compiler.control import repeat
from ars.compiler.ir import Type
from ars.compiler.memory import Slots, table
from ars.compiler.tracer import Mask, Scalar, is_zero
from ars.physics.mujoco import probes
from ars.physics.mujoco.actuation import actuator_force
from ars.physics.mujoco.constraint import limit_sides
from ars.physics.mujoco.contact import Contacts
from ars.physics.mujoco.data import DerivedData, field, stage
from ars.physics.mujoco.equality import equality
from ars.physics.mujoco.forward import qacc, solve
from ars.physics.mujoco.kinematics import com_vel, inertias, kinematics, subtree_sums, tree_com, wrench_of
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.passive import tendon_damper, tendon_spring
from ars.physics.mujoco.tendon import tendon
from ars.physics.vectors import Matrix, Vector, cross, join, rows, zeros
from ars.physics.velocities import Motion

if TYPE_CHECKING:
    from ars.physics.mujoco.collision import Contact


class ContactForce(NamedTuple):
    contact: Contact
    geoms: tuple[Scalar, Scalar]
    bodies: tuple[Scalar, Scalar]
    touching: Mask
    normal_force: Scalar
    wrench: Vector  # On the second body, about the origin.


def contact_forces(m: Model, d: DerivedData, among: list[Contacts] | None = None) -> Iterator[ContactForce]:
    """A loop over the contacts."""
    constraints = solve(m, d).constraints
    for own in constraints.contacts if among is None else among:
        slots = own.group.slots
        numbers = table([(p.geom1.id, p.geom2.id, p.geom1.bodyid, p.geom2.bodyid) for p in slots], Type.INDEX)
        for place, (touch, row) in own.touches.items():
            contact, forces = own.group.contacts[place], constraints.solver.forces(own.cost, touch.coefficients, row)
            geom1, geom2, body1, body2 = numbers.read(contact.slot * 4, 4)
            touching, wrench = touch.coefficients.weight > 0, forces @ touch.wrenches
            yield ContactForce(contact, (geom1, geom2), (body1, body2), touching, forces[0], wrench)


@stage
def contact_wrenches(m: Model, d: DerivedData) -> Matrix:
    """The sum on each body but the world, about the origin."""
    result = zeros(m.nbody, 6)
    if not m.pairs:
        return result
    sums = Slots(result.size, temporary=True)
    for item in repeat(len(sums)):
        sums[item] = 0.0
    for own in contact_forces(m, d):
        first, second = own.bodies
        sums.write(sums.read(first * 6, 6) - own.wrench, first * 6)
        sums.write(sums.read(second * 6, 6) + own.wrench, second * 6)
    for body in sorted({geom.bodyid for pair in m.pairs for geom in (pair.geom1, pair.geom2)} - {0}):
        result[body] = sums.read(body * 6, 6)
    return result


def limit_forces(m: Model, d: DerivedData, element: str, number: int) -> list[Scalar]:
    """One for each of the limit's sides."""
    solver, limits, *_ = solve(m, d).constraints
    return [solver.force(batch) for batch in limits.get((element, number), ())]


def _tendon_force(m: Model, d: DerivedData, number: int) -> Scalar:
    """All that acts along it. A pull is negative."""
    total, constraints = tendon_spring(m, d, number) + tendon_damper(m, d, number), solve(m, d).constraints
    for actuator in m.actuators_on("tendon", number):
        total += actuator_force(m, d)[actuator] * m.actuator_gear[actuator, 0]
    for side, force in enumerate(limit_forces(m, d, "tendon", number)):
        total += force * limit_sides(m, d, "tendon", number)[side].direction
    if batch := constraints.tendon_friction.get(number):
        total += constraints.solver.force(batch)
    for row in equality(m, d):
        total += sum(share * row.force(solve(m, d).soft_qacc.read()) for own, share in row.tendons if own == number)
    return total


@stage
def _external_wrenches(m: Model, d: DerivedData) -> Matrix:
    result, centres = contact_wrenches(m, d).copy(), kinematics(m, d).centres
    for body, load in enumerate(d.input("xfrc_applied").reshape(-1, 6)):
        result[body] += wrench_of(centres[body], load[:3], load[3:])
    for row in equality(m, d):
        for body, wrench in row.wrenches:
            result[body] += wrench * row.force(solve(m, d).soft_qacc.read())
    for number, item in enumerate(m.tendon_adr):
        if m.wrap_type[item] != "joint" and probes.tendons_load_bodies():
            force = _tendon_force(m, d, number)
            for first, second, wrench in () if is_zero(force) else tendon(m, d, number).segments:
                result[first] -= wrench * force
                result[second] += wrench * force
    result[0] = 0.0
    return result


def moved(wrench: Vector, point: Vector) -> Vector:
    """A wrench about the origin, as one about this point."""
    return join(wrench[:3] - cross(point, wrench[3:]), wrench[3:])


@field("mj_rnePostConstraint")
def cfrc_ext(m: Model, d: DerivedData) -> Matrix:
    return rows((moved(wrench, tree_com(m, d, body)) for body, wrench in enumerate(_external_wrenches(m, d))), 6)


@stage
def accelerations(m: Model, d: DerivedData) -> list[Motion]:
    """The bodies' motions with their whole accelerations, less gravity, as an accelerometer feels them."""
    axes, gains = kinematics(m, d).axes, [join(zeros(3), -m.tree.gravity)]
    for body in m.tree.bodies[1:]:
        own = (axes[dof] * qacc(m, d)[dof] for joint in body.joints for dof in joint.dofs)
        gains.append(sum(own, gains[body.parent]))
    return [own._replace(acceleration=own.acceleration + gain) for own, gain in zip(com_vel(m, d), gains, strict=True)]


@stage
def internal_wrenches(m: Model, d: DerivedData) -> list[Vector]:
    """What each body's parent exerts on it, about the origin."""
    needed = []
    for body, (motion, centre) in enumerate(zip(accelerations(m, d), kinematics(m, d).centres, strict=True)):
        inertia = inertias(m, d)[body]
        torque = inertia @ motion.acceleration[:3] + cross(motion.spin, inertia @ motion.spin)
        needed.append(wrench_of(centre, motion.acceleration_at(centre) * m.body_mass[body], torque))
    return subtree_sums(m, list(rows(needed, 6) - _external_wrenches(m, d)))

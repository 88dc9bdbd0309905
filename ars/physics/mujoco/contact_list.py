"""Each lane's contacts as a list in MuJoCo's order, for code that reads `data.contact`."""

from __future__ import annotations

from ars.compiler.control import repeat, when
from ars.compiler.ir import Type
from ars.compiler.memory import Lookup, Slots, variables
from ars.compiler.tracer import double, where
from ars.physics.mujoco.contact_order import ContactOrder
from ars.physics.mujoco.data import DerivedData, stage
from ars.physics.mujoco.forward import solve
from ars.physics.mujoco.kinematics import kinematics
from ars.physics.mujoco.model import Model
from ars.physics.mujoco.post_constraint import contact_forces, moved
from ars.physics.vectors import Vector, each, join

MOST_LISTED = 32
# A row's columns. The torque is about the contact's position. It and the force act on the second geom.
GEOMS, DIST, POS, NORMAL, TORQUE, FORCE, ROW = 0, 2, 3, 6, 9, 12, 15
LIST_SIZE = 1 + MOST_LISTED * ROW


@stage
def contact_list(m: Model, d: DerivedData) -> Vector:
    """The number of contacts, and then the rows of the first few."""
    listed, groups = Slots(LIST_SIZE, Type.DOUBLE, temporary=True), solve(m, d).constraints.contacts if m.pairs else []
    for item in repeat(LIST_SIZE):
        listed[item] = 0.0
    order, origin = ContactOrder(m, groups), kinematics(m, d).origin
    for own in groups:
        pairs = Lookup([(pair.geom1.id, pair.geom2.id, pair.margin) for pair in own.group.slots])
        for found in contact_forces(m, d, [own]):
            contact = found.contact
            earlier, (*geoms, margin) = variables([order.place(own, contact.slot)]), pairs[contact.slot]
            position = each(double, contact.pos) + origin
            row = join([*geoms, contact.dist + margin], position, contact.normal, moved(found.wrench, contact.pos))
            listed[0] += where(contact.dist < 0, 1.0, 0.0)
            for place in repeat(MOST_LISTED):
                with when(lanes := (contact.dist < 0) & (earlier[0] == 0)):
                    listed.write(row, place * ROW + 1, only=lanes)
                earlier[0] -= 1.0
    return listed.read()

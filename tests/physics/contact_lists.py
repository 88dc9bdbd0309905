"""The contacts that the twin finds at given positions, and those that MuJoCo does."""

import mujoco
import numpy as np

from ars.compiler.control import procedure
from ars.compiler.ir import Program, Type
from ars.compiler.memory import Slots
from ars.compiler.native import Native
from ars.compiler.tracer import tracing
from ars.physics.kinematics import kinematics
from ars.physics.mujoco.collision import collide
from ars.physics.mujoco.model import Model


class Contacts:
    """Called with a row of `qpos` for each lane. A contact is its geoms, distance, position and normal."""

    def __init__(self, m, real="double", width=4, machine=Native):
        with tracing(Program(Type(real), width)) as self.program:
            model = Model(m)
            self._qpos, self._origin, self._groups = Slots(m.nq, Type.DOUBLE), Slots(3, Type.DOUBLE), []

            def body():
                pose = kinematics(model.tree, self._qpos.read())
                self._origin.write(pose.origin)
                for group in collide(model.tree, model.pairs, pose):
                    rows = Slots(7 * len(group.slots))
                    self._groups.append((group.slots, rows))
                    for _, (slot, dist, pos, normal, _) in group.contacts.items():
                        rows.write([dist, *pos, *normal], slot * 7)

            self._procedure = procedure(body)
        self.machine = machine(self.program)

    def __call__(self, qpos):
        self.machine[self._qpos].T[...] = qpos
        for _, rows in self._groups:
            self.machine[rows][...] = 0
        self.machine.run(self._procedure)
        lanes = []
        for lane, origin in enumerate(self.machine[self._origin].T):
            found = [
                [slots[n].geom1.id, slots[n].geom2.id, own[n, 0] + slots[n].margin, *own[n, 1:4] + origin, *own[n, 4:]]
                for slots, rows in self._groups
                for own in [self.machine[rows][:, lane].reshape(-1, 7)]
                for n in np.flatnonzero(own[:, 0] < 0)
            ]
            lanes.append(np.array(found).reshape(-1, 9))
        return lanes


def stock_contacts(m, d, qpos):
    d.qpos = qpos
    mujoco.mj_kinematics(m, d)
    mujoco.mj_collision(m, d)
    rows = np.c_[d.contact.geom, d.contact.dist, d.contact.pos, d.contact.frame[:, :3]]
    return rows[d.contact.dist < d.contact.includemargin]


def same_contacts(found, expected, tolerance=1e-8):
    """In any order."""
    alike = np.abs(found[:, None] - expected).max(axis=2) < tolerance
    return len(found) == len(expected) and alike.any(axis=0).all() and alike.any(axis=1).all()

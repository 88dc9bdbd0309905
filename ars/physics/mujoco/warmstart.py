"""What the solver remembers from one step to the next: the residuals that each constraint ended with."""

from __future__ import annotations

from ars.compiler.control import repeat
from ars.compiler.memory import Slots
from ars.compiler.tracer import Scalar
from ars.physics.mujoco.model import Model

CONTACT_ROWS = 6


class Warmstart:
    """Every lane has all of it to itself, so that none depends on its neighbours.

    Its rows are two for each joint's and tendon's limit, one for each friction loss, and then the contacts'.
    """

    def __init__(self, m: Model) -> None:
        self.first_friction = 2 * (m.njnt + m.ntendon)
        self.first_contact = self.first_friction + m.nv + m.ntendon
        contacts = sum(pair.most_contacts for pair in m.pairs)
        self.residuals = Slots(self.first_contact + CONTACT_ROWS * contacts, temporary=True)
        self.solves = Slots(1, temporary=True)
        self.last_seen = Slots(contacts, temporary=True)  # For each contact, the solve that last had it.
        self.arrays = [self.residuals, self.solves, self.last_seen]

    def forget(self, lanes: Scalar) -> None:
        """Let nothing of an earlier episode steer these lanes' next solve. It starts with everything held fast."""
        self.solves.write([1.0], only=lanes)
        for slots, start, end, value in (
            (self.residuals, 0, self.first_friction, -1.0),
            (self.residuals, self.first_friction, self.first_contact, 0.0),
            (self.last_seen, 0, len(self.last_seen), 0.0),
        ):
            for item in repeat(end - start):
                slots.write([value], item + start, only=lanes)

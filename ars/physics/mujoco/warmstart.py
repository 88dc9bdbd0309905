"""What the solver remembers from one step to the next: the residuals that each constraint ended with."""

from __future__ import annotations

from ars.compiler.control import repeat, when
from ars.compiler.memory import Slots
from ars.compiler.tracer import Mask, Scalar, where
from ars.physics.mujoco.model import Model

CONTACT_ROWS = 6
_MOST_SOLVES = 2.0**20


class Warmstart:
    """Every lane has all of it to itself, so that none depends on its neighbours.

    Its rows are two for each joint's and tendon's limit, one for each friction loss, and then the contacts'. After
    those there is room for the contacts as the solver packs them.
    """

    def __init__(self, m: Model) -> None:
        self.first_friction = 2 * (m.njnt + m.ntendon)
        self.first_contact = self.first_friction + m.nv + m.ntendon
        contacts = sum(pair.most_contacts for pair in m.pairs)
        self.first_packed = self.first_contact + CONTACT_ROWS * contacts
        self.residuals = Slots(self.first_packed + CONTACT_ROWS * contacts, temporary=True)
        self.solves = Slots(1, temporary=True)
        self.last_seen = Slots(contacts, temporary=True)  # For each contact, the solve that last had it.
        self.arrays = [self.residuals, self.solves, self.last_seen]

    def forget(self, lanes: Scalar) -> None:
        """Let nothing of an earlier episode steer these lanes' next solve. It starts with everything held fast."""
        for start, end, value in (0, self.first_friction, -1.0), (self.first_friction, self.first_contact, 0.0):
            for item in repeat(end - start):
                self.residuals.write([value], item + start, only=lanes)
        # A gap in the count is enough to make every contact new, until float32 would run out of whole numbers.
        with when(overdue := (self.solves[0] > _MOST_SOLVES) & lanes):
            self.solves.write([0.0], only=overdue)
            for slot in repeat(len(self.last_seen)):
                self.last_seen.write([0.0], slot, only=overdue)
        self.solves.write([self.solves[0] + 1.0], only=lanes)

    def recall(self, slot: Scalar, lanes: Mask) -> tuple[Scalar, Mask]:
        """Note that these lanes have a contact. Returns its first row, and whether the solve before this lacked it."""
        is_new = self.last_seen[slot] != self.solves[0]
        self.last_seen[slot] = where(lanes, self.solves[0] + 1.0, 0.0)
        return slot * CONTACT_ROWS + self.first_contact, is_new

"""What can differ from one episode to the next, in a model that is compiled once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ars.compiler.tracer import Scalar, real


class Variation(NamedTuple):
    """Each number is a float or a traced value. `apply` says what they mean."""

    friction: Scalar = 1.0
    mass: Scalar = 1.0
    strength: Scalar = 1.0
    body: int = 1  # The one that bears the payload and the force.
    payload: Scalar = 0.0
    force: tuple[float, ...] = (0.0, 0.0, 0.0)

    def apply(self, m: Any, d: Any, original: Any) -> None:
        """Make stock MuJoCo's model and data so, from the model as it was. It takes no `mj_setConst`."""
        m.geom_friction, m.pair_friction = (
            original.geom_friction * self.friction,
            original.pair_friction * self.friction,
        )
        m.body_mass, m.body_inertia = original.body_mass * self.mass, original.body_inertia * self.mass
        m.body_mass[self.body] += self.payload
        m.body_subtreemass = m.body_mass
        for body in range(m.nbody - 1, 0, -1):
            m.body_subtreemass[m.body_parentid[body]] += m.body_subtreemass[body]
        m.actuator_gainprm[:, :3] = original.actuator_gainprm[:, :3] * self.strength
        m.actuator_biasprm[:, :3] = original.actuator_biasprm[:, :3] * self.strength
        d.xfrc_applied[self.body, :3] = self.force

    def fields(self, m: Any) -> dict[str, Any]:
        """The same, for `Model.replace`."""
        friction, mass, strength, payload = map(real, (self.friction, self.mass, self.strength, self.payload))
        scales = np.array([strength] * 3 + [1.0] * (m.actuator_gainprm.shape[1] - 3), object)
        masses, totals = m.body_mass * mass, m.body_subtreemass * mass
        masses[self.body] += payload
        totals[[self.body, *m.tree.ancestors(self.body)]] += payload
        return {
            "geom_friction": m.geom_friction * friction,
            "pair_friction": m.pair_friction * friction,
            "body_mass": masses,
            "body_subtreemass": totals,
            "body_inertia": m.body_inertia * mass,
            "actuator_gainprm": m.actuator_gainprm * scales,
            "actuator_biasprm": m.actuator_biasprm * scales,
        }

"""What can differ from one episode to the next, in a model that is compiled once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from ars.compiler.tracer import Scalar, is_traced, real
from ars.physics.model import Model, Unmodelled
from ars.physics.mujoco.model import MujocoModel
from ars.physics.vectors import Vector


class Variation(NamedTuple):
    """Each number is a float or a traced value. `apply` says what they mean."""

    friction: Scalar = 1.0
    mass: Scalar = 1.0
    strength: Scalar = 1.0
    body: int = 1  # The one that bears the payload and the force.
    payload: Scalar = 0.0
    force: Vector = (0.0, 0.0, 0.0)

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

    def of(self, model: MujocoModel) -> MujocoModel:
        """The model with these values, for the procedure that is being traced."""
        friction, mass, strength, payload = map(real, (self.friction, self.mass, self.strength, self.payload))
        for body in model.simple_bodies:
            if _differs(mass, 1) or (body == self.body and _differs(payload, 0)):
                name = model.tree.bodies[body].name
                raise Unmodelled(f"the mass of body {f'`{name}`' if name else body} varies, and MuJoCo keeps it fixed")
        bodies = tuple(
            replace(body, mass=body.mass * mass + payload * float(number == self.body), inertia_scale=mass)
            for number, body in enumerate(model.tree.bodies)
        )
        return replace(
            model,
            tree=Model(bodies, model.tree.gravity),
            actuators=tuple(replace(actuator, strength=strength) for actuator in model.actuators),
            friction_scale=friction,
            pushes={self.body: tuple(map(real, self.force))},
        )


UNVARIED = Variation()


def _differs(value: Scalar, plain: float) -> bool:
    return is_traced(value) or value != plain

"""What a robot's methods are given. The same code serves NumPy's arrays and the twin's traced ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ars.common.errors import InputError, did_you_mean
from ars.tasks.robot.scene import HINGE, SLIDE


class Parts:
    """Where a model keeps its named bodies, sites and joints."""

    def __init__(self, model: Any, base: int) -> None:
        self.base = base
        # A toe is often a link of its own, fixed to the shin.
        self.fixed_to = [[body] for body in range(model.nbody)]
        for body in range(model.nbody - 1, 0, -1):
            if not model.body_jntnum[body]:
                self.fixed_to[model.body_parentid[body]] += self.fixed_to[body]
        simple = [joint for joint in range(model.njnt) if model.jnt_type[joint] in (SLIDE, HINGE)]
        self.coordinates, self.dofs = model.jnt_qposadr[simple], model.jnt_dofadr[simple]
        self.joints = {model.joint(joint).name: place for place, joint in enumerate(simple)}
        self.bodies = {model.body(body).name: body for body in range(model.nbody)}
        self.sites = {
            model.site(site).name: (int(model.site_bodyid[site]), model.site_pos[site].copy(), _rotation(quaternion))
            for site, quaternion in enumerate(model.site_quat)
        }


class Values(NamedTuple):
    qpos: Any
    qvel: Any
    time: Any
    last_action: Any
    drawn: Mapping[str, Any]
    actuation: Any  # MuJoCo's qfrc_actuator.
    # A row for each body, in the world's axes.
    positions: Any
    rotations: Any
    velocities: Any
    spins: Any
    contact_forces: Any


class Joint(NamedTuple):
    position: Any
    velocity: Any
    torque: Any


class Frame(NamedTuple):
    """A body's or a site's. Vectors are in the world's axes, unless they are called local."""

    position: Any
    rotation: Any  # Its columns are the frame's axes.
    velocity: Any
    angular_velocity: Any
    contact_force: Any  # On the body and those that it carries without a joint, in the last step of the physics.

    @property
    def local_velocity(self) -> Any:
        return self.velocity @ self.rotation

    @property
    def local_angular_velocity(self) -> Any:
        """As a gyroscope reads."""
        return self.angular_velocity @ self.rotation

    @property
    def gravity(self) -> Any:
        """Which way is down, as a unit vector in the frame's axes."""
        return -self.rotation[2]

    @property
    def touching(self) -> Any:
        return np.any(self.contact_force != 0)


class State:
    """A robot at one moment. It hands out copies, which a method is free to change."""

    def __init__(self, parts: Parts, values: Values) -> None:
        self._parts, self._values = parts, values

    qpos = property(lambda self: self._values.qpos.copy(), doc="MuJoCo's positions.")
    qvel = property(lambda self: self._values.qvel.copy(), doc="MuJoCo's velocities.")
    time = property(lambda self: self._values.time, doc="Seconds since the episode began.")
    last_action = property(lambda self: self._values.last_action.copy(), doc="At first, the middle of the range.")
    joint_positions = property(lambda self: self._values.qpos[self._parts.coordinates], doc="Of hinges and slides.")
    joint_velocities = property(lambda self: self._values.qvel[self._parts.dofs])
    torques = property(lambda self: self._values.actuation[self._parts.dofs], doc="Of the actuators on each joint.")

    @property
    def drawn(self) -> dict[str, Any]:
        """What `draw` gave for this episode."""
        return {name: value.copy() for name, value in self._values.drawn.items()}

    @property
    def base(self) -> Frame:
        """The body at the root of the robot."""
        return self.body(self._parts.base)

    def joint(self, name: str) -> Joint:
        place = _named("hinge or slide", name, self._parts.joints)
        return Joint(self.joint_positions[place], self.joint_velocities[place], self.torques[place])

    def body(self, name: str | int) -> Frame:
        """By its name, or by MuJoCo's number for it."""
        body = _named("body", name, self._parts.bodies) if isinstance(name, str) else name
        per_body: Any = self._values[-len(Frame._fields) :]
        *motion, forces = per_body
        position, rotation, velocity, spin = (rows[body].copy() for rows in motion)
        return Frame(position, rotation, velocity, spin, forces[self._parts.fixed_to[body]].sum(axis=0))

    def site(self, name: str) -> Frame:
        body, place, turn = _named("site", name, self._parts.sites)
        position, rotation, velocity, spin, force = self.body(body)
        arm = rotation @ place
        return Frame(position + arm, rotation @ turn, velocity + np.cross(spin, arm), spin, force)

    def touching(self, bodies: Iterable[str | int]) -> Any:
        """For each of these bodies, such as the feet, whether a contact pushes on it."""
        return np.stack([self.body(body).touching for body in ([bodies] if isinstance(bodies, str) else bodies)])

    def copy(self) -> State:
        return self


def _named(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        hint = did_you_mean(str(name), known) or f" It has: {', '.join(filter(None, known)) or 'none'}."
        raise InputError(f"the model has no {kind} named {name!r}.{hint}")
    return known[name]


def _rotation(quaternion: Any) -> Any:
    w, axis = quaternion[0], quaternion[1:]
    return (w * w - axis @ axis) * np.eye(3) + 2 * np.outer(axis, axis) + 2 * w * np.cross(np.eye(3), axis)

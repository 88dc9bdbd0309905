"""Direct calls into a simulation, past the stock one-joint-at-a-time wrappers."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ars.common.arrays import Array
from ars.engines.bullet.stages import Stage

# Gymnasium's five values, with the reward's terms as the `info`.
Step = tuple[Array, float, bool, bool, dict[str, float]]

_BASE = -1  # The link index of a body's root.
START_REACH = 0.1  # A reset moves each joint by up to this much.


def body_of(item: Any) -> int:
    """The id of the body that a stock joint or part belongs to."""
    return item.bodies[item.bodyIndex]


class World:
    """Makes pybullet calls with their arguments bound ahead, so that no Python runs in between."""

    def __init__(self, stage: Stage) -> None:
        import pybullet  # It is slow to load and prints, so not before a Bullet task is in use.

        self._api = pybullet
        self._client = stage.client
        self.rewind = stage.rewind
        self.euler_angles = pybullet.getEulerFromQuaternion

    def joint_placer(self, joints: Sequence[Any]) -> Callable[[Sequence[float]], None]:
        """A function that puts one body's joints at rest at the given positions."""
        place, client = self._api.resetJointStatesMultiDof, self._client
        body, indices = _locate(joints)
        at_rest = [(0.0,)] * len(joints)
        return lambda positions: place(body, indices, list(zip(positions)), at_rest, client)

    def driver(self, joints: Sequence[Any]) -> Callable[[Sequence[float]], None]:
        """A function that applies torques to one body's joints, and advances the simulation a step."""
        api, client = self._api, self._client
        control, mode, advance = api.setJointMotorControlArray, api.TORQUE_CONTROL, api.stepSimulation
        body, indices = _locate(joints)

        def drive(torques: Sequence[float]) -> None:
            control(body, indices, mode, forces=torques, physicsClientId=client)
            advance(client)

        return drive

    def joint_reader(self, joints: Sequence[Any]) -> Callable[[], Any]:
        """Reads (position, velocity, _, _) for each of one body's joints."""
        return partial(self._api.getJointStates, *_locate(joints), self._client)

    def link_reader(self, body: int, links: Sequence[int]) -> Callable[[], Any]:
        """Reads a tuple that starts with the position, for each link."""
        return partial(self._api.getLinkStates, body, tuple(links), 0, 0, self._client)

    def motion_reader(self, body: int, link: int) -> Callable[[], Any]:
        """Reads (position, orientation, ..., linear velocity, angular velocity) of a link or the base."""
        api, client = self._api, self._client
        if link != _BASE:
            return partial(api.getLinkState, body, link, 1, 0, client)
        pose, velocity = api.getBasePositionAndOrientation, api.getBaseVelocity
        return lambda: pose(body, client) + velocity(body, client)

    def anchor(self, body: int, link: int) -> int:
        """The link nearest to the base that is always at the same position as this one."""
        api, client = self._api, self._client
        while link != _BASE:
            joint = api.getJointInfo(body, link, client)
            kind, pivot_offset, parent = joint[2], joint[14], joint[16]
            centre_offset = api.getDynamicsInfo(body, link, client)[3]
            if kind == api.JOINT_PRISMATIC or any(pivot_offset + centre_offset) or parent == _BASE:
                break
            link = parent
        return link

    def contact_reader(self, body: int, other: int) -> Callable[[], Any]:
        """Reads the points where two bodies touch. Item 3 of each is the link of the first."""
        any_link = -2
        return partial(self._api.getContactPoints, body, other, any_link, any_link, self._client)


@lru_cache(maxsize=64)
def start_offsets(seed: int, reaches: tuple[float, ...]) -> tuple[float, ...]:
    """The stock reset's draws, each uniform within its reach of zero.

    Cached, since seeding is most of a reset's cost and jobs often share a seed.
    """
    draws = np.random.default_rng(seed).random(len(reaches)).tolist()
    return tuple(2 * reach * draw - reach for reach, draw in zip(reaches, draws, strict=True))


def _locate(joints: Sequence[Any]) -> tuple[int, tuple[int, ...]]:
    return body_of(joints[0]), tuple(joint.jointIndex for joint in joints)

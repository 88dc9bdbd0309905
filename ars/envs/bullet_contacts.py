"""Keeping one episode's contacts out of the next, on PyBullet's stock walkers and their subclasses."""

import contextlib
import sys
from typing import Any

_ASIDE = 10.0  # Metres: far enough for Bullet to drop a contact made there at its first look.
_SINK = 1.0  # Metres: enough to put every walker in touch with the floor.


def is_walker(env: Any) -> bool:
    module = sys.modules.get("pybullet_envs_gymnasium.gym_locomotion_envs")
    return isinstance(env, getattr(module, "WalkerBaseBulletEnv", ()))


def clear_contacts_on_reset(env: Any) -> None:
    """Replace the saved state of a walker that has been reset once, and leave the robot where it is.

    Bullet clears its cached contact points only when it restores a state that has some, and the stock state
    has none. So a foot that ends an episode near its start keeps its old contact, and changes the next one.
    The replacement is the same state with a few far-off contacts that take no part in any step.
    """
    import pybullet

    if env.stateId in (-1, getattr(env, "_ars_clearing_state", None)):
        return
    api, torso = env._p, env.robot.robot_body
    body = torso.bodies[torso.bodyIndex]
    now = api.saveState()  # A subclass may have moved things since the stock code saved its state.
    # It fails if the reset has added or removed bodies. Such a subclass gets a fresh instance for each episode.
    with contextlib.suppress(pybullet.error):
        api.restoreState(env.stateId)
        (x, y, z), orientation = api.getBasePositionAndOrientation(body)
        api.resetBasePositionAndOrientation(body, (x - _ASIDE, y, z - _SINK), orientation)
        api.performCollisionDetection()
        api.restoreState(env.stateId)
        env.stateId = env._ars_clearing_state = api.saveState()
        api.restoreState(now)
    api.removeState(now)

"""A start state that leaves nothing of the previous episode behind."""

from typing import Any

_ASIDE = 10.0  # Metres: far enough for Bullet to drop a contact made there at its first look.
_SINK = 1.0  # Metres: enough to put every walker in touch with the floor.


def clear_contacts_on_reset(env: Any) -> None:
    """Replace the saved state of a stock walker that has been reset once.

    Bullet clears its cached contact points only when it restores a state that has some, and the stock state
    has none. So a foot that ends an episode near its start keeps its old contact, and changes the next one.
    The replacement is the same state with a few far-off contacts that take no part in any step.
    """
    client, body = env._p, env.robot.objects[0]
    client.restoreState(env.stateId)
    (x, y, z), orientation = client.getBasePositionAndOrientation(body)
    client.resetBasePositionAndOrientation(body, (x - _ASIDE, y, z - _SINK), orientation)
    client.performCollisionDetection()
    client.restoreState(env.stateId)
    env.stateId = client.saveState()

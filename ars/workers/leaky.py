"""The simulators that let state through a reset, and what it takes to be rid of an instance of one."""

from __future__ import annotations

import gc
import sys
from typing import Any

from ars.engines.bullet.tasks import rewinds_exactly
from ars.envs.contents import EnvSnapshot
from ars.envs.contract import is_vector

PYBULLET = "PyBullet"
_MOST_CLIENTS = 128


def leaky_simulator(env: Any) -> str | None:
    """Their contact caches outlive a reset, and may change so few episodes that no check would meet one."""
    if not ({"Box2D", "pybullet"} & sys.modules.keys() or hasattr(_core(env), "physicsClientId")):
        return None
    if rewinds_exactly(_core(env)):
        return None
    packages = EnvSnapshot(env).packages()
    if "Box2D" in packages:
        return "Box2D"
    return PYBULLET if any(name.startswith("pybullet") for name in packages) else None


def is_in_sight(env: Any) -> bool:
    """Whether all of its Python state is in this process, so that we can see what a fresh instance would erase."""
    return not (is_vector(env) and hasattr(getattr(env, "unwrapped", env), "processes"))


def _core(env: Any) -> Any:
    core = getattr(env, "unwrapped", env)
    if is_vector(core) and getattr(core, "envs", None):
        core = core.envs[0]
    return getattr(core, "unwrapped", core)


def bullet_clients() -> set[int]:
    """This process's connections to simulations of its own, with no window."""
    if (api := sys.modules.get("pybullet")) is None:
        return set()
    connected = filter(api.isConnected, range(_MOST_CLIENTS))
    return {client for client in connected if api.getConnectionInfo(client)["connectionMethod"] == api.DIRECT}


def disconnect(clients: set[int]) -> None:
    """Many environments never do. The next one would then get a new number, and go on using the old world."""
    if clients & bullet_clients():
        gc.collect()  # Or a finalizer would later end the connection that has taken over its number.
        for client in clients & bullet_clients():
            sys.modules["pybullet"].disconnect(client)

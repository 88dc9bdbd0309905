"""Collision detection, as `mj_collision`: `read_pairs` lists the geoms that can touch, and `collide` finds contacts."""

from ars.physics.mujoco.collision.driver import collide
from ars.physics.mujoco.collision.pairs import read_pairs
from ars.physics.mujoco.collision.types import Contact, Geom, Group, Pair

__all__ = ["Contact", "Geom", "Group", "Pair", "collide", "read_pairs"]

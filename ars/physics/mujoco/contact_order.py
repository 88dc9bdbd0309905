"""MuJoCo's order of the contacts, which the groups that find them here do not keep."""

from __future__ import annotations

from ars.compiler.memory import Lookup, variables
from ars.compiler.tracer import Scalar, where
from ars.physics.mujoco.contact import Contacts
from ars.physics.mujoco.model import Model


class ContactOrder:
    """By pair of bodies. Within one, the pairs of geoms that the model lists come before the others."""

    def __init__(self, m: Model, groups: list[Contacts]) -> None:
        listed = {frozenset(geoms): n for n, geoms in enumerate(zip(m.pair_geom1, m.pair_geom2, strict=True))}

        def key(own: Contacts, slot: int) -> tuple[int, ...]:
            pair = own.group.slots[slot]
            geoms, bodies = sorted((pair.geom1.id, pair.geom2.id)), sorted((pair.geom1.bodyid, pair.geom2.bodyid))
            return *bodies, listed.get(frozenset(geoms), m.npair), *geoms, slot

        keys = {own: [key(own, slot) for slot in range(len(own.group.slots))] for own in groups}
        ranks = {key: rank for rank, key in enumerate(sorted(key for own in keys.values() for key in own))}
        self._ranks = {own: Lookup([[ranks[key]] for key in keys[own]]) for own in groups}

    def place(self, own: Contacts, slot: Scalar) -> Scalar:
        """In each lane, how many of these groups' contacts come before that one."""
        earlier, mine = variables([0.0]), self._ranks[own][slot][0]
        for others, ranks in self._ranks.items():
            for _, other in others.group.contacts.items():
                earlier[0] += where((other.dist < 0) & (ranks[other.slot][0] < mine), 1.0, 0.0)
        return earlier[0]

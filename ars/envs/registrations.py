"""Carrying the ids that a script or a notebook registered to its workers, which never run it."""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
import sys
from typing import Any

from ars.common.errors import InputError
from ars.pool.packing import pack_code

MAIN_PREFIX = "__main__:"


def portable(spec: Any) -> Any:
    """A copy of a Gymnasium spec that means the same in a worker, where `__main__` is another module."""
    entry_point = spec.entry_point
    if isinstance(entry_point, str) and entry_point.startswith(MAIN_PREFIX):
        entry_point = from_main(entry_point)
        if entry_point is None:
            raise InputError(f"{spec.id} is registered as {spec.entry_point}, which is not defined. Define it first.")
    return dataclasses.replace(spec, entry_point=entry_point)


def from_main(name: str) -> Any:
    return getattr(sys.modules["__main__"], name.removeprefix(MAIN_PREFIX), None)


class Registrations:
    """Travels with a user's callable, which may call `gymnasium.make`. Unpickling it registers the sender's ids."""

    def __reduce__(self) -> tuple[Any, ...]:
        packed = []
        for spec in getattr(sys.modules.get("gymnasium"), "registry", {}).values():
            with contextlib.suppress(Exception):  # One that cannot travel matters only if it is made.
                packed.append(pack_code(portable(spec)))
        return _register, (packed,)


def _register(packed: list[bytes]) -> Registrations:
    import gymnasium

    for one in packed:
        with contextlib.suppress(Exception):  # Such as a package that this machine lacks.
            spec = pickle.loads(one)
            gymnasium.registry[spec.id] = spec
    return Registrations()

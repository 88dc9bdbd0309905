"""Looking up the elements of a MuJoCo model by name or by number, which may vary."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco

from ars.compiler.python.library.registry import interpreted
from ars.compiler.python.natives import has_traced, natively, plainly
from ars.compiler.python.refusals import Refusal

LOOKUPS = ("mj_name2id", "mj_id2name", "mj_getTotalmass", "mj_version", "mju_str2Type", "mju_type2Str")
_MOST_ELEMENTS = 250
NAMED = (
    *(
        "actuator",
        "body",
        "cam",
        "camera",
        "eq",
        "equality",
        "geom",
        "hfield",
        "jnt",
        "joint",
        "key",
        "keyframe",
        "light",
    ),
    *("mat", "material", "mesh", "numeric", "pair", "sensor", "site", "ten", "tendon", "tex", "texture", "tuple"),
)


def _every_element(look_up: Callable[[int], Any], structs: list[Any]) -> tuple[Any, ...]:
    """Nothing if they are too many to choose from. A name is None past the last element."""
    elements: list[Any] = []
    with contextlib.suppress(IndexError):
        elements += map(look_up, range(_MOST_ELEMENTS + 1))
    while elements and elements[-1] is None:
        elements.pop()
    counts = [len(elements), *(getattr(m, name) for m in structs for name in ("ngeom", "nbody", "njnt", "nsite", "nu"))]
    return (*elements, *[None] * len(structs)) if max(counts) <= _MOST_ELEMENTS else ()


def _pick(names: tuple[Any, ...], number: int) -> Any:
    return names[number if 0 <= number < len(names) else -1]


def _pick_or_raise(elements: tuple[Any, ...], number: int) -> Any:
    if number < 0:
        raise IndexError("an element's number is negative")
    return elements[number]


def look_up(function: Any, *args: Any, **options: Any) -> Any:
    """An element, or its name or number."""
    structs = [arg for arg in args[:1] if isinstance(arg, mujoco.MjModel)]

    def with_plain(plain: tuple[Any, ...]) -> Any:
        if not has_traced(plain):
            return natively(function, *structs, *plain, **options)
        elements = () if has_traced(plain[:-1]) else _every_element(partial(function, *structs, *plain[:-1]), structs)
        if not elements:
            raise Refusal("looks an element of the model up by a value. Index the field itself, as in data.xpos[body]")
        return interpreted(_pick if function is mujoco.mj_id2name else _pick_or_raise, elements, plain[-1])

    return plainly(args[len(structs) :], with_plain)

"""Ranges to draw from, and those by which a robot's physics varies between episodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ars.common.errors import InputError, did_you_mean
from ars.common.options import read_float

Range = tuple[float, float]

# Each one's value where it does not vary. The first three are factors.
NOMINAL = {"friction": 1.0, "mass": 1.0, "strength": 1.0, "payload": 0.0, "delay": 0.0}
_LONGEST_DELAY = 20  # In control steps.


def read_range(value: Any) -> Range:
    """From a number, a pair, or "LOW:HIGH". Its ValueError completes "... must be"."""
    ends = value.split(":") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    try:
        numbers = [read_float(end) for end in ends]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 2) or numbers[0] > numbers[-1]:
        raise ValueError("a number, or LOW:HIGH to draw from, with the lower first")
    return numbers[0], numbers[-1]


def checked_ranges(given: Any, control_period: float) -> dict[str, Range]:
    if not isinstance(given, Mapping):
        raise InputError(f"randomize is {given!r:.80}. Make it a dict of ranges, such as {{'friction': (0.5, 1.5)}}.")
    ranges = {}
    for name, value in given.items():
        if name not in NOMINAL:
            hint = did_you_mean(str(name), NOMINAL) or f" It takes {', '.join(NOMINAL)}."
            raise InputError(f"randomize has no {name!r}.{hint}")
        try:
            low, high = ranges[name] = read_range(value)
            if low < 0 or (low == 0 and NOMINAL[name]):
                raise ValueError("above 0" if NOMINAL[name] else "at least 0")
            if name == "delay" and high > _LONGEST_DELAY * control_period * (1 + 1e-9):
                raise ValueError(f"at most {_LONGEST_DELAY} control steps, {_LONGEST_DELAY * control_period:g} s")
        except ValueError as error:
            raise InputError(f"{name} must be {error}, not {value!r:.80}.") from None
    return ranges


def vary(model: Any, original: Any, base: int, values: Mapping[str, float]) -> None:
    """Write an episode's values into the model, starting from the original. It takes no `mj_setConst`."""
    for name in "geom_friction", "pair_friction":
        getattr(model, name)[:] = getattr(original, name) * values["friction"]
    for name in "body_mass", "body_inertia":
        getattr(model, name)[:] = getattr(original, name) * values["mass"]
    model.body_mass[base] += values["payload"]
    model.body_subtreemass = model.body_mass
    for body in range(model.nbody - 1, 0, -1):
        model.body_subtreemass[model.body_parentid[body]] += model.body_subtreemass[body]
    for name in "actuator_gainprm", "actuator_biasprm":
        getattr(model, name)[:, :3] = getattr(original, name)[:, :3] * values["strength"]

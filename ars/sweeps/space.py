"""What a search may vary: the default space, or the user's, checked before anything runs."""

from __future__ import annotations

import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib import resources
from typing import Any

from ars.common.errors import InputError, did_you_mean
from ars.common.files import is_json
from ars.common.options import Option, Setting, flag, read_bool, settings_of
from ars.config.algorithm_choice import AUTO, class_of
from ars.config.files import parse_toml, read_config
from ars.config.plan import checked_values, known_settings
from ars.config.settings import LEARNING, POLICY, Settings
from ars.sweeps.baseline import Baseline

_RANGE_KEYS = ("low", "high", "log", "share_of")
_FORMS = "a list of values, such as [8, 16, 32], or a range, such as {low = 0.01, high = 0.1, log = true}"
_SHARE = Setting("share", 1.0, "float", False, Option("A share of another setting.", above=0, most=1))
_CORNERS_TRIED = 200


@dataclass(frozen=True)
class NumberRange:
    low: float
    high: float
    log: bool = False
    whole: bool = False
    share_of: str | None = None  # The setting is this share of that other one, rounded.

    def __str__(self) -> str:
        return f"{self.low:.3g} to {self.high:.3g}" + (f" of {self.share_of}" if self.share_of else "")


Space = dict[str, NumberRange | list[Any]]
Point = dict[str, Any]  # A number for each range, and an index for each list.


def settings_at(point: Point, space: Space, baseline: Baseline) -> dict[str, Any]:
    values = {name: axis[point[name]] if isinstance(axis, list) else point[name] for name, axis in space.items()}
    for name, axis in space.items():
        if isinstance(axis, NumberRange) and axis.share_of:
            values[name] = max(1, round(point[name] * (baseline.values | values)[axis.share_of]))
    return values


def search_space(source: Any, baseline: Baseline, pinned: Collection[str]) -> Space:
    """`source` is a path, a mapping, or None for the default. `pinned` are the settings given as flags."""
    if source is None:
        return _default_space(baseline, pinned)
    table = source if isinstance(source, Mapping) else read_config(source)
    try:
        if not table:
            raise InputError(f"there is nothing to search. Give each setting {_FORMS}.")
        space = {name: _axis(name, table[name], baseline, pinned) for name in sorted(table, key=str)}
        _require_a_valid_corner(space, baseline)
    except InputError as error:
        raise InputError(f"in {'the space' if table is source else source}: {error}") from None
    return space


def _default_space(baseline: Baseline, pinned: Collection[str]) -> Space:
    if baseline.values["algo"] == AUTO:
        raise InputError(f"--algo {AUTO} has no settings of its own to search. Name an algorithm, or give a --space.")
    table = parse_toml(resources.files("ars.sweeps").joinpath("default_space.toml").read_text(encoding="utf-8"))
    space: Space = {}
    untuned = baseline.untuned_values()
    for name, setting in sorted(settings_of(class_of(baseline.values["algo"])).items()):
        centre, option = untuned[name], setting.option
        if centre is None:
            centre = table["unset"].get(name)
        factor = next((factor for pattern, factor in table["factors"].items() if fnmatchcase(name, pattern)), None)
        if name in pinned or not centre or setting.kind not in ("int", "float"):
            continue
        if factor is not None:
            low, high = max(centre / factor, option.least or 0), min(centre * factor, option.most or float("inf"))
            whole = setting.kind == "int"
            space[name] = (
                NumberRange(max(1, round(low)), round(high), True, True) if whole else NumberRange(low, high, True)
            )
        elif name in table["least_shares"]:
            space[name] = NumberRange(table["least_shares"][name], 1.0, share_of=option.scales_with)
    if not space:
        raise InputError("your flags fix every setting of the default space. Leave some out, or give --space FILE.")
    return space


def _axis(name: Any, entry: Any, baseline: Baseline, pinned: Collection[str]) -> NumberRange | list[Any]:
    algo = baseline.values["algo"]
    known = known_settings(algo)
    if name not in known:
        checked_values({str(name): None}, algo)  # Raises, with a hint.
    setting = known[name]
    if name in settings_of(Settings) and setting.option.group not in (POLICY, LEARNING):
        raise InputError(f"{name} cannot be searched, since it must be alike in all trials. Give it as {flag(name)}.")
    if name in pinned:
        raise InputError(f"{name} is searched here, and also fixed by {flag(name)}. Keep one.")
    if isinstance(entry, Mapping):
        return _range(setting, {str(key).strip().lower(): value for key, value in entry.items()}, baseline)
    if not isinstance(entry, list | tuple | range) or not entry:
        raise InputError(f"{name} must be {_FORMS}, not {entry!r:.80}.")
    choices = [setting.checked(choice) for choice in entry]
    if not is_json(choices):
        raise InputError(f"the values of {name} must be ones that a config file can hold, not Python objects.")
    return choices


def _range(setting: Setting, entry: dict[str, Any], baseline: Baseline) -> NumberRange:
    name, leader = setting.name, entry.get("share_of")
    for key in entry:
        if key not in _RANGE_KEYS:
            hint = did_you_mean(key, _RANGE_KEYS) or f" Give {_FORMS}."
            raise InputError(f"the range of {name} has the unknown key {key!r}.{hint}")
    if setting.kind not in ("int", "float"):
        raise InputError(f"{name} is not a number, so it has no range. Give a list of its values.")
    if leader is not None and (setting.kind != "int" or leader == name or not _is_count(leader, baseline)):
        raise InputError(f'share_of ties one count to another, as "directions" does for top; not {name} to {leader!r}.')
    try:
        low, high = ((setting if leader is None else _SHARE).checked(entry[key]) for key in ("low", "high"))
    except KeyError:
        low = high = None
    except InputError as error:
        raise InputError(str(error).replace(_SHARE.flag, f"the share of {name}")) from None
    if low is None or high is None or low >= high:
        raise InputError(f"the range of {name} needs a low and a high, with low below high.")
    try:
        log = read_bool(entry.get("log", False))
    except ValueError as error:
        raise InputError(f"log in the range of {name} must be {error}.") from None
    if log and low <= 0:
        raise InputError(f"the range of {name} is on a log scale, so its low must be above 0.")
    return NumberRange(low, high, log, setting.kind == "int" and leader is None, leader)


def _is_count(name: Any, baseline: Baseline) -> bool:
    return isinstance(name, str) and type(baseline.values.get(name)) is int and name != "seed"


def _require_a_valid_corner(space: Space, baseline: Baseline) -> None:
    """Values that are sound alone may clash, as a `top` above `directions` does. Some must not."""
    rng = random.Random(0)
    for _ in range(_CORNERS_TRIED):
        corner = {
            name: rng.randrange(len(axis)) if isinstance(axis, list) else rng.choice([axis.low, axis.high])
            for name, axis in space.items()
        }
        try:
            return baseline.check(settings_at(corner, space, baseline))
        except InputError as error:
            problem = error
    raise InputError(f"no combination can be trained. For example, {problem}")

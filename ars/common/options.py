"""Settings as dataclass fields. Flags, config keys, checks and the reference page all come from them."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import numbers
import os
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

from ars.common.errors import InputError, did_you_mean

Reader = Callable[[Any], Any]


@dataclass(frozen=True)
class Option:
    help: str
    group: str = ""
    metavar: str = ""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    choices: tuple[str, ...] = ()
    read: Reader | None = None  # By default, the field's annotation picks one.
    fixed: bool = False  # It shapes the saved state, so a run cannot change it.
    curriculum: bool = False  # A preset's value is dropped when a run starts from a saved policy.
    scales_with: str | None = None  # Unless the user set it, it keeps its ratio to this other setting.
    python_only: bool = False  # It has no flag, and is not saved with the run.


def option(default: Any, help: str, **details: Any) -> Any:
    metadata = {"option": Option(help, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Setting:
    """A field and its option, as the rest of the toolkit reads them."""

    name: str
    default: Any
    kind: str  # The annotation without "| None".
    optional: bool
    option: Option

    @property
    def annotation(self) -> str:
        return self.kind + " | None" * self.optional

    @property
    def flag(self) -> str:
        return flag(self.name)

    def checked(self, value: Any) -> Any:
        """The value in its own type, from whatever a command line, a file or a program gave."""
        option = self.option
        unset = value is None or (isinstance(value, str) and value.strip().lower() in ("none", "null"))
        if self.optional and unset:
            return None
        try:
            result = (option.read or _READERS.get(self.kind, _as_given))(value)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{self.flag} must be {error}, not {value!r:.80}.") from None
        if option.choices and result not in option.choices:
            hint = did_you_mean(str(result), option.choices)
            raise InputError(f"{self.flag} must be one of {', '.join(option.choices)}, not {result!r}.{hint}")
        for bound, phrase, broken in (
            (option.least, "at least", lambda bound: result < bound),
            (option.above, "above", lambda bound: result <= bound),
            (option.most, "at most", lambda bound: result > bound),
        ):
            if bound is not None and broken(bound):
                raise InputError(f"{self.flag} must be {phrase} {bound:,}, not {result}.")
        return result


class Options:
    """The base of a frozen dataclass of `option` fields. Making one converts and checks its values."""

    def __post_init__(self) -> None:
        for name, setting in settings_of(type(self)).items():
            object.__setattr__(self, name, setting.checked(getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Refuse values that are sound alone but not together."""

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in settings_of(type(self))}


def settings_of(options: Any) -> dict[str, Setting]:
    """The settings of an `Options` class. A user's may have plain fields, with no `option`."""
    return _settings_of(options)


@cache
def _settings_of(options: Any) -> dict[str, Setting]:
    settings = {}
    for field in dataclasses.fields(options) if dataclasses.is_dataclass(options) else ():
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        annotation = _spelled(field.type)
        kind, details = annotation.removesuffix(" | None"), field.metadata.get("option", Option(""))
        settings[field.name] = Setting(field.name, default, kind, kind != annotation or default is None, details)
    return settings


def _spelled(annotation: Any) -> str:
    """As source code has it, with or without `from __future__ import annotations`."""
    plain = isinstance(annotation, type) and typing.get_origin(annotation) is None
    text = annotation.__name__ if plain else str(annotation).replace("typing.", "")
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text)


def described(setting: Setting) -> str:
    """Its help, with its default in brackets."""
    default = setting.default
    if not isinstance(default, int | float | str) or setting.name == "quiet":
        return setting.option.help
    shown = f"{default:,g}" if isinstance(default, float) else f"{default:,}" if isinstance(default, int) else default
    return f"{setting.option.help} [{shown}]".strip()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


# A reader's ValueError completes "<flag> must be ...".


def _as_given(value: Any) -> Any:
    return value


def read_int(value: Any) -> int:
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        try:
            exact = Decimal(str(value).strip())  # Not float, which would round a large seed.
        except InvalidOperation:
            exact = Decimal("NaN")
        if exact.is_finite() and exact.adjusted() < 40 and exact == exact.to_integral_value():
            return int(exact)
    raise ValueError("a whole number")


def read_float(value: Any) -> float:
    if isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        try:
            if math.isfinite(result := float(value)):
                return result
        except (ValueError, OverflowError):
            pass
    raise ValueError("a finite number")


def read_bool(value: Any) -> bool:
    word = str(value).strip().lower()
    if word in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        return word in ("1", "true", "yes", "on")
    raise ValueError("true or false (1 or 0)")


def read_text(value: Any) -> str:
    if isinstance(value, str | os.PathLike) and (text := str(os.fspath(value))) and "\0" not in text:
        return text
    raise ValueError("a name or a path")


def read_items(value: Any) -> list[Any]:
    """A list from a list, from one item, or from text with commas or spaces. `none` is the empty list."""
    if isinstance(value, str):
        words = re.split(r"[,\s]+", value.strip("[]() \t"))
        return [word for word in words if word and word.lower() != "none"]
    if value is None:
        return []
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, Mapping) else [value]


def read_sizes(value: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(read_int(item) for item in read_items(value))
    except ValueError:
        sizes = (0,)
    if any(size < 1 for size in sizes):
        raise ValueError("layer sizes of 1 or more, such as 64,64, or none")
    return sizes


def read_names(value: Any) -> tuple[str, ...]:
    # Names may hold spaces, so only commas divide them.
    parts = [
        part.strip()
        for item in ([value] if isinstance(value, str) else read_items(value))
        for part in read_text(item).split(",")
    ]
    return tuple(dict.fromkeys(part for part in parts if part and part.lower() != "none"))


class Additions(dict[str, Any]):
    """Items that join those which a setting would otherwise have, where a plain dict replaces them."""


def read_object(value: Any) -> dict[str, Any]:
    if isinstance(value, Additions):
        return value
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = ()
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError("""a JSON object with double quotes, such as '{"g": 9.81}'""")
    return dict(value)


def read_argument(text: str) -> Any:
    """An environment's argument from a command line: JSON, Python's True, False or None, a number, or else text."""
    for read in json.loads, {"True": True, "False": False, "None": None}.__getitem__, read_float:
        with contextlib.suppress(ValueError, KeyError, RecursionError):
            return read(text)
    return text


def read_weights(value: Any) -> dict[str, float]:
    try:
        if isinstance(value, str) and not value.lstrip().startswith("{"):
            value = dict(pair.split("=") for pair in read_items(value))
        # Sorted, so that the sum's order, and with it the last bit, does not depend on how they were given.
        return {name: read_float(weight) for name, weight in sorted(read_object(value).items())}
    except ValueError:
        raise ValueError("names with numbers, such as alive=0,cost=0.5, or none") from None


_READERS: dict[str, Reader] = {
    "int": read_int,
    "float": read_float,
    "bool": read_bool,
    "str": read_text,
    "tuple[int, ...]": read_sizes,
    "tuple[str, ...]": read_names,
    "dict[str, Any]": read_object,
    "dict[str, float]": read_weights,
}

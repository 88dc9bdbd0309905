"""`--grid`: several values for a setting, or as `env.KEY` for an argument of the environment."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ars.common.errors import InputError
from ars.common.files import is_json, to_json
from ars.common.options import read_argument

ENV_ARGUMENT = "env."
MOST_COMBINATIONS = 1000

Axes = dict[str, list[Any]]
_TOKENS = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)


def read_grid(value: Any) -> Axes:
    """From a mapping to lists, or from words such as `algo=ars,es`. Only an environment's arguments are converted."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        words = value if isinstance(value, list | tuple) else [value]
        pairs = [str(word).partition("=")[::2] for word in words]
    axes: Axes = {}
    for key, items in pairs:
        name = str(key).strip()
        if not name.startswith(ENV_ARGUMENT):
            name = name.lstrip("-").replace("-", "_")
        values = _values(name, items)
        if not (values and name.removeprefix(ENV_ARGUMENT).isidentifier()):
            raise ValueError("a name and its values, such as algo=ars,es or env.g=9,10")
        if name in axes:
            raise ValueError(f"given once for {name}, with commas between its values")
        axes[name] = values
    if not 0 < math.prod(map(len, axes.values())) <= MOST_COMBINATIONS or not axes:
        raise ValueError(f"from 1 to {MOST_COMBINATIONS:,} combinations")
    return axes


def _values(name: str, items: Any) -> list[Any]:
    if isinstance(items, str):
        words = _split(items)
        return [read_argument(word) for word in words] if name.startswith(ENV_ARGUMENT) else list(words)
    if not isinstance(items, Iterable) or isinstance(items, Mapping):
        return []
    listed = itertools.islice(items, MOST_COMBINATIONS + 1)
    return [item.tolist() if type(item).__module__ == "numpy" else item for item in listed]


def _split(text: str) -> list[str]:
    """At the commas outside brackets and double quotes, so that `[64,64],[32]` is two values."""
    words, depth = [""], 0
    for token in _TOKENS.findall(text):
        depth += (token in "[({") - (token in "])}")
        if token == "," and not depth:
            words.append("")
        else:
            words[-1] += token
    return [] if depth else [word.strip() for word in words if word.strip()]


def combinations(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def env_arguments(point: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(ENV_ARGUMENT): value for name, value in point.items() if name.startswith(ENV_ARGUMENT)}


def refuse_fixed_arguments(axes: Axes, env_kwargs: Mapping[str, Any]) -> None:
    for name in env_arguments(axes).keys() & env_kwargs.keys():
        raise InputError(f"{ENV_ARGUMENT}{name} is in --grid, and also fixed by --env-arg or --env-kwargs. Keep one.")


def shown(value: Any) -> str:
    """A value as it could be typed after `--grid NAME=`, or a Python object by its name."""
    if isinstance(value, str):
        return value
    if is_json(value):
        return to_json(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
    # The default repr holds an address, which another process would not repeat.
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def label_of(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in point.items())

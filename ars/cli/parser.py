"""Flags from settings. Values stay text here, and the library converts and checks them."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ars.common.errors import InputError, did_you_mean
from ars.common.messages import warn
from ars.common.options import Additions, Setting, described, read_argument, read_bool, read_object

_METAVARS = {"int": "N", "float": "X", "bool": "0|1", "dict[str, Any]": "JSON"}


class _Last(argparse.Action):
    """The last of a repeated flag counts, so that a script can override its own defaults."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if option_string and (earlier := getattr(namespace, self.dest, values)) != values:
            warn(f"{option_string} is given more than once: {values} is used, and {earlier} is not.")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """Only the flags that were given appear in the result."""

    def __init__(self, **details: Any) -> None:
        # With abbreviations, each new flag could break someone's script.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **details)
        self.register("action", None, _Last)
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)")  # argparse takes -1e3 for a flag.
        self.add_further_flags: Callable[[list[str]], None] = lambda words: None  # Those that depend on others.

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def parse_args(self, args: Sequence[str] | None = None, namespace: Any = None) -> Any:  # type: ignore[override]
        words = list(args or ())
        if any(word.startswith("--") and word.partition("=")[0] not in self._option_string_actions for word in words):
            self.add_further_flags(words)
        for index, word in enumerate(words[: words.index("--") if "--" in words else None]):
            name = word.partition("=")[0]
            if name.startswith("--") and name not in self._option_string_actions:
                hint = (
                    did_you_mean(name.replace("_", "-"), self._option_string_actions) or f" See `{self.prog} --help`."
                )
                raise InputError(f"there is no flag {name}.{hint}")
            action = self._option_string_actions.get(word)
            if action and action.nargs == "?" and action.const is True and not _starts_with_bool(words[index + 1 :]):
                words[index] += "=1"  # Or `--bias Hopper-v5` would take the environment for its value.
        parsed = super().parse_args(words, namespace)
        if "env_arg" in parsed:
            parsed.env_kwargs = _with_env_args(vars(parsed).get("env_kwargs"), vars(parsed).pop("env_arg"))
        return parsed


def _with_env_args(env_kwargs: str | None, pairs: list[str]) -> dict[str, Any]:
    added = Additions()
    for pair in pairs:
        name, equals, text = map(str.strip, pair.partition("="))
        if not (equals and name.isidentifier()):
            raise InputError(f"--env-arg must be KEY=VALUE, such as forward=0.8, not {pair!r:.80}.")
        if added.get(name, value := read_argument(text)) != value:
            warn(f"--env-arg {name} is given more than once: {text} is used, and {added[name]} is not.")
        added[name] = value
    try:
        return added if env_kwargs is None else read_object(env_kwargs) | added
    except ValueError as error:
        raise InputError(f"--env-kwargs must be {error}, not {env_kwargs!r:.80}.") from None


def _starts_with_bool(words: list[str]) -> bool:
    try:
        if words[0].lower() not in ("none", "null"):
            read_bool(words[0])
    except (IndexError, ValueError):
        return False
    return True


def add_setting(group: Any, setting: Setting, *aliases: str, help: str | None = None) -> None:
    option = setting.option
    details: dict[str, Any] = {"metavar": option.metavar or "|".join(option.choices) or _METAVARS.get(setting.kind)}
    if setting.name == "quiet":
        details = {"action": "store_true"}
    elif setting.kind == "bool":
        details |= {"nargs": "?", "const": True}
    elif setting.kind in ("tuple[str, ...]", "tuple[Any, ...]", "Axes"):
        details["action"] = "append"
    text = help or described(setting)
    group.add_argument(setting.flag, *aliases, dest=setting.name, help=text.replace("%", "%%"), **details)
    if setting.name == "env_kwargs":
        text = "Set one of those arguments, to a number, JSON or text, and keep the rest. May be repeated."
        group.add_argument("--env-arg", action="append", metavar="KEY=VALUE", help=text)

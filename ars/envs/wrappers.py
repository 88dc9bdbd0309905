"""The wrappers that a user names, and those that an environment turns out to have."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ars.common.errors import InputError, did_you_mean
from ars.envs.naming import import_named, names_file

_GYMNASIUM = "gymnasium.wrappers"
_NAME = re.compile(r"(?P<origin>.+?):(?P<attribute>[^\W\d][\w.]*)\s*(?P<arguments>\(.*\))?", re.DOTALL)
_FORMS = "module:Class or file.py:Class, with any arguments as in gymnasium.wrappers:FrameStackObservation(4)"


def read_wrappers(value: Any) -> tuple[Any, ...]:
    """Names and callables, the innermost first. `none` is no wrapper."""
    wrappers = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str):
            if item.strip().lower() != "none":
                _parsed(item.strip())
                wrappers.append(item.strip())
        elif callable(item):
            # Gymnasium's own go by name, so that a run's files can hold them.
            name = getattr(item, "__name__", "")
            is_stock = vars(sys.modules.get(_GYMNASIUM, sys)).get(name) is item
            wrappers.append(f"{_GYMNASIUM}:{name}" if is_stock else item)
        else:
            raise ValueError(f"{_FORMS}, or in Python a class or a function")
    return tuple(wrappers)


def recorded_name(wrapper: Any) -> str:
    """As a policy file has it, without any folder."""
    if not isinstance(wrapper, str):
        named = wrapper if hasattr(wrapper, "__qualname__") else getattr(wrapper, "func", type(wrapper))
        return f"{named.__module__}:{named.__qualname__}"
    origin, attribute, _, _ = _parsed(wrapper)
    return Path(origin).name + wrapper.removeprefix(origin) if names_file(f"{origin}:{attribute}") else wrapper


def is_harmless(name: str) -> bool:
    """Whether a policy file may name it without being trusted: Gymnasium's own, with only numbers for arguments."""
    return re.fullmatch(rf"{re.escape(_GYMNASIUM)}:[A-Z]\w*(\(((\w+ ?= ?)?-?[\d.]+(, ?|(?=\))))*\))?", name) is not None


@dataclass(frozen=True)
class Wrapper:
    name: str
    maker: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @staticmethod
    def load(given: Any, workdir: str) -> Wrapper:
        """This runs the user's module, so it belongs in a worker."""
        if not isinstance(given, str):
            return Wrapper(recorded_name(given).partition(":")[2], given, (), {})
        origin, attribute, args, kwargs = _parsed(given)
        maker: Any = import_named(origin, Path(workdir or os.getcwd()))
        for part in attribute.split("."):
            if not hasattr(maker, part):
                hint = did_you_mean(part, dir(maker)) or " Check the name after the colon."
                raise InputError(f"--wrapper {given}: {origin} has no class or function named {attribute}.{hint}")
            maker = getattr(maker, part)
        return Wrapper(given, maker, args, kwargs)

    @property
    def is_for_vectors(self) -> bool:
        from gymnasium.vector import VectorWrapper

        return isinstance(self.maker, type) and issubclass(self.maker, VectorWrapper)

    def __call__(self, env: Any) -> Any:
        try:
            wrapped = self.maker(env, *self.args, **self.kwargs)
        except (TypeError, ValueError, AssertionError) as error:
            cure = "Check that it suits this environment, and give any arguments as in module:Class(4, name=1)."
            if hasattr(env, "single_action_space") and not self.is_for_vectors:
                cure = "This is a vector environment, so use one for those, such as from gymnasium.wrappers.vector."
            raise InputError(f"--wrapper {self.name} failed with {type(error).__name__}: {error}. {cure}") from None
        if not hasattr(wrapped, "step"):
            raise InputError(f"--wrapper {self.name} returned {wrapped!r:.80}. Return the wrapped environment.")
        return wrapped


def layers(env: Any) -> Iterator[Any]:
    """An environment's wrappers, the outermost first."""
    import gymnasium

    while isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        yield env
        env = env.env


def is_routine(layer: Any) -> bool:
    """Whether it is one of those that `gymnasium.make` adds."""
    from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

    return type(layer) in (TimeLimit, OrderEnforcing, PassiveEnvChecker)


def without_checkers(env: Any) -> Any:
    """Take out Gymnasium's checker, which only looks at an instance's first steps."""
    from gymnasium.wrappers import PassiveEnvChecker

    for layer in list(layers(env))[::-1]:
        if type(layer.env) is PassiveEnvChecker:
            layer.env = layer.env.env
    return env.env if type(env) is PassiveEnvChecker else env


def _parsed(name: str) -> tuple[str, str, tuple[Any, ...], dict[str, Any]]:
    if (match := _NAME.fullmatch(name)) is None:
        raise ValueError(_FORMS)
    try:
        call = ast.parse(f"f{match['arguments'] or '()'}", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(one.arg for one in call.keywords):
            kwargs = {str(one.arg): ast.literal_eval(one.value) for one in call.keywords}
            return match["origin"], match["attribute"], tuple(map(ast.literal_eval, call.args)), kwargs
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise ValueError("module:Class(...) with only Python literals for arguments, such as (4, padding_type='zero')")

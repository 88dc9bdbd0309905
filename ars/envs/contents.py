"""What an environment holds that Python can see: its attributes' values, and the code that works on them."""

from __future__ import annotations

import contextlib
import dis
import io
import pickle
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

# These keep nothing on purpose from one episode to the next.
_STOCK = (
    "gymnasium.core", "gymnasium.envs.", "gymnasium.utils", "gymnasium.vector.", "gymnasium.wrappers.common",
    "pybullet", "ars.",
)  # fmt: skip
_OPAQUE = (
    "Box2D", "mujoco", "pygame", "numpy", "pybullet_utils", "gymnasium.spaces", "gymnasium.envs.registration",
    "ars.envs.contract", "ars.envs.divergence",
)  # fmt: skip
_LIBRARY = sys.stdlib_module_names
_PLAIN = (int, float, str, list, tuple, dict, deque, np.ndarray, np.generic)
_MOST_OBJECTS, _MOST_DEPTH = 50_000, 40
_ENDS = 200  # Of a long container, this many items at each end stand for it.
_SMALL_ARRAY, _LARGE_ARRAY = 2**12, 2**22


class Place(NamedTuple):
    path: tuple[Any, ...]
    owner: str
    name: str
    in_closure: bool = False

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}"


class Draws(bytes):
    """The state of a generator of random numbers."""


@dataclass
class Usage:
    """What some code does with attributes, by their names."""

    read: set[str] = field(default_factory=set)  # For anything but its own update.
    assigned: set[str] = field(default_factory=set)
    accumulated: set[str] = field(default_factory=set)  # Given a value that is made from the one before.

    def add(self, other: Usage) -> None:
        for name, names in vars(other).items():
            getattr(self, name).update(names)


class EnvSnapshot:
    """A copy of the plain data under each attribute of an environment, its wrappers, and the objects in them."""

    def __init__(self, env: Any) -> None:
        self.values: dict[Place, list[Any]] = {}
        self.mentioned: set[str] = set()  # The names in the user's code.
        self._code: set[type | FunctionType] = set()
        self._seen: dict[int, Any] = {}  # Holding each one keeps its id from being used again.
        self._visit(env, (), [])
        self._seen = {}

    @property
    def has_own_code(self) -> bool:
        return any(map(_is_own, self._code))

    def packages(self) -> set[str]:
        """Those that its objects come from, and those that the user's code in it calls."""
        found = {str(code.__module__) for code in self._code}
        for function in (one for code in filter(_is_own, self._code) for one in _functions(code)):
            for value in _globals_of(function):
                found.add(value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", "")))
        return {name.partition(".")[0] for name in found}

    def usage(self, own_only: bool) -> Usage:
        total = Usage()
        for code in self._code:
            if _is_own(code) or not (own_only or code.__module__.startswith(_OPAQUE)):
                total.add(_usage(code))
        return total

    def _visit(self, value: Any, path: tuple[Any, ...], leaves: list[Any]) -> None:
        if value is None or isinstance(value, int | float | str | bytes):
            leaves.append(value)
        elif isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            leaves.append(_kept_of(np.asarray(value)))
        elif isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            leaves.append(Draws(b"" if isinstance(value, random.SystemRandom) else pickle.dumps(value)))
        elif id(value) not in self._seen and len(self._seen) < _MOST_OBJECTS and len(path) < _MOST_DEPTH:
            self._seen[id(value)] = value
            with contextlib.suppress(Exception):  # An object of any kind may be in there, and need not allow a look.
                self._visit_inside(value, path, leaves)

    def _visit_inside(self, value: Any, path: tuple[Any, ...], leaves: list[Any]) -> None:
        kind = type(value)
        module = str(kind.__module__)
        if isinstance(value, type | ModuleType | io.IOBase):
            return
        if isinstance(value, dict | list | tuple | deque | set | np.ndarray):
            items = list(value.items() if isinstance(value, Mapping) else enumerate(_flat(value)))
            leaves.append(f"{len(items)} items")
            for key, item in items if len(items) <= 2 * _ENDS else items[:_ENDS] + items[-_ENDS:]:
                self._visit(item, (*path, key), leaves)
        elif isinstance(value, MethodType | partial):
            parts = (value.func, value.args, value.keywords) if isinstance(value, partial) else (value.__self__,)
            self._visit(parts, path, leaves)
        elif isinstance(value, FunctionType):
            self._visit_closure(value, path)
        elif isinstance(value, Iterator) and not hasattr(value, "__dict__"):
            leaves.append(object())  # Its place cannot be read, so it is taken to move on.
        elif kind.__name__ == "MjModel":
            leaves.append(zlib.crc32(pickle.dumps(value)).to_bytes(4, "little"))
        elif module.startswith(_OPAQUE):
            self._code.add(kind)
        elif module == "torch" and kind.__name__ in ("Tensor", "Parameter"):
            leaves.append(_kept_of(value.detach().cpu().double().numpy()))
        elif kind is SimpleNamespace or module.partition(".")[0] not in _LIBRARY:
            for base in kind.__mro__:
                self._add_code(base)
            slots = {name: getattr(value, name, None) for name in getattr(kind, "__slots__", ())}
            for name, item in (slots | dict(getattr(value, "__dict__", {}))).items():
                if name in self.mentioned or name == "envs" or not isinstance(item, _PLAIN):  # Or it is stock data.
                    self._visit(item, (*path, name), self.values.setdefault(Place(path, kind.__name__, name), []))

    def _add_code(self, code: type | FunctionType) -> None:
        if code not in self._code and code.__module__.partition(".")[0] not in _LIBRARY:
            self._code.add(code)
            if _is_own(code):
                self.mentioned |= _names_in(code)

    def _visit_closure(self, function: FunctionType, path: tuple[Any, ...]) -> None:
        if not _is_own(function):
            return
        self._add_code(function)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                item = cell.cell_contents
            except ValueError:  # It has no value yet.
                continue
            self._visit(item, (*path, name), self.values.setdefault(Place(path, function.__name__, name, True), []))


def alike(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(_equal, one, other))


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray | float) or isinstance(other, np.ndarray):
        return np.asarray(one).tobytes() == np.asarray(other).tobytes()  # NaN too equals itself.
    return bool(one == other)


def _flat(container: Any) -> Any:
    return container.ravel() if isinstance(container, np.ndarray) else container


def _kept_of(array: Any) -> Any:
    if array.size <= _SMALL_ARRAY:
        return array.copy()
    return zlib.crc32(array.flat[:: 1 + array.size // _LARGE_ARRAY].tobytes()).to_bytes(4, "little")


def _is_own(code: Any) -> bool:
    module = str(code.__module__)
    return not module.startswith(_STOCK + _OPAQUE) and module.partition(".")[0] not in _LIBRARY


def _globals_of(function: FunctionType) -> list[Any]:
    names = {name for code in _nested(function.__code__) for name in code.co_names}
    return [function.__globals__[name] for name in names & function.__globals__.keys()]


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(one for inner in code.co_consts if isinstance(inner, CodeType) for one in _nested(inner))]


def _functions(code: type | FunctionType) -> set[FunctionType]:
    """A class's methods, or a function, with the user's functions that those call."""
    members = list(vars(code).values()) if isinstance(code, type) else [code]
    pending = [getattr(one, name, one) for one in members for name in ("fget", "fset", "__func__", "__wrapped__")]
    found: set[FunctionType] = set()
    while pending:
        if isinstance(function := pending.pop(), FunctionType) and function not in found:
            found.add(function)
            pending += [one for one in _globals_of(function) if isinstance(one, FunctionType) and _is_own(one)]
    return found


@lru_cache(maxsize=512)
def _names_in(code: type | FunctionType) -> frozenset[str]:
    parts = [part for function in _functions(code) for part in _nested(function.__code__)]
    return frozenset(name for part in parts for name in (*part.co_names, *_texts(part)))


def _texts(code: CodeType) -> set[str]:
    """Any of them may be given to `getattr`."""
    return {text for text in code.co_consts if isinstance(text, str)}


@lru_cache(maxsize=512)
def _usage(code: type | FunctionType) -> Usage:
    total = Usage()
    for function in _functions(code):
        for part in _nested(function.__code__):
            total.add(_usage_in(part))
    return total


def _usage_in(code: CodeType) -> Usage:
    """From the bytecode, since a class from a notebook or a pickle has no source."""
    usage = Usage(_texts(code))
    loaded: list[str] = []
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            if name == "append" and loaded:  # A log.
                usage.accumulated.add(loaded.pop())
            else:
                loaded.append(name)
        elif operation == "STORE_ATTR" and name in loaded:
            usage.accumulated.add(name)
            loaded.remove(name)
        elif operation == "STORE_ATTR" and code.co_name != "__init__":
            usage.assigned.add(name)
        if operation.startswith(("STORE_ATTR", "STORE_SUBSCR", "POP_", "RETURN")):  # A statement or a test ends.
            usage.read.update(loaded)
            loaded = []
    usage.read.update(loaded)
    return usage

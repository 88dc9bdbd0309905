"""A checksum of Python objects that have no file of their own, such as a notebook's class or a lambda."""

from __future__ import annotations

import contextlib
import dis
import hashlib
import numbers
import os
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cached_property, partial, reduce
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ars.envs.local_modules import local_file

_DEEPEST = 40
_CACHES = ("_abc_impl", "_np_random", "_np_random_seed")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_CHANGING_METHODS = ("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "clear")
_ITEM_STORES = ("STORE_SUBSCR", "DUP_TOP_TWO", "COPY")  # The last two begin `name[key] += 1`.


class Fingerprint:
    """Of the code, and the constants that it reaches. State that the code itself changes, such as a count, is left out.

    What can be imported counts by its name, and its module is listed. Line numbers and comments do not count.
    """

    def __init__(self, value: Any) -> None:
        self.modules: set[str] = set()
        self.strings: set[str] = set()
        self.has_own_code = False
        self._state: set[str] = set()
        for _ in range(2):  # The first pass finds which names are state.
            self._seen: dict[int, tuple[Any, str]] = {}
            self.checksum = self._of(value, 0)

    def _of(self, value: Any, depth: int) -> str:
        if type(value) in (float, bool):  # A list may hold millions.
            return repr(value)
        if id(value) not in self._seen and depth < _DEEPEST:
            self._seen[id(value)] = value, "itself"  # Holding the value keeps its id from being used again.
            digest = hashlib.sha256()
            for part in self._parts(value, partial(self._of, depth=depth + 1)):
                digest.update(part if isinstance(part, bytes) else ascii(part).encode())
            self._seen[id(value)] = value, digest.hexdigest()[:16]
        return self._seen.get(id(value), (None, "deep"))[1]

    def _parts(self, value: Any, of: Any) -> list[Any]:
        if isinstance(value, str | os.PathLike):
            self.strings.add(text := os.fsdecode(value))
            return ["folder" if os.path.isdir(text) else os.path.basename(text)] if os.path.isabs(text) else [text]
        if isinstance(value, np.ndarray | np.generic):
            return [of(value.tolist())] if value.dtype.hasobject else [value.dtype.str, value.shape, value.tobytes()]
        if value is None or isinstance(value, numbers.Number | bytes | range | Enum):
            return [value]
        if isinstance(value, list | tuple):
            return ["items", *map(of, value)]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(map(of, value))]
        if isinstance(value, dict):
            return ["dict", *sorted((of(key), of(item)) for key, item in value.items())]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, partial):
            return [of(value.func), of(value.args), of(value.keywords)]
        if isinstance(value, MethodType):
            return [of(value.__func__), of(value.__self__)]
        if isinstance(value, staticmethod | classmethod):
            return [of(value.__func__)]
        if isinstance(value, property | cached_property):
            return [of(value.fget if isinstance(value, property) else value.func)]
        if isinstance(value, CodeType):
            self._state.update(_changed_names(value))
            self.modules.update(one.argval for one in dis.get_instructions(value) if one.opname == "IMPORT_NAME")
            return [value.co_code, value.co_names, *map(of, value.co_consts)]
        if isinstance(value, type | FunctionType) and _is_importable(value):
            self.modules.add(value.__module__)
            return [value.__qualname__]
        if isinstance(value, type):
            self.has_own_code = True
            members = {name: one for name, one in vars(value).items() if callable(one) or not name.startswith("__")}
            return [*map(of, value.__bases__), *self._named(members, of)]
        if isinstance(value, FunctionType):
            self.has_own_code = True
            return [
                of(value.__code__),
                of(value.__defaults__),
                of(value.__kwdefaults__),
                *self._named(_used(value), of, prefix=""),
            ]
        kind = type(value)
        # Other libraries' objects, such as generators and loggers, are mostly state.
        is_data = kind is SimpleNamespace or kind.__module__.startswith(("ars.", "argparse", "gymnasium.spaces"))
        if is_data or local_file(kind.__module__) or kind.__module__ == "__main__" or "<locals>" in kind.__qualname__:
            return [of(kind), *self._named(getattr(value, "__dict__", {}), of)]
        return [kind.__qualname__, of(getattr(value, "__wrapped__", None))]

    def _named(self, values: dict[str, Any], of: Any, prefix: str = ".") -> list[Any]:
        def is_state(name: str) -> bool:
            return bool(self._state & {prefix + name, prefix + name.partition(".")[0]}) and not callable(values[name])

        return [(name, of(values[name])) for name in sorted(values) if name not in _CACHES and not is_state(name)]


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__ or "")
    found = reduce(lambda owner, name: getattr(owner, name, None), value.__qualname__.split("."), module)
    return value.__module__ == "builtins" or (value.__module__ != "__main__" and found is value)


def _used(function: FunctionType) -> dict[str, Any]:
    """The globals and the closure's variables that a function reads."""
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            closure[name] = cell.cell_contents
    used: dict[str, Any] = {}
    for code in _codes(function.__code__):
        steps = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
        for step, after, last in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
            scope = closure if step.opname.endswith("DEREF") else function.__globals__
            if step.opname in _LOADS and step.argval in scope and not step.argval.startswith("__"):
                used |= _part_read(step.argval, scope[step.argval], after, last)
    return used


def _part_read(name: str, value: Any, after: dis.Instruction, last: dis.Instruction) -> dict[str, Any]:
    """A script's options hold its budget too, so `options.gravity` and `options["gravity"]` count by themselves."""
    is_plain = not isinstance(value, type | ModuleType)
    if after.opname == "LOAD_ATTR" and is_plain and after.argval in getattr(value, "__dict__", ()):
        return {f"{name}.{after.argval}": vars(value)[after.argval]}
    is_item = after.opname == "LOAD_CONST" and last.opname == "BINARY_SUBSCR" and isinstance(after.argval, str)
    if is_item and isinstance(value, dict) and after.argval in value:
        return {f"{name}.{after.argval}": value[after.argval]}
    return {name: value}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _changed_names(code: CodeType) -> Iterator[str]:
    """A variable as `name`. An attribute as `.name`, and as `owner.name`."""
    steps = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    for before, step, after, last in zip([steps[0], *steps], steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
        if step.opname in _STORES:
            # What a constructor gives its own object is a parameter.
            changes = not (code.co_name in ("__init__", "__post_init__") and "self" in str(before.argval))
        else:
            calls = after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in _CHANGING_METHODS
            sets_item = after.opname.startswith("LOAD_") and last.opname in _ITEM_STORES
            changes = step.opname in (*_LOADS, "LOAD_ATTR") and (calls or sets_item)
        if changes and step.opname.endswith("ATTR"):
            yield from (f".{step.argval}", f"{before.argval}.{step.argval}")
        elif changes:
            yield step.argval
        if step.opname in _LOADS and after.opname in ("DUP_TOP", "COPY") and last.opname == "LOAD_ATTR":
            yield f"{step.argval}.{last.argval}"  # As in `owner.name += 1`.

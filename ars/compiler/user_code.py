"""Tracing the methods of a user's object, which are written in ordinary NumPy, or saying which line cannot be."""

from __future__ import annotations

import contextlib
import copy
import dis
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from ars.compiler.arrays import KEEPS_STATE
from ars.compiler.stand_ins import fingerprint, is_numpy, stand_in
from ars.compiler.tracer import TraceError, current_trace
from ars.compiler.ufuncs import first_operation
from ars.errors import causes_of


class Untraceable(Exception):
    """The message gives the file, the line and the cure."""


class UserCode:
    """`refused` names the attributes that traced code must not read, each with the reason and the cure."""

    def __init__(self, owner: Any, refused: Mapping[str, str], **attributes: Any) -> None:
        self._copy = copy.copy(owner)
        inherited = {name: value for kind in type(owner).__mro__[::-1] for name, value in vars(kind).items()}
        data = {name: value for name, value in inherited.items() if not hasattr(value, "__get__") and name[:2] != "__"}
        vars(self._copy).update({name: stand_in(value) for name, value in (data | vars(owner)).items()} | attributes)
        self._unwatched, self._classes = attributes.keys(), type(owner).__mro__[:-1]
        self._functions = [value for value in (inherited | vars(owner)).values() if isinstance(value, FunctionType)]
        guards = {name: property(partial(_refuse, reason), _keep) for name, reason in refused.items()}
        object.__setattr__(self._copy, "__class__", type(type(owner).__name__, (type(owner),), guards))

    def call(self, method: str, *args: Any) -> Any:
        names, before = _Names(), self._fingerprints()
        try:
            with names.standing_in(self._functions), _guarded(self._classes, names.changed), np.errstate(all="ignore"):
                result = getattr(self._copy, method)(*args)
        except Exception as error:
            raise Untraceable(_explained(error)) from None
        after = self._fingerprints()
        for name in [*(name for name in after if after[name] != before.get(name)), *names.changed]:
            raise Untraceable(f"{_quoted(*_place_of(name, names.entered))} {KEEPS_STATE}")
        return result

    def _fingerprints(self) -> dict[str, Any]:
        return {name: fingerprint(value) for name, value in vars(self._copy).items() if name not in self._unwatched}


def _refuse(reason: str, owner: Any) -> None:
    raise TraceError(reason)


def _keep(owner: Any, value: Any) -> None:
    raise TraceError(KEEPS_STATE)


@contextlib.contextmanager
def _guarded(classes: Sequence[type], changed: list[str]) -> Iterator[None]:
    """Undoes what is assigned to these classes, and notes the names."""
    saved = [dict(vars(kind)) for kind in classes]
    try:
        yield
    finally:
        for kind, before in zip(classes, saved, strict=True):
            for name in [name for name, value in vars(kind).items() if before.get(name) is not value]:
                if not name.startswith("__"):  # Python's own notes, such as those that `copy` leaves.
                    changed.append(name)
                    setattr(kind, name, before[name]) if name in before else delattr(kind, name)


class _Closure(dict[str, CellType]):
    """A function's closure, read and written by name as its globals are."""

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name).cell_contents

    def __setitem__(self, name: str, value: Any) -> None:
        super().__getitem__(name).cell_contents = value


class _Names:
    """Puts stand-ins under the outer names of each function as it is entered, whichever module it is from."""

    def __init__(self) -> None:
        self.entered: dict[CodeType, None] = {}
        self.changed: list[str] = []
        self._seen: dict[int, CodeType] = {}  # Hashing code is slow, and every call comes by here.
        self._replaced: dict[tuple[int, str], tuple[Any, Any, Any]] = {}

    @contextlib.contextmanager
    def standing_in(self, functions: Sequence[FunctionType]) -> Iterator[None]:
        for function in functions:
            self._open(function)
        debugger, token = sys.gettrace(), first_operation.set(current_trace().count)
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(debugger)
            first_operation.reset(token)
            for (_, name), (scope, original, before) in self._replaced.items():
                if fingerprint(scope[name]) != before:
                    self.changed.append(name)
                scope[name] = original

    def _enter(self, frame: FrameType, event: str, argument: Any) -> None:
        code, scope = frame.f_code, frame.f_globals
        if id(code) in self._seen:
            return
        self._seen[id(code)] = code
        if _is_machinery(frame) or _is_unrelated(frame):
            return
        self.entered[code] = None
        for step in dis.get_instructions(code):
            if step.opname.endswith("_GLOBAL") and step.argval in scope:
                self._replace(scope, step.argval, id(scope))

    def _open(self, function: FunctionType) -> None:
        """A frame does not give its closure away, so that is done for a function before it is called."""
        cells = _Closure(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name, cell in cells.items():
            with contextlib.suppress(ValueError):  # The cell is empty.
                self._replace(cells, name, id(cell))

    def _replace(self, scope: Any, name: str, place: int) -> None:
        if (place, name) not in self._replaced:
            original, scope[name] = scope[name], stand_in(scope[name])
            self._replaced[place, name] = scope, original, fingerprint(scope[name])
            if isinstance(original, FunctionType) and scope[name] is original:
                self._open(original)


def _is_unrelated(frame: FrameType) -> bool:
    """An installed library without NumPy, such as the one behind a notebook's print. Other threads may be in it."""
    return "site-packages" in frame.f_code.co_filename and not any(map(is_numpy, list(frame.f_globals.values())))


def _is_machinery(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__") or ""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's file may have such a name too.
        return frame.f_code.co_filename.startswith((sys.base_prefix, "<"))
    return package == "numpy" or module.startswith(("ars.compiler.", "ars.tasks.noise"))


def _explained(error: Exception) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_code.co_filename, line) for frame, line in frames if not _is_machinery(frame)]
    own = [place for place in places if "site-packages" not in place[0]] or places or [("the method", 0)]
    reason = next((cause for cause in causes_of(error) if isinstance(cause, TraceError)), None)
    unknown = f"cannot be traced ({type(error).__name__}: {error}). Write it with NumPy's common functions"
    return f"{_quoted(*own[-1])} {reason or unknown}"


def _place_of(name: str, entered: dict[CodeType, None]) -> tuple[str, int]:
    """The line that assigns to this name, or else the first that uses it."""
    uses = []
    for code in entered:
        starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
        for step in dis.get_instructions(code):
            line = starts.get(step.offset) or line
            if step.opcode in (*dis.hasname, *dis.hasfree) and step.argval == name:
                uses.append((not step.opname.startswith("STORE"), code.co_filename, line))
    first = next(iter(entered))
    return min(uses, key=lambda use: use[0])[1:] if uses else (first.co_filename, first.co_firstlineno)


def _quoted(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line} (`{text}`)" if text else f"{file}, line {line}"

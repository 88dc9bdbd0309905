"""Tracing the methods of a user's object, which are written in ordinary NumPy, or saying which line cannot be."""

from __future__ import annotations

import contextlib
import copy
import dis
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ars.compiler.arrays import KEEPS_STATE
from ars.compiler.stand_ins import fingerprint, stand_in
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
        self._watched = {name: stand_in(value) for name, value in (data | vars(owner)).items()}
        vars(self._copy).update(self._watched | attributes)
        self._unwatched = attributes.keys()
        guards = {name: property(partial(_refuse, reason), _keep) for name, reason in refused.items()}
        object.__setattr__(self._copy, "__class__", type(type(owner).__name__, (type(owner),), guards))

    def call(self, method: str, *args: Any) -> Any:
        names, before = _Globals(), self._fingerprints()
        try:
            with names.standing_in(), np.errstate(all="ignore"):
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


class _Globals:
    """Puts stand-ins under the global names of each function as it is entered, whichever module it is from."""

    def __init__(self) -> None:
        self.entered: dict[CodeType, None] = {}
        self.changed: list[str] = []
        self._replaced: dict[tuple[int, str], tuple[dict[str, Any], Any, Any]] = {}

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        debugger, token = sys.gettrace(), first_operation.set(current_trace().count)
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(debugger)
            first_operation.reset(token)
            for (_, name), (scope, original, before) in self._replaced.items():
                if fingerprint(scope.get(name)) != before:
                    self.changed.append(name)
                scope[name] = original

    def _enter(self, frame: FrameType, event: str, argument: Any) -> None:
        code, scope = frame.f_code, frame.f_globals
        if _is_machinery(frame) or code in self.entered:
            return
        self.entered[code] = None
        for step in dis.get_instructions(code):
            name = step.argval
            if step.opname.endswith("_GLOBAL") and name in scope and (id(scope), name) not in self._replaced:
                original, scope[name] = scope[name], stand_in(scope[name])
                self._replaced[id(scope), name] = scope, original, fingerprint(scope[name])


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
            if step.opcode in dis.hasname and step.argval == name:
                uses.append((not step.opname.startswith("STORE"), code.co_filename, line))
    first = next(iter(entered))
    return min(uses, key=lambda use: use[0])[1:] if uses else (first.co_filename, first.co_firstlineno)


def _quoted(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line} (`{text}`)" if text else f"{file}, line {line}"

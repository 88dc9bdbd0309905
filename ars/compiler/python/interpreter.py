"""Calls: of Python functions, whose syntax trees are interpreted, and of everything else."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import enum
import functools
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ars.compiler.python import library, selections
from ars.compiler.python.attributes import ArrayMethod, get_attribute
from ars.compiler.python.classes import class_member, special_method
from ars.compiler.python.expressions import evaluate
from ars.compiler.python.frames import CallFrame, Function, function_of, new_frame
from ars.compiler.python.heap import CONTAINERS, MISSING, Cell, current
from ars.compiler.python.instances import blank, is_blank_at_first
from ars.compiler.python.iteration import Visit, generator
from ars.compiler.python.managers import Block
from ars.compiler.python.mappings import unknown_refusal
from ars.compiler.python.natives import call_pure, is_constant, is_pure_home, natively, plainly
from ars.compiler.python.paths import Lessons, Paths
from ars.compiler.python.real import RealScope
from ars.compiler.python.refusals import Refusal, quoted
from ars.compiler.python.source import names_of
from ars.compiler.python.statements import execute
from ars.compiler.python.tabulated import Tabulated, tabulated
from ars.compiler.python.values import Choice, Method, Selection, Unknown, rebuilt

_DEEPEST_CALL, _PYTHON_FRAMES = 60, 6000
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_C_CODE = "calls {}, which is C code. Write that part in Python and NumPy"


class Interpreter(Paths):
    """It is made while a program is traced, and is used within `running`."""

    def __init__(self, lessons: Lessons | None = None) -> None:
        super().__init__(lessons or Lessons())
        self.scope = self.real = RealScope(self)
        self.frame: CallFrame | None = None
        self._depth = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token, limit = current.set(self), sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _PYTHON_FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            current.reset(token)

    def place(self) -> str:
        """The innermost line that is the user's, or else that of an installed package."""
        places, frame = [], self.frame
        while frame is not None:
            file, home = frame.function.file, frame.function.globals.get("__name__") or ""
            is_installed = "site-packages" in file or "dist-packages" in file
            is_ours = home.startswith("ars.") or (not is_installed and file.startswith(_STANDARD_LIBRARY))
            places.append((3 if home.startswith("ars.compiler.") else 2 if is_ours else int(is_installed), frame))
            frame = frame.caller
        if not places:
            return "the environment"
        frame = min(places, key=lambda pair: pair[0])[1]
        return quoted(frame.function.file, frame.line)

    def variables(self) -> list[Cell]:
        cells, frame = [], self.frame
        while frame is not None:
            cells += [cell for cell in frame.names.values() if cell.born]
            frame = frame.caller
        return cells

    def call(self, function: Any, /, *args: Any, **options: Any) -> Any:
        kind = type(function)
        if kind is Function:
            return self._enter(function, args, options)
        if kind is Method:
            return self.call(function.function, function.owner, *args, **options)
        if kind is ArrayMethod:
            return library.call_array_method(function.name, *args, **options)
        if kind is Choice:
            return self.each_case(function, lambda case: self.call(case, *args, **options))
        if kind is Unknown:
            raise unknown_refusal(function)
        is_picked = any(type(arg) is Selection for arg in args)
        if is_picked and (result := selections.call(function, *args, **options)) is not MISSING:
            return result
        if stand_in := self.stand_ins.get(id(function)) or library.stand_in_for(function):
            return stand_in(*args, **options)
        if kind is MethodType and not is_constant(function.__self__):
            return self.call(function.__func__, function.__self__, *args, **options)
        if kind is partial:
            return self.call(function.func, *function.args, *args, **function.keywords | options)
        if isinstance(function, type):
            return self._construct(function, args, options)
        if kind is Tabulated:
            return self._on_constant(function, args, options)
        return self._call_real(function, args, options)

    def _call_real(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        owner = getattr(function, "__self__", None)
        home = getattr(function, "__module__", None) or type(function).__module__
        if isinstance(owner, CONTAINERS):
            return self.call(get_attribute(owner, function.__name__), *args, **options)
        if owner is not None and not isinstance(owner, ModuleType | type) and is_constant(owner):
            if isinstance(owner, enum.Enum) and type(function) is MethodType:
                return self.call(function.__func__, owner, *args, **options)
            return self._on_constant(function, args, options)
        if is_pure_home(home) or is_pure_home(getattr(owner, "__module__", None)):
            return call_pure(function, *args, **options)
        if isinstance(function, FunctionType):
            is_generated = function.__code__.co_filename.startswith("<") and args and dataclasses.is_dataclass(args[0])
            if is_generated and (made := library.dataclass_method(function)):
                return made(*args, **options)
            if hasattr(function, "dispatch") and hasattr(function, "registry") and args:  # functools.singledispatch
                return self.each_case(
                    args[0], lambda first: self.call(function.dispatch(type(first)), first, *args[1:], **options)
                )
            return self._enter(function_of(function), args, options)
        if type(function) is MethodType:
            return self.call(function.__func__, owner, *args, **options)
        if isinstance(function, functools._lru_cache_wrapper) or isinstance(
            getattr(function, "py_func", None), FunctionType
        ):
            return self.call(
                getattr(function, "py_func", None) or function.__wrapped__, *args, **options
            )  # Or Numba's.
        if method := special_method(function, "call"):
            return self.call(method, function, *args, **options)
        if not callable(function):
            self.throw(TypeError(f"{type(function).__name__} is not callable"))
        raise Refusal(_C_CODE.format(getattr(function, "__qualname__", type(function).__name__)))

    def _on_constant(self, method: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if options.get("inplace"):
            raise Refusal("changes a table in place. Do that in the constructor")

        if isinstance(getattr(method, "__self__", None), str) and method.__name__ in ("join", "format"):
            return library.as_text(method, *args, **options)

        def with_plain(plain: tuple[Any, ...]) -> Any:
            given, named = plain[: len(args)], dict(zip(options, plain[len(args) :], strict=True))
            if type(method) is Tabulated:
                return tabulated(lambda bound, *a, **k: bound(*a, **k), method, *given, **named)
            return call_pure(method, *given, **named)

        return plainly((*args, *options.values()), with_plain)

    def _construct(self, kind: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if issubclass(kind, BaseException):
            return kind.__new__(kind, *(arg for arg in args if isinstance(arg, str)))
        if issubclass(kind, enum.Enum):
            return self.call(library.enum_member, kind, *args)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return rebuilt(kind, natively(kind, *args, **options))
        if is_pure_home(kind.__module__) or kind.__module__ == "builtins":
            return call_pure(kind, *args, **options)
        if not is_blank_at_first(kind):
            raise Refusal(_C_CODE.format(kind.__qualname__))
        instance = self.made(blank(kind))
        if (start := class_member(kind.__mro__, "__init__")) is not MISSING:
            self.call(start, instance, *args, **options)
        return instance

    def _enter(self, function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        frame = new_frame(function, self.frame, args, options)
        if not names_of(function.node)[2]:
            return self._run(frame)

        def produce(visit: Visit) -> None:
            consumer, handlers = self.frame, self.handlers

            def emit(value: Any) -> None:
                own, self.frame, self.handlers = self.handlers, consumer, handlers
                if type(visit) is Block:
                    self.handlers = own
                try:
                    visit(value)
                finally:
                    self.frame, self.handlers = frame, own

            frame.emit = emit
            self._run(frame)

        return generator(produce)

    def _run(self, frame: CallFrame) -> Any:
        if self._depth >= _DEEPEST_CALL:
            raise Refusal(f"makes calls that are over {_DEEPEST_CALL} deep. Write the recursion as a loop")
        caller, self.frame, node = self.frame, frame, frame.function.node
        self._depth += 1
        try:
            body = (
                partial(evaluate, node.body, frame)
                if isinstance(node, ast.Lambda)
                else partial(execute, node.body, frame)
            )
            return self.meeting(frame.returns, body, frame.own)
        except Refusal as refusal:
            refusal.place = refusal.place or self.place()
            raise
        finally:
            self.frame = caller
            self._depth -= 1

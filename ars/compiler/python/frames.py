"""Functions that are being interpreted, and their variables."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from ars.compiler.python.heap import MISSING, Cell, Enclosed, Global
from ars.compiler.python.mappings import new_dict
from ars.compiler.python.operators import if_present
from ars.compiler.python.paths import JumpTarget, run
from ars.compiler.python.source import Definition, definition_of, names_of


@dataclass(frozen=True, eq=False)
class Function:
    """`defaults` has a cell for each parameter that has one."""

    node: Definition
    outer: dict[str, Cell]
    globals: dict[str, Any]
    file: str
    defaults: dict[str, Cell]


@dataclass(eq=False)
class CallFrame:
    function: Function
    names: dict[str, Cell]
    caller: CallFrame | None
    line: int
    first: Any = None  # Argument, for `super()`.
    own: list[Cell] = field(default_factory=list)  # The cells that end with it. None do, once a closure holds them.
    returns: JumpTarget = field(default_factory=JumpTarget)
    loops: tuple[tuple[JumpTarget, JumpTarget], ...] = ()  # Where `break` and `continue` go.
    emit: Callable[[Any], Any] | None = None  # Takes what it yields.
    handling: Any = None  # The exception that a bare `raise` raises again.

    def cell(self, name: str) -> Cell:
        return self.names[name] if name in self.names else run().cell(Global, self.function.globals, name)

    def load(self, name: str) -> Any:
        def absent() -> Any:
            if name in self.names or not hasattr(builtins, name):
                run().throw(NameError(f"name {name!r} is not defined"))
            return getattr(builtins, name)

        return if_present(run().get(self.cell(name)), absent)


def function_of(real: FunctionType) -> Function:
    node, paths = definition_of(real), run()
    closure = zip(real.__code__.co_freevars, real.__closure__ or (), strict=True)
    outer = {name: paths.cell(Enclosed, cell, name) for name, cell in closure}
    defaults = with_defaults(node.args, list(real.__defaults__ or ()), real.__kwdefaults__ or {})
    return Function(node, outer, real.__globals__, real.__code__.co_filename, defaults)


def with_defaults(parameters: ast.arguments, positional: list[Any], named: dict[str, Any]) -> dict[str, Cell]:
    names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
    values = dict(zip(names[len(names) - len(positional) :], positional, strict=True)) | named
    return {name: run().local(name, value) for name, value in values.items()}


def new_frame(
    function: Function, caller: CallFrame | None, args: tuple[Any, ...], options: dict[str, Any]
) -> CallFrame:
    (own, declared, _), given = names_of(function.node), _arguments(function, args, options)
    cells = {name: run().local(name, given.get(name, MISSING)) for name in sorted(own)}
    outer = {name: cell for name, cell in function.outer.items() if name not in declared}
    return CallFrame(
        function, outer | cells, caller, function.node.lineno, args[0] if args else None, [*cells.values()]
    )


def _arguments(function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    parameters, options = function.node.args, dict(options)
    names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
    given = dict(zip(names, args, strict=False))
    for name in [*names[len(args) :], *(parameter.arg for parameter in parameters.kwonlyargs)]:
        if name not in options and name not in function.defaults:
            run().throw(TypeError(f"the argument {name} is missing"))
        given[name] = options.pop(name) if name in options else run().get(function.defaults[name])
    if (len(args) > len(names) and not parameters.vararg) or (options and not parameters.kwarg):
        run().throw(TypeError("a function is given too many arguments"))
    if parameters.vararg:
        given[parameters.vararg.arg] = args[len(names) :]
    if parameters.kwarg:
        given[parameters.kwarg.arg] = new_dict(options)
    return given

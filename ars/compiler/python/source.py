"""The syntax tree of a function, checked against the bytecode that it really runs."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

from ars.compiler.python.refusals import Refusal

Definition = ast.FunctionDef | ast.Lambda
_FIRST_LAMBDA = 10**7  # Lambdas are compiled at lines from here on, which tell apart those that share one.
_PRIVATE_NAME = re.compile(r"\b__\w+\b(?<!__)")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    found = _definitions.get((code.co_filename, code))
    if found is None:
        found = _definitions[code.co_filename, code] = _found(function)
    return found


_definitions: dict[tuple[str, CodeType], Definition] = {}


def _found(function: FunctionType) -> Definition:
    code, wanted = function.__code__, _signature(function.__code__)
    flags = code.co_flags & __future__.annotations.compiler_flag
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        for whole in True, False:  # A notebook compiles each statement apart, which can change the bytecode.
            for node, compiled in _compiled(text, flags, whole).get(code.co_firstlineno, ()):
                if _signature(compiled) == wanted:
                    return node
        linecache.checkcache(code.co_filename)  # It may have been imported again since it was read.
    name = function.__qualname__
    if not text:
        raise Refusal(f"calls {name}, whose source cannot be found. Define it in a file or in a notebook's cell")
    raise Refusal(f"calls {name}, which no longer matches its source in {code.co_filename}. Import it afresh")


def _signature(code: CodeType) -> tuple[Any, ...]:
    constants = [_signature(c) if isinstance(c, CodeType) else (type(c), c) for c in code.co_consts]
    if sys.version_info < (3, 11):  # It has each inner function's qualified name among them.
        constants = [c for c in constants if c[0] is not str or "<locals>" not in c[1]]
    return code.co_name, code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


@lru_cache(maxsize=64)
def _compiled(text: str, flags: int, whole: bool) -> dict[int, list[tuple[Definition, CodeType]]]:
    """Each function's tree and code, by the line at which it starts."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
            nodes, lines = _numbered(ast.walk(tree) if "lambda" in text else _statements(tree))
            units = [tree] if whole else [ast.Module([statement], []) for statement in tree.body]
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            codes = [code for unit in units for code in _within(compile(unit, "", "exec", flags, dont_inherit=True))]
    except (SyntaxError, ValueError):
        return {}
    found: dict[int, list[tuple[Definition, CodeType]]] = {}
    for code in codes:
        if node := nodes.get((code.co_firstlineno, code.co_name)):
            found.setdefault(lines[node], []).append((node, code))
    for node, line in lines.items():
        if isinstance(node, ast.Lambda):
            node.lineno = line
    if _PRIVATE_NAME.search(text):
        _mangle(tree, "")
    return found


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Every worker reads several modules as it starts, and most of their nodes are within expressions."""
    for field in "body", "orelse", "finalbody", "handlers", "cases":
        for child in getattr(node, field, ()):
            yield child
            yield from _statements(child)


def _numbered(candidates: Iterator[ast.AST]) -> tuple[dict[tuple[int, str], Definition], dict[Definition, int]]:
    nodes: dict[tuple[int, str], Definition] = {}
    lines: dict[Definition, int] = {}
    for node in candidates:
        if isinstance(node, ast.FunctionDef):
            lines[node] = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            nodes[lines[node], node.name] = node
        elif isinstance(node, ast.Lambda):
            lines[node] = node.lineno
            node.lineno = node.end_lineno = _FIRST_LAMBDA + len(nodes)
            node.col_offset = node.end_col_offset = 0
            nodes[node.lineno, "<lambda>"] = node
    return nodes, lines


def _within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _within(constant)


def _mangle(node: ast.AST, owner: str) -> None:
    """Within a class, `__name` means `_Class__name`."""
    for field in "attr", "id", "arg":
        name = getattr(node, field, None)
        if owner and isinstance(name, str) and name.startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{owner}{name}")
    for child in ast.iter_child_nodes(node):
        _mangle(child, node.name.lstrip("_") if isinstance(node, ast.ClassDef) else owner)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those of one scope. A comprehension's `:=` binds outside it."""
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, COMPREHENSIONS):
            yield from (inner.target for inner in ast.walk(child) if isinstance(inner, ast.NamedExpr))
        elif not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


@cache
def names_of(node: Definition) -> tuple[frozenset[str], frozenset[str], bool]:
    """A function's own variables, the names that it declares global, and whether it is a generator."""
    bound, outer, declared, yields = set[str](), set[str](), set[str](), False
    for child in _own_nodes(node):
        if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
            bound.add(child.id)
        elif isinstance(child, ast.arg):
            bound.add(child.arg)
        elif isinstance(child, ast.alias):
            bound.add(child.asname or child.name.partition(".")[0])
        elif isinstance(child, ast.Global | ast.Nonlocal):
            (declared if isinstance(child, ast.Global) else outer).update(child.names)
        elif isinstance(name := getattr(child, "name", None), str):  # A function, a handler or a pattern.
            bound.add(name)
        yields |= isinstance(child, ast.Yield | ast.YieldFrom)
    return frozenset(bound - outer - declared), frozenset(declared), yields

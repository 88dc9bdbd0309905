"""Code that goes through a set, and whose syntax shows that the order makes no difference.

Python's order follows from hashes and from the set's history, so the compiled code can use only another one.
"""

from __future__ import annotations

import ast
from typing import Any

from ars.compiler.python import sequences
from ars.compiler.python.paths import run
from ars.compiler.python.values import Choice

CONSUMERS = (any, all, sum, min, max, sorted, set)  # Without a key, ties among their items cannot be told apart.
_PURE_NAMES, _PURE_MODULES = ("abs", "min", "max", "int", "float", "bool", "len", "tuple"), ("np", "numpy", "math")


def as_list(items: Any) -> Any:
    """A set's members in any order. Anything else is left as it is."""
    if type(items) is Choice:
        return run().each_case(items, as_list)
    return sequences.holding([], sequences.contents_of(items)) if isinstance(items, set) else items


def has_no_effect(node: ast.AST) -> bool:
    def is_pure(function: ast.expr) -> bool:
        first, *rest = ast.unparse(function).split(".")
        return first in _PURE_MODULES and "random" not in rest if rest else first in _PURE_NAMES

    parts = list(ast.walk(node))
    return not any(type(part) is ast.NamedExpr or (type(part) is ast.Call and not is_pure(part.func)) for part in parts)


def only_marks(loop: ast.For) -> bool:
    """Whether all it does is to store one and the same value at places, as in `for cell in walls: grid[cell] = 1`."""
    body: Any = loop.body
    while len(body) == 1 and type(body[0]) is ast.If and not body[0].orelse:
        body = body[0].body
    if loop.orelse or len(body) != 1 or type(body[0]) is not ast.Assign or len(body[0].targets) != 1:
        return False
    target, value = body[0].targets[0], body[0].value
    if type(target) is not ast.Subscript or not has_no_effect(loop.body[0]):
        return False
    while type(target) is ast.Subscript:
        target = target.value
    uses = [ast.unparse(part) for part in ast.walk(loop.body[0]) if type(part) in (ast.Name, ast.Attribute)]
    return uses.count(ast.unparse(target)) == 1 and _names(loop.target).isdisjoint(_names(value))


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if type(part) is ast.Name}

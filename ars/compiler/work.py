"""A rough count of what a procedure does, from its text alone, so that it is the same on every machine."""

from __future__ import annotations

from ars.compiler.ir import Block, Node

_TURNS = 2  # Of a loop that ends when it is done, such as a solver's.
_FOREIGN_CALL = 400_000  # It takes the lanes one at a time, and MuJoCo's colliders iterate.


def operations(block: Block) -> float:
    return sum(map(_operations, block))


def _operations(node: Node) -> float:
    if node.op == "call":
        return operations(node.detail.body)
    if node.op == "foreign":
        return _FOREIGN_CALL
    inside = sum(map(operations, node.blocks))
    if node.op == "loop":
        test, body = node.blocks
        is_over_lanes = any(inner.op == "lane" and inner.args[1] is node for inner in body)
        is_counted = node.args[0].op == "const" and not (test or is_over_lanes)
        return inside * (node.args[0].detail if is_counted else _TURNS)
    return inside / 2 if node.op == "if" else 1

"""Code whose place is kept now, and which is traced once it is known which of its results are used."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ars.compiler.ir import Block, Node, Program, Storage, Type
from ars.compiler.liveness import live_nodes
from ars.compiler.tracer import Scalar, current_trace, is_traced

Fill = Callable[[set[Storage]], None]  # It is given the arrays that are read anywhere.


def defer(fill: Fill, inputs: Iterable[Scalar]) -> None:
    """`fill` may use these values, and hands on its results in arrays."""
    trace = current_trace()
    trace.append("deferred", Type.FLAG, tuple(filter(is_traced, inputs)), fill)
    trace.branch()


def deferred_calls(program: Program) -> list[Fill]:
    """In the order in which they were traced."""
    return [node.detail for _, node in sorted(live_nodes(program).items()) if node.op == "deferred"]


def fill_deferred(program: Program) -> None:
    live = live_nodes(program)
    read = {node.detail[0] for node in live.values() if node.op in ("load", "gather")}

    def filled(block: Block) -> Block:
        result: Block = []
        for node in block:
            result += expanded(node)
        return result

    def expanded(node: Node) -> Block:
        if node.op != "deferred":
            for inner in node.blocks:
                inner[:] = filled(inner)
            return [node]
        with current_trace().inside(block := Block()):
            node.detail(read)
        return block

    for procedure in program.procedures:
        procedure.body[:] = filled(procedure.body)

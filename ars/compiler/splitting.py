"""Cutting a procedure into small functions, since LLVM's time grows faster than a function's length."""

from __future__ import annotations

from dataclasses import dataclass, field

from ars.compiler.ir import Block, Node, Storage, walk

MOST_NODES = 4000
_BRANCHING_FACTOR = 3  # A branch or a loop may be this much longer. Only a whole one keeps its variables in registers.


@dataclass
class Split:
    """Function 0 is the procedure itself. Each of the others is a run of consecutive nodes of one block."""

    runs: list[Block] = field(default_factory=list)  # Of functions 1, 2, ...
    homes: dict[int, int] = field(default_factory=dict)  # Each node's function, by id.
    shared: dict[int, Node] = field(default_factory=dict)  # The nodes that another function uses.
    users: dict[Storage, set[int]] = field(default_factory=dict)  # The functions that touch each array.


def split(body: Block) -> Split:
    result = Split()
    _assign(body, result)
    for node in walk(body):
        if node.op == "neg":  # It is repeated wherever it is used, where it mostly costs nothing.
            continue
        home = result.homes[node.id]
        for arg in node.args:
            source = arg.args[0] if arg.op == "neg" else arg
            if source.op != "const" and result.homes[source.id] != home:
                result.shared[source.id] = source
        if node.op in ("load", "store"):
            result.users.setdefault(node.detail[0], set()).add(home)
    return result


def _assign(block: Block, result: Split) -> None:
    members = [list(walk([node])) if node.blocks else [node] for node in block]
    if sum(map(len, members)) <= MOST_NODES // 4:
        result.homes |= {node.id: 0 for nodes in members for node in nodes}
        return
    room = 0
    for node, nodes in zip(block, members, strict=True):
        if len(nodes) > _BRANCHING_FACTOR * MOST_NODES or node.op == "while":
            result.homes[node.id], room = 0, 0
            for inner in node.blocks:
                _assign(inner, result)
            continue
        if len(nodes) > room:
            result.runs.append([])
            room = MOST_NODES
        room -= len(nodes)
        result.runs[-1].append(node)
        for member in nodes:
            result.homes[member.id] = len(result.runs)

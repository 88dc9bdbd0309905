"""Which of a program's nodes bear on what its caller can see."""

from __future__ import annotations

from collections import defaultdict

from ars.compiler.ir import Block, Node, Program, Storage

_ANYWHERE = None  # The item of an access whose index is not a constant.


def live_nodes(program: Program) -> dict[int, Node]:
    """The calls, the stores that can be seen, all that they need, and the branches and loops around those."""
    pending: list[Node] = []
    unread: dict[Storage, dict[int | None, list[Node]]] = defaultdict(lambda: defaultdict(list))
    parents: dict[int, Node] = {}

    def survey(block: Block, parent: Node | None) -> None:
        for node in block:
            if parent is not None:
                parents[node.id] = parent
            if node.op in ("store", "draw") and node.detail[0].temporary:
                unread[node.detail[0]][_item(node)].append(node)
            elif node.op in ("store", "draw", "call", "deferred"):
                pending.append(node)
            for inner in node.blocks:
                survey(inner, node)

    for procedure in program.procedures:
        survey(procedure.body, None)
    live: dict[int, Node] = {}
    while pending:
        node = pending.pop()
        if node.id in live:
            continue
        live[node.id] = node
        pending += node.args
        if node.id in parents:
            pending.append(parents[node.id])
        if node.op == "loop":
            pending += node.blocks[0][-1:]
        elif node.op == "foreign":
            pending += [store for array in node.detail for stores in unread.pop(array, {}).values() for store in stores]
        elif node.op in ("load", "gather", "draw") and (stores := unread.get(node.detail[0])):
            item = _item(node)
            for key in list(stores) if item is _ANYWHERE else (item, _ANYWHERE):
                pending += stores.pop(key, ())
    return live


def remove_dead_code(program: Program) -> None:
    live = live_nodes(program)

    def prune(block: Block) -> None:
        block[:] = [node for node in block if node.id in live]
        for node in block:
            for inner in node.blocks:
                prune(inner)

    for procedure in program.procedures:
        prune(procedure.body)


def _item(node: Node) -> int | None:
    return node.detail[1] if node.op in ("load", "store") and node.args[0].op == "const" else _ANYWHERE
